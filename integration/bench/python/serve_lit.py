"""LitServe, with one API in each server."""

import os
import signal
import sys
import threading
from collections.abc import AsyncIterator
from typing import Any

import litserve
from work import TOKEN, announce, free_port


class Text(litserve.LitAPI):
    def predict(self, requests: list[dict[str, Any]]) -> list[dict[str, str]]:
        return [{"output": request["arguments"]["text"]} for request in requests]


class Tokens(litserve.LitAPI):
    async def predict(self, request: dict[str, Any]) -> AsyncIterator[str]:
        for _ in range(request["arguments"]["count"]):
            yield TOKEN

    async def encode_response(self, tokens: Any) -> Any:  # FastAPI reads this hint, and refuses an iterator
        async for token in tokens:
            yield f"data: {token}\n\n"


def interrupt_when_done(port: int) -> None:
    announce(f"http://127.0.0.1:{port}")
    os.kill(os.getpid(), signal.SIGINT)


if __name__ == "__main__":
    path = f"/invoke/{sys.argv[1]}"
    if sys.argv[1] == "py_text":
        api = Text(api_path=path, max_batch_size=64, batch_timeout=0.001)
    else:
        api = Tokens(api_path=path, stream=True, enable_async=True)
    port = free_port()
    threading.Thread(target=interrupt_when_done, args=[port], daemon=True).start()
    server = litserve.LitServer(api, accelerator="cpu", fast_queue=True)
    server.run(host="127.0.0.1", port=port, log_level="error", generate_client_file=False)
