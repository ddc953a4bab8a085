"""Between the event loop and the threads on which plain functions run."""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextvars
import os
import queue
import threading
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

T = TypeVar("T")

_IDLE_SECONDS = 60


class _Pool:
    """Has a thread for each running function, since slots bound those. A stuck one does not hold up the exit."""

    def __init__(self) -> None:
        self._work: queue.SimpleQueue[tuple[concurrent.futures.Future[Any], Callable[[], Any]]] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)

    def run(self, function: Callable[[], T]) -> concurrent.futures.Future[T]:
        future: concurrent.futures.Future[T] = concurrent.futures.Future()
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._serve, name="actionmesh-handler", daemon=True).start()
        self._work.put((future, function))
        return future

    def _serve(self) -> None:
        while True:
            try:
                self._run_one(*self._work.get(timeout=_IDLE_SECONDS))
            except queue.Empty:
                if self._idle.acquire(blocking=False):
                    return
            else:
                self._idle.release()

    @staticmethod
    def _run_one(future: concurrent.futures.Future[T], function: Callable[[], T]) -> None:
        if not future.set_running_or_notify_cancel():
            return
        try:
            future.set_result(function())
        except StopIteration as error:  # which an asyncio future refuses
            future.set_exception(RuntimeError(f"the function raised {error!r}"))
        except BaseException as error:
            future.set_exception(error)


_pools: dict[int, _Pool] = {}


def on_thread(function: Callable[[], T]) -> asyncio.Future[T]:
    """Runs function on a thread, with the current context variables."""
    pool = _pools.get(os.getpid()) or _pools.setdefault(os.getpid(), _Pool())  # a fork inherits no threads
    context = contextvars.copy_context()
    return asyncio.wrap_future(pool.run(lambda: context.run(function)))


class Portal:
    """Lets other threads wait for work on a loop."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        # Set when the next wait is to raise CancelledError.
        self.interrupted = False
        self._lock = threading.Lock()
        self._waits: set[concurrent.futures.Future[Any]] = set()

    def run(self, work: Callable[[], Awaitable[T]]) -> T:
        if asyncio._get_running_loop() is self.loop:
            raise RuntimeError("this blocks, so it cannot be used on the mesh's own event loop; await the async form")

        async def run_work() -> T:
            return await work()

        with self._lock:
            self.check()
            future = asyncio.run_coroutine_threadsafe(run_work(), self.loop)
            self._waits.add(future)
        try:
            return future.result()
        except concurrent.futures.CancelledError:
            raise asyncio.CancelledError from None
        finally:
            future.cancel()  # after Ctrl-C
            with self._lock:
                self._waits.discard(future)

    def soon(self, function: Callable[[], object]) -> None:
        if not self.loop.is_closed():
            self.loop.call_soon_threadsafe(function)

    def check(self) -> None:
        if self.interrupted:
            self.interrupted = False
            raise asyncio.CancelledError

    def interrupt(self) -> None:
        """Raises CancelledError once, as cancelling a task does: in the current waits, or else in the next."""
        with self._lock:
            cancelled = [wait for wait in self._waits if wait.cancel()]
            self.interrupted = not cancelled
