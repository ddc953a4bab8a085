"""Calls the action with its arguments, and prints each word as it comes."""

import asyncio
import sys

import actionmesh as am


async def main(text: str) -> None:
    async with am.connect() as mesh:  # at NATS_URL, or else on this machine
        async for word in mesh.stream("words", {"text": text}):
            print(word)


if __name__ == "__main__":
    asyncio.run(main(" ".join(sys.argv[1:])))
