"""Imports the host's modules and the tools' files from memory, as the worker sent them."""

from __future__ import annotations

import binascii
import importlib.util
import io
import json
import linecache
import os
import sys
import types
from importlib.machinery import ModuleSpec
from typing import Any

# The host's own files, by module.
host_files: dict[str, str] = {}
# The source of each tool file, as it was when the worker loaded it.
sources: dict[str, bytes] = {}
# The path of each tool file, by the name of its module.
paths: dict[str, str] = {}
# The folder of those files, and then the one that the worker was given.
folders: list[str] = []


class Importer:
    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        loader: Any = self
        if name in paths:
            return importlib.util.spec_from_file_location(name, paths[name], loader=loader)
        package, _dot, module = name.partition(".")
        return ModuleSpec(name, loader) if package == __name__ and module in host_files else None

    def create_module(self, _spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: types.ModuleType) -> None:
        if module.__name__ in paths:
            path = paths[module.__name__]
            code = compile(sources[path], path, "exec", dont_inherit=True)
            lines = io.StringIO(importlib.util.decode_source(sources[path])).readlines()
            linecache.cache[path] = (len(sources[path]), None, lines, path)  # for tracebacks
        else:
            source = host_files[module.__name__.partition(".")[2]]
            code = compile(source, f"<{module.__name__}>", "exec", dont_inherit=True)
        exec(code, vars(module))


def install(files: dict[str, str]) -> None:
    host_files.update(files)
    globals()["__path__"] = []
    sys.meta_path.insert(0, Importer())
    importlib.import_module(".decorators", __name__).provide_agent_actions()


def add_tools(message: bytes) -> None:
    """Takes the JSON {folders, sources}, which has the files in base64."""
    given = json.loads(message)
    folders.extend(given["folders"])
    sources.update({path: binascii.a2b_base64(source) for path, source in given["sources"].items()})
    # Last, so that a tool in csv.py can still import csv.
    sys.path.extend([InheritedFolder(folders[0]), *folders[1:]])
    for path in sorted(sources):
        paths[free_name(path)] = path


def free_name(path: str) -> str:
    """Returns the file's own name, unless that would import something else."""
    name = os.path.splitext(os.path.basename(path))[0]
    if "." not in name and name not in sys.modules and name not in paths:
        found = importlib.util.find_spec(name)
        if found is None or found.origin == path:
            return name
    return f"actionmesh_tool_{len(paths)}_{name.replace('.', '_')}"


def import_file(path: str) -> None:
    importlib.import_module(next(name for name in paths if paths[name] == path))


INHERIT = """
import sys, types
if name not in sys.modules:
    host = sys.modules[name] = types.ModuleType(name)
    exec(files["__init__"], vars(host))
    host.install(files)
    host.folders, host.sources, host.paths = folders, sources, paths
"""


class InheritedFolder(str):
    """An entry of sys.path that installs this importer wherever it is unpickled.

    Process pools that do not fork pickle sys.path for their children, which
    need agent_actions and the tools' modules although neither is installed.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        state = {"name": __name__, "files": host_files, "folders": folders, "sources": sources, "paths": paths}
        expression = f"exec({INHERIT!r}) or __import__(name).InheritedFolder(folders[0])"
        return eval, (expression, state)
