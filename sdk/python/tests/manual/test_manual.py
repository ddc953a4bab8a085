"""The code of docs/reference/python.md."""

import asyncio
import dataclasses
import logging
from collections.abc import AsyncIterator
from typing import Annotated

import pytest
from story import words

import actionmesh as am


@pytest.mark.asyncio
async def test_words(mesh):
    await mesh.serve(words)
    assert await mesh.call("words", {"text": "a b"}) == {"output": ["a", "b"]}


@pytest.mark.asyncio
async def test_calling(mesh, capsys):
    await mesh.serve(words)
    url = mesh.nats_url

    async with am.connect(url) as mesh:
        print(await mesh.call("words", {"text": "once upon a time"}, timeout=5))
        async for word in mesh.stream("words", {"text": "once upon a time"}):
            print(word)

        async for word in mesh.remote(words, timeout=5)("typed call", limit=1):
            print(word)

        id = await mesh.submit("words", {"text": "kept safe"}, key="story-1")
        print(await mesh.attach(id).result())

    assert capsys.readouterr().out.splitlines() == [
        "{'output': ['once', 'upon', 'a', 'time']}",
        *["once", "upon", "a", "time", "typed"],
        "{'output': ['kept', 'safe']}",
    ]


def test_blocking(blocking_mesh):
    blocking_mesh.serve(words)
    url = blocking_mesh.gateway_url

    with am.blocking.connect(url) as mesh:
        found = list(mesh.stream("words", {"text": "no event loop"}))

    assert found == ["no", "event", "loop"]


@dataclasses.dataclass
class Usage:
    frames: int


@am.action
async def listen(audio: Annotated[am.Reader[bytes], am.Port(type="audio/wav")], heard: am.Writer[str]) -> Usage:
    frames = 0
    try:
        async for frame in audio:
            frames += 1
            await heard.put(f"{len(frame)} bytes")
    except asyncio.CancelledError:
        logging.info("the caller has left")
    return Usage(frames)


@pytest.mark.asyncio
async def test_both_ways(mesh, capsys):
    await mesh.serve(listen)

    async with mesh.start("listen") as call:
        await call.input("audio").put(b"RIFF")
        print(await anext(call.output("heard")))
        print(await call.result())

    assert capsys.readouterr().out == "4 bytes\n{'frames': 1}\n"


def load_weights():
    return {"cat": 1.0}


class Scorer:
    async def __aenter__(self):
        self.weights = await asyncio.to_thread(load_weights)

    async def __aexit__(self, *exc):
        del self.weights

    @am.batched(max_size=32, max_wait=0.005)
    def score_all(self, texts: list[str]) -> list[float]:
        return [self.weights.get(text, 0.0) for text in texts]

    @am.action(slots=32, idempotent=True)
    async def score(self, text: str) -> float:
        return await self.score_all(text)


@pytest.mark.asyncio
async def test_a_model(mesh):
    await mesh.serve(Scorer())
    got = await asyncio.gather(*(mesh.call("score", {"text": text}) for text in ("cat", "dog")))
    assert got == [{"output": 1.0}, {"output": 0.0}]


@dataclasses.dataclass
class Config:
    greeting: str = "Hello"


class Host(am.Agent[Config, str]):
    """Welcomes guests."""

    name = "host"
    version = "1.0.0"
    config_model = Config

    async def identify(self, ctx: am.Context) -> str:
        return ctx.identity.subject if ctx.identity else "stranger"

    @am.action
    async def welcome(self, ctx: am.Context[str]) -> str:
        return f"{self.config.greeting}, {ctx.auth}!"


@pytest.mark.asyncio
async def test_an_agent(mesh):
    await mesh.serve(Host({"greeting": "Hi"}))
    assert await mesh.call("welcome") == {"output": "Hi, stranger!"}


def write_draft(topic: str) -> str:
    return f"all about {topic}"


@am.action(steps=True)
async def publish(topic: str, ctx: am.Context) -> str:
    draft = await ctx.step("write", write_draft, topic)
    if not await ctx.wait("approve", type=bool, prompt=f"Publish {draft}?", timeout=86400):
        return "rejected"
    await ctx.sleep("cool-off", 0.1)
    counted = await ctx.step_call("count", words, {"text": draft})
    return f"published {len(counted['output'])} words"


@pytest.mark.asyncio
async def test_steps(mesh, capsys):
    await mesh.serve(publish, words)

    id = await mesh.submit(publish, {"topic": "tides"})
    await mesh.signal(id, "approve", True)
    print(await mesh.attach(id).result())

    assert capsys.readouterr().out == "{'output': 'published 3 words'}\n"


@am.action(resumable=True)
async def recite(text: str, ctx: am.Context) -> AsyncIterator[str]:
    said = await ctx.delivered()
    for word in text.split()[len(said) :]:
        yield word


@pytest.mark.asyncio
async def test_resumable(mesh):
    await mesh.serve(recite)
    assert await mesh.call(recite, {"text": "a b"}) == {"output": ["a", "b"]}
