import asyncio
import json
import logging
import os
import re
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import msgpack
import pydantic
import pytest

import actionmesh as am

PROGRAMS = Path(__file__).parent / "programs"


async def test_an_object_loads_once_and_unloads_after_its_last_call(bridged):
    events, running, release = [], asyncio.Event(), asyncio.Event()

    class Model:
        async def __aenter__(self):
            events.append("load")

        async def __aexit__(self, *_):
            events.append("unload")

        @am.action
        async def predict(self) -> None:
            running.set()
            await release.wait()
            events.append("call")

    worker = await bridged.serve(Model())
    call = asyncio.create_task(bridged.call("predict"))
    await running.wait()
    draining = asyncio.create_task(worker.drain())
    await bridged.call("upper", {"text": "a"})
    release.set()
    assert await asyncio.gather(call, draining) == [{}, None]
    assert events == ["load", "call", "unload"]


async def test_a_drain_cancels_what_outlasts_it(bridged, fails):
    running = asyncio.Event()

    @am.action
    async def endless() -> None:
        running.set()
        await asyncio.Event().wait()

    worker = await bridged.serve(endless)
    call = asyncio.create_task(bridged.call("endless"))
    await running.wait()
    await worker.drain(timeout=0.01)
    await fails(call, "UNAVAILABLE")


async def test_what_cannot_be_served_says_why(bridged):
    class Broken:
        def __enter__(self):
            raise FileNotFoundError("weights")

        def __exit__(self, *_): ...

        @am.action
        def broken(self) -> None: ...

    for targets, error, text in [
        ([Broken()], FileNotFoundError, "weights"),
        ([Broken], TypeError, "serve an instance"),
        ([Broken(), Broken()], TypeError, "two actions"),
        ([print], TypeError, "not an action"),
    ]:
        with pytest.raises(error, match=text):
            await bridged.serve(*targets)


async def test_loading_stops_when_the_mesh_is_gone(bridged, fails):
    class Slow:
        async def __aenter__(self):
            bridged._connection.session._carrier._process.kill()
            await asyncio.Event().wait()

        async def __aexit__(self, *_): ...

        @am.action
        def slow(self) -> None: ...

    await fails(bridged.serve(Slow()), "UNAVAILABLE", "lost")


async def test_an_unhealthy_worker_takes_no_calls(bridged, fails, monkeypatch):
    monkeypatch.setattr(am._worker, "_HEALTH_SECONDS", 0.01)
    reason = "the GPU is gone"
    ping = am.action(name="ping")(lambda: 1)
    await bridged.serve(ping, health=lambda: reason)
    with pytest.raises(am.Error) as caught:
        await bridged.call(ping, timeout=0.2)
    assert caught.value.not_started
    reason = None
    assert await bridged.call(ping, wait_for_worker=True, timeout=20) == {"output": 1}


async def test_concurrent_calls_share_batches(bridged):
    class Squares:
        sizes = ()

        @am.batched(max_size=4, max_wait=30)
        def square(self, numbers: list[int]) -> list[int]:
            self.sizes += (len(numbers),)
            return [n * n for n in numbers]

        @am.action
        async def squared(self, n: int) -> int:
            return await self.square(n)

    squares = Squares()
    await bridged.serve(squares)
    got = await asyncio.gather(*(bridged.remote(squares.squared)(n) for n in range(8)))
    assert (got, squares.sizes) == ([n * n for n in range(8)], (4, 4))


async def test_a_batch_leaves_out_who_has_left_and_shares_its_failure():
    batches = []

    @am.batched(8, 0.001)
    async def short(items: list[str]) -> list[str]:
        batches.append(items)
        return items[:1]

    calls = [asyncio.create_task(short(item)) for item in "abc"]
    await asyncio.sleep(0)
    calls[1].cancel()
    got = await asyncio.gather(*calls, return_exceptions=True)
    assert [type(result) for result in got] == [ValueError, asyncio.CancelledError, ValueError]
    assert await short("d") == "d"
    assert batches == [["a", "c"], ["d"]]


