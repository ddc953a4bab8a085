"""Serves resumable actions. Each writes as many values as MOST says, and then waits to be stopped."""

import asyncio
import os
import sys
import time
from collections.abc import AsyncIterator, Iterator

import pydantic

import actionmesh as am

MOST = int(os.environ["MOST"])


class Word(pydantic.BaseModel):
    n: int


@am.action(resumable=True)
async def recite(to: int, words: am.Writer[Word], marks: am.Writer[bytes], ctx: am.Context) -> int:
    said, marked = await ctx.delivered("words"), await ctx.delivered("marks")
    assert said == [Word(n=n) for n in range(len(said))]
    assert marked == [bytes([n % 256]) for n in range(len(marked))]
    for n in range(min(len(said), len(marked)), to):
        if n == len(said) + MOST:
            await asyncio.Event().wait()
        if n >= len(said):
            await words.put(Word(n=n))
        if n >= len(marked):
            await marks.put(bytes([n % 256]))
    return len(said)


@am.action(resumable=True)
def tally(to: int, ctx: am.Context) -> Iterator[int]:
    """Is a plain generator."""
    start = max(ctx.blocking.delivered(), default=-1) + 1
    yield from range(start, min(start + MOST, to))
    while start + MOST < to and not ctx.cancelled:
        time.sleep(0.01)


@am.action(resumable=True)
async def forgetful(to: int) -> AsyncIterator[int]:
    yield 0
    await asyncio.Event().wait()


am.run(recite, tally, forgetful, url=sys.argv[1])
