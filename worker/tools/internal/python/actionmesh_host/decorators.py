"""The module agent_actions, with which a file declares its tools."""

from __future__ import annotations

import enum
import json
import os
import sys
import types
from collections.abc import Callable
from typing import Any

import actionmesh_host as host

from .values import is_record

Tool = Callable[..., Any]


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
            if not isinstance(output.get("data"), dict) and not is_record(output.get("data")):
                raise ValueError(f"outputs[{number}] needs a dict as its data")
            index = output["source_index"]
            positions = index if isinstance(index, list) and index else [index]
            if index is not None and not all(map(is_position, positions)):
                raise ValueError(
                    f"outputs[{number}] has the source_index {index!r}; it must be "
                    "a built-in int from 0, a non-empty list of them, or None"
                )


# The tools that each file has declared, by path and name.
declared: dict[str, dict[str, tuple[Tool, Granularity]]] = {}


def declaring_file() -> str:
    """Returns the innermost file of the tools' folders that is being imported."""
    frame: types.FrameType | None = sys._getframe()
    while frame:
        path = frame.f_code.co_filename
        is_local = path.startswith(os.path.join(host.folders[-1], "")) and "site-packages" not in path
        if frame.f_code.co_name == "<module>" and (is_local or path in host.sources):
            return path
        frame = frame.f_back
    return ""


def udf_tool(function: Tool | None = None, *, granularity: str = Granularity.RECORD) -> Any:
    def register(tool: Tool) -> Tool:
        declared.setdefault(declaring_file(), {})[tool.__name__] = (tool, Granularity(granularity.lower()))
        return tool

    return register if function is None else register(function)


def reprompt_validation(feedback_message: str) -> Callable[[Tool], Tool]:
    """Makes a tool of a check on a model's answer, which returns True or its objection."""

    def register(check: Tool) -> Tool:
        def validate(answer: object) -> str:
            try:
                valid = check(answer)
            except (ValueError, TypeError, LookupError):  # the answer lacks what the check reads
                valid = False
            return json.dumps(True if valid else feedback_message)  # a tool's text is read as JSON

        validate.__name__, validate.__doc__ = check.__name__, check.__doc__
        udf_tool(validate)
        return check

    return register


def unchanged(*_args: object, **_kwargs: object) -> Callable[[Tool], Tool]:
    return lambda function: function


def provide_agent_actions() -> None:
    contents: dict[str, dict[str, object]] = {
        "agent_actions": {
            "udf_tool": udf_tool,
            "FileUDFResult": FileUDFResult,
            "Granularity": Granularity,
            "expectation_check": unchanged,
            "reprompt_validation": reprompt_validation,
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
