"""The decorator that makes a function an action."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict, TypeVar, overload

from typing_extensions import Unpack

from ._annotations import Header, Mistake
from ._definition import ATTRIBUTE, Definition
from ._schema import Schema, hint
from ._signature import Signature, check_name

F = TypeVar("F", bound=Callable[..., Any])


class ActionOptions(TypedDict, total=False):
    """What actionmesh.action takes as keyword arguments."""

    name: str
    """By default the function's name."""
    description: str
    """By default the docstring."""
    slots: int
    """How many of its worker's slots the action may hold."""
    timeout: float
    """Bounds each run of the handler, in seconds."""
    idempotent: bool
    """Lets the action run more than once for one call, so that a call can move when its worker is lost."""
    resumable: bool
    """Lets a call move when its worker is lost or drained. The handler goes on from Context.delivered."""
    lines: Sequence[str]
    """The streaming outputs whose values are lines, and not pieces such as tokens. A file gets a break after each."""
    steps: bool
    """Lets the handler use Context.step and its kin. A durable call then goes on from its last finished step."""
    scopes: Sequence[str]
    """The rights that a caller needs, all of them."""
    max_children: int
    """How many nested calls the handler runs at once, 64 by default."""
    autofill: Mapping[str, object]
    """Arguments that the worker gives. Callers can neither see nor set them."""
    headers: Sequence[Header]
    """Declares headers that no parameter is bound to."""
    json_fields: Mapping[str, str]
    """Names the field that each output has in a gateway's JSON result. The field "$" is the whole result."""
    asking: bool
    """Lets a tool of an agent ask its caller for a wider grant."""
    title: str
    tool_name: str
    version: str
    tags: Sequence[str]
    read_only: bool
    destructive: bool
    open_world: bool
    internal: bool
    """Keeps the action from being offered as a tool. It can be called."""


# The options that go into the schema's metadata, and into the action's entry in __serve__, under their own names.
_METADATA = (
    "title",
    "tool_name",
    "version",
    "tags",
    "idempotent",
    "resumable",
    "lines",
    "steps",
    "read_only",
    "destructive",
    "open_world",
    "internal",
    "scopes",
)
_SERVING = ("slots", "max_children", "asking")


@overload
def action(function: F, /, **options: Unpack[ActionOptions]) -> F: ...
@overload
def action(**options: Unpack[ActionOptions]) -> Callable[[F], F]: ...
def action(function: F | None = None, /, **options: Unpack[ActionOptions]) -> F | Callable[[F], F]:
    """Makes a function or a method an action. It stays the same function, which can still be called directly.

    Each parameter is an input, except that a Writer is a streaming output, and a Context is the call. A returned
    model, dataclass or TypedDict gives an output for each field. Any other result, and what a generator yields, is the
    output "output". Plain functions and generators run on threads.

    It raises TypeError for a signature or an option that cannot work.
    """
    # Annotations may name types that are local to the function that applies the decorator.
    scope = dict(sys._getframe(1).f_locals)

    def decorate(decorated: F) -> F:
        target = decorated.__func__ if isinstance(decorated, staticmethod | classmethod) else decorated
        if not inspect.isfunction(target):
            remedy = 'give a name as name="..."' if isinstance(target, str) else "decorate a function or a method"
            raise TypeError(f"@actionmesh.action cannot take {target!r}; {remedy}")
        name = options.get("name", target.__name__)
        try:
            setattr(target, ATTRIBUTE, _define(name, target, options, scope))
        except Mistake as mistake:
            raise TypeError(f'action "{name}": {mistake}') from None
        return decorated

    return decorate if function is None else decorate(function)


def _define(name: str, function: Callable[..., Any], options: ActionOptions, scope: Mapping[str, Any]) -> Definition:
    given: Mapping[str, Any] = options
    _check_options(given)
    check_name("name", name, 'choose another with name="..."')
    signature = Signature(name, function, options.get("autofill", {}), scope)
    for output in options.get("json_fields", {}):
        if output not in signature.outputs:
            raise Mistake(f'json_fields names "{output}", which is not an output{hint(output, signature.outputs)}')
    for output in options.get("lines", ()):
        if output not in signature.outputs or signature.outputs[output].unary:
            raise Mistake(f'lines names "{output}", which is not a streaming output')
    metadata = {key: given[key] for key in _METADATA if key in given}
    if "timeout" in options:
        metadata["timeout_seconds"] = options["timeout"]
    schema = Schema(
        name,
        options.get("description", signature.description),
        signature.inputs,
        signature.outputs,
        [_header_to_json(header) for header in (*signature.headers, *options.get("headers", ()))],
        options.get("json_fields", {}),
        metadata,
    )
    return Definition(
        schema,
        signature.for_callers,
        tuple(signature.parameters),
        signature.result,
        signature.is_async,
        signature.is_generator,
        signature.is_method,
        not all(port.unary for port in (*signature.inputs.values(), *signature.outputs.values())),
        {key: given[key] for key in _SERVING if key in given},
    )


def _check_options(options: Mapping[str, Any]) -> None:
    for key, value in options.items():
        if key not in ActionOptions.__optional_keys__:
            raise Mistake(f'there is no option "{key}"{hint(key, sorted(ActionOptions.__optional_keys__))}')
        if key in ("tags", "scopes", "lines") and isinstance(value, str):
            raise Mistake(f'{key} is a list; write {key}=["{value}"]')
        if key in ("slots", "max_children", "timeout") and not (isinstance(value, int | float) and value > 0):
            raise Mistake(f"{key} must be a number above zero, not {value!r}")


def _header_to_json(header: Header) -> dict[str, Any]:
    check_name("header", header.name, "choose another")
    entry = {"name": header.name.lower(), "description": header.description, "required": header.required}
    return entry if header.default is None else {**entry, "has_default": True, "default": header.default}
