"""A whole worker process."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import logging
import os
import signal
import threading
from collections.abc import Iterator, Sequence

from typing_extensions import Unpack

from ._errors import Error
from ._logs import logger
from ._mesh import Connecting, ConnectOptions, connect, is_gateway, resolve_url
from ._worker import ServeOptions, Worker

DRAIN_SECONDS = 25.0
# How long the process waits, once its worker has ended, for tasks and threads that handlers have left running.
_EXIT_SECONDS = 5.0

# While `python -m actionmesh` imports files, run only notes here what it is given.
deferred: contextvars.ContextVar[list[tuple[Sequence[object], ServeOptions]]] = contextvars.ContextVar("deferred")


def run(
    *actions: object,
    url: str | None = None,
    credential: str | None = None,
    flags: Sequence[str] = (),
    drain_timeout: float = DRAIN_SECONDS,
    **options: Unpack[ServeOptions],
) -> None:
    """Serves actions until SIGTERM or Ctrl-C, and then drains. A second signal cancels the calls that still run.

    If it cannot serve, or loses its engine, the process exits with status 1. The url, credential and flags are those
    of connect.
    """
    if (noted := deferred.get(None)) is not None:
        noted.append((actions, options))
        return
    try:
        serve_process(connect_worker(url, credential, flags), actions, drain_timeout, options, announce=True)
    except Error as error:
        raise SystemExit(f"actionmesh: {error}") from error


def connect_worker(url: str | None, credential: str | None = None, flags: Sequence[str] = ()) -> Connecting:
    """Connects as a server does, which waits for its broker."""
    options: ConnectOptions = {"flags": flags if is_gateway(resolve_url(url)) else [*flags, "--wait"]}
    if credential:
        options["credential"] = credential
    return connect(url, **options)


def serve_process(
    connecting: Connecting, actions: Sequence[object], drain_timeout: float, options: ServeOptions, *, announce: bool
) -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    last_resort = threading.Timer(_EXIT_SECONDS, _exit_now)

    async def main() -> None:
        try:
            await _serve(connecting, actions, drain_timeout, options, announce)
        finally:
            last_resort.start()

    try:
        asyncio.run(main())
    finally:
        last_resort.cancel()


def _exit_now() -> None:
    logger.error("the worker has ended, but some of its tasks or threads will not; exiting without them")
    os._exit(1)


async def _serve(
    connecting: Connecting, actions: Sequence[object], drain_timeout: float, options: ServeOptions, announce: bool
) -> None:
    with _stop_signals() as signals:
        async with contextlib.AsyncExitStack() as opened:

            async def start() -> Worker:
                mesh = await opened.enter_async_context(connecting)
                worker = await mesh.serve(*actions, **options)
                if announce:
                    where = f", with a gateway at {mesh.gateway_url}" if mesh.gateway_url else ""
                    print(f"worker {worker.id} is ready{where}", flush=True)
                return worker

            starting = asyncio.create_task(start())
            if not await _unless_signalled(starting, signals):
                return
            worker = starting.result()
            if not await _unless_signalled(asyncio.create_task(worker.wait()), signals):
                await _unless_signalled(asyncio.create_task(worker.drain(drain_timeout)), signals)


async def _unless_signalled(task: asyncio.Task[object], signals: asyncio.Semaphore) -> bool:
    """Waits for task and returns True, or cancels it on a signal and returns False."""
    signalled = asyncio.create_task(signals.acquire())
    await asyncio.wait([task, signalled], return_when=asyncio.FIRST_COMPLETED)
    if signalled.done() and not task.done():
        task.cancel()
        await asyncio.wait([task])
        return False
    if not signalled.cancel():
        signals.release()
    task.result()
    return True


@contextlib.contextmanager
def _stop_signals() -> Iterator[asyncio.Semaphore]:
    """Counts the signals that ask the process to stop."""
    loop, signals = asyncio.get_running_loop(), asyncio.Semaphore(0)
    pid = os.getpid()

    def count(number: int, _: object) -> None:
        if os.getpid() == pid:
            loop.call_soon_threadsafe(signals.release)
        else:  # a forked child, such as one of a multiprocessing pool, ends as it would have
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

    with contextlib.ExitStack() as handlers:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                handlers.callback(signal.signal, number, signal.signal(number, count))
        yield signals
