"""Runs @udf_tool functions for an actionmesh worker, one call at a time.

A message is a line: one letter, then JSON. The worker sends

    C [path, base64] the source of a file, which is never read here; not answered
    S [path, ...]    scan files for tools; answered by V
    T [path, name]   select a tool; not answered
    P                import the selected tool; answered by D
    R value          call the tool; answered by V
    I item, ..., F   call the tool with a file; answered by O row, ..., D

An answer can be X {code, message} instead, and L text, a printed line, can
come at any time.
"""

from __future__ import annotations

import ast
import binascii
import enum
import faulthandler
import importlib.util
import inspect
import io
import json
import linecache
import os
import re
import signal
import sys
import threading
import traceback
import types
from collections.abc import Callable
from typing import Any

Tool = Callable[..., Any]

DECORATORS = {"udf_tool", "expectation_check"}
LONGEST_LOG_LINE = 8192
LIST_IS_A_FILE = " (a list of objects as data is taken as a file; to pass it as one value, put it in an object)"
encode = json.JSONEncoder(allow_nan=False, ensure_ascii=False, separators=(",", ":")).encode


class BadInput(Exception):
    """The mistake of a caller, not of the tool."""


class Granularity(str, enum.Enum):
    RECORD = "record"
    FILE = "file"


def is_position(value: object) -> bool:
    return type(value) is int and value >= 0


class FileUDFResult:
    """The rows of a file tool, each naming the inputs that it came from."""

    def __init__(self, outputs: list[dict[str, Any]]) -> None:
        self.outputs = list(outputs)
        self.check()

    def check(self) -> None:
        for number, output in enumerate(self.outputs):
            if not isinstance(output, dict) or "source_index" not in output:
                raise ValueError(f"outputs[{number}] needs a source_index")
            if not isinstance(output.get("data"), dict):
                raise ValueError(f"outputs[{number}] needs a dict as its data")
            index = output["source_index"]
            positions = index if isinstance(index, list) and index else [index]
            if index is not None and not all(map(is_position, positions)):
                raise ValueError(
                    f"outputs[{number}] has the source_index {index!r}; it must be "
                    "a built-in int from 0, a non-empty list of them, or None"
                )


class Item(dict):  # type: ignore[type-arg]
    """An input of a file tool, which knows its position. Its copies do not."""

    __slots__ = ("position",)
    position: int

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


# The source of each file, as it was when the worker loaded it.
sources: dict[str, bytes] = {}
# The tools that the file being imported has declared so far.
declared: list[tuple[Tool, Granularity]] = []


def udf_tool(function: Tool | None = None, *, granularity: str = Granularity.RECORD) -> Any:
    def register(tool: Tool) -> Tool:
        declared.append((tool, Granularity(granularity.lower())))
        return tool

    return register if function is None else register(function)


def unchanged(*_args: object, **_kwargs: object) -> Callable[[Tool], Tool]:
    return lambda function: function


def provide_agent_actions() -> None:
    contents: dict[str, dict[str, object]] = {
        "agent_actions": {
            "udf_tool": udf_tool,
            "FileUDFResult": FileUDFResult,
            "Granularity": Granularity,
            "expectation_check": unchanged,
            "reprompt_validation": unchanged,
        },
        "agent_actions.config": {},
        "agent_actions.config.schema": {"Granularity": Granularity},
        "agent_actions.config.types": {"Granularity": Granularity},
        "agent_actions.utils": {},
        "agent_actions.utils.udf_management": {},
        "agent_actions.utils.udf_management.registry": {"udf_tool": udf_tool, "FileUDFResult": FileUDFResult},
    }
    for name, members in contents.items():
        module = sys.modules[name] = types.ModuleType(name)
        vars(module).update(members, __path__=[])
        parent, _, last = name.rpartition(".")
        if parent:
            setattr(sys.modules[parent], last, module)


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


