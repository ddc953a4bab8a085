"""The caller's side of a call."""

from __future__ import annotations

import asyncio
import math
from collections.abc import AsyncIterable, Iterable, Mapping
from typing import Any

import pydantic

from . import _frames, _logs
from ._errors import Error, error_of
from ._frames import ABORTED, CANCEL, COMPLETE, END, Frame
from ._options import CallOptions, start_frame
from ._ports import InPort, OutPort, Waiters, value_frames
from ._schema import Schema, encode, find_port, shape_of
from ._session import Exchange, Session
from ._streams import PortReader, PortWriter, Reader, Writer, iterate
from ._values import kind_of

Inputs = Mapping[str, Any]

# How much of an output is kept for a caller that waits for something else and has not asked for that output.
_UNCLAIMED_BYTES = 64 << 20


class Outgoing(Exchange, Waiters):
    """A call that this process makes. It starts at once, with the given inputs. Its open inputs are written later."""

    finished = False
    # What the call raises: its status, or the failure of an input's source or of a callback.
    error: BaseException | None = None
    _cancelled = False
    _finish: Frame = ()
    _feeders: tuple[asyncio.Task[None], ...] = ()

    def __init__(
        self,
        session: Session,
        schema: Schema,
        inputs: Inputs,
        outputs: tuple[str, ...],
        options: CallOptions,
        engine_options: Mapping[str, Any],
        open_inputs: tuple[str, ...] = (),
    ) -> None:
        session.check()
        self.session = session
        self.ref = ref = session.next_ref()
        self.schema = schema
        self.out_ports = {}
        self._options = options
        self._futures = None
        outbox = session.outbox
        names = (*inputs, *open_inputs)
        frames = [start_frame(ref, shape_of(schema, names, outputs), options, engine_options)]
        try:
            for index, name in enumerate(names):
                self._add_input(frames, index, name, inputs)
        except Error as error:
            error.not_started = True
            raise
        self.in_ports = [InPort(outbox, ref, i, schema.outputs[name], "INTERNAL") for i, name in enumerate(outputs)]
        session.exchanges[-ref] = self
        outbox.send(frames)
        for port in self.out_ports.values():
            if port.schema.name in inputs:
                self._feeders += (session.loop.create_task(self._feed(port, inputs[port.schema.name])),)

    def _add_input(self, frames: list[Frame], index: int, name: str, inputs: Inputs) -> None:
        port = self.schema.inputs[name]
        if port.unary and name in inputs:
            value = inputs[name]
            if value is not None or kind_of(port.type) in ("json", "msgpack"):
                frames += value_frames(self.ref, index, port, encode(port, value, "INVALID_ARGUMENT"))
            frames.append((END, self.ref, index, COMPLETE))
            return
        if name in inputs and not is_stream(inputs[name]):
            given = type(inputs[name]).__name__
            raise Error(
                "INVALID_ARGUMENT", f"{port._label} is a stream, so it takes a list or an iterator, not {given}"
            )
        self.out_ports[index] = OutPort(self.session.outbox, self.ref, index, port, "INVALID_ARGUMENT")

    async def _feed(self, port: OutPort, values: Iterable[Any] | AsyncIterable[Any]) -> None:
        port.begin_turn()
        try:
            async for value in iterate(values):
                if port.write(value):
                    await port.pause()
                    await port.wait_for_room()
            port.finish(None)
        except BaseException as cause:
            if not self.finished and not self._cancelled:
                port.finish(error_of(cause))
                self.abandon(cause)
            if not isinstance(cause, Exception):
                raise

    def abandon(self, cause: BaseException) -> None:
        """Cancels the call for a fault on this side, which is what the call then raises."""
        self.error = self.error or cause
        self.cancel()

    def cancel(self) -> None:
        if self.finished or self._cancelled:
            return
        self._cancelled = True
        error = Error("CANCELLED", "the caller cancelled the call")
        self.session.outbox.send([(CANCEL, self.ref, *_frames.status(error))])
        self._stop_inputs(error)

    def leave(self) -> None:
        """Cancels the call if it still runs, and drops what it sends from now on."""
        if not self.finished:
            self.cancel()
            self._close(Error("CANCELLED", "the caller left the call"))

    def on_log(self, frame: Frame) -> None:
        _, _, data, _, _, time, attributes = _frames.fields(frame, 7)
        options = self._options
        try:
            record = _logs.from_wire(_frames.text(data), time or 0, _frames.text_pairs(attributes))
            if isinstance(record, _logs.Progress):
                if "on_progress" in options:
                    options["on_progress"](record)
            elif "on_log" in options and record.levelno >= options.get("log_level", 0):
                options["on_log"](record)
        except Exception as cause:
            self.abandon(cause)

    def on_finish(self, frame: Frame) -> None:
        self._finish = frame
        self._close(_frames.read_status(frame, 3))

    def on_lost(self, error: Error) -> None:
        self._close(error)

    def _close(self, error: Error | None) -> None:
        del self.session.exchanges[-self.ref]
        self.finished = True
        self.error = self.error or error
        for port in self.in_ports:
            port.finish(ABORTED if error else COMPLETE, error)
        if self.out_ports:
            self._stop_inputs(
                self.error or Error("FAILED_PRECONDITION", "the call has finished, and takes no more input")
            )
        self._notify()

    def _stop_inputs(self, reason: BaseException) -> None:
        for port in self.out_ports.values():
            port.stop(reason)
        for feeder in self._feeders:
            feeder.cancel()

    @property
    def details(self) -> dict[str, str]:
        """The details of Finish, which a call that succeeded can have too."""
        return _frames.text_pairs(_frames.fields(self._finish, 5)[4])

    async def wait(self) -> None:
        while not self.finished:
            await self._changed()
        if self.error:
            raise self.error

    async def gather(self) -> dict[str, Any]:
        """Runs the call to its end, and returns all of its outputs."""
        for port in self.in_ports:
            if not port.schema.unary:
                port.gather(math.inf)
        try:
            await self.wait()
        finally:
            self.leave()
        return results(self.in_ports)


