"""The engine in a gateway, behind its /ws. Only a mesh with such a URL imports this module."""

from __future__ import annotations

import asyncio
import contextlib
import socket
from collections import deque
from collections.abc import Iterator
from urllib.parse import urlsplit

from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from ._carrier import Carrier, Ended, Receive, read_on_thread
from ._errors import Error

_MAX_BATCH = 4 << 20
# A gateway sends a probe every 15 seconds.
_SILENCE_SECONDS = 45


class WebSocket(Carrier):
    """It runs on threads, so that values leave and pings are answered while the loop is blocked."""

    def __init__(self, url: str) -> None:
        """Blocks until the gateway has accepted the socket."""
        parts = urlsplit(url)
        target = parts._replace(scheme=parts.scheme.replace("http", "ws"), path=parts.path.rstrip("/") + "/ws")
        self._unsent: deque[bytes] = deque()
        self._stack = contextlib.ExitStack()
        try:
            self._socket = self._stack.enter_context(
                connect(target.geturl(), compression=None, max_size=_MAX_BATCH, ping_interval=None, close_timeout=2)
            )
        except (OSError, WebSocketException) as error:
            address = parts.netloc.rpartition("@")[2]
            raise Error("UNAVAILABLE", f"cannot reach the gateway at {address}: {error}", not_started=True) from error
        super().__init__()

    def start(self, receive: Receive, ended: Ended) -> None:
        read_on_thread(self._batches(), receive, ended)

    def _batches(self) -> Iterator[bytes]:
        try:
            while True:
                yield self._socket.recv(_SILENCE_SECONDS, decode=False)
        except TimeoutError:
            raise ConnectionError(f"the gateway was silent for {_SILENCE_SECONDS} seconds") from None
        except WebSocketException as error:
            raise ConnectionError(f"the gateway closed it: {error}") from error

    def write(self, batch: bytes) -> bool:
        self._unsent.append(batch)
        return False

    def drain(self) -> None:
        try:
            while self._unsent:
                self._socket.send(self._unsent.popleft())
        except WebSocketException as error:
            raise ConnectionError(str(error)) from error

    def end_writing(self) -> None:
        self._socket.close()

    async def release(self) -> None:
        # A writer that is stuck on a dead network holds the library's lock until the socket is shut down.
        with contextlib.suppress(OSError):
            self._socket.socket.shutdown(socket.SHUT_RDWR)
        await asyncio.to_thread(self._stack.close)

    def close_inherited(self) -> None:
        self._socket.socket.close()