def import_tools(path: str) -> list[tuple[Tool, Granularity]]:
    """Runs the source of a file, whatever is on the disk by now."""
    name = f"actionmesh_tools_{len(sys.modules)}"
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None:
        raise ImportError(f"{path} is not a Python file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    declared.clear()
    code = compile(sources[path], path, "exec", dont_inherit=True)
    lines = io.StringIO(importlib.util.decode_source(sources[path])).readlines()
    linecache.cache[path] = (len(sources[path]), None, lines, path)  # for tracebacks
    exec(code, vars(module))
    return list(declared)


def describe_failure(error: BaseException) -> str:
    """Returns the exception's own line, and then its traceback less the host."""
    summary = traceback.format_exception_only(type(error), error)[-1].strip()
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals is globals():
        frames = frames.tb_next
    if frames is None and not isinstance(error, SyntaxError):
        return summary
    return summary + "\n" + "".join(traceback.format_exception(type(error), error, frames)).rstrip()


def code_of(error: BaseException) -> str:
    """Marks rate-limit and network errors, which are worth another attempt."""
    if isinstance(error, BadInput):
        return "INVALID_ARGUMENT"
    names = " ".join(kind.__name__ for kind in type(error).__mro__)
    status = getattr(getattr(error, "response", error), "status_code", None) or getattr(error, "status", None)
    if "RateLimit" in names or status == 429:
        return "RESOURCE_EXHAUSTED"
    if isinstance(status, int):
        return "UNAVAILABLE" if status in (502, 503, 504) else "UNKNOWN"
    if re.search(r"Connect(ion)?Error|NetworkError|Timeout|timeout|URLError|gaierror", names):
        return "UNAVAILABLE"
    return "UNKNOWN"


def call(tool: Tool, data: object) -> object:
    result = tool(data)
    if inspect.iscoroutine(result):
        import asyncio  # slow to import, and rarely needed

        result = asyncio.run(result)
    return json.loads(result) if isinstance(result, str) else result


def call_with_file(tool: Tool, values: list[Any], hint: str = "") -> list[dict[str, Any]]:
    for position, value in enumerate(values):
        if not isinstance(value, dict):
            raise BadInput(f"items[{position}] is {encode(value):.80}; a file tool takes objects")
        item = values[position] = Item(value)
        item.position = position
    result = call(tool, values)
    if isinstance(result, FileUDFResult):
        result.check()
        return [{"source_index": row["source_index"], "data": row["data"]} for row in result.outputs]
    if not isinstance(result, list):
        raise TypeError(
            f"a file tool returns a list of its items or a FileUDFResult, not {type(result).__name__}{hint}"
        )
    for number, row in enumerate(result):
        if not isinstance(row, Item):
            raise TypeError(
                f"result[{number}] is a {type(row).__name__} that the tool did not receive; "
                f"return the item itself, or a FileUDFResult with a source_index{hint}"
            )
    return [{"source_index": row.position, "data": row} for row in result]


class Channel:
    """Standard input and output, moved out of the tools' reach."""

    def __init__(self) -> None:
        self.requests = os.fdopen(os.dup(0), "rb")
        self.answers = os.fdopen(os.dup(1), "wb")
        self.lock = threading.RLock()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)

    def send(self, kind: bytes, value: object = None, flush: bool = True) -> None:
        line = kind + encode(value).encode("utf-8", "backslashreplace") + b"\n"
        with self.lock:
            self.answers.write(line)
            if flush:
                self.answers.flush()


class Printed(io.RawIOBase):
    """Sends what a tool prints to the log of its call."""

    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.host = os.getpid()

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 2

    def write(self, data: Any) -> int:
        if os.getpid() != self.host:  # a fork must keep off the channel
            return os.write(2, data)
        for line in bytes(data).decode("utf-8", "replace").splitlines():
            for start in range(0, len(line), LONGEST_LOG_LINE):
                self.channel.send(b"L", line[start : start + LONGEST_LOG_LINE])
        return len(data)


class Host:
    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.printed = io.TextIOWrapper(io.BufferedWriter(Printed(channel)), "utf-8", "replace", line_buffering=True)
        self.files: dict[str, dict[str, Tool]] = {}
        self.selected = ["", ""]
        self.items: list[bytes] = []

    def serve(self) -> None:
        sys.stdout = sys.stderr = self.printed
        self.channel.send(b"D")
        for line in self.channel.requests:
            kind, body = line[:1], line[1:]
            if kind == b"T":
                self.selected = json.loads(body)
            elif kind == b"C":
                path, source = json.loads(body)
                sources[path] = binascii.a2b_base64(source)
            elif kind == b"I":
                self.items.append(body)
            else:
                self.respond(kind, body)

    def respond(self, kind: bytes, body: bytes) -> None:
        try:
            try:
                answer = self.answer(kind, body)
            finally:
                self.items = []
                if not self.printed.closed:
                    self.printed.flush()
            self.channel.send(*answer)
        except BaseException as error:  # sys.exit too fails only its call
            self.channel.send(b"X", {"code": code_of(error), "message": describe_failure(error)})

    def answer(self, kind: bytes, body: bytes) -> tuple[bytes, object]:
        if kind == b"S":
            return b"V", [scan(path) for path in json.loads(body) if declares_tools(path)]
        tool = self.tool()
        if kind == b"R":
            data = json.loads(body)
            # A workflow sends a file this way to a function that does not declare its granularity.
            if isinstance(data, list) and data and all(isinstance(item, dict) for item in data):
                return b"V", call_with_file(tool, data, LIST_IS_A_FILE)
            return b"V", call(tool, data)
        if kind == b"F":
            self.items[:] = map(json.loads, self.items)
            for row in call_with_file(tool, self.items):
                self.channel.send(b"O", row, flush=False)
        return b"D", None

    def tool(self) -> Tool:
        path, name = self.selected
        if path not in self.files:
            self.files[path] = {tool.__name__: tool for tool, _ in import_tools(path)}
        if name not in self.files[path]:
            raise LookupError(f"{path} no longer has the tool {name}")
        return self.files[path][name]


def scan(path: str) -> dict[str, object]:
    try:
        tools = {tool.__name__.lower(): (tool, granularity) for tool, granularity in import_tools(path)}
    except BaseException as error:
        return {"path": path, "error": describe_failure(error)}
    return {
        "path": path,
        "functions": [
            {"name": tool.__name__, "doc": inspect.getdoc(tool) or "", "file": granularity is Granularity.FILE}
            for tool, granularity in tools.values()
        ],
    }


def main() -> None:
    channel = Channel()
    # A crash, and the signal that ends a hung call, leave a traceback.
    faulthandler.enable(2)
    if sys.platform != "win32":
        faulthandler.register(signal.SIGTERM, 2, chain=True)
    provide_agent_actions()
    Host(channel).serve()
    os._exit(0)  # without waiting for a tool's threads


if __name__ == "__main__":
    main()