def is_stream(values: object) -> bool:
    one_value = (str, bytes, bytearray, memoryview, Mapping, pydantic.BaseModel)
    return isinstance(values, Iterable | AsyncIterable) and not isinstance(values, one_value)


def results(ports: Iterable[InPort]) -> dict[str, Any]:
    outputs = {}
    for port in ports:
        values = port.values()
        if not port.schema.unary:
            outputs[port.schema.name] = values
        elif values:
            outputs[port.schema.name] = values[0]
    return outputs


class Call:
    """A call with both directions open, from Mesh.start.

    A port that the caller ignores holds nothing up. Once the caller waits, optional unary inputs that it has not asked
    for are empty, and outputs that it has not asked for are kept for result, up to 64 MiB each.
    """

    def __init__(self, call: Outgoing, open_inputs: tuple[str, ...]) -> None:
        self._call = call
        self._inputs = {port.schema.name: port for port in call.out_ports.values() if port.schema.name in open_inputs}
        self._unclaimed_inputs = dict(self._inputs)
        self._unclaimed_outputs = {port.schema.name: port for port in call.in_ports}
        self._readers: dict[str, PortReader[Any]] = {}
        for port in self._inputs.values():
            port.before_waiting = self._release_unclaimed

    def input(self, name: str) -> Writer[Any]:
        """Returns the writer of an input. A unary input ends with its value."""
        port = find_port(self._call.schema, "input", name)
        if name not in self._inputs:
            raise Error("FAILED_PRECONDITION", f"{port._label} was given when the call started")
        self._unclaimed_inputs.pop(name, None)
        return PortWriter(self._inputs[name])

    def output(self, name: str) -> Reader[Any]:
        """Returns the reader of an output. The handler waits while that reader is behind."""
        if name not in self._readers:
            find_port(self._call.schema, "output", name)
            port = self._unclaimed_outputs.pop(name)
            port.stop_gathering()
            self._readers[name] = PortReader(port, self._release_unclaimed)
        return self._readers[name]

    def cancel(self) -> None:
        """Asks the handler to stop. What it writes in the next half second, such as its usage, can still be read."""
        self._call.cancel()

    async def result(self) -> dict[str, Any]:
        """Ends the inputs that are still open, and then does as wait does."""
        for port in self._inputs.values():
            port.finish(None)
        return await self.wait()

    async def wait(self) -> dict[str, Any]:
        """Waits for the call to end, and returns the outputs that have no reader, as Mesh.call does."""
        self._release_unclaimed()
        for port in self._unclaimed_outputs.values():
            port.gather(math.inf)
        for reader in self._readers.values():
            reader.give_way(_UNCLAIMED_BYTES)
        await self._call.wait()
        return results(self._unclaimed_outputs.values())

    def _leave(self) -> None:
        self._call.leave()

    def _release_unclaimed(self) -> None:
        for port in self._unclaimed_inputs.values():
            if port.schema.unary and not port.schema.required:
                port.finish(None)
        for output in self._unclaimed_outputs.values():
            output.gather(_UNCLAIMED_BYTES)
