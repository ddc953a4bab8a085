"""The ways of calling, which a mesh and a handler's context share."""

from __future__ import annotations

import contextlib
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Coroutine, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar, overload

from typing_extensions import Unpack

from ._call import Call, Inputs, Outgoing
from ._connection import Connection
from ._definition import Definition, definition_of
from ._durable import Attachment, untyped
from ._errors import Error
from ._options import CallOptions, SubmitOptions, split_submit
from ._schema import Schema
from ._session import Session
from ._streams import PortReader
from ._typed import Arguments, returned_value

if TYPE_CHECKING:
    from ._context import Context

A = TypeVar("A")
P = ParamSpec("P")
T = TypeVar("T")

# The name of an action, or its decorated function, whose types then check the values.
Action = str | Callable[..., Any]


class Caller:
    """Makes calls. Each takes its inputs as a mapping, in which a stream is any plain or async iterable."""

    _connection: Connection

    def _live_session(self) -> Awaitable[Session]:
        return self._connection.live_session()

    def _engine_options(self) -> Mapping[str, Any]:
        return {}

    async def call(
        self, action: Action, inputs: Inputs | None = None, **options: Unpack[CallOptions]
    ) -> dict[str, Any]:
        """Runs a call to its end, and returns its outputs by name. A stream is a list."""
        inputs = inputs or {}
        schema = await self._schema(action, inputs, options)
        call = await self._begin(schema, inputs, tuple(schema.outputs), options)
        try:
            return await call.gather()
        except Error as error:
            if not self._was_stale(action, error) or call.out_ports:
                raise
        # No handler ran and no iterator was touched, so the call can be made again for the workers of today.
        schema = await self._schema(action, inputs, options)
        return await (await self._begin(schema, inputs, tuple(schema.outputs), options)).gather()

    async def stream(
        self, action: Action, inputs: Inputs | None = None, *, port: str | None = None, **options: Unpack[CallOptions]
    ) -> AsyncGenerator[Any, None]:
        """Yields the values of the action's streaming output, or of the one named port. Leaving cancels the call."""
        call = await self._begin_stream(action, inputs or {}, port, options)
        reader: PortReader[Any] = PortReader(call.in_ports[0])
        try:
            while await reader.fill():
                while reader.held:
                    yield reader.pop()
            await call.wait()
        except Error as error:
            self._was_stale(action, error)
            raise call.error or error from error.__cause__
        finally:
            call.leave()

    @contextlib.asynccontextmanager
    async def start(
        self, action: Action, inputs: Inputs | None = None, **options: Unpack[CallOptions]
    ) -> AsyncIterator[Call]:
        """Starts a call whose other inputs are written, and whose outputs are read, as it runs.

        Leaving the block cancels the call if it has not finished.
        """
        call = await self._begin_open(action, inputs or {}, options)
        try:
            yield call
        except Error as error:
            self._was_stale(action, error)
            raise
        finally:
            call._leave()

    async def submit(self, action: Action, inputs: Inputs | None = None, **options: Unpack[SubmitOptions]) -> str:
        """Stores a durable call, with or without a worker, and returns its id."""
        inputs = inputs or {}
        submit, call_options = split_submit(options)
        try:
            schema = await self._schema(action, inputs, call_options)
        except Error as error:
            if error.code != "NOT_FOUND" or not isinstance(action, str):
                raise
            schema, inputs = await untyped(action, inputs)
            submit["untyped"] = True
        session = await self._live_session()
        call = Outgoing(session, schema, inputs, (), call_options, {**self._engine_options(), "submit": submit})
        await call.gather()
        return call.details["id"]

    def attach(self, id: str, *, after: str | None = None) -> Attachment:
        """Follows a durable call from its beginning, or from after the cursor of an event."""
        return Attachment(self._connection, id, after)

    async def describe(self, name: str, **options: Unpack[CallOptions]) -> Schema:
        """Returns the schema of an action, or of the version in the options."""
        self._connection.forget_schema(name)
        return await self._connection.fetch_schema(name, None, options)

    @overload
    def remote(  # type: ignore[overload-overlap]
        self,
        action: Callable[Concatenate[Context[A], P], AsyncIterator[T] | Iterator[T]],
        **options: Unpack[CallOptions],
    ) -> Callable[P, AsyncGenerator[T, None]]: ...
    @overload
    def remote(
        self, action: Callable[Concatenate[Context[A], P], Coroutine[Any, Any, T]], **options: Unpack[CallOptions]
    ) -> Callable[P, Coroutine[Any, Any, T]]: ...
    @overload
    def remote(
        self, action: Callable[Concatenate[Context[A], P], T], **options: Unpack[CallOptions]
    ) -> Callable[P, Coroutine[Any, Any, T]]: ...
    @overload
    def remote(  # type: ignore[overload-overlap]
        self, action: Callable[P, AsyncIterator[T] | Iterator[T]], **options: Unpack[CallOptions]
    ) -> Callable[P, AsyncGenerator[T, None]]: ...
    @overload
    def remote(
        self, action: Callable[P, Coroutine[Any, Any, T]], **options: Unpack[CallOptions]
    ) -> Callable[P, Coroutine[Any, Any, T]]: ...
    @overload
    def remote(self, action: Callable[P, T], **options: Unpack[CallOptions]) -> Callable[P, Coroutine[Any, Any, T]]: ...
    def remote(self, action: Callable[..., Any], **options: Unpack[CallOptions]) -> Callable[..., Any]:
        """Returns a function with the action's own signature, less its context, that calls it on the mesh."""
        definition = require_definition(action)

        async def call(*args: Any, **kwargs: Any) -> Any:
            arguments = Arguments(definition, options, args, kwargs)
            outgoing = await self._begin(definition.schema, arguments.inputs, arguments.outputs, arguments.options)
            async with arguments.running(outgoing):
                pass
            return returned_value(definition.result, outgoing)

        async def stream(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
            arguments = Arguments(definition, options, args, kwargs)
            outgoing = await self._begin(definition.schema, arguments.inputs, arguments.outputs, arguments.options)
            async with arguments.running(outgoing):
                async for value in PortReader[Any](outgoing.in_ports[-1]):
                    yield value

        return stream if definition.is_generator else call

    async def _schema(self, action: Action, inputs: Inputs, options: CallOptions) -> Schema:
        """Returns the schema to call with. It takes the time that this took off the timeout in options."""
        if not isinstance(action, str):
            return require_definition(action).schema
        schema = self._connection.known_schema(action, options.get("version") or "")
        if schema and inputs.keys() <= schema.inputs.keys():
            return schema
        began = time.monotonic()
        schema = await self._connection.fetch_schema(action, inputs, options)
        if timeout := options.get("timeout"):
            options["timeout"] = timeout - (time.monotonic() - began)
        return schema

    def _was_stale(self, action: Action, error: Error) -> bool:
        """Forgets the schema of an action whose workers lack the ports that it named."""
        if isinstance(action, str) and error.not_started and error.code == "FAILED_PRECONDITION":
            self._connection.forget_schema(action)
            return True
        return False

    async def _begin(
        self,
        schema: Schema,
        inputs: Inputs,
        outputs: tuple[str, ...],
        options: CallOptions,
        open_inputs: tuple[str, ...] = (),
    ) -> Outgoing:
        session = await self._live_session()
        return Outgoing(session, schema, inputs, outputs, options, self._engine_options(), open_inputs)

    async def _begin_open(self, action: Action, inputs: Inputs, options: CallOptions) -> Call:
        schema = await self._schema(action, inputs, options)
        open_inputs = tuple(name for name in schema.inputs if name not in inputs)
        return Call(await self._begin(schema, inputs, tuple(schema.outputs), options, open_inputs), open_inputs)

    async def _begin_stream(self, action: Action, inputs: Inputs, port: str | None, options: CallOptions) -> Outgoing:
        schema = await self._schema(action, inputs, options)
        if port is None:
            candidates = [name for name, output in schema.outputs.items() if not output.unary] or list(schema.outputs)
            if len(candidates) != 1:
                choice = f"choose one of {', '.join(candidates)} with port=" if candidates else "it has no outputs"
                raise Error(
                    "INVALID_ARGUMENT", f'action "{schema.name}" has no single stream: {choice}', not_started=True
                )
            port = candidates[0]
        return await self._begin(schema, inputs, (port,), options)


def require_definition(action: object) -> Definition:
    definition = definition_of(action)
    if definition is None:
        raise TypeError(f"{action!r} is not an action; decorate it with @actionmesh.action")
    return definition
