"""Bytes inside a JSON value are standard base64, as in Go and over HTTP.

Pydantic writes them as UTF-8, or in the base64 of URLs, and each model has its own say. So they are converted around
it, and a type's JSON Schema says which strings are bytes.
"""

from __future__ import annotations

import base64
import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import pydantic
import pydantic_core

Schema = dict[str, Any]

# The formats that pydantic gives to bytes.
BINARY_FORMATS = ("binary", "base64url")
_BYTES = (bytes, bytearray, memoryview)
_LISTS = (list, tuple, set, frozenset)
_SCALARS = frozenset((str, int, float, bool, type(None)))


def _is_record(value: object) -> bool:
    return hasattr(value, "__dataclass_fields__") or isinstance(value, pydantic.BaseModel)


def holds_bytes(value: Any) -> bool:
    if type(value) in _SCALARS:
        return False
    if isinstance(value, dict):
        members: Any = value.values()
    elif isinstance(value, _LISTS):
        members = value
    elif isinstance(value, pydantic.BaseModel):
        members = [*vars(value).values(), value.model_extra]
    elif dataclasses.is_dataclass(value):
        members = [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    else:
        return isinstance(value, _BYTES)
    return not _SCALARS.issuperset(map(type, members)) and any(map(holds_bytes, members))


def with_base64(value: Any) -> Any:
    """Returns a value of no declared type with text in place of its bytes."""
    if not holds_bytes(value):
        return value
    if _is_record(value):
        cls: type = type(value)
        return _for_class(cls).dump(value)
    if isinstance(value, dict):
        return {key: with_base64(member) for key, member in value.items()}
    return [with_base64(item) for item in value] if isinstance(value, _LISTS) else base64.b64encode(value).decode()


def to_json(value: Any) -> bytes:
    return pydantic_core.to_json(with_base64(value))


@functools.lru_cache(maxsize=256)
def _for_class(cls: type) -> TypedJSON:
    return TypedJSON(pydantic.TypeAdapter(cls))


class TypedJSON:
    """Reads and writes the JSON of one type."""

    def __init__(self, adapter: pydantic.TypeAdapter[Any]) -> None:
        self._adapter = adapter

    @functools.cached_property
    def _read_schema(self) -> Schema:
        return self._adapter.json_schema(mode="validation")

    @functools.cached_property
    def _written_schema(self) -> Schema:
        return self._adapter.json_schema(mode="serialization")

    def dump(self, value: Any) -> Any:
        plain = self._adapter.serializer.to_python(value, by_alias=True)
        return _convert(plain, [self._written_schema], self._written_schema, _encode)

    def write(self, value: Any) -> bytes:
        if holds_bytes(value):
            return pydantic_core.to_json(self.dump(value))
        return self._adapter.serializer.to_json(value, by_alias=True)

    def reader(self) -> Callable[[bytes], Any]:
        return self._read if _declares_bytes(self._adapter.core_schema) else self._adapter.validator.validate_json

    def _read(self, data: bytes) -> Any:
        plain = _convert(pydantic_core.from_json(data), [self._read_schema], self._read_schema, _decode)
        return self._adapter.validator.validate_python(plain, strict=False)


def _declares_bytes(node: object) -> bool:
    if isinstance(node, dict):
        return node.get("type") == "bytes" or any(map(_declares_bytes, node.values()))
    return isinstance(node, list | tuple) and any(map(_declares_bytes, node))


def _encode(value: Any, schemas: list[Schema]) -> Any:
    encodes_itself = any(schema.get("format") == "base64" for schema in schemas)  # pydantic.Base64Bytes
    return base64.b64encode(value).decode() if isinstance(value, _BYTES) and not encodes_itself else value


def _decode(value: Any, schemas: list[Schema]) -> Any:
    """A string that may be text stays text."""
    formats = {schema.get("format") for schema in schemas if schema.get("type") == "string"}
    if isinstance(value, str) and formats and formats.issubset(BINARY_FORMATS):
        return base64.b64decode(value, validate=True)
    return value


def _convert(value: Any, schemas: list[Schema], root: Schema, leaf: Callable[[Any, list[Schema]], Any]) -> Any:
    """Applies leaf to each scalar, with the schemas that it may have."""
    choices = [choice for schema in schemas for choice in _choices(schema, root)]
    if isinstance(value, dict):
        fitting = [choice for choice in choices if _has_tags(value, choice)]
        return {key: _convert(item, [_member(s, key) for s in fitting], root, leaf) for key, item in value.items()}
    if isinstance(value, _LISTS):
        return [_convert(item, [_item(s, index) for s in choices], root, leaf) for index, item in enumerate(value)]
    return leaf(value, choices)


def _choices(schema: object, root: Schema) -> Iterator[Schema]:
    if not isinstance(schema, dict):
        return
    if "$ref" in schema:
        yield from _choices(root.get("$defs", {}).get(schema["$ref"].rpartition("/")[2]), root)
    for keyword in ("anyOf", "oneOf", "allOf"):
        for member in schema.get(keyword, ()):
            yield from _choices(member, root)
    yield schema


def _has_tags(value: dict[Any, Any], schema: Schema) -> bool:
    """Says whether an object has the constants that tell the members of a union apart."""
    tags = {name: rule["const"] for name, rule in schema.get("properties", {}).items() if "const" in rule}
    return all(value.get(name, tag) == tag for name, tag in tags.items())


def _member(schema: Schema, key: object) -> Any:
    return schema.get("properties", {}).get(key, schema.get("additionalProperties"))


def _item(schema: Schema, index: int) -> Any:
    positional = schema.get("prefixItems", ())
    return positional[index] if index < len(positional) else schema.get("items")
