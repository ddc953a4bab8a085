"""Calls an action with the arguments of its function, and gives back what the function returns or yields."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping
from typing import Any

import pydantic
import pydantic_core

from ._call import Outgoing, results
from ._definition import Definition, Result
from ._errors import Error
from ._options import CallOptions
from ._streams import PortReader, Writer


class Arguments:
    """The arguments of a typed call, sorted into inputs, writers and headers."""

    def __init__(
        self, definition: Definition, options: CallOptions, args: tuple[Any, ...], kwargs: Mapping[str, Any]
    ) -> None:
        given = definition.signature.bind_partial(*args, **kwargs).arguments
        self.inputs: dict[str, Any] = {}
        self.writers: dict[str, Writer[Any]] = {}
        headers = dict(options.get("headers", {}))
        for parameter in definition.parameters:
            if parameter.name not in given:
                continue
            value = given[parameter.name]
            if parameter.role in ("value", "reader"):
                self.inputs[parameter.key] = value
            elif parameter.role == "writer":
                self.writers[parameter.key] = value
            elif parameter.role == "header" and value is not None:
                headers[parameter.key] = str(pydantic_core.to_jsonable_python(value))
        self.options: CallOptions = {**options, "headers": headers} if headers else options
        # The writers' ports come first.
        self.outputs = (*self.writers, *(port.name for port in definition.result.ports.values()))

    @contextlib.asynccontextmanager
    async def running(self, call: Outgoing) -> AsyncIterator[None]:
        """Passes outputs to their writers. At the end of the block it waits for that, and for the call."""
        pairs = zip(call.in_ports, self.writers.values(), strict=False)
        tasks = [asyncio.create_task(_pass_on(call, PortReader(port), writer)) for port, writer in pairs]
        try:
            yield
            for task in tasks:
                await task
            await call.wait()
        finally:
            call.leave()
            for task in tasks:
                task.cancel()


async def _pass_on(call: Outgoing, reader: PortReader[Any], writer: Writer[Any]) -> None:
    try:
        async for value in reader:
            await writer.put(value)
    except Exception as cause:
        call.abandon(cause)
        reader.discard()


def returned_value(result: Result, call: Outgoing) -> Any:
    """Builds what the function returned from the outputs of a call that has succeeded."""
    outputs = results(port for port in call.in_ports if port.schema.unary)
    fields = {}
    for field, port in result.ports.items():
        if port.name in outputs:
            fields[field] = outputs[port.name]
        elif port.required:
            raise Error("FAILED_PRECONDITION", f"{port._label} is required, and had no value")
        elif field not in getattr(result.record, "__optional_keys__", ()):
            fields[field] = None
    if result.record is None:
        return fields.get("")
    if issubclass(result.record, pydantic.BaseModel):
        return result.record.model_construct(**fields)
    return result.record(**fields)
