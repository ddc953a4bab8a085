"""Calls of the reserved actions that the engine answers itself."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

from ._call import Outgoing
from ._options import CallOptions
from ._schema import PortSchema, Schema, port_label
from ._session import Session
from ._values import JSON, ChunkCodec, Codec


@functools.cache
def _schema(service: str, whole_chunks: bool) -> Schema:
    def port(side: str, name: str, codec: Codec) -> dict[str, PortSchema]:
        return {name: PortSchema(name, JSON, False, False, "", None, codec, port_label(side, name, service))}

    response = ChunkCodec(JSON) if whole_chunks else Codec(JSON)
    return Schema(service, "", port("input", "request", Codec(JSON)), port("output", "response", response), [], {}, {})


def open_service(
    session: Session,
    service: str,
    *requests: object,
    options: CallOptions | None = None,
    engine_options: Mapping[str, Any] | None = None,
    whole_chunks: bool = False,
    read_as: PortSchema | None = None,
    keep_open: bool = False,
) -> Outgoing:
    schema = _schema(service, whole_chunks)
    if read_as:
        schema = dataclasses.replace(schema, outputs={"response": dataclasses.replace(read_as, name="response")})
    call = Outgoing(session, schema, {}, ("response",), options or {}, engine_options or {}, ("request",))
    try:
        for request in requests:
            call.out_ports[0].write(request)
    except BaseException:
        call.leave()
        raise
    if not keep_open:
        call.out_ports[0].finish(None)
    return call


async def response(call: Outgoing) -> Any:
    """Waits for a service, and returns its one response, or None."""
    responses = (await call.gather())["response"]
    return responses[0] if responses else None
