"""Gathers concurrent calls into batches."""

from __future__ import annotations

import asyncio
import contextvars
import functools
import inspect
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Any, Generic, Protocol, TypeVar, overload

from ._threads import on_thread

S = TypeVar("S")
T = TypeVar("T")
R = TypeVar("R")


class Batching(Protocol):
    """The decorator that actionmesh.batched returns."""

    @overload
    def __call__(
        self, function: Callable[[list[T]], Awaitable[Sequence[R]]], /
    ) -> Callable[[T], Coroutine[Any, Any, R]]: ...
    @overload
    def __call__(self, function: Callable[[list[T]], Sequence[R]], /) -> Callable[[T], Coroutine[Any, Any, R]]: ...
    @overload
    def __call__(
        self, function: Callable[[S, list[T]], Awaitable[Sequence[R]]], /
    ) -> Callable[[S, T], Coroutine[Any, Any, R]]: ...
    @overload
    def __call__(
        self, function: Callable[[S, list[T]], Sequence[R]], /
    ) -> Callable[[S, T], Coroutine[Any, Any, R]]: ...


def batched(max_size: int = 32, max_wait: float = 0.01) -> Batching:
    """Turns a function or method of a list into one that concurrent calls await with one item each.

    A batch runs when it has max_size items, or max_wait seconds after its first came. One runs at a time, and a plain
    function runs on a thread. It returns a result for each item, in order. Its exception is raised for all of them.
    """
    if not isinstance(max_size, int) or max_size < 1 or max_wait < 0:
        raise TypeError("batched needs a max_size from 1 and a max_wait from 0, as in @batched(32, 0.01)")

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        signature = inspect.signature(function)
        names = list(signature.parameters)
        if len(names) != (2 if names[:1] == ["self"] else 1):
            raise TypeError(f"{function.__name__} must take one list, and return a list with a result for each item")
        # By loop, and by the object of a method. A queue is here only while it has work.
        queues: dict[tuple[int, ...], _Queue[Any, Any]] = {}

        @functools.wraps(function, assigned=("__module__", "__name__", "__qualname__", "__doc__"))
        async def call(*args: Any, **kwargs: Any) -> Any:
            *owner, item = signature.bind(*args, **kwargs).args
            key = tuple(map(id, (asyncio.get_running_loop(), *owner)))
            if key not in queues:
                queues[key] = _Queue(functools.partial(function, *owner), max_size, max_wait, lambda: queues.pop(key))
            return await queues[key].add(item)

        return call

    return decorate


class _Queue(Generic[T, R]):
    def __init__(
        self, function: Callable[[list[T]], Any], max_size: int, max_wait: float, on_empty: Callable[[], object]
    ) -> None:
        self._function = function
        self._max_size = max_size
        self._max_wait = max_wait
        self._loop = asyncio.get_running_loop()
        # Each item, with its result and the time by which its batch is to start.
        self._waiting: deque[tuple[T, asyncio.Future[R], float]] = deque()
        self._full = asyncio.Event()
        # A batch belongs to no one call, so it is given no call's context.
        self._task = contextvars.Context().run(self._loop.create_task, self._run(on_empty))

    def add(self, item: T) -> asyncio.Future[R]:
        result = self._loop.create_future()
        self._waiting.append((item, result, self._loop.time() + self._max_wait))
        if len(self._waiting) >= self._max_size:
            self._full.set()
        return result

    async def _run(self, on_empty: Callable[[], object]) -> None:
        try:
            while self._waiting:
                if len(self._waiting) < self._max_size:
                    self._full.clear()
                    timer = self._loop.call_at(self._waiting[0][2], self._full.set)
                    await self._full.wait()
                    timer.cancel()
                await self._run_batch()
                await asyncio.sleep(0)  # callers that go on to their next item can join the next batch
        finally:
            on_empty()
            for _, result, _ in self._waiting:
                result.cancel()

    async def _run_batch(self) -> None:
        items: list[T] = []
        results: list[asyncio.Future[R]] = []
        while self._waiting and len(items) < self._max_size:
            item, result, _ = self._waiting.popleft()
            if not result.cancelled():
                items.append(item)
                results.append(result)
        try:
            values = await self._apply(items) if items else []
            for result, value in zip(results, values, strict=True):
                if not result.done():
                    result.set_result(value)
        except Exception as error:
            for result in results:
                if not result.done():
                    result.set_exception(error)
        finally:
            for result in results:
                result.cancel()

    async def _apply(self, items: list[T]) -> list[R]:
        count = len(items)
        if inspect.iscoroutinefunction(self._function):
            values = list(await self._function(items))
        else:
            values = await on_thread(lambda: list(self._function(items)))
        if len(values) != count:
            raise ValueError(f"a batched function returned {len(values)} results for {count} items")
        return values