async def test_an_agent_has_identity_and_files_and_asks_for_more(shared, keygen, fails):
    key, auth = keygen

    class Config(pydantic.BaseModel):
        folder: str

    class Scribe(am.Agent[Config, str]):
        """Keeps notes."""

        name, version, config_model = "scribe", "1.0.0", Config
        workspace = am.WorkspaceConfig(keys=[key])
        egress = ("*.example.com", "example.org:8443")

        async def identify(self, ctx):
            return ctx.identity.subject

        @am.action(asking=True)
        async def note(self, ctx: am.Context[str], text: str) -> list[str]:
            path = f"{self.config.folder}/{ctx.auth}"
            await ctx.workspace.ask("to save the note", read=[path], write=[path])
            await ctx.workspace.write(path, text)
            assert await ctx.workspace.read(path) == text.encode()
            listed = await ctx.workspace.list()
            await ctx.workspace.remove(path)
            return listed

    scribe = Scribe({"folder": "notes"})
    grant = auth("grant", "--agent", "scribe", "--bucket", "office", "--read", "notes/**", "--write", "notes/**")
    token = auth("token", "--subject", "ann", "--actions", "note")
    async with am.connect(shared.nats_url, credential=token, flags=[f"--trust={key}", "--allow-anonymous"]) as mesh:
        await mesh.serve(scribe)
        described = await mesh.describe("note")
        assert described.metadata["agent"]["description"] == "Keeps notes."
        assert [header["name"] for header in described.headers] == ["x-workspace-grant"]
        await fails(mesh.call("note", {"text": "hi"}), "PERMISSION_DENIED")
        await fails(asyncio.to_thread(shared.call, "note", {"text": "hi"}), "UNAUTHENTICATED")
        async with mesh.start("note", {"text": "hi"}) as call:
            request = await anext(call.output("grant_requests"))
            await call.input("grant_answers").put({"id": request["id"], "grant": grant})
            assert await call.wait() == {"output": ["notes/ann"]}

    scribe.check_egress("https://api.example.com/x")
    scribe.check_egress("https://example.org:8443")
    for url in ("https://example.com", "https://badexample.com", "https://example.org", "http://a.example.com:81"):
        with pytest.raises(am.Error, match="PERMISSION_DENIED"):
            scribe.check_egress(url)


def test_run_drains_on_sigterm(shared, python):
    worker = python(PROGRAMS / "worker.py", env={**os.environ, "NATS_URL": shared.nats_url}, start_new_session=True)
    assert "is ready" in worker.stdout.readline()
    with shared.start("shout") as call:
        call.input("lines").put("a")
        assert next(call.output("output")) == "A"
        os.killpg(worker.pid, signal.SIGTERM)  # as a terminal or a supervisor does, so the bridge gets it too
        call.input("lines").put("b")
        call.input("lines").close()
        assert list(call.output("output")) == ["B"]
        call.wait()
    assert worker.wait(20) == 0


def test_the_module_serves_its_parent_over_stdio(python):
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": False}
    child = python("-m", "actionmesh", "--stdio", PROGRAMS / "worker.py", **pipes)

    def frames():
        unpacker = msgpack.Unpacker()
        while True:
            unpacker.feed(child.stdout.read(int.from_bytes(child.stdout.read(4), "big")))
            yield from unpacker

    received = frames()
    assert next(received)[:3] == [48, 0, 1]
    hello = msgpack.packb([48, 0, 1, "{}"])
    child.stdin.write(len(hello).to_bytes(4, "big") + hello)
    child.stdin.flush()
    assert msgpack.unpackb(next(received)[6])[0] == "__serve__"
    served = json.loads(msgpack.unpackb(next(received)[4]))
    assert [entry["schema"]["name"] for entry in served["actions"]] == ["shout", "whisper"]
    _, errors = child.communicate(timeout=20)
    assert (child.returncode, errors) == (0, b"printed on import\n")


def test_the_blocking_client(blocking_mesh):
    @am.action
    async def lengths(lines: am.Reader[str], each: am.Writer[int]) -> None:
        logging.getLogger("lengths").warning("begun")
        async for line in lines:
            await each.put(len(line))

    blocking_mesh.serve(lengths)
    # The source of one call is another call on the same mesh.
    source = ("x" * n for n in blocking_mesh.stream("lengths", {"lines": ["a", "bb"]}))
    assert blocking_mesh.call("lengths", {"lines": source}) == {"each": [1, 2]}
    id = blocking_mesh.submit("lengths", {"lines": ["abc"]})
    assert list(blocking_mesh.attach(id).output("each")) == [3]
    assert [event.value.getMessage() for event in blocking_mesh.attach(id) if event.kind == "log"] == ["begun"]
    assert blocking_mesh.status(id).state == "succeeded"


@pytest.mark.parametrize("url", ["nats_url", "gateway_url"])
def test_the_blocking_client_works_on_both_sides_of_a_fork(shared, python, url):
    program = python(PROGRAMS / "forks.py", getattr(shared, url))
    assert program.communicate(timeout=20)[0].split() == ["CHILD", "PARENT"]


def test_the_manuals_first_program_serves(shared, python):
    worker = python(Path(__file__).parent / "manual" / "story.py", env={**os.environ, "NATS_URL": shared.nats_url})
    assert "is ready" in worker.stdout.readline()
    assert list(shared.stream("words", {"text": "a b c", "limit": 2})) == ["a", "b"]


