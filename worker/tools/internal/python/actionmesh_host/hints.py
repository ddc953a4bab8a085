"""Describes the type hint of a tool's argument as JSON Schema. What it does not know allows any value."""

from __future__ import annotations

import contextlib
import enum
import inspect
import sys
import types
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

Schema = dict[str, Any]

TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
FORMATS = {
    "datetime.datetime": "date-time",
    "datetime.date": "date",
    "datetime.time": "time",
    "uuid.UUID": "uuid",
}
# Records that are nested deeper are any object.
MAX_DEPTH = 6


class Field(NamedTuple):
    name: str
    hint: Any
    required: bool
    description: str | None = None


def argument_schema(tool: Callable[..., Any]) -> Schema:
    try:
        hint = next(iter(inspect.signature(tool).parameters.values())).annotation
        return schema_of(resolve(hint, getattr(inspect.unwrap(tool), "__globals__", {})), ())
    except Exception:  # a hint can be any expression, and none may keep its tool from loading
        return {}


def resolve(hint: Any, names: dict[str, Any]) -> Any:
    """Evaluates the strings in one hint, so that a name which is missing spoils no other."""
    with contextlib.suppress(Exception):
        holder = types.SimpleNamespace(__annotations__={"hint": hint})
        return typing.get_type_hints(holder, names, include_extras=True)["hint"]
    return Any


def schema_of(hint: Any, open_records: tuple[type, ...]) -> Schema:
    origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin is typing.Annotated or marker_of(hint):
        return schema_of(arguments[0], open_records)
    if hasattr(hint, "__supertype__"):  # a NewType
        return schema_of(hint.__supertype__, open_records)
    if origin is typing.Literal:
        return choices(arguments)
    if origin is typing.Union or origin is getattr(types, "UnionType", typing.Union):
        return union([schema_of(member, open_records) for member in arguments])
    return class_schema(origin, arguments, open_records) if isinstance(origin, type) else {}


def class_schema(cls: type, arguments: tuple[Any, ...], open_records: tuple[type, ...]) -> Schema:
    if cls in TYPES:
        return {"type": TYPES[cls]}
    if string_format := FORMATS.get(f"{cls.__module__}.{cls.__name__}"):
        return {"type": "string", "format": string_format}
    if issubclass(cls, enum.Enum):
        return choices(cls)
    if getattr(cls, "__pydantic_root_model__", False):
        return schema_of(next(fields_of(cls)).hint, open_records)
    if fields := list(fields_of(cls)):
        is_cut = cls in open_records or len(open_records) == MAX_DEPTH
        return {"type": "object"} if is_cut else record(fields, (*open_records, cls))
    if issubclass(cls, Mapping):
        values = schema_of(arguments[-1], open_records) if arguments else {}
        return {"type": "object", "additionalProperties": values} if values else {"type": "object"}
    if issubclass(cls, Iterable) and not issubclass(cls, (str, bytes, bytearray)):
        is_uniform = len(arguments) == 1 or arguments[1:] == (...,)
        items = schema_of(arguments[0], open_records) if is_uniform else {}
        return {"type": "array", "items": items} if items else {"type": "array"}
    return {}


def choices(members: Iterable[Any]) -> Schema:
    values = [member.value if isinstance(member, enum.Enum) else member for member in members]
    return {"enum": values} if all(type(value) in (str, int, bool, type(None)) for value in values) else {}


def union(members: list[Schema]) -> Schema:
    others = [member for member in members if member != {"type": "null"}]
    if not all(members):
        return {}
    if len(others) == 1 and isinstance(others[0].get("type"), str):
        return {**others[0], "type": ["null", others[0]["type"]]}
    return {"anyOf": members}


def record(fields: list[Field], open_records: tuple[type, ...]) -> Schema:
    properties = {}
    for field in fields:
        properties[field.name] = schema_of(field.hint, open_records)
        if field.description:
            properties[field.name]["description"] = field.description
    return {"type": "object", "properties": properties, "required": [field.name for field in fields if field.required]}


def marker_of(hint: Any) -> str:
    """Returns the name of what a TypedDict says about a key, from typing or typing_extensions."""
    name = getattr(typing.get_origin(hint), "_name", "")
    return name if name in ("Required", "NotRequired", "ReadOnly") else ""


def fields_of(cls: Any) -> Iterator[Field]:
    if hasattr(cls, "model_fields"):  # pydantic 2
        for name, info in cls.model_fields.items():
            yield Field(info.alias or name, info.annotation, info.is_required(), info.description)
    elif hasattr(cls, "__fields__"):  # pydantic 1
        for info in cls.__fields__.values():
            yield Field(info.alias, info.outer_type_, bool(info.required), info.field_info.description)
    elif hasattr(cls, "__dataclass_fields__"):
        import dataclasses  # loaded by now

        for field in dataclasses.fields(cls):
            required = field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING
            yield Field(field.name, resolve(field.type, vars(sys.modules[cls.__module__])), required)
    elif hasattr(cls, "__required_keys__"):  # a TypedDict, which cannot see the markers in hints that are strings
        for name, written in cls.__annotations__.items():
            hint = resolve(written, vars(sys.modules[cls.__module__]))
            required = {"Required": True, "NotRequired": False}.get(marker_of(hint), name in cls.__required_keys__)
            yield Field(name, hint, required)
