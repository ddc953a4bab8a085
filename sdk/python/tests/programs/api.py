"""Prints a line for each public name of the package. It reads the source, so every Python prints the same."""

import ast
import importlib
import inspect

# Only the package makes objects of its other classes, so their constructors are no promise.
CONSTRUCTED = ("Agent", "Error")


def definitions(value, module, name):
    """Returns the statements that define an exported name. A function with overloads has several."""
    home = inspect.getmodule(value) if inspect.isclass(value) or inspect.isfunction(value) else None
    if home is None or not home.__name__.startswith("actionmesh"):
        imports = [s for s in ast.parse(inspect.getsource(module)).body if isinstance(s, ast.ImportFrom)]
        source = next(s.module for s in imports if name in (alias.name for alias in s.names))
        home = importlib.import_module(f"actionmesh.{source}")
    return [s for s in ast.parse(inspect.getsource(home)).body if name_of(s) == name]


def name_of(statement):
    match statement:
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
            return name
        case ast.AnnAssign(target=ast.Name(name)) | ast.Assign(targets=[ast.Name(name)]):
            return name
    return "_"


def line_of(statement):
    if not isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef):
        return ast.unparse(statement)
    statement.body = [ast.Expr(ast.Constant(...))]
    return " ".join(ast.unparse(statement).split()).removesuffix(": ...")


def members(cls):
    """Yields the public members of a class, also those that it inherits within the package."""
    for base in [cls, *getattr(cls, "__orig_bases__", ()), *cls.__mro__[1:]]:
        if inspect.isclass(base) and base.__module__.startswith("actionmesh"):
            for statement in ast.parse(inspect.getsource(base)).body[0].body:
                name = name_of(statement)
                if name == "__init__" and cls.__name__ not in CONSTRUCTED:
                    continue
                if not name.startswith("_") or name.endswith("__"):
                    yield line_of(statement)


lines = set()
for module in map(importlib.import_module, ["actionmesh", "actionmesh.blocking"]):
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.isclass(value):
            lines.update(f"{module.__name__}.{name}: {member}" for member in ["class", *members(value)])
        elif not inspect.ismodule(value):
            lines.update(f"{module.__name__}.{name}: {line_of(s)}" for s in definitions(value, module, name))
print(*sorted(lines), sep="\n")
