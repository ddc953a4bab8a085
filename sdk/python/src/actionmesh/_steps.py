"""The steps of a handler, which a durable call does not repeat."""

from __future__ import annotations

import asyncio
import collections
import collections.abc
import contextlib
import contextvars
import dataclasses
import functools
import inspect
import types
import typing
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import pydantic
import pydantic_core

from . import _frames
from ._annotations import json_schema_of
from ._call import Outgoing
from ._errors import Error, error_from_json, error_of
from ._logs import logger
from ._ports import OutPort
from ._services import open_service
from ._streams import PortReader
from ._threads import on_thread
from ._values import JSON, MISFITS, Codec, TypedCodec, explain

if TYPE_CHECKING:
    from ._context import Context


@dataclasses.dataclass
class _Scope:
    """Is in the context variables of a step's function."""

    steps: Steps
    name: str
    key: str
    wrote: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)


_scope: contextvars.ContextVar[_Scope] = contextvars.ContextVar("actionmesh.step")


class StepOutPort(OutPort):
    """An output of an action that has steps. It tells a step's values from those of others that run beside it."""

    __slots__ = ()

    def write(self, value: object) -> bool:
        should_pause = super().write(value)
        scope = _scope.get(None)
        if scope and self in scope.steps.outputs:
            scope.wrote[self.schema.name] += 1
        return should_pause


class Steps:
    def __init__(self, context: Context[Any]) -> None:
        self._context = context
        self.outputs: list[OutPort] = []

    def _own_scope(self) -> _Scope | None:
        scope = _scope.get(None)
        return scope if scope and scope.steps is self else None

    @property
    def key(self) -> str:
        scope = self._own_scope()
        return scope.key if scope else ""

    def written(self) -> dict[str, int]:
        return {port.schema.name: port.sent_values for port in self.outputs}

    async def run(self, name: str, function: Callable[[], Any], annotation: Any) -> Any:
        codec = _codec(annotation)
        with self.open("run", name) as call:
            responses = PortReader[Any](call.in_ports[0])
            response, raised = await anext(responses), None
            if response.get("run"):
                scope = _Scope(self, name, response.get("key", ""))
                try:
                    end = {"result": _encode(name, codec, await _call_within(scope, function))}
                except Exception as error:
                    end, raised = self._failure(name, error), error
                call.out_ports[0].write({**end, "written": self.written(), "wrote": scope.wrote})
                response = await anext(responses)
        return _outcome(name, codec, response, raised)

    def _failure(self, name: str, raised: Exception) -> dict[str, Any]:
        context = self._context
        if not isinstance(raised, Error) and not context.cancelled:
            logger.error("step %s of action %s failed in call %s", name, context.action, context.id, exc_info=raised)
        code, message, _, details = _frames.status(error_of(raised))
        return {"error": {"code": code, "message": message, "details": details}}

    async def sleep(self, name: str, seconds: float) -> None:
        await self._idle("sleep", name, Any, seconds=seconds)

    async def wait(self, name: str, annotation: Any, prompt: str, schema: object, timeout: float | None) -> Any:
        if timeout is not None and timeout <= 0:
            raise Error("INVALID_ARGUMENT", f'the timeout of the wait "{name}" must be above zero, or None')
        if schema is None and annotation is not Any:
            schema = json_schema_of(pydantic.TypeAdapter(annotation), "input")
        question = {} if schema is None else {"schema": schema}
        return await self._idle("wait", name, annotation, prompt=prompt, seconds=timeout, **question)

    async def _idle(self, kind: str, name: str, annotation: Any, **fields: object) -> Any:
        codec = _codec(annotation)
        with self.open(kind, name, **fields) as call:
            response = await anext(PortReader[Any](call.in_ports[0]))
        return _outcome(name, codec, response, None)

    @contextlib.contextmanager
    def open(self, kind: str, name: str, **fields: object) -> Iterator[Outgoing]:
        """Begins a step. The end of the block tells the engine that the handler has the outcome."""
        if outer := self._own_scope():
            message = f'the step "{name}" begins inside the step "{outer.name}", and steps cannot be nested'
            raise Error("FAILED_PRECONDITION", message)
        context = self._context
        request = {"kind": kind, "name": name, "written": self.written(), **fields}
        call = open_service(
            context._session, "__step__", request, engine_options=context._engine_options(), keep_open=True
        )
        try:
            with self.cancellation_first():
                yield call
        except BaseException:
            call.leave()
            raise
        call.out_ports[0].finish(None)

    @contextlib.contextmanager
    def cancellation_first(self) -> Iterator[None]:
        """Lets a task that the handler does not await see a suspension as a cancellation too."""
        try:
            yield
        except Error:
            if self._context.cancelled:
                raise asyncio.CancelledError from None
            raise


async def _call_within(scope: _Scope, function: Callable[[], Any]) -> Any:
    token = _scope.set(scope)
    try:
        result = function() if inspect.iscoroutinefunction(function) else await _run_to_its_end(function)
        return await result if inspect.isawaitable(result) else result
    finally:
        _scope.reset(token)


async def _run_to_its_end(function: Callable[[], Any]) -> Any:
    """A thread cannot be cancelled, and the call keeps its slot while that runs."""
    running = on_thread(function)
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        await asyncio.gather(running, return_exceptions=True)
        raise


def return_type(function: Callable[..., Any]) -> Any:
    """Returns the annotation of what calling and awaiting function gives, or Any."""
    try:
        annotation = inspect.signature(function).return_annotation
    except ValueError:  # some built-in functions have no signature
        return Any
    if isinstance(function, type) or annotation is inspect.Signature.empty:
        return Any
    while isinstance(function, functools.partial):
        function = function.func
    module = inspect.getmodule(function)
    scope = getattr(inspect.unwrap(function), "__globals__", vars(module) if module else {})
    # The types of the parameters do not matter, and may be imported only for type checkers.
    holder = types.SimpleNamespace(__annotations__={"return": annotation})
    try:
        annotation = typing.get_type_hints(holder, scope, include_extras=True)["return"]
    except NameError as error:
        raise TypeError(f"the return type of a step's function must be known in its module: {error}") from None
    if typing.get_origin(annotation) in (collections.abc.Awaitable, collections.abc.Coroutine):
        return typing.get_args(annotation)[-1]
    return annotation


def _codec(annotation: Any) -> Codec:
    try:
        hash(annotation)
    except TypeError:
        return _cached_codec.__wrapped__(annotation)
    return _cached_codec(annotation)


@functools.lru_cache(maxsize=256)
def _cached_codec(annotation: Any) -> Codec:
    return Codec(JSON) if annotation is Any else TypedCodec(JSON, pydantic.TypeAdapter(annotation), plain_text=False)


def _encode(name: str, codec: Codec, value: object) -> Any:
    try:
        return pydantic_core.from_json(typing.cast(bytes, codec.encode(value)), allow_inf_nan=False)
    except MISFITS as cause:
        raise Error("INVALID_ARGUMENT", f'the result of the step "{name}": {explain(cause)}') from cause


def _outcome(name: str, codec: Codec, response: Mapping[str, Any], raised: Exception | None) -> Any:
    if error := error_from_json(response.get("error")):
        raise error from raised
    try:
        return codec.decoder("json")(pydantic_core.to_json(response.get("result")))
    except MISFITS as cause:
        message = f'the stored result of the step "{name}" does not fit its type: {explain(cause)}'
        raise Error("FAILED_PRECONDITION", message) from cause
