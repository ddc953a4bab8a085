"""Runs `python -m actionmesh --stdio` on those of a folder's files that use @actionmesh.action."""

from __future__ import annotations

import ast
import faulthandler
import os
import re
import sys
from importlib import import_module

from . import add_tools, paths, sources
from .calls import describe_failure

# The exit status which says that there is nothing to serve.
NO_ACTIONS = 86


def declares_actions(path: str) -> bool:
    """Says whether a file uses the decorator, without running it."""
    try:
        nodes = list(ast.walk(ast.parse(sources[path], path)))
    except (SyntaxError, ValueError):
        # A broken helper is ignored; a broken action fails when it is imported.
        return re.search(rb"(?m)^\s*@[\w.]*\baction\b", sources[path]) is not None
    spellings = set()
    for node in nodes:
        if isinstance(node, ast.Import):
            spellings |= {f"{name.asname or name.name}.action" for name in node.names if name.name == "actionmesh"}
        elif isinstance(node, ast.ImportFrom) and node.module == "actionmesh":
            spellings |= {name.asname or "action" for name in node.names if name.name in ("action", "*")}
    decorators = (decorator for node in nodes for decorator in getattr(node, "decorator_list", ()))
    return any(ast.unparse(used.func if isinstance(used, ast.Call) else used) in spellings for used in decorators)


def main() -> None:
    faulthandler.enable(2)
    add_tools(sys.stdin.buffer.readline())  # the engine sends no more until the SDK has said Hello
    modules = [name for name, path in paths.items() if declares_actions(path)]
    if not modules:
        sys.exit(NO_ACTIONS)
    try:
        sdk = import_module("actionmesh.__main__")
    except (ImportError, SyntaxError) as error:
        sys.exit(
            f"{os.path.basename(paths[modules[0]])} needs the package actionmesh, on Python 3.10 or later ({error}). "
            f"Install its wheel with `{sys.executable} -m pip install`, or name a Python that has it with --python."
        )
    sys.argv[1:] = ["--stdio", *(f"--module={name}" for name in modules)]
    sys.excepthook = report
    sdk.main()


def report(kind: type[BaseException], error: BaseException, _trace: object) -> None:
    print(describe_failure(error), file=sys.stderr)
    if issubclass(kind, ModuleNotFoundError):
        print(f"Install it for {sys.executable}, or name a Python that has it with --python.", file=sys.stderr)
