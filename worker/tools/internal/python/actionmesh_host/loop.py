"""The one event loop of an interpreter, so that a connection outlasts the call that opened it."""

from __future__ import annotations

import asyncio
import warnings
from collections.abc import Awaitable
from typing import Any

from .channel import NO_CALL, in_fork, run_for

loop: asyncio.AbstractEventLoop | None = None


def open_loop() -> asyncio.AbstractEventLoop:
    """Prefers the loop that a module may have used as it was imported."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            opened = asyncio.get_event_loop()
    except RuntimeError:
        opened = asyncio.new_event_loop()
    if opened.is_closed():
        opened = asyncio.new_event_loop()
    if opened.get_exception_handler() is None:
        opened.set_exception_handler(report)
    return opened


def report(source: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """Keeps the error of an abandoned task from the call during which it is noticed."""
    run_for(NO_CALL, source.default_exception_handler, context)


def run(awaitable: Awaitable[object]) -> object:
    global loop
    if loop is None or loop.is_closed():
        loop = open_loop()
    asyncio.set_event_loop(loop)  # asyncio.run in another tool unsets it
    task = asyncio.ensure_future(awaitable, loop=loop)
    task.add_done_callback(lambda done: done.get_loop().stop())
    # Another task can stop the loop, or raise SystemExit through it.
    while not task.done():
        try:
            loop.run_forever()
        except (SystemExit, KeyboardInterrupt):
            if in_fork():
                raise
    return task.result()
