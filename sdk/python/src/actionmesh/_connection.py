"""The session of a mesh, which is opened again when it is lost, and the schemas that it has told."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable

from ._errors import Error
from ._options import CallOptions
from ._schema import Schema, schema_from_json
from ._services import open_service, response
from ._session import Session

# After this long a schema is asked for again, so that a caller comes to see the outputs of a new version.
_SCHEMA_SECONDS = 5


class Connection:
    def __init__(self, session: Session, reopen: Callable[[], Awaitable[Session]] | None) -> None:
        self.session = session
        self._reopen = reopen
        self._reopening = asyncio.Lock()
        # Those whose gateways are shutting down. Their calls run on.
        self._retired: set[Session] = set()
        # By the action, and then by the version that was asked for, or "".
        self._schemas: dict[str, dict[str, tuple[Schema, float]]] = {}

    async def live_session(self) -> Session:
        if self._needs_session():
            async with self._reopening:
                if self._needs_session() and self._reopen:
                    self.session = await self._reopen()
        return self.session

    def _needs_session(self) -> bool:
        return bool(self.session.error) or self.session in self._retired

    def retire(self, session: Session) -> None:
        """Makes new calls go over another session."""
        self._retired = {session, *(other for other in self._retired if not other.error)}

    async def close(self) -> None:
        self._reopen = None
        async with self._reopening:
            await asyncio.gather(*(session.close() for session in {self.session, *self._retired}))

    def known_schema(self, name: str, version: str) -> Schema | None:
        known = self._schemas.get(name, {}).get(version)
        return known[0] if known and time.monotonic() < known[1] else None

    def remember_schema(self, schema: Schema, version: str = "") -> None:
        self._schemas.setdefault(schema.name, {})[version] = schema, time.monotonic() + _SCHEMA_SECONDS

    def forget_schema(self, name: str) -> None:
        self._schemas.pop(name, None)

    async def fetch_schema(self, name: str, inputs: Iterable[str] | None, options: CallOptions) -> Schema:
        """Asks the mesh. If it has no answer now, the last one stands, since calls do not depend on discovery.

        inputs are those of the call that will follow, or None if none will.
        """
        asking: CallOptions = {
            "timeout": options.get("timeout"),
            "wait_for_worker": options.get("wait_for_worker", False),
        }
        version = options.get("version") or ""
        stale = self._schemas.get(name, {}).get(version)
        # With a schema to fall back on, the call does not fail with this question.
        describe = inputs is None or bool(stale)
        request = {"name": name, "version": version, "inputs": list(inputs or ()), "describe": describe}
        if stale:
            # Concurrent calls go on with the old schema meanwhile.
            self.remember_schema(stale[0], version)
        try:
            session = await self.live_session()
            schema = schema_from_json(await response(open_service(session, "__schema__", request, options=asking)))
        except Error as error:
            if stale and error.code in ("NOT_FOUND", "UNAVAILABLE"):
                return stale[0]
            error.not_started = True
            raise
        self.remember_schema(schema, version)
        return schema
