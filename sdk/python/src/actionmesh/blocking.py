"""The blocking client, for programs with no event loop, such as Django views, and for notebooks.

Reader and Writer are also what a plain function that is an action is given for its streams.
"""

from __future__ import annotations

import asyncio
import os
import threading

from typing_extensions import Self, Unpack

from . import _mesh, _worker
from ._blocking import Attachment, Call, Caller, Context, Reader, Writer
from ._durable import Status, Step
from ._errors import Error
from ._mesh import ConnectOptions
from ._schema import Schema
from ._threads import Portal
from ._worker import ServeOptions

__all__ = ["Attachment", "Call", "Context", "Mesh", "Reader", "Worker", "Writer", "connect"]


class Worker:
    """The blocking form of actionmesh.Worker."""

    def __init__(self, portal: Portal, worker: _worker.Worker) -> None:
        self._portal = portal
        self._worker = worker

    @property
    def id(self) -> str:
        return self._worker.id

    def wait(self) -> None:
        self._portal.run(self._worker.wait)

    def drain(self, timeout: float | None = None) -> None:
        self._portal.run(lambda: self._worker.drain(timeout))

    def close(self) -> None:
        self._portal.run(self._worker.close)


class Mesh(Caller):
    """The blocking form of actionmesh.Mesh, which runs on a thread of its own. After a fork it connects anew."""

    def __init__(self, url: str | None, options: ConnectOptions) -> None:
        self._url = url
        self._options = options
        self._closed = False
        self._opening = threading.Lock()
        self._open()

    def _open(self) -> None:
        connecting = _mesh.connect(self._url, **self._options)
        self._portal = Portal(asyncio.new_event_loop())
        self._thread = threading.Thread(target=_run_loop, args=(self._portal.loop,), name="actionmesh", daemon=True)
        self._thread.start()
        try:
            self._mesh = self._portal.run(lambda: connecting)
        except BaseException:
            self._stop_loop()
            raise
        self._pid = os.getpid()

    def _route(self) -> tuple[Portal, _mesh.Mesh]:
        if self._closed:
            raise Error("UNAVAILABLE", "the connection to the mesh was closed", not_started=True)
        if self._pid != os.getpid():
            with self._opening:
                if self._pid != os.getpid():
                    self._open()
        return self._portal, self._mesh

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def nats_url(self) -> str | None:
        return self._mesh.nats_url

    @property
    def gateway_url(self) -> str | None:
        return self._mesh.gateway_url

    def serve(self, *actions: object, **options: Unpack[ServeOptions]) -> Worker:
        portal, mesh = self._route()
        return Worker(portal, portal.run(lambda: mesh.serve(*actions, **options)))

    def actions(self) -> list[Schema]:
        portal, mesh = self._route()
        return portal.run(mesh.actions)

    def status(self, id: str) -> Status:
        portal, mesh = self._route()
        return portal.run(lambda: mesh.status(id))

    def cancel(self, id: str) -> Status:
        portal, mesh = self._route()
        return portal.run(lambda: mesh.cancel(id))

    def calls(
        self,
        *,
        state: str = "",
        action: str = "",
        parent: str = "",
        needs_signal: bool = False,
        limit: int = 0,
        after: str = "",
    ) -> list[Status]:
        portal, mesh = self._route()
        return portal.run(
            lambda: mesh.calls(
                state=state, action=action, parent=parent, needs_signal=needs_signal, limit=limit, after=after
            )
        )

    def signal(self, id: str, name: str, value: object = None) -> None:
        portal, mesh = self._route()
        portal.run(lambda: mesh.signal(id, name, value))

    def steps(self, id: str) -> list[Step]:
        portal, mesh = self._route()
        return portal.run(lambda: mesh.steps(id))

    def resubmit(self, id: str) -> str:
        portal, mesh = self._route()
        return portal.run(lambda: mesh.resubmit(id))

    def close(self) -> None:
        was_open, self._closed = not self._closed, True
        if was_open and self._pid == os.getpid():
            try:
                self._portal.run(self._mesh.close)
            finally:
                self._stop_loop()

    def _stop_loop(self) -> None:
        self._portal.soon(self._portal.loop.stop)
        self._thread.join(timeout=5)  # a handler may ignore its cancellation


def _run_loop(loop: asyncio.AbstractEventLoop) -> None:
    loop.run_forever()
    if tasks := asyncio.all_tasks(loop):
        for task in tasks:
            task.cancel()
        loop.run_until_complete(asyncio.wait(tasks))
    loop.run_until_complete(loop.shutdown_asyncgens())
    loop.close()


def connect(url: str | None = None, **options: Unpack[ConnectOptions]) -> Mesh:
    """Opens a mesh as actionmesh.connect does. Use it in a `with` block, or keep it for the life of the process."""
    return Mesh(url, options)
