"""Streams as handlers and callers see them."""

from __future__ import annotations

import abc
import asyncio
import inspect
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable
from typing import Any, Generic, TypeVar

from ._errors import Error
from ._ports import InPort, OutPort
from ._schema import misfit
from ._values import MISFITS, Decode

T = TypeVar("T")
V = TypeVar("V")


class Reader(abc.ABC, Generic[T]):
    """A stream to read with `async for`. As a parameter of an action, it is a streaming input.

    A stream that was cut raises Error after the values that did arrive.
    """

    @staticmethod
    def of(values: Iterable[V] | AsyncIterable[V]) -> Reader[V]:
        """Returns a reader of values, to pass to an action in a typed or a direct call."""
        return _IterableReader(iterate(values))

    def __aiter__(self) -> Reader[T]:
        return self

    @abc.abstractmethod
    async def __anext__(self) -> T: ...

    @abc.abstractmethod
    def discard(self) -> None:
        """Drops the rest of the stream, so that its writer never waits."""


class Writer(abc.ABC, Generic[T]):
    """A stream to write. As a parameter of an action, it is a streaming output, which ends with the handler."""

    @staticmethod
    def to(each: Callable[[V], object]) -> Writer[V]:
        """Returns a writer that gives each value to a plain or async function, to pass in a typed or a direct call."""
        return _CallbackWriter(each)

    @abc.abstractmethod
    async def put(self, value: T) -> None:
        """Sends a value. It waits while the reader is behind."""

    @abc.abstractmethod
    async def close(self, error: Error | None = None) -> None:
        """Ends the stream as complete, or aborts it with an error."""


async def iterate(values: Iterable[T] | AsyncIterable[T]) -> AsyncIterator[T]:
    if isinstance(values, AsyncIterable):
        async for value in values:
            yield value
    else:
        for value in values:
            yield value


class _IterableReader(Reader[T]):
    def __init__(self, values: AsyncIterator[T]) -> None:
        self._values = values

    async def __anext__(self) -> T:
        return await anext(self._values)

    def discard(self) -> None:
        self._values = iterate(())


class _CallbackWriter(Writer[T]):
    def __init__(self, each: Callable[[T], object]) -> None:
        self._each = each

    async def put(self, value: T) -> None:
        result = self._each(value)
        if inspect.isawaitable(result):
            await result

    async def close(self, error: Error | None = None) -> None:
        if error:
            raise error


class PortReader(Reader[T]):
    def __init__(self, port: InPort, before_waiting: Callable[[], None] | None = None) -> None:
        self.port = port
        # The rest of the current segment, last value first.
        self.held: list[bytes] = []
        self._decode: Decode = bytes
        self._before_waiting = before_waiting
        # The task that read last.
        self._task: asyncio.Task[Any] | None = None

    async def __anext__(self) -> T:
        if not self.held and not await self.fill():
            raise StopAsyncIteration
        return self.pop()

    async def fill(self) -> bool:
        """Waits until a value is held, and returns False at the end of the stream."""
        port = self.port
        self._task = asyncio.current_task()
        port.stop_gathering()
        while not self.held and not port.discarding:
            if port.segments:
                self.held, self._decode = port.unpack(port.take())
                self.held.reverse()
            elif port.end:
                break
            else:
                if self._before_waiting:
                    self._before_waiting()
                await port.wait()
        if not self.held and port.error:
            raise port.error
        return bool(self.held)

    def pop(self) -> T:
        try:
            value: T = self._decode(self.held.pop())
        except MISFITS as cause:
            # Nothing after a gap may be read, and the failure counts even if the reader ignores it.
            self.held.clear()
            self.port.discarding = True
            self.port.error = misfit(self.port.schema, self.port.misfit_code, cause)
            raise self.port.error from cause
        return value

    def give_way(self, room: int) -> None:
        """Keeps a reader that was left halfway from holding up its call. One that another task reads sets the pace."""
        if self._task is None or self._task is asyncio.current_task():
            self.port.gather(room)
        else:
            self._task.add_done_callback(lambda _: self.port.gather(room))

    def discard(self) -> None:
        self.held.clear()
        self.port.discard()


class PortWriter(Writer[T]):
    def __init__(self, port: OutPort) -> None:
        self.port = port

    async def put(self, value: T) -> None:
        port = self.port
        if not port.has_room():
            await port.wait_for_room()
        if port.schema.unary:
            port.write_only_value(value)
        elif port.write(value):
            await port.pause()

    async def close(self, error: Error | None = None) -> None:
        self.port.finish(error)
