"""What the readers of a resumable call have had from its earlier workers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ._errors import Error
from ._ports import OutPort
from ._schema import Schema
from ._services import open_service
from ._session import Session


class MovedOutPort(OutPort):
    """An output that has delivered values. A handler that knew nothing of them would send a second answer."""

    __slots__ = ("delivered",)
    delivered: Delivered

    def write(self, value: object) -> bool:
        if self.schema.name in self.delivered.unread:
            raise Error(
                "FAILED_PRECONDITION",
                f"{self.schema._label}: the call has moved, and its reader already has values; "
                f'read them with ctx.delivered("{self.schema.name}"), and write only what follows',
            )
        return super().write(value)


class Delivered:
    def __init__(self, session: Session, parent: int, schema: Schema, counts: Mapping[str, int]) -> None:
        self._session = session
        self._parent = parent
        self._schema = schema
        self._counts = counts
        # The outputs that have values which the handler has not been given.
        self.unread = set(counts)

    async def read(self, port: str | None) -> list[Any]:
        name = self._choose(port)
        if name not in self._counts:
            return []
        call = open_service(
            self._session,
            "__delivered__",
            {"port": name},
            engine_options={"parent": self._parent},
            read_as=self._schema.outputs[name],
        )
        values: list[Any] = (await call.gather())["response"]
        self.unread.discard(name)
        return values

    def _choose(self, port: str | None) -> str:
        streams = [name for name, output in self._schema.outputs.items() if not output.unary]
        if port is None and len(streams) == 1:
            return streams[0]
        if port is None or port not in streams:
            message = f'delivered needs the name of a streaming output of action "{self._schema.name}": {streams}'
            raise Error("INVALID_ARGUMENT", message)
        return port
