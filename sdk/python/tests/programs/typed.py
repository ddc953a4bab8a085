"""A type checker must accept this file, and must find an error on each line that is marked to be ignored."""

# pyright: strict, reportUnnecessaryTypeIgnoreComment=true

import dataclasses
from collections.abc import AsyncIterator

from typing_extensions import assert_type

import actionmesh as am


@dataclasses.dataclass
class Summary:
    words: int


@am.action
async def summarise(ctx: am.Context, lines: am.Reader[str], lang: str = "en") -> Summary:
    return Summary(len([line async for line in lines]))


@am.action(idempotent=True)
def double(n: int) -> int:
    return 2 * n


class Model:
    @am.batched(8, 0.01)
    async def lengths(self, texts: list[str]) -> list[int]:
        return [len(text) for text in texts]

    @am.action
    async def generate(self, prompt: str) -> AsyncIterator[str]:
        assert_type(await self.lengths(prompt), int)
        await self.lengths([prompt])  # type: ignore
        yield prompt


async def main(mesh: am.Mesh) -> None:
    assert_type(double(1), int)
    assert_type(await mesh.remote(double)(1), int)
    assert_type(await mesh.remote(summarise, timeout=5)(am.Reader.of(["a"]), lang="de"), Summary)
    async for token in mesh.remote(Model().generate)("Hi"):
        assert_type(token, str)

    double("1")  # type: ignore
    await mesh.remote(double)("1")  # type: ignore
    await mesh.remote(summarise)(am.Reader.of([1]))  # type: ignore
    mesh.remote(Model().generate)(promt="Hi")  # type: ignore
    await mesh.call("double", {"n": 1}, timout=5)  # type: ignore
