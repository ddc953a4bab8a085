"""The work that every contender does."""

import os
import socket

PAYLOAD = b"x" * 128
TOKEN = "a-token-of-thirty-two-characters"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port: int = listener.getsockname()[1]
        return port


def announce(value: object) -> None:
    """Tells the benchmark an address or a figure, and returns when the benchmark has no more use for this process."""
    print("ready", value, flush=True)
    os.read(0, 1)  # sys.stdin has a lock, on which a forked child would hang
