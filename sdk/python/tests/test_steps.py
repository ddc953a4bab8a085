import asyncio
import collections
import dataclasses
import datetime
import logging
from collections.abc import AsyncIterator

import pytest

import actionmesh as am


@dataclasses.dataclass
class Hit:
    when: datetime.date
    raw: bytes


HIT = Hit(datetime.date(2026, 1, 2), b"\xff")


async def dormant(mesh, id):
    """Waits until a call is suspended."""
    while not (status := await mesh.status(id)).dormant:
        assert status.state in ("waiting", "running"), status
        await asyncio.sleep(0.01)
    return status


async def test_an_approval_a_sleep_and_a_child_share_one_slot(either, fails, caplog):
    seen, keys, caught = [], [], []

    @am.action
    async def double(n: int) -> int:
        return 2 * n

    def search(count: int) -> "list[Hit]":
        keys.append(am.context().step_key)
        return [HIT] * count

    @am.action(steps=True)
    async def report(ctx: am.Context) -> AsyncIterator[str]:
        yield "begun"
        seen.append(await ctx.step("search", search, 2))
        try:
            yield str(await ctx.wait("approve", type=int, prompt="How many?"))
        except Exception as error:
            caught.append(error)
        await ctx.sleep("rest", 0.1)
        yield str(await ctx.step_call("child", "double", {"n": 4}))

    await either.serve(report, double, slots=1)
    id = await either.submit(report)
    [wait] = (await dormant(either, id)).waits
    assert (wait.name, wait.prompt, wait.schema, wait.ended) == ("approve", "How many?", {"type": "integer"}, None)
    assert await either.call(double, {"n": 1}) == {"output": 2}
    await fails(either.signal(id, "approve", "three"), "INVALID_ARGUMENT")
    await either.signal(id, "approve", 3)
    assert [value async for value in either.attach(id).output("output")] == ["begun", "3", "{'output': 8}"]
    assert len(seen) > 1
    assert all(hits == [HIT, HIT] for hits in seen)
    assert (keys, caught) == ([f"{id}/search"], [])
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]

    steps = await either.steps(id)
    assert [(step.name, step.kind) for step in steps if step.ended] == [
        ("search", "run"),
        ("approve", "wait"),
        ("rest", "sleep"),
        ("child", "call"),
    ]
    assert [(child.id, child.parent) for child in await either.calls(parent=id)] == [(steps[-1].child, id)]
    assert [event.value async for event in either.attach(id) if event.kind == "step" and event.value.ended] == steps


async def test_concurrent_steps_write_each_value_once(bridged):
    runs = collections.Counter()

    @am.action(steps=True)
    async def fan(out: am.Writer[str], ctx: am.Context) -> int:
        together = asyncio.Event()

        async def part(n: int) -> int:
            runs[n] += 1
            await out.put(f"first {n}")
            if len(runs) == 100:
                together.set()
            await together.wait()
            await out.put(f"second {n}")
            return n

        await out.put("before")
        parts = await asyncio.gather(*(ctx.step(f"part {n}", part, n) for n in range(100)))
        await out.put("between")
        await ctx.wait("go")
        await out.put("after")
        return sum(parts)

    await bridged.serve(fan)
    id = await bridged.submit(fan)
    await dormant(bridged, id)
    await bridged.signal(id, "go")
    result = await bridged.attach(id).result()
    before, *parts, between, after = result["out"]
    assert (before, between, after, result["output"]) == ("before", "between", "after", 4950)
    assert sorted(parts) == sorted(f"{turn} {n}" for turn in ("first", "second") for n in range(100))
    assert set(runs.values()) == {1}


async def test_a_wait_does_not_hold_up_the_steps_beside_it(bridged):
    @am.action(steps=True)
    async def asks(ctx: am.Context) -> str:
        async def ask() -> None:
            await ctx.step_call("notify", "latecomer")
            await ctx.step("answer", bridged.signal, ctx.id, "reply", "yes")

        return (await asyncio.gather(ctx.wait("reply", type=str), ask()))[0]

    await bridged.serve(asks)
    id = await bridged.submit(asks)
    while not (await bridged.status(id)).waits:
        await asyncio.sleep(0.01)
    await asyncio.sleep(0.1)  # the child's schema comes later than a suspension would
    await bridged.serve(am.action(name="latecomer")(lambda: 1))
    assert await bridged.attach(id).result() == {"output": "yes"}


