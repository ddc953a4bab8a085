"""Calls a tool, and describes how it failed."""

from __future__ import annotations

import enum
import inspect
import json
import re
import traceback
from typing import Any

from .decorators import FileUDFResult, Tool
from .values import encode

# The packages whose frames lead up to a tool's own.
MACHINERY = {"actionmesh_host", "importlib", "_frozen_importlib", "asyncio"}


class BadInput(Exception):
    """The mistake of a caller, not of the tool."""


class Item(dict):  # type: ignore[type-arg]
    """An input of a file tool, which knows its position. Its copies do not."""

    __slots__ = ("position",)
    position: int

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def describe_failure(error: BaseException) -> str:
    """Returns the exception's own line, and then its traceback less the host."""
    summary = traceback.format_exception_only(type(error), error)[-1].strip()
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").partition(".")[0] in MACHINERY:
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
        from . import loop  # asyncio is slow to import, and rarely needed

        result = loop.run(result)
    return json.loads(result) if isinstance(result, str) and not isinstance(result, enum.Enum) else result


def call_with_file(run: Tool, values: list[Any], hint: str = "") -> list[dict[str, Any]]:
    for position, value in enumerate(values):
        if not isinstance(value, dict):
            raise BadInput(f"items[{position}] is {encode(value):.80}; a file tool takes objects")
        item = values[position] = Item(value)
        item.position = position
    result = run(values)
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
