"""What is particular to Python. sdk/testdata/behaviours.json has what all languages share."""

import asyncio
import contextlib
import dataclasses
import itertools
import logging
import math
import sys
import threading
import time
from collections.abc import AsyncIterator, Iterator
from typing import Annotated

import pytest

import actionmesh as am


async def test_the_plugins_fixture_is_a_whole_mesh(mesh):
    @am.action
    def double(n: int) -> int:
        return 2 * n

    await mesh.serve(double)
    assert await mesh.call("double", {"n": 2}) == {"output": 4}
    assert "double" in [schema.name for schema in await mesh.actions()]


async def test_bad_calls_name_their_cause(bridged, fails):
    assert (await fails(bridged.call("upper", {"txt": "a"}), "FAILED_PRECONDITION", 'mean "text"')).not_started
    await fails(bridged.call("upper", {"text": 1}), "INVALID_ARGUMENT", "expected str, not int")
    await fails(bridged.call("wordcount", {"lines": "a b"}), "INVALID_ARGUMENT", "takes a list")
    await fails(bridged.call("wordcount", {"lines": ["a", 1]}), "INVALID_ARGUMENT", "expected str")
    await fails(bridged.call("upper", {"text": "a" * (65 << 20)}), "RESOURCE_EXHAUSTED", "64 MiB")
    await fails(bridged.call("upper", {"text": "a"}, timeout=0), "DEADLINE_EXCEEDED")
    await fails(bridged.call("upper", {"text": "a"}, headers={"a b": ""}), "INVALID_ARGUMENT")
    with pytest.raises(TypeError, match='mean "timeout"'):
        await bridged.call("upper", {"text": "a"}, timout=1)


async def test_no_failure_of_a_handler_ends_the_process(bridged, fails):
    @am.action
    async def misbehave(how: str) -> float:
        if how == "exit":
            sys.exit(3)
        if how == "cancel":
            raise asyncio.CancelledError
        if how == "nested":
            await am.context().call("nobody")
        return {"nan": math.nan, "text": "a"}[how]

    await bridged.serve(misbehave)
    for how, code, text in [
        ("exit", "UNKNOWN", "SystemExit"),
        ("cancel", "CANCELLED", ""),
        ("nested", "NOT_FOUND", "nobody"),
        ("nan", "INTERNAL", "finite"),
        ("text", "INTERNAL", 'output "output"'),
        ("other", "UNKNOWN", "KeyError"),
    ]:
        assert not (await fails(bridged.call("misbehave", {"how": how}), code, text)).not_started


async def test_a_source_that_fails_cuts_the_call(bridged):
    def lines():
        yield "a"
        raise OSError("disk")

    with pytest.raises(OSError, match="disk"):
        await bridged.call("wordcount", {"lines": lines()})


async def test_an_ignored_bad_input_still_fails_the_call(bridged, fails):
    @am.action
    async def careless(numbers: am.Reader[int]) -> int:
        try:
            return sum([n async for n in numbers])
        except am.Error:
            return 0

    await bridged.serve(careless)
    await fails(bridged.call("careless", {"numbers": [1, "2"]}), "INVALID_ARGUMENT", 'input "numbers"')


@pytest.mark.parametrize("name", ["spin", "spin_on_thread"])
async def test_a_generator_that_never_waits_sees_its_cancellation(either, name):
    cancelled = threading.Event()

    def slow_tokens():
        try:
            while True:
                time.sleep(0.001)
                yield "a"
        except asyncio.CancelledError:
            cancelled.set()
            raise

    @am.action
    async def spin() -> AsyncIterator[str]:
        try:
            for token in slow_tokens():
                yield token
        except asyncio.CancelledError:
            cancelled.set()
            raise

    await either.serve(spin, am.action(name="spin_on_thread")(slow_tokens))
    async for _ in either.stream(name):
        break
    assert await asyncio.to_thread(cancelled.wait, 10)


async def test_tokens_leave_while_the_loop_is_blocked(either, shared):
    arrived = threading.Event()

    @am.action
    async def think() -> AsyncIterator[str]:
        for token in "abc":
            yield token
        yield "unblocked" if arrived.wait(10) else "held back"

    def read():
        tokens = shared.stream("think")
        assert list(itertools.islice(tokens, 3)) == ["a", "b", "c"]
        arrived.set()
        return list(tokens)

    await either.serve(think)
    assert await asyncio.to_thread(read) == ["unblocked"]


async def test_a_slow_reader_holds_its_writer_back(bridged):
    written = 0

    @am.action
    async def flood() -> AsyncIterator[bytes]:
        nonlocal written
        while True:
            yield bytes(1 << 20)
            written += 1

    await bridged.serve(flood)
    async with bridged.start("flood") as call:
        output = call.output("output")
        for read in range(60):
            await anext(output)
            await bridged.call("upper", {"text": "other calls go on"})
            await asyncio.sleep(0.002)
            assert written - read < 40


