"""Makes a port of a type annotation."""

from __future__ import annotations

import collections.abc
import dataclasses
import types
import typing
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

import pydantic
import pydantic_core
from pydantic.fields import FieldInfo

from . import _blocking
from ._base64 import BINARY_FORMATS, with_base64
from ._schema import PortSchema, port_label
from ._streams import Reader, Writer
from ._values import ANY, BYTES, JSON, TEXT, BytesCodec, Chunk, ChunkCodec, Codec, TypedCodec, kind_of

M = TypeVar("M")

ASYNC_ITERATORS = (collections.abc.AsyncIterator, collections.abc.AsyncIterable, collections.abc.AsyncGenerator)
ITERATORS = (collections.abc.Iterator, collections.abc.Generator)
READERS = (Reader, _blocking.Reader, *ASYNC_ITERATORS, *ITERATORS)
WRITERS = (Writer, _blocking.Writer)

# As in JSON Schema, the input "5" is no number and 1 is no boolean. JSON has no NaN, which would be written as null.
_SCALARS: dict[str, dict[type, Any]] = {
    "input": {bool: pydantic.StrictBool, int: pydantic.StrictInt, float: pydantic.StrictFloat},
    "output": {float: pydantic.FiniteFloat},
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Port:
    """Says of a port what its type cannot, as in `Annotated[bytes, Port(type="audio/wav")]`.

    Attributes:
        type: The media type. With "application/x-msgpack", values travel as MessagePack.
    """

    name: str = ""
    type: str = ""
    description: str = ""


@dataclasses.dataclass(frozen=True)
class Header:
    """Binds a parameter to a header, as in `tenant: Annotated[str, Header("x-tenant")]`.

    In the option `headers` of an action it declares one that no parameter takes, and there it has its own default.
    """

    name: str
    description: str = ""
    default: str | None = None
    required: bool = False


class Mistake(Exception):
    """Something in a signature that cannot work. Its text says how to mend it."""


def find_marker(field: FieldInfo, kind: type[M]) -> M | None:
    return next((marker for marker in field.metadata if isinstance(marker, kind)), None)


def origin_of(annotation: Any) -> Any:
    return typing.get_origin(annotation) or annotation


def without_none(annotation: Any) -> Any:
    """Returns T for `T | None`, and any other annotation as it is."""
    if typing.get_origin(annotation) in (typing.Union, types.UnionType):
        others = [member for member in typing.get_args(annotation) if member is not type(None)]
        if len(others) == 1:
            return others[0]
    return annotation


def allows_none(annotation: Any) -> bool:
    is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    return annotation in (Any, object) or (is_union and type(None) in typing.get_args(annotation))


def element_of(stream: FieldInfo) -> FieldInfo:
    """Returns the field of one value of a stream. What is said of the stream holds for it too."""
    arguments = typing.get_args(stream.annotation)
    element = FieldInfo.from_annotation(arguments[0] if arguments else Any)
    element.metadata = [*stream.metadata, *element.metadata]
    element.description = stream.description or element.description
    return element


def adapter_of(annotation: Any, field: FieldInfo) -> pydantic.TypeAdapter[Any]:
    parts = (annotation, *_rules(field))
    try:
        annotated: Any = Annotated[parts] if len(parts) > 1 else annotation
        return pydantic.TypeAdapter(annotated)
    except pydantic.PydanticSchemaGenerationError:
        raise _unsupported(annotation) from None
    except pydantic.PydanticUserError as error:
        raise Mistake(f"has a type that pydantic refuses: {error.message}") from None


def _rules(field: FieldInfo) -> list[Any]:
    rules = [marker for marker in field.metadata if not isinstance(marker, Port | Header)]
    return [*rules, pydantic.Field(discriminator=field.discriminator)] if field.discriminator else rules


def _unsupported(annotation: Any) -> Mistake:
    return Mistake(
        f"has the type {getattr(annotation, '__name__', annotation)}, which cannot travel as JSON; use str, bytes, a "
        "number, a list, a dict, a dataclass or a pydantic model, and convert it inside the function"
    )


def make_port(
    action: str, side: str, name: str, field: FieldInfo, *, unary: bool, required: bool, description: str = ""
) -> PortSchema:
    marker = find_marker(field, Port) or Port()
    codec, json_schema = _codec(field, marker.type, side, unary)
    if json_schema is not None and side == "input" and field.default not in (None, pydantic_core.PydanticUndefined):
        json_schema["default"] = pydantic_core.to_jsonable_python(with_base64(field.default), serialize_unknown=True)
    name = marker.name or name
    description = marker.description or field.description or description
    label = port_label(side, name, action)
    return PortSchema(name, codec.media_type, unary, required, description, json_schema or None, codec, label)


def _codec(field: FieldInfo, media_type: str, side: str, unary: bool) -> tuple[Codec, dict[str, Any] | None]:
    # A unary port with no value stands for None, so that text and bytes need no null.
    plain: Any = without_none(field.annotation) if unary else field.annotation
    if typing.get_origin(plain) is Annotated and typing.get_args(plain)[0] in (str, bytes, Chunk):
        inner = FieldInfo.from_annotation(plain)
        inner.metadata = [*field.metadata, *inner.metadata]
        return _codec(inner, media_type or (find_marker(inner, Port) or Port()).type, side, unary)
    if _has_stream(plain):
        raise Mistake("has a stream inside another type; make the stream a parameter of its own, with no default")
    if plain is Chunk:
        return ChunkCodec(media_type or ANY), None
    if plain is bytes:
        return BytesCodec(media_type or BYTES, adapter_of(bytes, field) if _rules(field) else None), None
    annotation = str if plain is str else field.annotation
    if isinstance(plain, type) and (scalar := _SCALARS[side].get(plain)):
        annotation = scalar if plain is annotation else scalar | None
    adapter = adapter_of(annotation, field)
    media_type = media_type or (TEXT if plain is str else JSON)
    if plain is not str and kind_of(media_type) in ("text", "bytes"):
        raise Mistake(f'has the media type "{media_type}", which carries only str or bytes; use one of those, or JSON')
    try:
        json_schema = json_schema_of(adapter, side)
    except pydantic.PydanticUserError:
        raise _unsupported(annotation) from None
    codec = TypedCodec(media_type, adapter, plain_text=plain is str and not _rules(field))
    return codec, json_schema


def json_schema_of(adapter: pydantic.TypeAdapter[Any], side: str) -> dict[str, Any]:
    json_schema = adapter.json_schema(mode="validation" if side == "input" else "serialization")
    return dict(_self_contained(json_schema, json_schema.pop("$defs", {}), ()))


def _has_stream(annotation: Any) -> bool:
    return origin_of(annotation) in (*READERS, *WRITERS) or any(map(_has_stream, typing.get_args(annotation)))


def _self_contained(node: Any, definitions: Mapping[str, Any], open_names: tuple[str, ...]) -> Any:
    """Writes out a JSON Schema's references, which would break where a gateway puts it inside another schema.

    Where a type contains itself, any value is allowed.
    """
    if isinstance(node, list):
        return [_self_contained(item, definitions, open_names) for item in node]
    if not isinstance(node, dict):
        return node
    if isinstance(node.get("$ref"), str):
        name = node["$ref"].rpartition("/")[2]
        rest = {key: value for key, value in node.items() if key != "$ref"}
        target = {} if name in open_names else definitions.get(name, {})
        return _self_contained(target | rest, definitions, (*open_names, name))
    dropped = "discriminator" if "oneOf" in node else None  # its mapping holds references
    written = {key: _self_contained(value, definitions, open_names) for key, value in node.items() if key != dropped}
    return _with_null_type(_with_content_encoding(written))


def _with_content_encoding(schema: dict[str, Any]) -> dict[str, Any]:
    """Describes bytes as Go does. Their lengths are left to pydantic, since those of their base64 differ."""
    if schema.get("format") not in BINARY_FORMATS:
        return schema
    kept = {key: value for key, value in schema.items() if key not in ("format", "minLength", "maxLength", "default")}
    return {**kept, "contentEncoding": "base64"}


def _with_null_type(schema: dict[str, Any]) -> dict[str, Any]:
    """Writes `T | None` as Go does, with a list of types, which forms and the command line understand."""
    match schema.get("anyOf"):
        case [{"type": str(name)} as first, {"type": "null"}] if not first.keys() & {"enum", "const"}:
            rest = {key: value for key, value in schema.items() if key != "anyOf"}
            return {**first, **rest, "type": ["null", name]}
    return schema
