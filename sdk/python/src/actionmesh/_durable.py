"""Durable calls: their status, and the events of their log."""

from __future__ import annotations

import contextlib
import dataclasses
import datetime
import json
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


@dataclasses.dataclass(frozen=True)
class Status:
    """The state of a durable call, such as "waiting", "running" or "succeeded"."""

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
    )


@dataclasses.dataclass(frozen=True)
class Event:
    """One thing that happened in a durable call. Attach with its cursor to go on after it.

    Attributes:
        kind: An "attempt" voids all earlier events. Then come each "value" and "end" of an output, each "log" record
            and report of "progress", and at last the "finish".
        value: The Schema of an attempt, the value of an output, a logging.LogRecord, or a Progress. For an end it is
            the Error with which the output was aborted, or None.
    """

    kind: Literal["attempt", "value", "end", "log", "progress", "finish"]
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
        """Yields the values of one output. It raises ABORTED if a new attempt voids values that were given."""
        given = self._after is not None
        async with contextlib.aclosing(self.__aiter__()) as events:
            async for event in events:
                if event.kind == "attempt":
                    if given:
                        raise Error("ABORTED", f"call {self._id} began again, so the values so far are void")
                    find_port(event.value, "output", name)
                elif event.port == name and event.kind == "value":
                    given = True
                    yield event.value
                elif event.port == name and event.kind == "end" and event.value:
                    raise event.value

    async def result(self) -> dict[str, Any]:
        """Waits for the call to end, and returns all outputs of its last attempt as Mesh.call does."""
        outputs: dict[str, Any] = {}
        aborted: Error | None = None
        async for event in Attachment(self._connection, self._id, None):
            if event.kind == "attempt":
                streams = {name for name, port in event.value.outputs.items() if not port.unary}
                outputs, aborted = {name: [] for name in streams}, None
            elif event.kind == "value" and event.port in streams:
                outputs[event.port].append(event.value)
            elif event.kind == "value":
                outputs[event.port] = event.value
            elif event.kind == "end":
                aborted = aborted or event.value
        if aborted:
            raise aborted
        return outputs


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
