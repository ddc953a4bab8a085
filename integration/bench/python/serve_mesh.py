"""The actions, with every setting at its default."""

import asyncio
import sys
from collections.abc import AsyncIterator

from work import TOKEN, announce

import actionmesh as am


@am.action(idempotent=True)
async def py_echo(data: bytes) -> bytes:
    return data


@am.action
async def py_echo_once(data: bytes) -> bytes:
    return data


@am.action
async def py_text(text: str) -> str:
    return text


@am.action
async def py_tokens(count: int) -> AsyncIterator[str]:
    for _ in range(count):
        yield TOKEN


@am.action
async def py_pipe(chunks: am.Reader[bytes]) -> AsyncIterator[bytes]:
    async for chunk in chunks:
        yield chunk


async def main(url: str) -> None:
    async with am.connect(url) as mesh:
        await mesh.serve(py_echo, py_echo_once, py_text, py_tokens, py_pipe)
        await asyncio.to_thread(announce, url)


asyncio.run(main(sys.argv[1]))
