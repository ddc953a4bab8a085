"""An action as the decorator leaves it on its function: the schema, and how arguments and results map to ports."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Any, Literal

import pydantic

from ._schema import PortSchema, Schema

ATTRIBUTE = "__actionmesh__"

Role = Literal["value", "reader", "writer", "header", "context", "autofill"]


@dataclasses.dataclass(frozen=True)
class Parameter:
    name: str
    role: Role
    # The name of its port or header, and the port's position among the inputs or outputs.
    key: str = ""
    index: int = 0
    required: bool = False
    # Gives the argument when the call has none. Without it, the function's own default applies.
    default: Callable[[], Any] | None = None
    # Reads the text of a header.
    adapter: pydantic.TypeAdapter[Any] | None = None


@dataclasses.dataclass(frozen=True)
class Result:
    """The outputs that come from what the function returns or yields. They follow those of its writers."""

    # Each port, by the field that it carries, or by "" for the whole value.
    ports: Mapping[str, PortSchema]
    # For a result with fields: its class, and what checks a returned value and gives an object of that class.
    record: Any = None
    check: Callable[[Any], Any] | None = None


@dataclasses.dataclass(frozen=True)
class Definition:
    schema: Schema
    signature: inspect.Signature
    parameters: tuple[Parameter, ...]
    result: Result
    is_async: bool
    is_generator: bool
    is_method: bool
    has_streams: bool
    # The keys of its entry in __serve__, beside the schema.
    serving: Mapping[str, Any]


def definition_of(function: object) -> Definition | None:
    found = inspect.getattr_static(getattr(function, "__func__", function), ATTRIBUTE, None)
    return found if isinstance(found, Definition) else None