def test_the_module_serves_what_a_file_gives_to_run(shared, python, tmp_path):
    (tmp_path / "csv.py").write_text(
        "import csv, actionmesh as am\n"
        "class Table:\n"
        "    @am.action\n"
        "    def cells(self, row: str) -> list[str]:\n"
        "        return next(csv.reader([row]))\n"
        "am.run(Table(), slots=1)\n"
    )
    worker = python("-m", "actionmesh", "--url", shared.gateway_url, tmp_path / "csv.py")
    assert "is ready" in worker.stdout.readline()
    assert shared.call("cells", {"row": "a,b"}) == {"output": ["a", "b"]}


async def test_an_action_keeps_to_its_own_slots(bridged):
    running = most = 0

    @am.action(slots=2)
    async def capped() -> None:
        nonlocal running, most
        running += 1
        most = max(most, running)
        await bridged.call("upper", {"text": "a"})
        running -= 1

    await bridged.serve(capped)
    await asyncio.gather(*(bridged.call("capped") for _ in range(20)))
    assert most <= 2


def test_a_handler_that_will_not_stop_does_not_keep_its_process(shared, python, tmp_path):
    (tmp_path / "stubborn.py").write_text(
        "import asyncio, contextlib, actionmesh as am\n"
        "am._run._EXIT_SECONDS = 0.1\n"
        "@am.action\n"
        "async def stubborn(running: am.Writer[bool]) -> None:\n"
        "    await running.put(True)\n"
        "    while True:\n"
        "        with contextlib.suppress(asyncio.CancelledError):\n"
        "            await asyncio.sleep(60)\n"
    )
    worker = python("-m", "actionmesh", "--url", shared.nats_url, "--drain-timeout", 0, tmp_path / "stubborn.py")
    assert "is ready" in worker.stdout.readline()
    with shared.start("stubborn") as call:
        next(call.output("running"))
        worker.terminate()
        with pytest.raises(am.Error, match="UNAVAILABLE"):
            call.result()
    assert worker.wait(20) == 1


async def test_a_gateway_serves_only_what_the_credential_allows(shared, fails, tmp_path):
    key = "a-long-random-text-for-this-test"
    (tmp_path / "keys.yml").write_text(f"- {{name: ann, key: {key}, serve: ['own_*']}}")
    command = [am._bridge.find_binary(), "gateway", "-s", shared.nats_url, "--http", "127.0.0.1:0"]
    with subprocess.Popen(
        [*command, "--api-keys", tmp_path / "keys.yml"], stdout=subprocess.PIPE, text=True
    ) as gateway:
        try:
            url = next(line for line in gateway.stdout if line.startswith("console is at")).split()[-1]
            await fails(am.connect(url).__aenter__(), "UNAUTHENTICATED")
            async with am.connect(url, credential=key) as mesh:
                await fails(mesh.serve(am.action(name="other")(lambda: 1)), "PERMISSION_DENIED", "other")
                await mesh.serve(am.action(name="own_one")(lambda: 1))
                assert await mesh.call("own_one") == {"output": 1}
        finally:
            gateway.terminate()
            gateway.communicate()


def test_run_waits_for_its_broker(python):
    with socket.create_server(("127.0.0.1", 0)) as reserved:
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
    worker = python(PROGRAMS / "worker.py", env={**os.environ, "NATS_URL": f"nats://{address}"}, stderr=subprocess.PIPE)
    assert "waiting for a broker" in worker.stderr.readline()
    with tempfile.TemporaryDirectory() as store:
        command = [am._bridge.find_binary(), "broker", "--listen", address, "--store", store]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as broker:
            try:
                assert "is ready" in worker.stdout.readline()
            finally:
                broker.kill()


async def test_a_worker_moves_on_from_a_gateway_that_shuts_down(shared, bridged):
    running, release, gateways = asyncio.Event(), asyncio.Event(), []

    async def start_gateway(address):
        command = am._bridge.find_binary(), "gateway", "-s", shared.nats_url, "--http", address
        gateways.append(await asyncio.create_subprocess_exec(*command, stdout=subprocess.PIPE))
        async for line in gateways[-1].stdout:
            if ready := re.search(r"gateway is at http://([\d.:]+)", line.decode()):
                return ready[1]

    @am.action
    async def moving() -> None:
        running.set()
        await release.wait()

    try:
        address = await start_gateway("127.0.0.1:0")
        async with am.connect(f"http://{address}") as mesh:
            worker = await mesh.serve(moving)
            blocking = am.blocking.Worker(None, worker)
            first = worker.id
            call = asyncio.create_task(bridged.call(moving))
            await running.wait()
            gateways[0].terminate()
            while not mesh._connection._retired:
                await asyncio.sleep(0.01)
            release.set()
            assert await call == {}
            await gateways[0].wait()
            await start_gateway(address)
            assert await bridged.call(moving, wait_for_worker=True, timeout=20) == {}
            await worker.drain()
            assert blocking.id == worker.id != first
    finally:
        for gateway in gateways:
            if gateway.returncode is None:
                gateway.kill()
            await gateway.communicate()
