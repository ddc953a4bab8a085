"""Encodes results as JSON. Other packages' types are known by their methods, and never imported."""

from __future__ import annotations

import enum
import json
import sys
from collections.abc import Mapping
from typing import Any


def is_a(value: object, module: str, name: str) -> bool:
    """Is isinstance without an import: no value has a type from a module that is not loaded."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_record(value: object) -> bool:
    return any(hasattr(type(value), mark) for mark in ("__dataclass_fields__", "model_dump", "__fields__"))


def simplify(value: Any) -> object:
    """Returns a value that is one step nearer to JSON."""
    kind = type(value)
    if isinstance(value, enum.Enum):
        return value.value
    if is_a(value, "datetime", "date") or is_a(value, "datetime", "time"):
        return value.isoformat()
    if is_a(value, "datetime", "timedelta"):
        return value.total_seconds()
    if is_a(value, "decimal", "Decimal") or is_a(value, "uuid", "UUID") or is_a(value, "pathlib", "PurePath"):
        return str(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(kind, "model_dump"):  # pydantic 2
        return value.model_dump(mode="json")
    if hasattr(kind, "__fields__") and hasattr(kind, "json"):  # pydantic 1
        return json.loads(value.json())
    if hasattr(kind, "__dataclass_fields__"):
        import dataclasses  # loaded by now

        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(kind, "tolist"):
        return simplify_array(value)
    raise TypeError(f"Object of type {kind.__name__} is not JSON serializable")


def simplify_array(value: Any) -> object:
    # tolist alone makes a count of nanoseconds of some times, and leaves a long double as it is.
    code = getattr(getattr(value, "dtype", None), "char", "")
    plain_type = {"M": str, "m": "timedelta64[us]", "g": float}.get(code)
    return (value if plain_type is None else value.astype(plain_type)).tolist()


def with_simple_keys(value: object) -> object:
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, dict):
        return {with_simple_keys(key): with_simple_keys(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return tuple(map(with_simple_keys, value))
    return with_simple_keys(simplify(value))


encoder = json.JSONEncoder(allow_nan=False, ensure_ascii=False, separators=(",", ":"), default=simplify)


def encode(value: object) -> str:
    try:
        return encoder.encode(value)
    except TypeError as error:
        if not str(error).startswith("keys must be"):  # the encoder does not simplify keys
            raise
    return encoder.encode(with_simple_keys(value))
