"""A worker: the actions that this process serves, from their loading to their last call."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import functools
import inspect
import random
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypedDict

from . import _frames
from ._agent import Agent, join_agent
from ._call import Outgoing
from ._connection import Connection
from ._context import Context
from ._definition import definition_of
from ._errors import Error
from ._frames import Frame
from ._handler import GRACE_SECONDS, Handler, Incoming
from ._logs import logger
from ._options import check_option_names
from ._services import open_service
from ._session import Session
from ._streams import PortReader
from ._threads import on_thread

Health = Callable[[], "Awaitable[str | bool | None] | str | bool | None"]

_HEALTH_SECONDS = 1.0
_HEALTH_TIMEOUT = 10.0
# Between attempts to reach a gateway in place of one that is shutting down.
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.1, 5.0


class ServeOptions(TypedDict, total=False):
    """What Mesh.serve and actionmesh.run take as keyword arguments."""

    slots: int
    """How many calls run at once, 256 by default. Others wait at their callers."""
    reserved_slots: int
    """How many of those are kept for calls of priority 1."""
    live_only: bool
    """Leaves durable calls to other workers."""
    health: Health
    """Is asked every second. While it raises, or returns False or a reason, the worker takes no calls."""


def handlers_of(target: object) -> list[Handler]:
    """Returns the actions of a decorated function, or of an object with decorated methods."""
    if definition := definition_of(target):
        if definition.is_method and not inspect.ismethod(target):
            raise TypeError(f'action "{definition.schema.name}" is a method; serve an instance of its class')
        assert callable(target)
        owner = getattr(target, "__self__", None)
        return [Handler(definition, target, owner if isinstance(owner, Agent) else None)]
    if isinstance(target, type):
        raise TypeError(f"{target.__name__} is a class; serve an instance of it, as in {target.__name__}()")
    return [handler for name in action_names(type(target)) for handler in handlers_of(getattr(target, name))]


def action_names(cls: type) -> list[str]:
    return [name for name in dir(cls) if definition_of(inspect.getattr_static(cls, name, None))]


def _index(targets: Sequence[object]) -> dict[str, Handler]:
    if not targets:
        raise TypeError("there is nothing to serve; give at least one action")
    handlers: dict[str, Handler] = {}
    for target in targets:
        found = handlers_of(target)
        if not found:
            raise TypeError(f"{target!r} is not an action and has none; decorate a function with @actionmesh.action")
        for handler in found:
            name = handler.definition.schema.name
            if handlers.setdefault(name, handler) is not handler:
                raise TypeError(f'two actions are named "{name}"; give one another name with name=')
    return handlers


def _entry(handler: Handler) -> dict[str, Any]:
    entry = {"schema": handler.definition.schema.to_json(), **handler.definition.serving}
    if code := getattr(inspect.unwrap(handler.function), "__code__", None):
        entry["file"] = code.co_filename
    if handler.agent:
        join_agent(handler.agent, entry)
    return entry


class Worker:
    """Actions that are being served, from Mesh.serve. It ends with its mesh, unless it is drained or closed before."""

    id: str
    """It changes when the worker moves from a gateway that is shutting down to another."""

    def __init__(self, connection: Connection, targets: Sequence[object], options: ServeOptions) -> None:
        check_option_names("a worker", options, ServeOptions.__optional_keys__)
        self._connection = connection
        self._targets = targets
        self._options = options
        self._handlers = _index(targets)
        self._by_shape: dict[bytes, Handler] = {}
        self._running: set[Incoming] = set()
        # Its calls of __serve__. There are two while an old one drains.
        self._registrations: list[Outgoing] = []
        self._unhealthy = ""
        self._ready = asyncio.Event()
        self._draining = asyncio.Event()
        self._closing = False
        self._error: BaseException | None = None

    async def _start(self) -> None:
        # One task loads and unloads, as a context manager may need, and it takes no context from a handler.
        self._task = contextvars.Context().run(asyncio.create_task, self._live())
        try:
            await self._ready.wait()
        except asyncio.CancelledError:
            await self.close()
            raise
        if not hasattr(self, "id"):
            await self.wait()
            raise Error("UNAVAILABLE", "the worker was closed before it was ready")

    async def wait(self) -> None:
        """Waits until the worker has ended and its objects are unloaded. It raises if the worker failed."""
        await asyncio.wait([self._task])
        if self._error:
            raise self._error

    async def drain(self, timeout: float | None = None) -> None:
        """Takes no more calls, and waits for those that run. After timeout seconds it cancels them."""
        self._draining.set()
        for registration in self._registrations:
            registration.out_ports[0].finish(None)
        await asyncio.wait([self._task], timeout=timeout)
        await self.close()
        await self.wait()

    async def close(self) -> None:
        """Cancels the calls that run, and ends the worker."""
        if not self._closing:
            self._closing = True
            self._task.cancel()
        await asyncio.wait([self._task])

    async def _live(self) -> None:
        try:
            async with contextlib.AsyncExitStack() as loaded:
                entries = [_entry(handler) for handler in self._handlers.values()]
                session = await self._connection.live_session()
                watching = asyncio.create_task(self._stop_loading_without(session))
                try:
                    await self._load(loaded)
                finally:
                    watching.cancel()
                await self._serve(session, entries)
        except asyncio.CancelledError:
            pass
        except Exception as error:
            self._error = error
        finally:
            self._ready.set()

    async def _stop_loading_without(self, session: Session) -> None:
        await session.ended.wait()
        self._error = session.error
        self._task.cancel()

    async def _load(self, loaded: contextlib.AsyncExitStack) -> None:
        owners = (target.__self__ if inspect.ismethod(target) else target for target in self._targets)
        for owner in {id(owner): owner for owner in owners}.values():
            if isinstance(owner, contextlib.AbstractAsyncContextManager):
                await owner.__aenter__()
                loaded.push_async_callback(owner.__aexit__, None, None, None)
            elif isinstance(owner, contextlib.AbstractContextManager):
                owner.__enter__()
                loaded.callback(owner.__exit__, None, None, None)

    async def _serve(self, session: Session, entries: list[dict[str, Any]]) -> None:
        if "health" in self._options:
            self._unhealthy = await _check(self._options["health"])
        watching = asyncio.create_task(self._watch_health())
        try:
            if await self._register(session, entries):
                await self._move_on(entries)
        finally:
            self._closing = True
            watching.cancel()
            for registration in self._registrations:
                _unregister(registration)
            await self._stop_calls()

    async def _register(self, session: Session, entries: list[dict[str, Any]]) -> bool:
        """Takes calls from a session. It returns False once drained, or True once the gateway is shutting down."""
        limits = {key: value for key, value in self._options.items() if key != "health"}
        description = {**limits, "health": self._unhealthy, "actions": entries}
        registration = open_service(session, "__serve__", description, keep_open=True)
        session.workers[registration.ref] = functools.partial(self._take_call, session)
        self._registrations = [*(other for other in self._registrations if not other.finished), registration]
        async for answer in PortReader[Any](registration.in_ports[0]):
            self.id = answer["worker"]
            self._ready.set()
            if answer.get("draining"):
                self._connection.retire(session)
                registration.out_ports[0].finish(None)
                return True
        await registration.wait()
        return False

    async def _move_on(self, entries: list[dict[str, Any]]) -> None:
        """Registers at whichever gateway answers next, while the calls at the old one finish."""
        pause = _FIRST_PAUSE_SECONDS
        while not self._draining.is_set():
            try:
                session = await self._connection.live_session()
                if not self._draining.is_set() and await self._register(session, entries):
                    pause = _FIRST_PAUSE_SECONDS
            except Error as error:
                if error.code != "UNAVAILABLE":
                    raise
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._draining.wait(), pause * random.uniform(0.5, 1))
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
        await asyncio.gather(*(registration.wait() for registration in self._registrations), return_exceptions=True)

    def _take_call(self, session: Session, start: Frame) -> None:
        shape = start[6]
        handler = self._by_shape.get(shape)
        if handler is None:
            handler = self._by_shape[shape] = self._handlers[_frames.action_of(shape)]
        context: Context = Context(self._connection, session, handler.definition.schema, start)
        Incoming(session, handler, context, self._running, start[1])

    async def _stop_calls(self) -> None:
        for call in self._running:
            call.on_cancel(Error("UNAVAILABLE", "the worker has closed"))
        if self._running:
            await asyncio.wait([call.task for call in self._running], timeout=2 * GRACE_SECONDS)
        if self._running:
            logger.warning("%d handlers ignored their cancellation, and still run", len(self._running))

    async def _watch_health(self) -> None:
        while "health" in self._options:
            await asyncio.sleep(_HEALTH_SECONDS)
            reason = await _check(self._options["health"])
            if reason == self._unhealthy:
                continue
            self._unhealthy = reason
            if reason:
                logger.warning("the worker is unhealthy: %s", reason)
            else:
                logger.warning("the worker is healthy again")
            port = self._registrations[-1].out_ports[0]
            if not port.stopped:
                port.write({"health": reason})


def _unregister(registration: Outgoing) -> None:
    registration.leave()
    del registration.session.workers[registration.ref]


async def _check(health: Health) -> str:
    """Returns why the worker is unhealthy, or an empty string."""

    async def ask() -> object:
        answer = health() if inspect.iscoroutinefunction(health) else await on_thread(health)
        return await answer if inspect.isawaitable(answer) else answer

    try:
        answer = await asyncio.wait_for(ask(), _HEALTH_TIMEOUT)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    if isinstance(answer, str):
        return answer
    return "its health check failed" if answer is False else ""
