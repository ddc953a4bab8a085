"""Agents: groups of actions with a card, a configuration and an identity for each call."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Generic, cast
from urllib.parse import urlsplit

import pydantic
from typing_extensions import TypeVar

from ._context import Context
from ._errors import Error
from ._workspace import WorkspaceConfig

C = TypeVar("C", default=None)
A = TypeVar("A", default=None)


class Agent(Generic[C, A]):
    """A class whose actions are the tools of an agent, with the configuration C and callers of the type A.

    The gateway gives it a card of its own, under /agents/NAME/.
    """

    name: ClassVar[str]
    version: ClassVar[str]
    """A semantic version, such as 1.2.0."""
    description: ClassVar[str] = ""
    """By default the docstring of the class."""
    config_model: ClassVar[type[Any] | None] = None
    """If set, it checks the configuration, which may then be given as a mapping or be left out."""
    workspace: WorkspaceConfig | None = None
    egress: Sequence[str] = ()
    """What check_egress allows: "example.com" on ports 80 and 443, "example.com:8443", or "*.example.com"."""
    tools_used: Sequence[str] = ()
    """Labels for the card, such as "ffmpeg"."""

    config: C

    def __init__(self, config: C | Mapping[str, Any] | None = None) -> None:
        checked: Any = config
        if self.config_model:
            checked = pydantic.TypeAdapter(self.config_model).validate_python({} if config is None else config)
        self.config = checked

    async def identify(self, ctx: Context[Any]) -> A:
        """Says who is calling, usually from ctx.identity. Tools find the answer in ctx.auth.

        It runs before the inputs are read. An exception refuses the call, as UNAUTHENTICATED unless it is an Error.
        """
        return cast(A, None)

    def check_egress(self, url: object) -> None:
        """Raises PERMISSION_DENIED for a URL outside egress. Call it from your HTTP client's hook for each request."""
        target = urlsplit(str(url))
        host = (target.hostname or "").rstrip(".")
        port = target.port or {"http": 80, "https": 443}.get(target.scheme)
        if not any(_allows(entry, host, port) for entry in self.egress):
            raise Error("PERMISSION_DENIED", f'"{host}:{port}" is not in the egress list of agent "{self.name}"')


def _allows(entry: str, host: str, port: int | None) -> bool:
    allowed = urlsplit("//" + entry)
    name = (allowed.hostname or "").rstrip(".")
    if port not in ((allowed.port,) if allowed.port else (80, 443)):
        return False
    return host.endswith(name[1:]) and host.isascii() if name.startswith("*.") else host == name


def join_agent(agent: Agent[Any, Any], entry: dict[str, Any]) -> None:
    """Makes an action's entry in __serve__ that of a tool of agent."""
    for attribute, example in (("name", "scribe"), ("version", "1.0.0")):
        if not hasattr(agent, attribute):
            raise TypeError(
                f'the agent {type(agent).__name__} needs a class attribute, such as {attribute} = "{example}"'
            )
    entry["schema"]["actionmesh"]["agent"] = {
        "name": agent.name,
        "version": agent.version,
        "description": agent.description or inspect.cleandoc(type(agent).__doc__ or ""),
        "workspace": agent.workspace is not None,
        "egress": list(agent.egress),
        "tools_used": list(agent.tools_used),
    }
    if agent.workspace:
        entry["workspace"] = dataclasses.asdict(agent.workspace)
        entry["workspace"]["answer_timeout_seconds"] = entry["workspace"].pop("answer_timeout")
