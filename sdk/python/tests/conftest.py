import asyncio
import subprocess
import sys

import pytest

import actionmesh as am


@pytest.fixture(scope="session")
def shared():
    """One embedded mesh for all tests, each of which connects to it and closes its own workers."""
    with am.blocking.connect("embedded", flags=["--samples"]) as embedded:
        yield embedded


@pytest.fixture
async def bridged(shared):
    async with am.connect(shared.nats_url) as mesh:
        yield mesh


@pytest.fixture(params=["nats_url", "gateway_url"])
async def either(shared, request):
    async with am.connect(getattr(shared, request.param)) as mesh:
        yield mesh


@pytest.fixture
def python():
    """Starts Python processes, which are killed after the test."""
    started = []

    def start(*args, **options):
        options = {"stdout": subprocess.PIPE, "text": True, **options}
        started.append(subprocess.Popen([sys.executable, *map(str, args)], **options))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def keygen(tmp_path):
    """Makes a key, and returns its public half and a function that runs `actionmesh auth` with it."""

    def auth(*args):
        return subprocess.check_output([am._bridge.find_binary(), "auth", *map(str, args)], text=True).strip()

    key = tmp_path / "key.pem"
    return auth("keygen", key), lambda command, *args: auth(command, "--key", key, *args)


@pytest.fixture
def fails():
    async def check(awaitable, code, text=""):
        with pytest.raises(am.Error) as caught:
            await asyncio.wait_for(awaitable, 20)
        assert (caught.value.code, text in caught.value.message) == (code, True), caught.value
        return caught.value

    return check
