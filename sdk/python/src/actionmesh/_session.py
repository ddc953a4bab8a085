"""One socket to an engine, and the calls that run over it."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Callable
from typing import Any

import msgpack

from . import _frames
from ._carrier import Carrier
from ._errors import Error
from ._frames import CANCEL, CREDIT, DATA, END, FINISH, HELLO, LOG_PORT, RESET, START, Frame
from ._outbox import Outbox
from ._ports import InPort, OutPort

_CLOSE_SECONDS = 5


class Exchange:
    """One side of a call. Its own frames carry ref, and the other side's carry that negated."""

    session: Session
    ref: int
    in_ports: list[InPort]
    # By position. A unary value that is sent whole needs none.
    out_ports: dict[int, OutPort]

    def on_log(self, frame: Frame) -> None:
        pass

    def on_cancel(self, error: Error) -> None:
        pass

    def on_finish(self, frame: Frame) -> None:
        pass

    def on_lost(self, error: Error) -> None:
        raise NotImplementedError


class Session:
    def __init__(self, carrier: Carrier) -> None:
        self.loop = asyncio.get_running_loop()
        self.outbox = Outbox(carrier)
        # By the ref that the engine's frames carry.
        self.exchanges: dict[int, Exchange] = {}
        # What takes a Start, by the ref of the call that serves the worker.
        self.workers: dict[int, Callable[[Frame], None]] = {}
        self.info: dict[str, Any] = {}
        # Why the session is over.
        self.error: Error | None = None
        self.ended = asyncio.Event()
        self._carrier = carrier
        self._last_ref = 0
        self._unpacker = msgpack.Unpacker(raw=True, use_list=False, strict_map_key=False)
        self._greeted = asyncio.Event()
        self._engine_done = asyncio.Event()
        self._releasing: asyncio.Task[None] | None = None

    @classmethod
    async def open(cls, carrier: Carrier, credential: str | None) -> Session:
        session = cls(carrier)
        try:
            carrier.start(session._receive, session._on_carrier_end)
            info = {"credential": credential} if credential else {}
            session.outbox.send([(HELLO, 0, _frames.VERSION, json.dumps(info))])
            await session._greeted.wait()
            session.check()
        except BaseException:
            session._engine_done.set()  # it has no calls to end
            await session.close()
            raise
        return session

    def check(self) -> None:
        if self.error:
            raise Error(self.error.code, self.error.message, self.error.details, not_started=True)

    def next_ref(self) -> int:
        self._last_ref += 1
        return self._last_ref

    async def close(self) -> None:
        self._end(Error("UNAVAILABLE", "the connection to the mesh was closed"))
        assert self._releasing
        await asyncio.shield(self._releasing)

    def _on_carrier_end(self, reason: str) -> None:
        self._engine_done.set()
        self._end(Error("UNAVAILABLE", f"the connection to the mesh was lost: {reason}"))

    def _end(self, error: Error) -> None:
        if self.error:
            return
        self.error = error
        self.ended.set()
        self._greeted.set()
        self.outbox.close()
        for exchange in list(self.exchanges.values()):
            exchange.on_lost(Error("UNAVAILABLE", error.message))
        self._releasing = self.loop.create_task(self._release())

    async def _release(self) -> None:
        timer = self.loop.call_later(_CLOSE_SECONDS, self._engine_done.set)
        try:
            await self._engine_done.wait()
        finally:
            timer.cancel()
            await self._carrier.release()

    def _receive(self, data: bytes | memoryview) -> None:
        if self.error:
            return
        try:
            self._unpacker.feed(data)
            for frame in self._unpacker:
                self._dispatch(frame)
        except (ValueError, TypeError, LookupError, AttributeError, msgpack.UnpackException) as error:
            self._end(Error("UNAVAILABLE", f"the engine sent a frame that cannot be read: {error!r}"))

    def _dispatch(self, frame: Frame) -> None:
        if len(frame) < 3:
            frame = (*frame, 0, 0)
        kind = frame[0]
        exchange = self.exchanges.get(frame[1])
        if exchange is None:
            self._dispatch_to_session(frame)
        elif kind == DATA:
            if frame[2] == LOG_PORT:
                exchange.on_log(frame)
            else:
                exchange.in_ports[frame[2] or 0].receive(frame)
        elif kind == END:
            if frame[2] != LOG_PORT:
                exchange.in_ports[frame[2] or 0].finish(frame[3], _frames.read_status(frame, 4))
        elif kind == FINISH:
            exchange.on_finish(frame)
        elif kind == CREDIT:
            index, size, values = _frames.fields(frame, 3)
            if port := exchange.out_ports.get(index or 0):
                port.grant(size or 0, values or 0)
        elif kind == CANCEL:
            exchange.on_cancel(_frames.read_status(frame, 2) or Error("CANCELLED", "the call was cancelled"))

    def _dispatch_to_session(self, frame: Frame) -> None:
        kind = frame[0]
        if kind == START:
            if start := self.workers.get(frame[2]):
                start(frame)
            else:
                refusal = Error("UNAVAILABLE", "the worker has closed", not_started=True)
                self.outbox.send([(FINISH, -frame[1], 0, *_frames.status(refusal))])
        elif kind == HELLO:
            self.info = json.loads(_frames.fields(frame, 2)[1] or b"{}")
            self._greeted.set()
        elif kind == RESET:
            self._end(_frames.read_status(frame, 2) or Error("UNAVAILABLE", "the engine ended the connection"))
