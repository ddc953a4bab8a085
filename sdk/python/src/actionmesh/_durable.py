"""Durable calls: their status, and the events of their log."""

from __future__ import annotations

import contextlib
import dataclasses
import datetime
import json
import math
from collections.abc import AsyncGenerator, Mapping
from typing import Any, Literal

import pydantic
import pydantic_core

from . import _logs
from ._base64 import with_base64
from ._call import Inputs, is_stream
from ._connection import Connection
from ._errors import Error, error_from_json
from ._schema import PortSchema, Schema, find_port, port_label, schema_from_json
from ._services import open_service
from ._streams import PortReader, iterate
from ._values import Chunk, Codec, kind_of

_MEMBER = "application/vnd.actionmesh.member"
_TIME = pydantic.TypeAdapter(datetime.datetime)


def time_from_json(text: str | None) -> datetime.datetime | None:
    return _TIME.validate_python(text) if text else None


@dataclasses.dataclass(frozen=True)
class Step:
    """One step of a durable call.

    Attributes:
        ended: None until the step has finished.
        until: The end of a sleep, or the timeout of a wait.
        prompt: With schema, what a wait asks for.
        child: The id of the durable call that the step has made.
    """

    name: str
    kind: Literal["run", "call", "sleep", "wait"]
    began: datetime.datetime
    ended: datetime.datetime | None
    until: datetime.datetime | None
    error: Error | None
    prompt: str
    schema: Mapping[str, Any] | None
    child: str


def step_from_json(step: Mapping[str, Any]) -> Step:
    return Step(
        name=step["name"],
        kind=step["kind"],
        began=_TIME.validate_python(step["began"]),
        ended=time_from_json(step.get("ended")),
        until=time_from_json(step.get("until")),
        error=error_from_json(step.get("error")),
        prompt=step.get("prompt", ""),
        schema=step.get("schema"),
        child=step.get("child", ""),
    )


@dataclasses.dataclass(frozen=True)
class Status:
    """The state of a call, such as "waiting", "running" or "succeeded".

    Attributes:
        parent: The id of the call of which this one is a step.
        dormant: A waiting call waits for a signal, a child or the time until, and not for a worker.
        waits: The steps that wait for a signal.
        retried: How many retries the call has had.
        setback: Why the last attempt of a waiting call has ended.
        place: In a list of calls, what after= takes to go on from this one.
        live: The call is not durable. Only such a call has the fields that follow.
        caller: The id of the peer that has made it.
        trace_id: The id of its trace, once it has finished.
        waited: The seconds before a worker took it.
        ran: The seconds since then.
    """

    id: str
    action: str
    state: str
    attempt: int
    worker: str
    submitted: datetime.datetime
    updated: datetime.datetime
    error: Error | None
    priority: int
    tenant: str
    version: str
    parent: str
    dormant: bool
    until: datetime.datetime | None
    waits: tuple[Step, ...]
    retried: int
    setback: Error | None
    place: str
    live: bool
    caller: str
    trace_id: str
    waited: float
    ran: float


def status_from_json(status: Mapping[str, Any]) -> Status:
    return Status(
        id=status["id"],
        action=status["action"],
        state=status["state"],
        attempt=status["attempt"],
        worker=status.get("worker", ""),
        submitted=_TIME.validate_python(status["submitted"]),
        updated=_TIME.validate_python(status["updated"]),
        error=error_from_json(status.get("error")),
        priority=status["priority"],
        tenant=status.get("tenant", ""),
        version=status.get("version", ""),
        parent=status.get("parent", ""),
        dormant=status.get("dormant", False),
        until=time_from_json(status.get("until")),
        waits=tuple(map(step_from_json, status.get("waits", ()))),
        retried=status.get("retried", 0),
        setback=error_from_json(status.get("setback")),
        place=status.get("place", ""),
        live=status.get("kind") == "live",
        caller=status.get("caller", ""),
        trace_id=status.get("trace_id", ""),
        waited=status.get("waited_seconds", 0.0),
        ran=status.get("ran_seconds", 0.0),
    )


@dataclasses.dataclass(frozen=True)
class Event:
    """One thing that happened in a durable call. Attach with its cursor to go on after it.

    Attributes:
        kind: An "attempt" voids all earlier events. Then come each "value" and "end" of an output, each "log" record
            and report of "progress", each "step" that has finished or begun to wait, and at last the "finish". A
            "rewind" voids the values that came after the last finished step.
        value: The Schema of an attempt, the value of an output, a logging.LogRecord, a Progress, or a Step. For an end
            it is the Error with which the output was aborted, or None. For a rewind it says how many values of each
            output are kept, counted from the call's beginning.
    """

    kind: Literal["attempt", "value", "end", "log", "progress", "step", "rewind", "finish"]
    cursor: str
    attempt: int
    port: str
    value: Any


