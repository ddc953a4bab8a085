"""A connection to a mesh."""

from __future__ import annotations

import asyncio
import contextvars
import os
from collections.abc import Awaitable, Callable, Generator, Mapping, Sequence
from typing import Any, TypedDict

from typing_extensions import Unpack

from ._bridge import Bridge
from ._caller import Caller
from ._carrier import Carrier
from ._connection import Connection
from ._durable import Status, Step, status_from_json, step_from_json
from ._options import check_option_names
from ._schema import Schema, schema_from_json
from ._services import open_service, response
from ._session import Session
from ._worker import ServeOptions, Worker


class ConnectOptions(TypedDict, total=False):
    """What actionmesh.connect takes as keyword arguments."""

    credential: str | None
    """An API key, JWT or token for a gateway, or a token for a broker. By default it is ACTIONMESH_AUTH_TOKEN."""
    flags: Sequence[str]
    """Further flags of `actionmesh bridge`, such as ["--samples"]. Other users can list them, so keep secrets out."""
    env: Mapping[str, str]
    """Further variables for the bridge, such as NATS_PASSWORD."""


class Mesh(Caller):
    """Calls and serves actions. It belongs to the event loop that opened it.

    When its socket is lost, running calls fail with UNAVAILABLE and its workers end. The next call opens a new one.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._workers: set[Worker] = set()

    @property
    def nats_url(self) -> str | None:
        """The address of an embedded mesh's broker, for other processes."""
        return self._connection.session.info.get("nats_url")

    @property
    def gateway_url(self) -> str | None:
        """The address of an embedded mesh's gateway."""
        return self._connection.session.info.get("gateway_url")

    async def serve(self, *actions: object, **options: Unpack[ServeOptions]) -> Worker:
        """Serves decorated functions, and objects with decorated methods. It returns once calls can reach them.

        An object that is a context manager is entered first, and is left after its last call.
        """
        worker = Worker(self._connection, actions, options)
        await worker._start()
        self._workers.add(worker)
        worker._task.add_done_callback(lambda _: self._workers.discard(worker))
        for handler in worker._handlers.values():
            # The engine may still remember an action that this one replaces. It adds ports of its own for asking.
            if not handler.definition.serving.get("asking"):
                schema = schema_from_json(handler.definition.schema.to_json())
                self._connection.forget_schema(schema.name)
                self._connection.remember_schema(schema)
        return worker

    async def actions(self) -> list[Schema]:
        """Returns the schemas of all actions on the mesh."""
        return [schema_from_json(entry) for entry in (await self._ask("__actions__", {}))["actions"]]

    async def status(self, id: str) -> Status:
        """Returns the state of a durable call."""
        return status_from_json(await self._ask("__status__", {"id": id}))

    async def cancel(self, id: str) -> Status:
        """Cancels a durable call, before or during its run."""
        return status_from_json(await self._ask("__cancel__", {"id": id}))

    async def calls(
        self,
        *,
        state: str = "",
        action: str = "",
        parent: str = "",
        needs_signal: bool = False,
        limit: int = 0,
        after: str = "",
    ) -> list[Status]:
        """Lists the durable calls that match, the latest first. For the next page, pass the last place as after."""
        request = {"state": state, "action": action, "parent": parent, "needs_signal": needs_signal, "limit": limit}
        found = await self._ask("__calls__", {**request, "after": after})
        return [status_from_json(status) for status in found["calls"]]

    async def signal(self, id: str, name: str, value: object = None) -> None:
        """Answers the wait of that name in a durable call. A signal that comes before its wait is kept."""
        await self._ask("__signal__", {"id": id, "name": name, "value": value})

    async def steps(self, id: str) -> list[Step]:
        """Returns the steps of a durable call that have finished or that wait."""
        return [step_from_json(step) for step in (await self._ask("__steps__", {"id": id}))["steps"]]

    async def resubmit(self, id: str) -> str:
        """Stores a finished durable call anew, and returns the new id."""
        return str((await self._ask("__resubmit__", {"id": id}))["id"])

    async def close(self) -> None:
        """Ends the workers and the live calls at once. To let calls finish, drain each worker first."""
        try:
            await asyncio.gather(*(worker.close() for worker in self._workers))
        finally:
            await self._connection.close()

    async def _ask(self, service: str, request: Mapping[str, object]) -> Any:
        return await response(open_service(await self._connection.live_session(), service, request))


class Connecting:
    """A mesh to be opened, by `async with` or by `await`."""

    def __init__(self, dial: Callable[[], Awaitable[Carrier]], credential: str | None, *, redial: bool) -> None:
        self._dial = dial
        self._credential = credential
        self._redial = redial

    def __await__(self) -> Generator[Any, None, Mesh]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Mesh:
        self._mesh = Mesh(Connection(await self._open(), self._open if self._redial else None))
        return self._mesh

    async def __aexit__(self, *_: object) -> None:
        await self._mesh.close()

    async def _open(self) -> Session:
        # Handlers inherit the context in which the socket is read, so it must not be that of some call.
        return await contextvars.Context().run(asyncio.create_task, self._greet())

    async def _greet(self) -> Session:
        return await Session.open(await self._dial(), self._credential)


def resolve_url(url: str | None) -> str:
    return url or os.environ.get("NATS_URL") or "nats://127.0.0.1:4222"


def is_gateway(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def connect(url: str | None = None, **options: Unpack[ConnectOptions]) -> Connecting:
    """Opens a mesh, with `async with connect(url) as mesh` or `mesh = await connect(url)`.

    Args:
        url: A broker's nats:// address, a gateway's http:// or https:// address, or "embedded" for a private mesh.
            By default it is NATS_URL, or else the broker on this machine.
    """
    check_option_names("a connection", options, ConnectOptions.__optional_keys__)
    address = resolve_url(url)
    if is_gateway(address) and (options.get("flags") or options.get("env")):
        raise TypeError("flags and env are for a bridge, and a gateway's URL starts none")

    async def dial() -> Carrier:
        if not is_gateway(address):
            return Bridge(address, options.get("flags", ()), options.get("env", {}))
        from ._websocket import WebSocket

        return await asyncio.to_thread(WebSocket, address)

    credential = options.get("credential", os.environ.get("ACTIONMESH_AUTH_TOKEN"))
    return Connecting(dial, credential, redial=address != "embedded")
