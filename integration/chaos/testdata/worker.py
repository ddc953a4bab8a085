"""Serves "chain" and "once" as the Go worker does. The arguments are the brokers' URL and the journal."""

import asyncio
import hashlib
import os
import secrets
import signal
import sys
from collections.abc import AsyncIterator

import actionmesh as am

journal = os.open(sys.argv[2], os.O_APPEND | os.O_WRONLY)


@am.action(resumable=True)
async def chain(ctx: am.Context, length: int) -> AsyncIterator[str]:
    links = list(await ctx.delivered())
    while len(links) < length:
        links.append(hashlib.sha256("".join(links).encode()).hexdigest()[:16] if links else secrets.token_hex(8))
        yield links[-1]
        await asyncio.sleep(0.02)


@am.action
async def once(number: int, input: am.Reader[bytes], echo: am.Writer[bytes]) -> int:
    os.write(journal, b"%d\n" % number)
    count = 0
    async for value in input:
        await echo.put(value)
        count += 1
    return count


async def main() -> None:
    stopped = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopped.set)
    async with am.connect(sys.argv[1]) as mesh:
        worker = await mesh.serve(chain, once, slots=4)
        print("the worker is ready", flush=True)
        await stopped.wait()
        await worker.drain(1)


asyncio.run(main())
