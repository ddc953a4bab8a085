"""The pipes to the worker, and the call that each printed line belongs to."""

from __future__ import annotations

import contextvars
import functools
import io
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from .values import encode

LONGEST_LOG_LINE = 8192
# ASIDE marks a line on standard error that no call's error may quote.
ASIDE = b"\x1e"
# A write of up to 4,096 bytes to a pipe is not mixed with another.
LONGEST_ASIDE = 4000
HOST_PID = os.getpid()


class Call:
    def __init__(self, number: bytes) -> None:
        self.number = number
        self.running = True
        self.unfinished_line = b""


NO_CALL = Call(b"")
NO_CALL.running = False
# Tasks inherit this by themselves, and threads through follow_threads.
current_call = contextvars.ContextVar("current_call", default=NO_CALL)


def in_fork() -> bool:
    return os.getpid() != HOST_PID


def run_for(call: Call, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    token = current_call.set(call)
    try:
        return function(*args, **kwargs)
    finally:
        current_call.reset(token)


def follow_threads() -> None:
    """Makes a thread, and a job of a thread pool, belong to the call that starts it."""
    start = threading.Thread.start
    submit: Callable[..., Any] = ThreadPoolExecutor.submit

    @functools.wraps(start)
    def start_for_call(thread: Any) -> None:
        call, run = current_call.get(), thread.run

        def run_thread() -> None:
            del thread.run  # which would keep the thread in a cycle
            current_call.set(call)  # never reset, so that it covers the report of an exception
            run()

        thread.run = run_thread
        start(thread)

    @functools.wraps(submit)
    def submit_for_call(pool: ThreadPoolExecutor, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if type(pool).__name__ == "InterpreterPoolExecutor":  # its jobs are pickled
            return submit(pool, function, *args, **kwargs)
        return submit(pool, run_for, current_call.get(), function, *args, **kwargs)

    threading.Thread.start = start_for_call  # type: ignore[method-assign,assignment]
    ThreadPoolExecutor.submit = submit_for_call  # type: ignore[method-assign,assignment]


def message(kind: bytes, call: Call, value: object = None) -> bytes:
    return b"%b%b %b\n" % (kind, call.number, encode(value).encode("utf-8", "backslashreplace"))


class Channel:
    """Standard input and output, moved out of the tools' reach."""

    def __init__(self) -> None:
        self.requests = os.fdopen(os.dup(0), "rb")
        self.answers = os.fdopen(os.dup(1), "wb")
        self.pipes = [self.requests.fileno(), self.answers.fileno()]
        self.lock = threading.RLock()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)

    def disconnect(self) -> None:
        """Takes the pipes from a forked child."""
        null = os.open(os.devnull, os.O_RDWR)
        while self.pipes:
            os.dup2(null, self.pipes.pop(), inheritable=False)
        os.close(null)

    def send(self, line: bytes, flush: bool = True) -> None:
        with self.lock:
            self.answers.write(line)
            if flush:
                self.answers.flush()


class Printed(io.BufferedIOBase):
    """Sends what is printed to the log of its call while that runs, and otherwise to the worker's."""

    def __init__(self, channel: Channel) -> None:
        self.channel = channel

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 2

    def close(self) -> None:
        """Stays open for later calls."""

    def write(self, data: Any) -> int:
        call = current_call.get()
        text = call.unfinished_line + bytes(data)
        end = len(text) if len(text) >= LONGEST_LOG_LINE else max(text.rfind(b"\n"), text.rfind(b"\r")) + 1
        call.unfinished_line = text[end:]
        self.log(call, text[:end])
        return len(data)

    def flush(self) -> None:
        call = current_call.get()
        text, call.unfinished_line = call.unfinished_line, b""
        self.log(call, text)

    def log(self, call: Call, text: bytes) -> None:
        if not text:
            return
        if not in_fork():
            with self.channel.lock:  # under which a call ends
                if call.running:
                    for line in text.decode("utf-8", "replace").splitlines():
                        for start in range(0, len(line), LONGEST_LOG_LINE):
                            self.channel.send(message(b"L", call, line[start : start + LONGEST_LOG_LINE]))
                    return
        for aside in text.splitlines():
            for start in range(0, len(aside), LONGEST_ASIDE):
                os.write(2, ASIDE + aside[start : start + LONGEST_ASIDE] + b"\n")