def _event(chunk: Chunk) -> Event | None:
    attributes = chunk.attributes
    kind: Any = attributes.get("@event")
    value: object
    if kind == "value":
        value = Codec(chunk.type).decoder(kind_of(chunk.type))(chunk.data)
    elif kind == "attempt":
        value = schema_from_json(json.loads(chunk.data))
    elif kind in ("end", "finish"):
        value = error_from_json(json.loads(chunk.data))
    elif kind == "step":
        value = step_from_json(json.loads(chunk.data))
    elif kind == "rewind":
        value = json.loads(chunk.data)["kept"]
    elif kind == "log":
        own = {key: text for key, text in attributes.items() if not key.startswith("@")}
        value = _logs.from_wire(chunk.data.decode(errors="replace"), chunk.time_ns, own)
        kind = "progress" if isinstance(value, _logs.Progress) else kind
    else:
        return None
    return Event(kind, attributes["@cursor"], int(attributes.get("@attempt", 0)), attributes.get("@port", ""), value)


class Attachment:
    """A reader of a durable call, from Mesh.attach. Iterate it for the events. Leaving cancels nothing."""

    def __init__(self, connection: Connection, id: str, after: str | None) -> None:
        self._connection = connection
        self._id = id
        self._after = after

    async def __aiter__(self) -> AsyncGenerator[Event, None]:
        """Yields the events. If the call has failed, its error is raised in place of the finish."""
        request = {"id": self._id, "after": self._after} if self._after else {"id": self._id}
        call = open_service(await self._connection.live_session(), "__attach__", request, whole_chunks=True)
        try:
            async for chunk in PortReader[Chunk](call.in_ports[0]):
                if event := _event(chunk):
                    if event.kind == "finish" and event.value:
                        raise event.value
                    yield event
            await call.wait()
        finally:
            call.leave()

    async def output(self, name: str) -> AsyncGenerator[Any, None]:
        """Yields the values of one output. It raises ABORTED if a lost attempt voids values that were given."""
        # Nothing tells how many values came before a cursor.
        given = math.inf if self._after else 0
        async with contextlib.aclosing(self.__aiter__()) as events:
            async for event in events:
                if event.kind == "attempt":
                    if given:
                        raise Error("ABORTED", f"call {self._id} began again, so the values so far are void")
                    find_port(event.value, "output", name)
                elif event.kind == "rewind" and given > event.value.get(name, 0):
                    raise Error("ABORTED", f"call {self._id} went back to its last step, so the latest values are void")
                elif event.port == name and event.kind == "value":
                    given += 1
                    yield event.value
                elif event.port == name and event.kind == "end" and event.value:
                    raise event.value

    async def result(self) -> dict[str, Any]:
        """Waits for the call to end, and returns all outputs of its last attempt as Mesh.call does."""
        values: dict[str, list[Any]] = {}
        streams: set[str] = set()
        aborted: Error | None = None
        async for event in Attachment(self._connection, self._id, None):
            if event.kind == "attempt":
                streams = {name for name, port in event.value.outputs.items() if not port.unary}
                values, aborted = {name: [] for name in streams}, None
            elif event.kind == "rewind":
                for name, held in values.items():
                    del held[event.value.get(name, 0) :]
            elif event.kind == "value":
                values.setdefault(event.port, []).append(event.value)
            elif event.kind == "end":
                aborted = aborted or event.value
        if aborted:
            raise aborted
        return {name: held if name in streams else held[-1] for name, held in values.items() if held or name in streams}


async def untyped(action: str, inputs: Inputs) -> tuple[Schema, Inputs]:
    """Returns the schema and the inputs with which to submit a call of an action that no worker has described."""
    ports, members = {}, {}
    for name, value in inputs.items():
        label = port_label("input", name, action)
        whole = [item async for item in iterate(value)] if is_stream(value) else value
        try:
            plain = pydantic_core.to_jsonable_python(with_base64(whole))
            members[name] = Chunk(json.dumps(plain, allow_nan=False).encode(), _MEMBER)
        except ValueError as cause:
            raise Error("INVALID_ARGUMENT", f"{label}: {cause}", not_started=True) from cause
        ports[name] = PortSchema(name, _MEMBER, True, False, "", None, Codec(_MEMBER), label)
    return Schema(action, "", ports, {}, [], {}, {}), members
