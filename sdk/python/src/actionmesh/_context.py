"""What a handler knows of its call, and can do in it."""

from __future__ import annotations

import contextvars
import dataclasses
import datetime
import functools
import json
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Generic, ParamSpec, overload

from typing_extensions import TypeVar, Unpack

from . import _blocking, _frames, _logs
from ._call import Inputs, Outgoing
from ._caller import Action, Caller
from ._connection import Connection
from ._delivered import Delivered
from ._durable import time_from_json
from ._errors import Error
from ._frames import DATA, LOG_PORT, Frame
from ._options import CallOptions
from ._schema import Schema
from ._session import Session
from ._steps import Steps, return_type
from ._threads import Portal
from ._values import TEXT
from ._workspace import Workspace

A = TypeVar("A", default=object, covariant=True)
P = ParamSpec("P")
T = TypeVar("T")

# The positions of the fields of Start.
_ID, _ATTEMPT, _TIMEOUT, _HEADERS, _LOG, _LEVEL, _OPTIONS = 8, 9, 10, 11, 12, 13, 15

# With this many frames waiting for a slow engine, log records are dropped.
_MAX_BACKLOG = 10_000
_DEFAULT_PRIORITY = 3

current: contextvars.ContextVar[Context] = contextvars.ContextVar("actionmesh.context")


@dataclasses.dataclass(frozen=True)
class Identity:
    """The verified caller: for whom the call is made, through whom, and with which rights."""

    subject: str
    actors: tuple[str, ...]
    actions: tuple[str, ...]
    scopes: tuple[str, ...]
    expires: datetime.datetime | None


