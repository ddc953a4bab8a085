"""Serves an action that prints each step that it runs. With STALL set, its third never ends."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator

import actionmesh as am


async def square(n: int) -> int:
    print(f"running {n}", flush=True)
    if n == 2 and os.environ.get("STALL"):
        await asyncio.Event().wait()
    return n * n


@am.action(steps=True)
async def squares(ctx: am.Context) -> AsyncIterator[int]:
    for n in range(4):
        yield await ctx.step(f"square {n}", square, n)


am.run(squares, url=sys.argv[1])