async def test_a_retry_runs_only_the_step_that_failed(bridged, fails):
    runs, release = [], asyncio.Event()

    @am.action(steps=True)
    async def flaky(out: am.Writer[str], ctx: am.Context) -> None:
        async def write(name: str) -> None:
            runs.append(name)
            await out.put(f"{name} {len(runs)}")
            if len(runs) == 2:
                await release.wait()
                raise am.Error("UNAVAILABLE", "not yet")

        await ctx.step("a", write, "a")
        await ctx.step("b", write, "b")

    await bridged.serve(flaky)
    id = await bridged.submit(flaky, retries=1, backoff=0.05)
    reader, events = bridged.attach(id).output("out"), aiter(bridged.attach(id))
    result = asyncio.create_task(bridged.attach(id).result())
    assert [await anext(reader), await anext(reader)] == ["a 1", "b 2"]
    while (void := await anext(events)).value != "b 2":
        pass
    release.set()
    await fails(anext(reader), "ABORTED", "last step")
    assert [event.value async for event in events if event.kind == "rewind"] == [{"out": 1}]
    assert await result == await bridged.attach(id).result() == {"out": ["a 1", "b 3"]}
    await fails(anext(bridged.attach(id, after=void.cursor).output("out")), "ABORTED")
    assert (await bridged.status(id)).retried == 1


async def test_a_failure_is_the_same_in_every_run(bridged, caplog):
    seen = []

    @am.action(steps=True)
    def plain(ctx: am.Context) -> str:
        try:
            ctx.blocking.step("divide", lambda: 1 / 0)
        except am.Error as error:
            seen.append(str(error))
        with pytest.raises(am.Error, match="DEADLINE_EXCEEDED"):
            ctx.blocking.wait("never", timeout=0.05)
        ctx.blocking.sleep("nap", 0)
        return ctx.blocking.step_call("child", "upper", {"text": ctx.blocking.wait("word")})["result"]

    await bridged.serve(plain)
    id = await bridged.submit(plain)
    while [wait.name for wait in (await dormant(bridged, id)).waits] != ["word"]:
        await asyncio.sleep(0.01)
    await bridged.signal(id, "word", "a")
    assert await bridged.attach(id).result() == {"output": "A"}
    assert len(seen) > 1
    assert set(seen) == {"UNKNOWN: ZeroDivisionError: division by zero"}
    assert [record.exc_info[0] for record in caplog.records if record.exc_info] == [ZeroDivisionError]


async def test_steps_run_in_a_live_call_under_the_same_rules(either, fails):
    async def wrong() -> int:
        return "one"

    @am.action(steps=True)
    async def live(ctx: am.Context) -> str:
        await ctx.sleep("nap", 0.01)
        text = await ctx.step("lambda", lambda: asyncio.sleep(0, "a"))
        await fails(ctx.step("lambda", print), "ALREADY_EXISTS")
        await fails(ctx.step("", print), "INVALID_ARGUMENT", "name")
        await fails(ctx.step("outer", ctx.sleep, "inner", 0), "FAILED_PRECONDITION", "cannot be nested")
        await fails(ctx.step("wrong", wrong), "INVALID_ARGUMENT", "result")
        await fails(ctx.step("opaque", object), "INVALID_ARGUMENT", "result")
        await fails(ctx.wait("approve"), "FAILED_PRECONDITION", "submit")
        await fails(ctx.step_call("nobody", "nobody"), "NOT_FOUND")
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(ctx.sleep("endless", 1e300), 0.02)
        return (await ctx.step_call("child", "upper", {"text": text + ctx.step_key}))["result"]

    @am.action
    async def undeclared(ctx: am.Context) -> None:
        await ctx.sleep("nap", 0)

    await either.serve(live, undeclared)
    assert await either.call(live) == {"output": "A"}
    await fails(either.call(undeclared), "FAILED_PRECONDITION", "not declared")


async def test_a_call_can_start_later(bridged, fails):
    at = datetime.datetime.now(datetime.timezone.utc).replace(microsecond=0) + datetime.timedelta(hours=1)
    for options in ({"at": at}, {"after": 3600}):
        id = await bridged.submit("upper", {"text": "a"}, **options)
        status = await bridged.status(id)
        assert status.dormant
        assert abs(status.until - at) < datetime.timedelta(minutes=1)
        await bridged.cancel(id)
    await fails(bridged.submit("upper", {"text": "a"}, at=at, after=1), "INVALID_ARGUMENT", "either")
