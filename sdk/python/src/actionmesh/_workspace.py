"""The files of an agent, which the engine keeps and guards."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from ._services import open_service, response
from ._session import Session
from ._values import Chunk


@dataclasses.dataclass(frozen=True)
class WorkspaceConfig:
    """Opts an agent in to files.

    Attributes:
        keys: The public keys that may sign grants, as `actionmesh auth keygen` prints them.
        deny: Patterns that no grant opens.
        max_files: How many files one call can touch. Zero is the default of 25.
        max_bytes: How much one call can read and write. Zero is the default of 100 MiB.
        answer_timeout: How many seconds `ask` waits. Zero is the default of a minute.
    """

    keys: Sequence[str]
    deny: Sequence[str] = ()
    max_files: int = 0
    max_bytes: int = 0
    answer_timeout: float = 0


class Workspace:
    """The files that the grants of one call reach. Any other is PERMISSION_DENIED."""

    def __init__(self, session: Session, parent: Mapping[str, Any]) -> None:
        self._session = session
        self._parent = parent

    async def read(self, path: str) -> bytes:
        request = {"op": "read", "path": path}
        call = open_service(self._session, "__workspace__", request, engine_options=self._parent, whole_chunks=True)
        content: Chunk = await response(call)
        return content.data

    async def write(self, path: str, content: bytes | str) -> None:
        await self._ask_engine(
            {"op": "write", "path": path}, Chunk(content.encode() if isinstance(content, str) else content)
        )

    async def remove(self, path: str) -> None:
        await self._ask_engine({"op": "remove", "path": path})

    async def ask(self, reason: str, *, read: Sequence[str] = (), write: Sequence[str] = ()) -> None:
        """Asks the caller for a wider grant, unless the call has it. The action needs asking=True."""
        await self._ask_engine({"op": "ask", "reason": reason, "read": read, "write": write})

    async def list(self) -> list[str]:
        """Returns the paths that the call may read."""
        return (await self._ask_engine({"op": "list"})).get("paths") or []

    async def _ask_engine(self, *requests: object) -> Any:
        return await response(open_service(self._session, "__workspace__", *requests, engine_options=self._parent))
