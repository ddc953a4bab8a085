import asyncio

import actionmesh as am


@am.action
async def standing(ctx: am.Context) -> str:
    return f"{ctx.priority} {ctx.tenant}"


async def test_every_kind_of_call_is_steered(either, shared, fails):
    @am.action
    async def inherits(ctx: am.Context) -> list[str]:
        return [(await ctx.call("standing", **options))["output"] for options in ({}, {"priority": 5})]

    await either.serve(standing, inherits)
    options = {"priority": 2, "tenant": "acme", "weight": 4, "affinity": "chat"}
    assert await either.call("standing") == {"output": "3 "}
    assert await either.call("standing", **options) == {"output": "2 acme"}
    assert [value async for value in either.stream("standing", **options)] == ["2 acme"]
    async with either.start("standing", **options) as call:
        assert await call.result() == {"output": "2 acme"}
    assert await either.call("inherits", **options) == {"output": ["2 acme", "5 acme"]}
    assert await asyncio.to_thread(lambda: shared.call(standing, **options)) == {"output": "2 acme"}
    id = await either.submit("standing", **options)
    assert await either.attach(id).result() == {"output": "2 acme"}
    status = await either.status(id)
    assert (status.priority, status.tenant, status.version) == (2, "acme", "")
    await fails(either.call("standing", priority=6), "INVALID_ARGUMENT", "priority")


async def test_a_reserved_slot_is_for_urgent_calls(bridged, fails):
    running = asyncio.Event()

    @am.action
    async def occupy(forever: bool = False) -> None:
        running.set()
        if forever:
            await asyncio.Event().wait()

    await bridged.serve(occupy, slots=2, reserved_slots=1)
    async with bridged.start("occupy", {"forever": True}):
        await running.wait()
        await fails(bridged.call("occupy", timeout=0.2), "DEADLINE_EXCEEDED")
        assert await bridged.call("occupy", priority=1, timeout=20) == {}


async def test_each_version_is_called_with_its_own_schema(bridged, shared, fails):
    @am.action(name="render", version="v1")
    async def old(text: str) -> str:
        return text

    @am.action(name="render", version="v2")
    async def new(text: str, times: int = 1) -> list[str]:
        return [text] * times

    await bridged.serve(old)
    await bridged.serve(new)
    async with am.connect(shared.nats_url) as mesh:
        for _ in range(2):
            assert await mesh.call("render", {"text": "a"}, version="v1") == {"output": "a"}
            assert await mesh.call("render", {"text": "a"}, version="v2") == {"output": ["a"]}
        for _ in range(5):
            await mesh.describe("render")
            assert await mesh.call("render", {"text": "a", "times": 2}) == {"output": ["a", "a"]}
        await fails(mesh.call("render", {"text": "a", "times": 2}, version="v1"), "FAILED_PRECONDITION", "times")
        await fails(mesh.call("render", {"text": "a"}, version="v3"), "NOT_FOUND", "v3")
        status = await mesh.cancel(await mesh.submit("render", {"text": "a"}, version="v3"))
        assert (status.version, status.attempt) == ("v3", 0)
