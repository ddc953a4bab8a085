"""Derives an action's ports from the signature of its function."""

from __future__ import annotations

import collections.abc
import contextlib
import dataclasses
import inspect
import re
import typing
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import pydantic
import typing_extensions
from pydantic.fields import FieldInfo

from . import _blocking, _docstring
from ._annotations import (
    ASYNC_ITERATORS,
    ITERATORS,
    READERS,
    WRITERS,
    Header,
    Mistake,
    adapter_of,
    allows_none,
    element_of,
    find_marker,
    make_port,
    origin_of,
    without_none,
)
from ._context import Context
from ._definition import Parameter, Result
from ._schema import PortSchema
from ._values import Chunk

_NAME = re.compile(r"(?!__)[A-Za-z0-9_-]{1,128}")
_EMPTY = inspect.Parameter.empty


def check_name(kind: str, name: str, remedy: str) -> None:
    if not _NAME.fullmatch(name):
        raise Mistake(f'the {kind} "{name}" must be 1 to 128 of A-Z a-z 0-9 _ -, and not begin with __; {remedy}')


@contextlib.contextmanager
def _blaming(what: str) -> Iterator[None]:
    try:
        yield
    except Mistake as mistake:
        raise Mistake(f"{what} {mistake}") from None


class Signature:
    """The ports, headers and parameters of a function. It raises Mistake for one that cannot be an action."""

    def __init__(
        self, action: str, function: Callable[..., Any], autofill: Mapping[str, object], scope: Mapping[str, Any]
    ) -> None:
        self._action = action
        self._scope = dict(scope)
        layers = (function, inspect.unwrap(function))
        self.is_async = any(inspect.iscoroutinefunction(f) or inspect.isasyncgenfunction(f) for f in layers)
        self.is_generator = any(inspect.isgeneratorfunction(f) or inspect.isasyncgenfunction(f) for f in layers)
        self.description, self._described = _docstring.parse(function.__doc__)
        self.inputs: dict[str, PortSchema] = {}
        self.outputs: dict[str, PortSchema] = {}
        self.headers: list[Header] = []
        self.parameters: list[Parameter] = []

        declared = list(inspect.signature(function).parameters.values())
        self.is_method = bool(declared) and declared[0].name in ("self", "cls")
        if self.is_method:
            declared = declared[1:]
        for name in autofill:
            if all(parameter.name != name for parameter in declared):
                raise Mistake(f'autofill names "{name}", which is not a parameter')
        hints = self._hints(function)
        for parameter in declared:
            with _blaming(f'the parameter "{parameter.name}"'):
                self.parameters.append(self._parameter(parameter, hints.get(parameter.name, _EMPTY), autofill))
        with _blaming("the result"):
            self.result = self._result(hints.get("return", _EMPTY))
        # A typed call leaves out a context that comes first.
        if declared and self.parameters[0].role == "context":
            declared = declared[1:]
        self.for_callers = inspect.Signature(declared)

    def _hints(self, annotated: object) -> dict[str, Any]:
        try:
            return typing_extensions.get_type_hints(annotated, localns=self._scope, include_extras=True)
        except NameError as error:
            remedy = "define or import it above the function, and not under TYPE_CHECKING"
            raise Mistake(f"an annotation cannot be read, since {error}; {remedy}") from None

    def _parameter(self, declared: inspect.Parameter, hint: Any, autofill: Mapping[str, object]) -> Parameter:
        name = declared.name
        if declared.kind in (declared.VAR_POSITIONAL, declared.VAR_KEYWORD):
            raise Mistake("has a star, and a port needs a name; list each parameter, or take one list or dict")
        if declared.kind is declared.POSITIONAL_ONLY:
            raise Mistake("is positional-only, and ports go by name; remove the /")
        if name in autofill:
            return Parameter(name, "autofill", default=lambda: autofill[name])
        if hint is _EMPTY:
            raise Mistake(f"has no type; annotate it, as in `{name}: str`, or use typing.Any for any JSON")
        has_default = declared.default is not _EMPTY
        field = (
            FieldInfo.from_annotated_attribute(hint, declared.default)
            if has_default
            else FieldInfo.from_annotation(hint)
        )
        origin = origin_of(field.annotation)
        if origin_of(without_none(field.annotation)) is Context:
            return Parameter(name, "context")
        if origin in (*READERS, *WRITERS):
            return self._stream(name, field, origin)
        required = field.is_required() and not (allows_none(field.annotation) and field.annotation is not Any)
        default = _default(field, declared) if not required else None
        if header := find_marker(field, Header):
            key = header.name.lower()
            self.headers.append(Header(key, header.description or self._described.get(name, ""), None, required))
            return Parameter(name, "header", key, 0, required, default, adapter_of(field.annotation, field))
        port = self._add("input", name, field, unary=True, required=required)
        return Parameter(name, "value", port.name, len(self.inputs) - 1, required, default)

    def _stream(self, name: str, field: FieldInfo, origin: Any) -> Parameter:
        if self.is_async and origin in (_blocking.Reader, _blocking.Writer, *ITERATORS):
            raise Mistake("would block the event loop; use actionmesh.Reader or actionmesh.Writer in an async function")
        if not self.is_async and origin in ASYNC_ITERATORS:
            raise Mistake("cannot be read by a plain function; use Iterator, or make the function async")
        if origin in WRITERS:
            port = self._add("output", name, element_of(field), unary=False, required=False)
            return Parameter(name, "writer", port.name, len(self.outputs) - 1)
        port = self._add("input", name, element_of(field), unary=False, required=False)
        return Parameter(name, "reader", port.name, len(self.inputs) - 1)

    def _add(self, side: str, name: str, field: FieldInfo, *, unary: bool, required: bool) -> PortSchema:
        described = self._described.get(name, "")
        port = make_port(self._action, side, name, field, unary=unary, required=required, description=described)
        remedy = 'rename it, or name its port with Annotated[..., actionmesh.Port(name="...")]'
        with _blaming("is misnamed:"):
            check_name(side, port.name, remedy)
        ports = self.inputs if side == "input" else self.outputs
        if ports.setdefault(port.name, port) is not port:
            raise Mistake(f'would be a second {side} named "{port.name}"; {remedy}')
        return port

    def _result(self, hint: Any) -> Result:
        field = FieldInfo.from_annotation(Any if hint is _EMPTY else hint)
        annotation: Any = field.annotation
        iterators = ASYNC_ITERATORS if self.is_async else (*ITERATORS, collections.abc.Iterable)
        if self.is_generator:
            if hint is not _EMPTY and origin_of(annotation) not in iterators:
                wanted = "AsyncIterator" if self.is_async else "Iterator"
                raise Mistake(f"of a generator is a stream; annotate it as `-> {wanted}[T]`, where T is what it yields")
            return Result({"": self._add("output", "output", element_of(field), unary=False, required=False)})
        if origin_of(annotation) in (*READERS, *WRITERS):
            raise Mistake("is a stream, but the function has no yield; yield the values, or take an actionmesh.Writer")
        if annotation is type(None):
            return Result({})
        fields = self._fields_of(annotation)
        if fields is None:
            return Result({"": self._add("output", "output", field, unary=True, required=not allows_none(annotation))})
        ports = {}
        for name, (member, always) in fields.items():
            with _blaming(f'has the field "{name}", which'):
                required = always and not allows_none(member.annotation)
                ports[name] = self._add(
                    "output", member.serialization_alias or name, member, unary=True, required=required
                )
        return Result(ports, annotation, _record_check(annotation))

    def _fields_of(self, record: Any) -> dict[str, tuple[FieldInfo, bool]] | None:
        """Returns the fields of a model, dataclass or TypedDict, each with whether it is always present."""
        if not isinstance(record, type) or typing.get_origin(record) or record is Chunk:
            return None
        if issubclass(record, pydantic.RootModel):
            return None
        if issubclass(record, pydantic.BaseModel):
            fields = {name: (field, True) for name, field in record.model_fields.items() if not field.exclude}
            for name, computed in record.model_computed_fields.items():
                returns = self._hints(computed.wrapped_property.fget).get("return", Any)
                fields[name] = FieldInfo.from_annotation(returns), True
            return fields
        if dataclasses.is_dataclass(record):
            hints = self._hints(record)
            return {
                field.name: (FieldInfo.from_annotation(hints[field.name]), True) for field in dataclasses.fields(record)
            }
        if typing_extensions.is_typeddict(record):
            return {name: _typed_dict_field(record, name, hint) for name, hint in self._hints(record).items()}
        return None


def _typed_dict_field(record: Any, name: str, hint: Any) -> tuple[FieldInfo, bool]:
    always = name in record.__required_keys__
    qualifier = typing.get_origin(hint)
    if qualifier in (typing_extensions.Required, typing_extensions.NotRequired):
        hint, always = typing.get_args(hint)[0], qualifier is typing_extensions.Required
    return FieldInfo.from_annotation(hint), always


def _record_check(record: Any) -> Callable[[Any], Any]:
    """Returns what turns a returned object or dict into the record. Each field is then checked by its own port."""
    is_dict = typing_extensions.is_typeddict(record)

    def check(returned: Any) -> Any:
        if isinstance(returned, dict if is_dict else record):
            return returned
        if isinstance(returned, dict):
            return record(**returned)
        raise TypeError(f"expected {record.__name__}, not {type(returned).__name__}")

    return check


def _default(field: FieldInfo, declared: inspect.Parameter) -> Callable[[], Any] | None:
    """Returns what gives an absent argument, unless the function's own default is right."""
    if field.is_required():
        return lambda: None
    if declared.default is _EMPTY or isinstance(declared.default, FieldInfo):
        return lambda: field.get_default(call_default_factory=True)
    return None
