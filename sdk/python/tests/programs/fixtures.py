"""Serves the actions of sdk/testdata/behaviours.json on the mesh at the URL in the first argument."""

import asyncio
import collections
import dataclasses
import logging
import sys
from collections.abc import AsyncIterator, Iterator
from typing import Annotated

import actionmesh as am

cancellations = collections.defaultdict(asyncio.Event)


@dataclasses.dataclass
class Greeting:
    greeting: str
    length: int


@am.action(idempotent=True)
async def greet(name: str, times: int = 1) -> Greeting:
    """Greets someone."""
    return Greeting(f"hello {name}" * times, len(name.encode()))


@am.action
def count(to: int, cut: bool = False) -> Iterator[int]:
    yield from range(to)
    if cut:
        raise am.Error("DATA_LOSS", "the count was cut")


@am.action
async def relay(input: am.Reader[bytes]) -> AsyncIterator[bytes]:
    async for value in input:
        yield value


@am.action
async def total(numbers: am.Reader[int], running: am.Writer[int], scale: int = 1) -> int:
    so_far = 0
    async for number in numbers:
        so_far += number * scale
        await running.put(so_far)
    return so_far


@am.action
async def refuse() -> None:
    raise am.Error("RESOURCE_EXHAUSTED", "over quota", {"retry_after": "3"})


@am.action
async def hold(label: str, state: am.Writer[str]) -> Annotated[int, am.Port(name="usage")]:
    try:
        await state.put("holding")
        await asyncio.Event().wait()
    except asyncio.CancelledError:
        cancellations[label].set()
    return 7


@am.action
async def released(label: str) -> bool:
    return await cancellations[label].wait()


@am.action
def narrate(ctx: am.Context) -> None:
    logging.getLogger("story").warning("once upon a time")
    ctx.progress(1, 2, "halfway")


@dataclasses.dataclass
class Surroundings:
    tenant: str
    has_deadline: bool
    attempt: int


@am.action
async def inspect(ctx: am.Context) -> Surroundings:
    return Surroundings(ctx.headers.get("x-a11-tenant", ""), ctx.deadline is not None, ctx.attempt)


@am.action
async def nest(ctx: am.Context) -> Surroundings:
    await ctx.call("narrate")
    return await ctx.remote(inspect)()


if __name__ == "__main__":
    am.run(greet, count, relay, total, refuse, hold, released, narrate, inspect, nest, url=sys.argv[1])