async def test_a_forgotten_port_never_hangs(bridged):
    @am.action
    async def noisy(audio: am.Reader[bytes], noise: am.Writer[int], words: am.Writer[str], lang: str = "en") -> int:
        async for _ in audio:
            for n in range(50_000):
                await noise.put(n)
            await words.put(lang)
        return 1

    await bridged.serve(noisy)
    async with bridged.start("noisy") as call:
        await call.input("audio").put(b"a")
        assert await anext(call.output("words")) == "en"
        assert await call.result() == {"noise": list(range(50_000)), "output": 1}
    async with bridged.start("noisy", {"audio": [b"a"]}) as call:
        assert await anext(call.output("noise")) == 0
        assert await call.result() == {"words": ["en"], "output": 1}


async def test_what_is_kept_of_a_forgotten_output_is_bounded(bridged, fails, monkeypatch):
    @am.action
    async def spill(noise: am.Writer[bytes], done: am.Writer[bool]) -> None:
        for _ in range(50):
            await noise.put(bytes(1 << 20))
        await done.put(True)

    monkeypatch.setattr(am._call, "_UNCLAIMED_BYTES", 1 << 20)
    await bridged.serve(spill)
    async with bridged.start("spill") as call:
        assert await anext(call.output("done"))
        await fails(call.result(), "RESOURCE_EXHAUSTED", "read or discard it")


async def test_plain_functions_stream_and_nest_on_threads(bridged):
    @am.action
    def shout(lines: Iterator[str], loud: am.blocking.Writer[str], ctx: am.Context) -> bool:
        for line in lines:
            loud.put(ctx.blocking.call("upper", {"text": line})["result"])
        return threading.current_thread() is not threading.main_thread()

    await bridged.serve(shout)
    assert await bridged.call("shout", {"lines": ["a", "b"]}) == {"loud": ["A", "B"], "output": True}


async def test_a_cancelled_thread_can_still_give_its_usage(bridged, fails):
    @am.action
    def listen(audio: am.blocking.Reader[bytes], heard: am.blocking.Writer[int]) -> str:
        try:
            for frame in audio:
                heard.put(len(frame))
        except asyncio.CancelledError:
            return "usage"
        return "not cancelled"

    await bridged.serve(listen)
    async with bridged.start("listen") as call:
        await call.input("audio").put(b"ab")
        assert await anext(call.output("heard")) == 2
        call.cancel()
        assert await anext(call.output("output")) == "usage"
        await fails(call.result(), "CANCELLED")


async def test_a_typed_call_has_the_functions_signature(bridged):
    @dataclasses.dataclass
    class Totals:
        total: int
        tenant: int

    @am.action(autofill={"bonus": 100})
    async def add(
        ctx: am.Context,
        numbers: am.Reader[int],
        running: am.Writer[int],
        tenant: Annotated[int, am.Header("x-tenant")] = 0,
        bonus: int = 0,
    ) -> Totals:
        total = bonus
        async for n in numbers:
            total += n
            await running.put(total)
        return Totals(total, tenant)

    await bridged.serve(add)
    seen = []
    assert await bridged.remote(add)(am.Reader.of([1, 2]), am.Writer.to(seen.append), tenant=7) == Totals(103, 7)
    assert await add(None, am.Reader.of([5]), am.Writer.to(seen.append)) == Totals(5, 0)
    assert seen == [101, 103, 5]


async def test_logging_reaches_only_its_own_caller(bridged, caplog):
    caplog.set_level(logging.INFO, "model")

    @am.action
    async def chatty(name: str, ctx: am.Context) -> None:
        await asyncio.to_thread(logging.getLogger("model").info, "hello %s", name, extra={"gpu": 1})
        ctx.log.debug("detail")
        raise ValueError("secret traceback")

    async def records(name):
        seen = []
        with pytest.raises(am.Error):
            await bridged.call("chatty", {"name": name}, on_log=seen.append, log_level=logging.DEBUG)
        return [(record.levelname, record.getMessage(), getattr(record, "gpu", None)) for record in seen]

    await bridged.serve(chatty)
    assert await asyncio.gather(records("a"), records("b")) == [
        [("INFO", f"hello {name}", "1"), ("DEBUG", "detail", None)] for name in "ab"
    ]


