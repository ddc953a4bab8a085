"""What an action says of itself: an entry of an a11.actions/v1 document."""

from __future__ import annotations

import dataclasses
import difflib
from collections.abc import Iterable, Mapping
from typing import Any

from . import _frames
from ._errors import Code, Error
from ._values import MISFITS, Chunk, Codec, explain


@dataclasses.dataclass(frozen=True, eq=False)
class PortSchema:
    """One input or output of an action. A unary port carries one value, and any other a stream."""

    name: str
    type: str
    unary: bool
    required: bool
    description: str
    json_schema: Mapping[str, Any] | None
    _codec: Codec = dataclasses.field(repr=False)
    # Names the port in an error, as in: input "text" of action "upper".
    _label: str = dataclasses.field(repr=False)


@dataclasses.dataclass(frozen=True, eq=False)
class Schema:
    """The description of an action.

    Attributes:
        metadata: What presents it as a tool, such as "title", "tags" and "idempotent".
    """

    name: str
    description: str
    inputs: Mapping[str, PortSchema]
    outputs: Mapping[str, PortSchema]
    headers: list[dict[str, Any]]
    json_fields: Mapping[str, str]
    metadata: Mapping[str, Any]
    _shapes: dict[tuple[tuple[str, ...], tuple[str, ...]], bytes] = dataclasses.field(default_factory=dict, repr=False)

    def to_json(self) -> dict[str, Any]:
        """Returns the action's entry of an a11.actions/v1 document."""
        return {
            "name": self.name,
            "description": self.description,
            "runnable": True,
            "inputs": [_port_to_json(port) for port in self.inputs.values()],
            "outputs": [_port_to_json(port) for port in self.outputs.values()],
            "headers": self.headers,
            "output_to_json_field": dict(self.json_fields),
            "actionmesh": dict(self.metadata),
        }


def _port_to_json(port: PortSchema) -> dict[str, Any]:
    entry = {key: getattr(port, key) for key in ("name", "type", "unary", "required", "description", "json_schema")}
    return {key: value for key, value in entry.items() if value is not None}


def port_label(side: str, port: str, action: str) -> str:
    return f'{side} "{port}" of action "{action}"'


def schema_from_json(entry: Mapping[str, Any]) -> Schema:
    def ports(side: str) -> dict[str, PortSchema]:
        return {
            port["name"]: PortSchema(
                port["name"],
                port["type"],
                port.get("unary", False),
                port.get("required", False),
                port.get("description", ""),
                port.get("json_schema"),
                Codec(port["type"]),
                port_label(side, port["name"], entry["name"]),
            )
            for port in entry.get(side + "s", ())
            if not port.get("autofilled")
        }

    return Schema(
        entry["name"],
        entry.get("description", ""),
        ports("input"),
        ports("output"),
        entry.get("headers", []),
        entry.get("output_to_json_field", {}),
        entry.get("actionmesh", {}),
    )


def shape_of(schema: Schema, inputs: tuple[str, ...], outputs: tuple[str, ...]) -> bytes:
    """Returns the encoded shape of a call that uses the named ports."""
    shape = schema._shapes.get((inputs, outputs))
    if shape is None:
        shape = _frames.shape(
            schema.name,
            {name: find_port(schema, "input", name).unary for name in inputs},
            {name: find_port(schema, "output", name).unary for name in outputs},
            schema.metadata.get("idempotent", False),
        )
        if len(schema._shapes) < 256:
            schema._shapes[inputs, outputs] = shape
    return shape


def find_port(schema: Schema, side: str, name: str) -> PortSchema:
    ports = schema.inputs if side == "input" else schema.outputs
    if name not in ports:
        message = f'action "{schema.name}" has no {side} "{name}"{hint(name, ports)}'
        raise Error("FAILED_PRECONDITION", message, not_started=True)
    return ports[name]


def hint(wrong: str, names: Iterable[str]) -> str:
    known = list(names)
    if close := difflib.get_close_matches(str(wrong), known, n=1):
        return f'; did you mean "{close[0]}"?'
    return f"; it has {', '.join(known)}" if known else ""


def misfit(port: PortSchema, code: Code, cause: Exception) -> Error:
    return Error(code, f"{port._label}: {explain(cause)}")


def encode(port: PortSchema, value: object, code: Code) -> bytes | Chunk:
    """Encodes a value for port. If it does not fit, the error has the given code."""
    try:
        return port._codec.encode(value)
    except MISFITS as cause:
        raise misfit(port, code, cause) from cause
