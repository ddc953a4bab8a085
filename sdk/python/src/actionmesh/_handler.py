"""The serving side of a call: reads the arguments, runs the function, and sends what it gives."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any

from . import _blocking, _frames, _tracing
from ._agent import Agent
from ._context import Context, current
from ._definition import Definition, Parameter
from ._delivered import MovedOutPort
from ._errors import Error, error_of
from ._frames import ABORTED, COMPLETE, END, FINISH, Frame
from ._logs import logger
from ._ports import InPort, OutPort, value_frames
from ._schema import encode
from ._session import Exchange, Session
from ._steps import StepOutPort
from ._streams import PortReader, PortWriter
from ._threads import on_thread
from ._values import MISFITS, explain

# How long a cancelled handler can still write.
GRACE_SECONDS = 0.5


@dataclasses.dataclass(frozen=True)
class Handler:
    """An action that is ready to be served. A method is bound to its object."""

    definition: Definition
    function: Callable[..., Any]
    agent: Agent[Any, Any] | None


class Incoming(Exchange):
    """A call that this process runs. Its task ends, and it sends Finish, when the function has really ended."""

    # Why the call was cancelled.
    _cancellation: Error | None = None
    # Stops the function where it is now. Before the task has begun there is nothing to stop.
    _interrupt: Callable[[], object] | None = None

    def __init__(self, session: Session, handler: Handler, context: Context, running: set[Incoming], ref: int) -> None:
        self.session = session
        self.ref = -ref
        self._handler = handler
        self._context = context
        self._running = running
        inputs = handler.definition.schema.inputs.values()
        self.in_ports = [InPort(session.outbox, -ref, i, port, "INVALID_ARGUMENT") for i, port in enumerate(inputs)]
        self.out_ports = {}
        session.exchanges[ref] = self
        running.add(self)
        self.task = session.loop.create_task(self._run())

    def on_cancel(self, error: Error) -> None:
        if self._cancellation:
            return
        self._cancellation = error
        self._context.cancelled = True
        if self._interrupt:
            self._interrupt()
        self.session.loop.call_later(GRACE_SECONDS, self._stop_ports, asyncio.CancelledError(), error)

    def on_lost(self, error: Error) -> None:
        self.on_cancel(error)

    def _stop_ports(self, for_writers: BaseException, for_readers: Error) -> None:
        for output in self.out_ports.values():
            output.stop(for_writers)
        for port in self.in_ports:
            port.finish(ABORTED, for_readers)

    async def _run(self) -> None:
        self._interrupt = self.task.cancel
        current.set(self._context)
        frames: list[Frame] = []
        error: Error | None = None
        try:
            if not self._cancellation:
                frames = await self._serve()
        except asyncio.CancelledError:
            error = Error("CANCELLED", "the handler was cancelled")
        except _Refusal as refusal:
            error = refusal.error
        except Error as raised:
            error = error_of(raised)
        except BaseException as raised:  # SystemExit too: no call ends the process
            logger.error("action %s failed in call %s", self._context.action, self._context.id, exc_info=raised)
            error = error_of(raised)
        self._finish(frames, self._cancellation or error)

    def _finish(self, frames: list[Frame], error: Error | None) -> None:
        self._interrupt = None
        self._context._finished = True
        if error is None:
            for port in self.out_ports.values():
                port.finish(None)
        frames.append((FINISH, self.ref, 0, *_frames.status(error)) if error else (FINISH, self.ref))
        self.session.outbox.send(frames)
        del self.session.exchanges[-self.ref]
        self._running.discard(self)
        if self._handler.definition.has_streams:
            over = Error("FAILED_PRECONDITION", "the handler has returned, so its call is over")
            self._stop_ports(over, over)

    async def _serve(self) -> list[Frame]:
        """Runs the function, and returns the frames of its result."""
        handler, context = self._handler, self._context
        definition = handler.definition
        if headers := context._raw_headers:
            _tracing.join(headers)
        if handler.agent:
            await self._identify(handler.agent)
        arguments = await self._read_arguments()
        result = None
        if not definition.is_async:
            result = await self._run_on_thread(arguments)
        elif definition.is_generator:
            await self._pump(handler.function(**arguments))
        else:
            result = await handler.function(**arguments)
        # A result that was computed from part of an input must not look complete.
        for port in self.in_ports:
            if port.error and not self._cancellation:
                raise port.error
        return [] if definition.is_generator else self._result_frames(result)

    async def _identify(self, agent: Agent[Any, Any]) -> None:
        try:
            self._context.auth = await agent.identify(self._context)
        except Exception as raised:
            error = error_of(raised) if isinstance(raised, Error) else Error("UNAUTHENTICATED", str(raised))
            error.not_started = True
            raise _Refusal(error) from raised

    async def _read_arguments(self) -> dict[str, Any]:
        arguments: dict[str, Any] = {}
        for parameter in self._handler.definition.parameters:
            role = parameter.role
            if role == "value":
                port = self.in_ports[parameter.index]
                if not port.end:
                    await port.wait_for_end()
                values = port.values()
            elif role == "header":
                values = self._read_header(parameter)
            elif role == "autofill":
                values = []
            else:
                values = [self._context if role == "context" else self._open_stream(parameter)]
            if values:
                arguments[parameter.name] = values[0]
            elif parameter.default:
                arguments[parameter.name] = parameter.default()
            elif parameter.required:
                kind = "header" if role == "header" else "input"
                raise Error(
                    "INVALID_ARGUMENT", f'action "{self._context.action}" requires the {kind} "{parameter.key}"'
                )
        return arguments

    def _read_header(self, parameter: Parameter) -> list[Any]:
        assert parameter.adapter
        text = self._context.headers.get(parameter.key)
        try:
            return [] if text is None else [parameter.adapter.validate_python(text)]
        except MISFITS as cause:
            message = f'header "{parameter.key}" of action "{self._context.action}": {explain(cause)}'
            raise Error("INVALID_ARGUMENT", message) from cause

    def _open_stream(self, parameter: Parameter) -> object:
        is_async = self._handler.definition.is_async
        if parameter.role == "reader":
            reader: PortReader[Any] = PortReader(self.in_ports[parameter.index])
            return reader if is_async else _blocking.Reader(self._context._portal, reader)
        writer = self._open_output(parameter.index, parameter.key)
        return writer if is_async else _blocking.Writer(self._context._portal, writer)

    def _open_output(self, index: int, name: str) -> PortWriter[Any]:
        schema = self._handler.definition.schema.outputs[name]
        metadata, outbox = self._handler.definition.schema.metadata, self.session.outbox
        port: OutPort
        if metadata.get("steps"):
            port = StepOutPort(outbox, self.ref, index, schema, "INTERNAL")
            self._context._steps.outputs.append(port)
        elif metadata.get("resumable") and name in self._context._delivered.unread:
            port = MovedOutPort(outbox, self.ref, index, schema, "INTERNAL")
            port.delivered = self._context._delivered
        else:
            port = OutPort(outbox, self.ref, index, schema, "INTERNAL")
        self.out_ports[index] = port
        return PortWriter(port)

    def _open_yielded(self) -> PortWriter[Any]:
        return self._open_output(len(self.out_ports), self._handler.definition.result.ports[""].name)

    async def _pump(self, values: AsyncGenerator[Any, None]) -> None:
        writer = self._open_yielded()
        port = writer.port
        async with contextlib.aclosing(values):
            async for value in values:
                if not port.write(value):
                    continue
                try:
                    await port.pause()
                    await port.wait_for_room()
                except asyncio.CancelledError as cancelled:
                    # The generator sees the cancellation at its yield, as it would at an await.
                    with contextlib.suppress(StopAsyncIteration):
                        await writer.put(await values.athrow(cancelled))
                    await port.wait_for_room()

    async def _run_on_thread(self, arguments: dict[str, Any]) -> Any:
        function, portal = self._handler.function, self._context._portal
        self._interrupt = portal.interrupt
        if not self._handler.definition.is_generator:
            return await on_thread(lambda: function(**arguments))
        writer = _blocking.Writer(portal, self._open_yielded())
        return await on_thread(lambda: _pump_blocking(function(**arguments), writer))

    def _result_frames(self, returned: Any) -> list[Frame]:
        result = self._handler.definition.result
        if result.check:
            try:
                returned = result.check(returned)
            except MISFITS as cause:
                raise Error("INTERNAL", f'the result of action "{self._context.action}": {explain(cause)}') from cause
        frames: list[Frame] = []
        for index, (field, port) in enumerate(result.ports.items(), len(self.out_ports)):
            value = returned
            if field:
                value = returned.get(field) if isinstance(returned, dict) else getattr(returned, field)
            if value is not None or port.required:
                frames += value_frames(self.ref, index, port, encode(port, value, "INTERNAL"))
            frames.append((END, self.ref, index, COMPLETE))
        return frames


def _pump_blocking(values: Generator[Any, None, None], writer: _blocking.Writer[Any]) -> None:
    with contextlib.closing(values):
        for value in values:
            try:
                writer.put(value)
            except asyncio.CancelledError as cancelled:
                with contextlib.suppress(StopIteration):
                    writer.put(values.throw(cancelled))


class _Refusal(Exception):
    """Carries an error that may say that no handler ran, which one raised by a handler never may."""

    def __init__(self, error: Error) -> None:
        self.error = error
