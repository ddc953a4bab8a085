"""Gathers frames into batches."""

from __future__ import annotations

import asyncio
import contextlib
import threading
import time
from collections import deque
from collections.abc import Iterable

import msgpack

from . import _frames
from ._carrier import Carrier
from ._frames import Frame

_BATCH_SIZE = 512 << 10
# How often the writer thread looks for frames that a blocked loop has left behind, and for how long after a batch.
_WATCH_INTERVAL = 0.005
_WATCH_TIME = 0.015


class Run:
    """Small values of one port that leave in one frame.

    Its writer appends a value, and then queues the run unless it is queued. The outbox clears that flag, and then
    takes the values. In that order neither needs a lock, and no value is left behind.
    """

    __slots__ = ("head", "queued", "values")

    def __init__(self, head: Frame) -> None:
        self.head = head
        self.values: list[bytes] = []
        self.queued = False


class Outbox:
    """Sends what is queued once in each turn of the loop. Any thread may queue frames.

    A writer thread does what the loop cannot: it waits for a full socket, and it sends the frames of a turn that does
    not end because a handler blocks.
    """

    def __init__(self, carrier: Carrier) -> None:
        self._carrier = carrier
        self._loop = asyncio.get_running_loop()
        self._loop_thread = threading.get_ident()
        self._queue: deque[Frame | Run] = deque()
        self._flush_scheduled = False
        self._watching = False
        self._closed = False
        self._wake = threading.Event()
        # Guards the carrier's writing side, and what follows.
        self._writing = threading.Lock()
        self._packer = msgpack.Packer(unicode_errors="replace")
        self._last_batch = 0.0
        threading.Thread(target=self._write_until_closed, name="actionmesh-writer", daemon=True).start()

    @property
    def backlog(self) -> int:
        return len(self._queue)

    def send(self, frames: Iterable[Frame | Run]) -> None:
        if self._closed:
            return
        self._queue.extend(frames)
        if not self._flush_scheduled and threading.get_ident() == self._loop_thread:
            self._flush_scheduled = True
            self._loop.call_soon(self._end_turn)
        if not self._watching:
            self._watching = True
            self._wake.set()

    def _end_turn(self) -> None:
        self._flush_scheduled = False
        self.flush()

    def flush(self) -> None:
        """Sends what it can without blocking, and leaves the rest to the writer thread."""
        if not self._writing.acquire(blocking=False):
            self._wake.set()
            return
        try:
            while not self._closed and (batch := self._take_batch()):
                if not self._carrier.write(batch):
                    self._wake.set()
                    return
        finally:
            self._writing.release()

    def close(self) -> None:
        """Lets what is queued leave, and then ends the carrier's writing side."""
        self._closed = True
        self._wake.set()

    def _take_batch(self) -> bytes:
        queue, pack = self._queue, self._packer.pack
        parts = []
        size = 0
        while queue and size < _BATCH_SIZE:
            item = queue.popleft()
            part = self._take_run(item) if isinstance(item, Run) else pack(item)
            parts.append(part)
            size += len(part)
        if size:
            self._last_batch = time.monotonic()
        return b"".join(parts)

    def _take_run(self, run: Run) -> bytes:
        run.queued = False
        values = run.values[:]
        if not values:
            return b""
        del run.values[: len(values)]
        return self._packer.pack((*run.head, _frames.pack_run(self._packer, values), len(values)))

    def _write_until_closed(self) -> None:
        with contextlib.suppress(OSError):  # the reader reports a broken socket
            while not self._closed:
                self._wait_for_work()
                self._drain()
            self._drain()
        self._closed = True
        with self._writing:
            self._queue.clear()
            self._carrier.end_writing()

    def _wait_for_work(self) -> None:
        self._watching = time.monotonic() - self._last_batch < _WATCH_TIME
        self._wake.wait(_WATCH_INTERVAL if self._watching or self._queue else None)
        self._wake.clear()

    def _drain(self) -> None:
        with self._writing:
            self._carrier.drain()
            while batch := self._take_batch():
                self._carrier.write(batch)
                self._carrier.drain()
