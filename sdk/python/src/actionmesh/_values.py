"""Turns Python values into the bytes of a media type, and back."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, Final, Literal

import msgpack
import pydantic
import pydantic_core

from ._base64 import TypedJSON, to_json

TEXT: Final = "text/plain"
BYTES: Final = "application/octet-stream"
JSON: Final = "application/json"
ANY: Final = "*/*"

Kind = Literal["text", "bytes", "json", "msgpack", "any"]
Decode = Callable[[bytes], Any]

# What a codec raises for a value that does not fit. The errors of pydantic and msgpack are ValueErrors.
MISFITS: Final = (TypeError, ValueError, OverflowError)


@dataclasses.dataclass(frozen=True)
class Chunk:
    """One value as it travels. A port of chunks takes any media type, and nothing is converted.

    Attributes:
        type: The media type.
        time_ns: Nanoseconds since 1970, or 0.
    """

    data: bytes
    type: str = BYTES
    attributes: Mapping[str, str] = dataclasses.field(default_factory=dict)
    time_ns: int = 0


@functools.lru_cache(maxsize=256)
def kind_of(media_type: str | bytes) -> Kind:
    if isinstance(media_type, bytes):
        media_type = media_type.decode(errors="replace")
    base = media_type.partition(";")[0].strip().lower()
    if base == ANY:
        return "any"
    if base == JSON or base.endswith("+json"):
        return "json"
    if base in ("application/x-msgpack", "application/msgpack", "application/vnd.msgpack"):
        return "msgpack"
    return "text" if base.startswith("text/") else "bytes"


def _as_bytes(value: Any) -> bytes:
    if type(value) is bytes:
        return value
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    raise TypeError(f"expected bytes, not {type(value).__name__}")


def _as_text(value: Any) -> bytes:
    if isinstance(value, str):
        return value.encode()
    raise TypeError(f"expected str, not {type(value).__name__}")


def _as_chunk(value: Any) -> Chunk:
    if isinstance(value, str):
        return Chunk(value.encode(), TEXT)
    if isinstance(value, bytes | bytearray | memoryview):
        return Chunk(bytes(value))
    return Chunk(to_json(value), JSON)


def _as_msgpack(value: Any) -> bytes:
    return msgpack.packb(value, default=pydantic_core.to_jsonable_python)


_ENCODERS: Final[dict[Kind, Callable[[Any], bytes | Chunk]]] = {
    "text": _as_text,
    "bytes": _as_bytes,
    "json": to_json,
    "msgpack": _as_msgpack,
    "any": _as_chunk,
}
_DECODERS: Final[dict[Kind, Decode]] = {
    "text": bytes.decode,
    "bytes": bytes,
    "json": pydantic_core.from_json,
    "msgpack": functools.partial(msgpack.unpackb, strict_map_key=False),
    "any": bytes,
}


class Codec:
    """The values of a port with no Python type. They are written by its media type, and read by their own."""

    # Whether a reader is given each value as a Chunk.
    whole_chunks = False

    def __init__(self, media_type: str) -> None:
        self.media_type = media_type
        self._encode = _ENCODERS[kind_of(media_type)]
        # Returns a Chunk for a value that has a type or attributes of its own.
        self.encode: Callable[[Any], bytes | Chunk] = self._encode_untyped

    def _encode_untyped(self, value: Any) -> bytes | Chunk:
        return value if isinstance(value, Chunk) else self._encode(value)

    def decoder(self, kind: Kind) -> Decode:
        return _DECODERS[kind]


class ChunkCodec(Codec):
    whole_chunks = True


class BytesCodec(Codec):
    """Bytes are the data as it is, whatever its media type."""

    def __init__(self, media_type: str, adapter: pydantic.TypeAdapter[Any] | None) -> None:
        super().__init__(media_type)
        self.encode = _as_bytes
        self._decode: Decode = adapter.validate_python if adapter else bytes

    def decoder(self, kind: Kind) -> Decode:
        return self._decode


class TypedCodec(Codec):
    """The values of a Python type, which pydantic checks in both directions."""

    def __init__(self, media_type: str, adapter: pydantic.TypeAdapter[Any], *, plain_text: bool) -> None:
        super().__init__(media_type)
        validate, serializer = adapter.validator.validate_python, adapter.serializer
        json = TypedJSON(adapter)
        self._decoders: dict[Kind, Decode] = {
            "json": json.reader(),
            "text": bytes.decode if plain_text else lambda data: validate(data.decode()),
            "msgpack": lambda data: validate(_DECODERS["msgpack"](data)),
        }
        self._decode_bytes: Decode = validate
        kind = kind_of(media_type)
        if kind == "json":
            self.encode = lambda value: json.write(validate(value))
        elif kind == "msgpack":
            self.encode = lambda value: _as_msgpack(serializer.to_python(validate(value), by_alias=True))
        elif kind != "any":
            self.encode = _as_text if plain_text else lambda value: _as_text(validate(value))

    def decoder(self, kind: Kind) -> Decode:
        return self._decoders.get(kind, self._decode_bytes)


def explain(misfit: Exception) -> str:
    """Says why a value does not fit, without quoting the value, which may be large or secret."""
    if not isinstance(misfit, pydantic.ValidationError):
        return str(misfit)[:400]
    reasons = []
    for error in misfit.errors(include_url=False, include_input=False)[:5]:
        path = ".".join(map(str, error["loc"]))
        reasons.append(f'field "{path}": {error["msg"]}' if path else error["msg"])
    return "; ".join(reasons)[:400]
