"""Carriers move batches of frames between this process and its engine."""

from __future__ import annotations

import abc
import asyncio
import contextlib
import os
import select
import struct
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator

# Is given the bytes of frames, in pieces of any size.
Receive = Callable[[bytes | memoryview], None]
# Is given the reason why nothing more will arrive.
Ended = Callable[[str], None]

_LENGTH = struct.Struct(">I")
_READ_SIZE = 256 << 10


class Carrier(abc.ABC):
    """One ordered socket. The callers of write, drain and end_writing take turns."""

    def __init__(self) -> None:
        _carriers.add(self)

    @abc.abstractmethod
    def start(self, receive: Receive, ended: Ended) -> None:
        """Begins to read. Both functions are called on the running loop."""

    @abc.abstractmethod
    def write(self, batch: bytes) -> bool:
        """Takes a batch without blocking, and reports whether all of it has left."""

    @abc.abstractmethod
    def drain(self) -> None:
        """Blocks until what write took has left. It raises OSError if the socket is broken."""

    @abc.abstractmethod
    def end_writing(self) -> None:
        """Tells the engine that this side is done, upon which the engine ends its own."""

    @abc.abstractmethod
    async def release(self) -> None:
        """Frees what the carrier holds, whether or not the engine has ended."""

    @abc.abstractmethod
    def close_inherited(self) -> None:
        """Closes a forked child's copy of the socket, which would hide its parent's death from the engine."""


_carriers: weakref.WeakSet[Carrier] = weakref.WeakSet()


def _after_fork() -> None:
    for carrier in _carriers:
        carrier.close_inherited()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_after_fork)


def read_on_thread(pieces: Iterator[bytes], receive: Receive, ended: Ended) -> None:
    """Runs a blocking reader. The windows of the ports bound what waits for the loop."""
    loop = asyncio.get_running_loop()

    def read() -> None:
        reason = "the engine closed it"
        with contextlib.suppress(RuntimeError):  # the loop is closed
            try:
                for piece in pieces:
                    loop.call_soon_threadsafe(receive, piece)
            except OSError as error:
                reason = str(error)
            loop.call_soon_threadsafe(ended, reason)

    threading.Thread(target=read, name="actionmesh-reader", daemon=True).start()


class Lengths:
    """Takes the lengths out of the bytes of a pipe, which leaves the frames."""

    def __init__(self) -> None:
        self._prefix = b""
        self._left = 0  # of the current batch

    def strip(self, data: memoryview) -> Iterator[memoryview]:
        while data:
            if self._left:
                piece, data = data[: self._left], data[self._left :]
                self._left -= len(piece)
                yield piece
                continue
            wanted = _LENGTH.size - len(self._prefix)
            self._prefix, data = self._prefix + data[:wanted], data[wanted:]
            if len(self._prefix) == _LENGTH.size:
                (self._left,) = _LENGTH.unpack(self._prefix)
                self._prefix = b""


class Pipes(Carrier):
    """Two file descriptors, which it owns. The loop reads and writes them itself where it can poll them."""

    def __init__(self, read_from: int, write_to: int, *, polled: bool = sys.platform != "win32") -> None:
        self._input = open(read_from, "rb", buffering=0)  # noqa: SIM115
        self._output = open(write_to, "wb", buffering=0)  # noqa: SIM115
        self._polled = polled
        self.input_ended = False
        self._unsent: deque[memoryview] = deque()
        self._lengths = Lengths()
        self._buffer = memoryview(bytearray(_READ_SIZE))
        super().__init__()

    def start(self, receive: Receive, ended: Ended) -> None:
        if not self._polled:
            read_on_thread(self._pieces(), receive, ended)
            return
        os.set_blocking(self._input.fileno(), False)
        os.set_blocking(self._output.fileno(), False)
        asyncio.get_running_loop().add_reader(self._input, self._read, receive, ended)

    def _pieces(self) -> Iterator[bytes]:
        with self._input:
            while count := self._input.readinto(self._buffer):
                yield from map(bytes, self._lengths.strip(self._buffer[:count]))
        self.input_ended = True

    def _read(self, receive: Receive, ended: Ended) -> None:
        try:
            count = self._input.readinto(self._buffer)
        except OSError:
            count = 0
        if count == 0:
            self.input_ended = True
            self._stop_polling()
            ended("the engine closed it")
        elif count:
            for piece in self._lengths.strip(self._buffer[:count]):
                receive(piece)

    def _stop_polling(self) -> None:
        if self._polled and not self._input.closed:
            asyncio.get_running_loop().remove_reader(self._input)
            self._input.close()

    def write(self, batch: bytes) -> bool:
        self._unsent.append(memoryview(_LENGTH.pack(len(batch)) + batch))
        try:
            return self._polled and self._write_unsent()
        except OSError:
            return False  # drain meets it again, and reports it

    def _write_unsent(self) -> bool:
        while self._unsent:
            count = self._output.write(self._unsent[0])
            if not count:
                return False
            if count < len(self._unsent[0]):
                self._unsent[0] = self._unsent[0][count:]
            else:
                self._unsent.popleft()
        return True

    def drain(self) -> None:
        while not self._write_unsent():
            poll = select.poll()
            poll.register(self._output, select.POLLOUT)
            poll.poll()

    def end_writing(self) -> None:
        self._output.close()

    async def release(self) -> None:
        self._stop_polling()

    def close_inherited(self) -> None:
        self._input.close()
        self._output.close()
