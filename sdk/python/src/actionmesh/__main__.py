"""Serves the actions in Python files: their decorated functions, and their objects and classes with such methods."""

from __future__ import annotations

import argparse
import importlib.util
import inspect
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from types import FunctionType, ModuleType

from ._carrier import Carrier, Pipes
from ._definition import definition_of
from ._errors import Error
from ._mesh import Connecting
from ._run import DRAIN_SECONDS, connect_worker, deferred, serve_process
from ._worker import ServeOptions, action_names


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m actionmesh", description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, metavar="FILE")
    parser.add_argument("--module", action="append", default=[], help="a module to import and serve; repeatable")
    parser.add_argument("--url", help='a broker, a gateway or "embedded"; NATS_URL by default')
    parser.add_argument("--slots", type=int, default=0, help="how many calls run at once; 256 by default")
    parser.add_argument("--reserved-slots", type=int, default=0, help="how many of those are kept for priority 1")
    parser.add_argument("--drain-timeout", type=float, default=DRAIN_SECONDS, metavar="SECONDS")
    parser.add_argument("--stdio", action="store_true", help="the engine is the parent process, on stdin and stdout")
    args = parser.parse_args()
    if not args.files and not args.module:
        parser.error("give a file or a --module")
    for path in args.files:
        if not path.is_file():
            parser.error(f"{path} is not a file")
    parent = _take_stdio() if args.stdio else None

    async def dial_parent() -> Carrier:
        assert parent
        return parent

    actions, options = _load(args.files, args.module)
    if args.slots:
        options["slots"] = args.slots
    if args.reserved_slots:
        options["reserved_slots"] = args.reserved_slots
    if not actions:
        sys.exit("actionmesh: the files have no function with @actionmesh.action, and no object with such methods")
    connecting = Connecting(dial_parent, None, redial=False) if parent else connect_worker(args.url)
    try:
        serve_process(connecting, actions, args.drain_timeout, options, announce=not parent)
    except Error as error:
        if not (parent and parent.input_ended):
            sys.exit(f"actionmesh: {error}")


def _take_stdio() -> Pipes:
    """Moves the standard input and output to private descriptors, so that no `print` or `input` can touch them."""
    pipes = Pipes(os.dup(0), os.dup(1))
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return pipes


def _import(path: Path) -> ModuleType:
    """Imports a file under its own name, unless that name means another module."""
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # last, so that a file named csv.py can still import csv
    found = importlib.util.find_spec(path.stem) if path.stem.isidentifier() and path.stem != "__main__" else None
    if found and found.origin and Path(found.origin).resolve() == path:
        return importlib.import_module(path.stem)
    name = f"actionmesh_file_{len(sys.modules)}"
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        sys.exit(f"actionmesh: {path} is not a Python file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _load(paths: list[Path], names: list[str]) -> tuple[list[object], ServeOptions]:
    """Imports the files, and returns what they define or give to actionmesh.run, with the options of that."""
    runs: list[tuple[Sequence[object], ServeOptions]] = []
    token = deferred.set(runs)
    modules = [*(_import(path.resolve()) for path in paths), *map(importlib.import_module, names)]
    deferred.reset(token)
    actions = _actions_in(modules)
    options: ServeOptions = {}
    for given, given_options in runs:
        actions += given
        options.update(given_options)
    actions += [_instance_of(cls) for cls in _unserved_classes(modules, actions)]
    return list({id(action): action for action in actions}.values()), options


def _actions_in(modules: list[ModuleType]) -> list[object]:
    """A function that a file imports from elsewhere, as it would to call it, is not served."""
    names = {module.__name__ for module in modules}
    values = [value for module in modules for value in vars(module).values()]
    functions = [value for value in values if isinstance(value, FunctionType) and value.__module__ in names]
    return [*filter(definition_of, functions), *(value for value in values if action_names(type(value)))]


def _unserved_classes(modules: list[ModuleType], served: list[object]) -> list[type]:
    """Returns the classes with actions that the modules define, less base classes and those with an object."""
    owners = {type(getattr(action, "__self__", action)) for action in served}
    classes = {
        value: None
        for module in modules
        for value in vars(module).values()
        if isinstance(value, type) and value.__module__ == module.__name__
    }
    return [cls for cls in classes if action_names(cls) and cls not in owners and not cls.__subclasses__()]


def _instance_of(cls: type) -> object:
    try:
        inspect.signature(cls).bind()
    except TypeError:
        name = cls.__name__
        sys.exit(
            f"actionmesh: the class {name} needs arguments; add `served = {name}(...)` at the top level of its file"
        )
    return cls()


if __name__ == "__main__":
    main()
