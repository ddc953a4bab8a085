"""Fixtures that give a test a mesh of its own: a real broker, discovery and gateway in a child process."""

from __future__ import annotations

import importlib.util
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

import pytest

import actionmesh as am

# In its strict mode, pytest-asyncio runs only the fixtures that it has marked. AnyIO's plugin runs any.
_async_fixture: Callable[..., Any] = (
    importlib.import_module("pytest_asyncio").fixture if importlib.util.find_spec("pytest_asyncio") else pytest.fixture
)


async def _mesh() -> AsyncIterator[am.Mesh]:
    """An embedded actionmesh.Mesh, for an async test."""
    async with am.connect("embedded") as embedded:
        yield embedded


mesh = _async_fixture(name="mesh")(_mesh)


@pytest.fixture
def blocking_mesh() -> Iterator[am.blocking.Mesh]:
    """An embedded actionmesh.blocking.Mesh, for a plain test."""
    with am.blocking.connect("embedded") as embedded:
        yield embedded
