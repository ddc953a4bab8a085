"""Runs @udf_tool functions for an actionmesh worker, one call at a time.

A message is a line: one letter, the number of its call, a space, and JSON. The
worker sends

    C {folders, sources}  the tools' files in base64, which are never read here; not answered
    S                     scan those files for tools; answered by V
    T [path, name]        select a tool; not answered
    P                     import the selected tool; answered by V
    R value               call the tool; answered by V
    I item, ..., F        call the tool with a file; answered by O row, ..., V

An answer can be X {code, message} instead, and L text, a printed line, can
come before it. The host begins with a V for the call 1.
"""

from __future__ import annotations

import ast
import contextlib
import faulthandler
import functools
import inspect
import io
import json
import os
import re
import signal
import sys
import traceback
from typing import NoReturn

from . import add_tools, import_file, sources
from .calls import call, call_with_file, code_of, describe_failure
from .channel import Call, Channel, Printed, current_call, follow_threads, in_fork, message
from .decorators import Granularity, Tool, declared
from .hints import argument_schema

DECORATORS = {"udf_tool", "expectation_check", "reprompt_validation"}
LIST_IS_A_FILE = " (a list of objects as data is taken as a file; to pass it as one value, put it in an object)"


def declares_tools(path: str) -> bool:
    """Says whether a file uses a tool decorator, without running it."""
    source = sources[path]
    try:
        nodes = list(ast.walk(ast.parse(source, path)))
    except (SyntaxError, ValueError):
        # A broken helper is ignored; a broken tool fails when it is imported.
        return re.search(rb"(?m)^\s*@[\w.]*udf_tool\b", source) is not None
    names = DECORATORS | {node.asname for node in nodes if isinstance(node, ast.alias) and node.name in DECORATORS}
    for node in nodes:
        for decorator in getattr(node, "decorator_list", ()):
            callee = decorator.func if isinstance(decorator, ast.Call) else decorator
            if (getattr(callee, "id", None) or getattr(callee, "attr", "")) in names:
                return True
    return False


def scan(path: str) -> dict[str, object]:
    try:
        import_file(path)
    except BaseException as error:
        if in_fork():
            end_fork(error)
        return {"path": path, "error": describe_failure(error)}
    if in_fork():
        end_fork(None)
    tools = {name.lower(): entry for name, entry in declared.get(path, {}).items()}
    return {"path": path, "functions": [describe(*entry) for entry in tools.values()]}


def describe(tool: Tool, granularity: Granularity) -> dict[str, object]:
    takes_file = granularity is Granularity.FILE
    entry: dict[str, object] = {"name": tool.__name__, "doc": inspect.getdoc(tool) or "", "file": takes_file}
    schema = argument_schema(tool)
    if hint := schema.get("items") if takes_file else schema:
        entry["hint"] = hint
    return entry


def flush_prints() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):  # a tool can put anything there
            stream.flush()


def end_fork(error: BaseException | None) -> NoReturn:
    """Ends a child that has come back out of the tool that forked it, as the end of a script would."""
    status = 0
    try:
        if isinstance(error, SystemExit) and isinstance(error.code or 0, int):
            status = int(error.code or 0) & 0xFF
        elif error is not None:
            status = 1
            traceback.print_exception(type(error), error, error.__traceback__)
        flush_prints()
    finally:
        os._exit(status)


class Host:
    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.printed = Printed(channel)
        self.selected = ["", ""]
        self.imported: set[str] = set()
        self.items: list[bytes] = []

    def serve(self) -> None:
        sys.stdout = sys.stderr = io.TextIOWrapper(self.printed, "utf-8", "replace", write_through=True)
        self.channel.send(message(b"V", Call(b"1")))
        for line in self.channel.requests:
            head, _, body = line.partition(b" ")
            kind = head[:1]
            if kind == b"T":
                self.selected = json.loads(body)
            elif kind == b"C":
                add_tools(body)
            elif kind == b"I":
                self.items.append(body)
            else:
                self.respond(Call(head[1:]), kind, body)

    def respond(self, this: Call, kind: bytes, body: bytes) -> None:
        current_call.set(this)
        try:
            answer = message(b"V", this, self.answer(this, kind, body))
        except BaseException as error:  # sys.exit too fails only its call
            if in_fork():
                end_fork(error)
            answer = message(b"X", this, {"code": code_of(error), "message": describe_failure(error)})
        self.items = []
        flush_prints()
        self.printed.flush()
        with self.channel.lock:
            this.running = False
            self.channel.send(answer)

    def answer(self, this: Call, kind: bytes, body: bytes) -> object:
        if kind == b"S":
            return [scan(path) for path in sorted(sources) if declares_tools(path)]
        tool = functools.partial(run_tool, self.tool())
        if kind == b"R":
            data = json.loads(body)
            # A workflow sends a file this way to a function that does not declare its granularity.
            if isinstance(data, list) and data and all(isinstance(item, dict) for item in data):
                return call_with_file(tool, data, LIST_IS_A_FILE)
            return tool(data)
        if kind == b"F":
            self.items[:] = map(json.loads, self.items)
            for row in call_with_file(tool, self.items):
                self.channel.send(message(b"O", this, row), flush=False)
        return None

    def tool(self) -> Tool:
        path, name = self.selected
        if path not in self.imported:
            import_file(path)
            if in_fork():
                end_fork(None)
            self.imported.add(path)
        if name not in declared.get(path, {}):
            raise LookupError(f"{path} no longer has the tool {name}")
        return declared[path][name][0]


def run_tool(tool: Tool, data: object) -> object:
    """Calls a tool, and undoes what would silence or interrupt the next call."""
    streams = sys.stdout, sys.stderr
    try:
        result = call(tool, data)
    finally:
        if sys.platform != "win32":
            signal.alarm(0)
        if (sys.stdout, sys.stderr) != streams:
            flush_prints()
            sys.stdout, sys.stderr = streams
    if in_fork():
        end_fork(None)
    return result


def main() -> None:
    channel = Channel()
    # A crash, and the signal that ends a hung call, leave a traceback.
    faulthandler.enable(2)
    if sys.platform != "win32":
        faulthandler.register(signal.SIGTERM, 2, chain=True)
        os.register_at_fork(after_in_child=channel.disconnect)
        os.register_at_fork(after_in_child=lambda: faulthandler.unregister(signal.SIGTERM))
    follow_threads()
    Host(channel).serve()
    os._exit(0)  # without waiting for a tool's threads
