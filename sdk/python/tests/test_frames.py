import asyncio
import json
import os
import random
import types
from pathlib import Path

import msgpack
import pytest

import actionmesh as am
from actionmesh import _frames
from actionmesh._carrier import Lengths, Pipes
from actionmesh._context import Context
from actionmesh._options import start_frame
from actionmesh._outbox import Outbox
from actionmesh._ports import InPort, OutPort
from actionmesh._schema import schema_from_json

VECTORS = {
    vector["name"]: vector
    for vector in json.loads(
        (Path(__file__).parents[2] / "testdata" / "frames.json").read_text(),
        object_hook=lambda value: bytes.fromhex(value["hex"]) if value.keys() == {"hex"} else value,
    )
}
GONE = am.Error("NOT_FOUND", "gone", {"why": "é"}, not_started=True)
PORT = schema_from_json({"name": "a", "inputs": [{"name": "in", "type": "audio/wav"}]}).inputs["in"]


def read(name):
    return msgpack.unpackb(bytes.fromhex(VECTORS[name]["hex"]), raw=True, use_list=False)


@pytest.mark.parametrize("name", VECTORS)
def test_each_vector_is_its_fields(name):
    assert msgpack.packb(VECTORS[name]["fields"]).hex() == VECTORS[name]["hex"]


def test_what_is_written_matches_the_vectors():
    shape = _frames.shape("chat", {"prompt": True, "audio": False}, {"text": False, "usage": True}, True)
    options = {"id": "id", "timeout": 5, "headers": {"K": "v"}, "on_log": print, "log_level": 10}
    start = start_frame(2, shape, options, {"parent": 7})
    run = _frames.pack_run(msgpack.Packer(), [b"a", b"", b"bc"])
    written = {
        "start, from an SDK": (*start[:-1], start[-1].replace(" ", "")),
        "data": _frames.value(2, 0, "text/plain", b"hi")[0],
        "data, packed": (_frames.DATA, -2, 1, "text/plain", run, 3),
        "end": (_frames.END, 2, 1, _frames.COMPLETE),
        "end, aborted": (_frames.END, -2, 0, _frames.ABORTED, *_frames.status(GONE)),
        "finish, failed": (_frames.FINISH, -2, 0, *_frames.status(GONE)),
    }
    assert {name: msgpack.packb(frame).hex() for name, frame in written.items()} == {
        name: VECTORS[name]["hex"] for name in written
    }


def test_what_is_read_matches_the_vectors():
    for name, at in (("reset", 2), ("end, aborted", 4), ("finish, failed", 3)):
        assert vars(_frames.read_status(read(name), at)) == vars(GONE)
    assert _frames.read_status(read("finish"), 3) is None
    assert _frames.read_status(read("finish, of a submit"), 3) is None
    assert str(_frames.read_status(read("cancel"), 2)) == "CANCELLED: left"

    start = read("start, from the engine")
    ctx = Context(None, None, types.SimpleNamespace(name=_frames.action_of(start[6])), start)
    assert (ctx.action, ctx.id, ctx.attempt, ctx.identity.subject, ctx.headers) == ("chat", "id", 2, "ann", {})

    port = InPort(None, 1, 0, PORT, "INTERNAL")
    for name in ("data", "data, empty", "data, packed", "data, a piece", "data"):
        port.receive(read(name))
    assert [port.unpack(segment)[0] for segment in port.segments] == [[b"hi"], [b""], [b"a", b"", b"bc"], [b"\0\xffhi"]]


@pytest.mark.parametrize("seed", range(5))
def test_lengths_are_stripped_wherever_the_reads_fall(seed):
    rng = random.Random(seed)
    batches = [rng.randbytes(rng.choice([0, 1, 5, 300])) for _ in range(50)]
    stream = memoryview(b"".join(len(batch).to_bytes(4, "big") + batch for batch in batches))
    lengths, got = Lengths(), b""
    while stream:
        size = rng.randint(1, 9)
        got += b"".join(lengths.strip(stream[:size]))
        stream = stream[size:]
    assert got == b"".join(batches)


@pytest.mark.parametrize("polled", [True, False])
async def test_values_cross_a_pipe_in_order_and_the_credit_adds_up(polled):
    rng = random.Random(1)
    sizes = [rng.choice([0, 3, 3, 3, 255, 256, 4096, 4097]) for _ in range(3000)] + [600_000, 1, 1_100_000]
    values = [rng.randbytes(size) for size in sizes]
    pipes = Pipes(*os.pipe(), polled=polled)
    outbox, unpacker, ended = Outbox(pipes), msgpack.Unpacker(raw=True, use_list=False), asyncio.Event()
    writer, reader = OutPort(outbox, 1, 0, PORT, "INTERNAL"), InPort(None, -1, 0, PORT, "INTERNAL")
    pipes.start(unpacker.feed, lambda _: ended.set())

    await asyncio.to_thread(lambda: [writer.write(value) for value in values])
    outbox.close()
    await ended.wait()
    for frame in unpacker:
        assert len(frame[4]) <= (_frames.MAX_RUN if frame[5:6] > (0,) else _frames.MAX_PIECE)
        reader.receive(frame)

    assert reader.values() == values
    assert sum(len(segment[1]) for segment in reader.segments) == writer._sent_bytes