class Context(Caller, Generic[A]):
    """The call that a handler is running. A parameter of this type is given it, and so is actionmesh.context().

    Calls made with it are nested: they inherit the deadline, the cancellation, the log, the token, the trace, the
    priority and the tenant.
    """

    action: str
    """The name of the action."""
    auth: A
    """What the identify method of an agent returned."""
    cancelled = False
    """Whether the call was cancelled. A plain function that neither reads nor writes streams learns it here."""
    _finished = False

    def __init__(self, connection: Connection, session: Session, schema: Schema, start: Frame) -> None:
        self._connection = connection
        self._session = session
        self._start = start
        self._began = time.time()
        self._own_schema = schema
        self.action = schema.name
        if self._field(_LOG):
            # Not before it is needed, since logging.basicConfig does nothing once the root logger has a handler.
            logging.getLogger().addHandler(_to_caller)

    def _field(self, index: int) -> Any:
        return self._start[index] if index < len(self._start) else None

    @property
    def id(self) -> str:
        return _frames.text(self._field(_ID))

    @property
    def attempt(self) -> int:
        """Counts from 1. It is higher when the call has moved from another worker."""
        return self._field(_ATTEMPT) or 1

    @property
    def deadline(self) -> float | None:
        """When the call is cancelled, on the clock of time.time()."""
        timeout = self._field(_TIMEOUT)
        return self._began + timeout / 1e6 if timeout else None

    @property
    def _raw_headers(self) -> Mapping[bytes, bytes]:
        return self._field(_HEADERS) or {}

    @functools.cached_property
    def headers(self) -> Mapping[str, str]:
        """By their names in lower case. Bytes that are not UTF-8 are kept as surrogates, as in os.environ."""
        pairs = self._raw_headers.items()
        return {_frames.text(name): (value or b"").decode(errors="surrogateescape") for name, value in pairs}

    @functools.cached_property
    def _options(self) -> Mapping[str, Any]:
        options: Mapping[str, Any] = json.loads(self._field(_OPTIONS) or b"{}")
        return options

    @property
    def priority(self) -> int:
        """From 1, the most urgent, to 5."""
        return int(self._options.get("priority", _DEFAULT_PRIORITY))

    @property
    def tenant(self) -> str:
        """Whom the call is for, or an empty string."""
        return str(self._options.get("tenant", ""))

    @functools.cached_property
    def identity(self) -> Identity | None:
        """The caller, if the worker trusts token keys and the call has a token."""
        claims = self._options.get("identity")
        if not claims:
            return None
        actors, actions, scopes = (tuple(claims.get(key) or ()) for key in ("actors", "actions", "scopes"))
        return Identity(claims.get("subject", ""), actors, actions, scopes, time_from_json(claims.get("expires")))

    @functools.cached_property
    def log(self) -> logging.Logger:
        """A logger at the level that the caller asked for, however this process has set its own."""
        wanted = self._field(_LOG)
        return _CallLogger(self) if wanted else logging.getLogger(self.action)

    @functools.cached_property
    def workspace(self) -> Workspace:
        """The files of an agent that has a workspace."""
        return Workspace(self._session, self._engine_options())

    @functools.cached_property
    def blocking(self) -> _blocking.Context:
        """Makes nested calls, takes steps and reads what was delivered, from a plain function."""
        return _blocking.Context(self._portal, self)

    @functools.cached_property
    def _portal(self) -> Portal:
        return Portal(self._session.loop)

    def progress(self, done: float, total: float = 0, message: str = "") -> None:
        """Tells the caller, if it asked, how far the handler has come. It never waits."""
        if self._wants(logging.INFO):
            self._send_log(
                message, {"level": "info", "channel": "progress", "done": f"{done:.15g}", "total": f"{total:.15g}"}
            )

    @functools.cached_property
    def _delivered(self) -> Delivered:
        return Delivered(self._session, self._start[1], self._own_schema, self._options.get("delivered", {}))

    async def delivered(self, port: str | None = None) -> list[Any]:
        """Returns the values that a stream's reader has had from earlier workers of a resumable call.

        Write only what follows them. A stream that has such values cannot be written before they have been read.

        Args:
            port: The name of the output, if the action has several streams.
        """
        return await self._delivered.read(port)

    @functools.cached_property
    def _steps(self) -> Steps:
        return Steps(self)

    @overload
    async def step(self, name: str, function: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs) -> T: ...
    @overload
    async def step(self, name: str, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T: ...
    async def step(self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Calls function, unless an earlier run of this call has finished the step. The action needs steps=True.

        So that every run gets the same, the result goes through JSON and comes back as the function's annotated return
        type, and an exception comes back as an Error. A plain function runs on a thread.
        """
        return await self._steps.run(name, functools.partial(function, *args, **kwargs), return_type(function))

    @property
    def step_key(self) -> str:
        """Inside a step's function, an idempotency key that is the same each time that this step runs. Else empty."""
        return self._steps.key

    async def step_call(
        self, name: str, action: Action, inputs: Inputs | None = None, **options: Unpack[CallOptions]
    ) -> dict[str, Any]:
        """Is call as a step. In a durable call it makes a durable child, and holds no slot while that runs."""
        inputs = inputs or {}
        options.setdefault("wait_for_worker", self._options.get("stores_steps", False))
        # Beside a step that waits, the call would be suspended while the schema is on its way.
        with self._steps.open("hold", name):
            schema = await self._schema(action, inputs, options)
            as_step = {**self._engine_options(), "step": name, "written": self._steps.written()}
            call = Outgoing(self._session, schema, inputs, tuple(schema.outputs), options, as_step)
        try:
            with self._steps.cancellation_first():
                return await call.gather()
        except Error as error:
            self._was_stale(action, error)
            raise

    async def sleep(self, name: str, seconds: float) -> None:
        """Returns once seconds have passed since the call first came here. Meanwhile a durable call holds no slot."""
        await self._steps.sleep(name, seconds)

    @overload
    async def wait(
        self,
        name: str,
        type: type[T],
        *,
        prompt: str = "",
        schema: Mapping[str, Any] | None = None,
        timeout: float | None = None,
    ) -> T: ...
    @overload
    async def wait(
        self,
        name: str,
        type: Any = Any,
        *,
        prompt: str = "",
        schema: Mapping[str, Any] | None = None,
        timeout: float | None = None,
    ) -> Any: ...
    async def wait(
        self,
        name: str,
        type: Any = Any,
        *,
        prompt: str = "",
        schema: Mapping[str, Any] | None = None,
        timeout: float | None = None,
    ) -> Any:
        """Returns the value of the signal with this name. Meanwhile the call, which must be durable, holds no slot.

        Args:
            type: What the value is returned as.
            prompt: Tells whoever answers what the call asks.
            schema: The JSON Schema that a signal must fit, by default that of type.
            timeout: Seconds until the wait fails with DEADLINE_EXCEEDED.
        """
        return await self._steps.wait(name, type, prompt, schema, timeout)

    async def _live_session(self) -> Session:
        # On a new session, the ref of this call would name another.
        return self._session

    def _engine_options(self) -> Mapping[str, Any]:
        return {"parent": self._start[1]}

    def _wants(self, level: int) -> bool:
        if not self._field(_LOG) or self._finished or self._session.outbox.backlog > _MAX_BACKLOG:
            return False
        return _logs.wire_level(level) >= (self._field(_LEVEL) or 0)

    def _send_log(self, text: str, attributes: dict[str, str]) -> None:
        attributes |= {"action": self.action, "call_id": self.id}
        data = text[: _frames.MAX_TEXT].encode(errors="replace")
        self._session.outbox.send([(DATA, -self._start[1], LOG_PORT, TEXT, data, 0, False, time.time_ns(), attributes)])


def context() -> Context:
    """Returns the context of the handler that is running, for code that was not given it."""
    found = current.get(None)
    if found is None:
        raise RuntimeError("no handler of an action is running here")
    return found


class _CallLogger(logging.Logger):
    def __init__(self, call: Context) -> None:
        super().__init__(call.action)
        self._call = call

    def isEnabledFor(self, level: int) -> bool:
        return self._call._wants(level)

    def handle(self, record: logging.LogRecord) -> None:
        self._call._send_log(*_logs.to_wire(record))


class _ToCaller(logging.Handler):
    """Sends what a handler logs to its caller too."""

    def emit(self, record: logging.LogRecord) -> None:
        call = current.get(None)
        try:
            if call and call._wants(record.levelno) and record.name != _logs.logger.name:
                call._send_log(*_logs.to_wire(record))
        except Exception:
            self.handleError(record)
        # This handler's presence must not silence a program that has set up no logging.
        if logging.lastResort and record.levelno >= logging.lastResort.level and self._is_alone(record):
            logging.lastResort.handle(record)

    def _is_alone(self, record: logging.LogRecord) -> bool:
        logger: logging.Logger | None = logging.getLogger(record.name)
        while logger:
            if any(handler is not self for handler in logger.handlers):
                return False
            logger = logger.parent
        return True


_to_caller = _ToCaller()