async def test_the_trace_goes_through_nested_calls(bridged):
    trace = pytest.importorskip("opentelemetry.trace")

    @am.action
    async def traced(depth: int, ctx: am.Context) -> int:
        if depth:
            return (await ctx.call("traced", {"depth": depth - 1}))["output"]
        return trace.get_current_span().get_span_context().trace_id

    await bridged.serve(traced, slots=1)
    with trace.use_span(trace.NonRecordingSpan(trace.SpanContext(77, 5, False, trace.TraceFlags(1)))):
        assert await bridged.call("traced", {"depth": 2}, timeout=10) == {"output": 77}
    assert await bridged.call("traced", {"depth": 0}) == {"output": 0}


async def test_a_caller_follows_a_new_version(bridged, shared):
    @dataclasses.dataclass
    class Renamed:
        answer: int

    @am.action(name="evolving")
    def old() -> int:
        return 1

    @am.action(name="evolving")
    def new(by: int = 1) -> Renamed:
        return Renamed(2 * by)

    worker = await bridged.serve(old)
    assert await bridged.call("evolving") == {"output": 1}
    await worker.drain()
    # Another process serves the new version, so this caller's schema is stale.
    with contextlib.closing(shared.serve(new)):
        assert await bridged.call("evolving") == {"answer": 2}
    await bridged.serve(old)
    assert await bridged.call("evolving") == {"output": 1}


async def test_a_call_can_wait_for_its_worker(bridged):
    waiting = asyncio.create_task(bridged.call("late", wait_for_worker=True, timeout=20))
    await bridged.call("upper", {"text": "a"})
    await bridged.serve(am.action(name="late")(lambda: 1))
    assert await waiting == {"output": 1}


async def test_a_call_is_submitted_before_any_worker_exists(bridged):
    @am.action
    def measure(data: bytes, parts: Iterator[bytes], label: str) -> str:
        return f"{label} {data.hex()} {len(list(parts))}"

    id = await bridged.submit("measure", {"data": b"\xfb\xff", "parts": iter([b"a", b"b"]), "label": "x"})
    assert [status.id for status in await bridged.calls(action="measure")] == [id]
    await bridged.serve(measure)
    assert await bridged.attach(id).result() == {"output": "x fbff 2"}
    assert [event.kind async for event in bridged.attach(id)] == ["attempt", "value", "end", "finish"]


async def test_calls_are_listed_in_pages(bridged):
    ids = [await bridged.submit("paged") for _ in range(3)]
    first = await bridged.calls(action="paged", limit=2)
    rest = await bridged.calls(action="paged", limit=2, after=first[-1].place)
    assert [status.id for status in first + rest] == ids[::-1]


async def test_closing_fails_what_runs_and_what_follows(shared, fails):
    mesh = await am.connect(shared.nats_url)
    async with mesh.start("sleep", {"duration": "1m"}) as call:
        await mesh.close()
        await fails(call.result(), "UNAVAILABLE")
    assert (await fails(mesh.call("upper", {"text": "a"}), "UNAVAILABLE", "closed")).not_started


async def test_a_lost_bridge_ends_its_calls_and_workers_and_is_replaced(bridged, fails):
    nested = asyncio.get_running_loop().create_future()

    @am.action
    async def orphan(ctx: am.Context, running: am.Writer[bool]) -> None:
        try:
            await running.put(True)
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            nested.set_result(await fails(ctx.call(orphan), "UNAVAILABLE"))

    worker = await bridged.serve(orphan)
    async with bridged.start("orphan") as call:
        await anext(call.output("running"))
        bridged._connection.session._carrier._process.kill()
        await fails(call.result(), "UNAVAILABLE", "lost")
    await fails(worker.wait(), "UNAVAILABLE", "lost")
    assert (await nested).not_started
    assert await bridged.call("upper", {"text": "a"}) == {"result": "A"}


async def test_a_connection_that_cannot_be_made_says_why(fails, monkeypatch, shared):
    await fails(am.connect(shared.nats_url, credential="nonsense").__aenter__(), "INVALID_ARGUMENT", "token")
    await fails(am.connect(shared.gateway_url + "/nowhere").__aenter__(), "UNAVAILABLE", "404")
    monkeypatch.setenv("ACTIONMESH_BINARY", "/nowhere/actionmesh")
    await fails(am.connect("embedded").__aenter__(), "FAILED_PRECONDITION", "/nowhere/actionmesh")


async def test_a_live_call_is_found_and_cancelled_by_its_id(mesh):
    began = asyncio.Event()

    @am.action
    async def linger() -> None:
        began.set()
        await asyncio.Event().wait()

    await mesh.serve(linger)
    call = asyncio.create_task(mesh.call("linger", id="lingering"))
    await began.wait()
    status = await mesh.status("lingering")
    assert (status.live, status.action, status.state) == (True, "linger", "running")
    assert (await mesh.cancel("lingering")).state == "cancelled"
    with pytest.raises(am.Error, match="CANCELLED"):
        await call
