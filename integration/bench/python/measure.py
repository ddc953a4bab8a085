"""Takes one measurement as a Python caller: measure.py WORKLOAD SECONDS ADDRESS [ACTION]."""

import asyncio
import contextlib
import statistics
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator

from work import PAYLOAD, TOKEN, announce

import actionmesh as am

Echo = Callable[[bytes], Awaitable[bytes]]
# Reads one stream of so many tokens, and returns how many were right.
Tokens = Callable[[int], Awaitable[int]]


async def timed_calls(echo: Echo, seconds: float) -> list[float]:
    lengths = []
    end = time.perf_counter() + seconds
    while (began := time.perf_counter()) < end:
        assert await echo(PAYLOAD) == PAYLOAD
        lengths.append(time.perf_counter() - began)
    return lengths


async def thousand_calls_a_second(echo: Echo, seconds: float) -> float:
    began = time.perf_counter()
    callers = await asyncio.gather(*(timed_calls(echo, seconds) for _ in range(64)))
    return sum(map(len, callers)) / (time.perf_counter() - began) / 1000


async def thousand_tokens_a_second(tokens: Tokens, seconds: float) -> float:
    """Doubles the length of the stream until it takes half of the time."""
    count = 1000
    while True:
        began = time.perf_counter()
        assert await tokens(count) == count
        if (took := time.perf_counter() - began) > seconds / 2:
            return count / took / 1000
        count *= 2


async def measure(workload: str, seconds: float, echo: Echo, tokens: Tokens) -> float:
    await thousand_calls_a_second(echo, seconds / 5)  # to warm up
    if workload == "calls":
        return await thousand_calls_a_second(echo, seconds)
    if workload == "latency":
        return statistics.median(await timed_calls(echo, seconds)) * 1e6
    return await thousand_tokens_a_second(tokens, seconds)


@contextlib.asynccontextmanager
async def over_grpc(address: str) -> AsyncIterator[tuple[Echo, Tokens]]:
    import grpc  # only this contender needs it

    async with grpc.aio.insecure_channel(address) as channel:
        stream = channel.unary_stream("/Bench/Tokens")

        async def tokens(count: int) -> int:
            return sum([token.decode() == TOKEN async for token in stream(b"%d" % count)])

        yield channel.unary_unary("/Bench/Echo"), tokens


@contextlib.asynccontextmanager
async def over_mesh(url: str, action: str) -> AsyncIterator[tuple[Echo, Tokens]]:
    async with am.connect(url) as mesh:

        async def echo(data: bytes) -> bytes:
            output: bytes = (await mesh.call(action, {"data": data}))["output"]
            return output

        async def tokens(count: int) -> int:
            return sum([token == TOKEN async for token in mesh.stream("py_tokens", {"count": count})])

        yield echo, tokens


def gibibyte() -> Iterator[bytes]:
    return (number.to_bytes(8, "big") * (32 << 10) for number in range(4096))


async def pipe_gibibyte(url: str) -> None:
    async with am.connect(url) as mesh:
        expected = gibibyte()
        began = time.perf_counter()
        async for chunk in mesh.stream("py_pipe", {"chunks": gibibyte()}):
            assert chunk == next(expected)
        assert next(expected, None) is None
        await asyncio.to_thread(announce, (1 << 30) / 1e6 / (time.perf_counter() - began))


async def main(workload: str, seconds: str, address: str, action: str = "") -> None:
    if workload == "gibibyte":
        await pipe_gibibyte(address)
        return
    async with over_mesh(address, action) if action else over_grpc(address) as (echo, tokens):
        await asyncio.to_thread(announce, await measure(workload, float(seconds), echo, tokens))


asyncio.run(main(*sys.argv[1:]))
