import assert from "node:assert/strict";
import { getEventListeners, once } from "node:events";
import { after, before, test } from "node:test";
import { action, bytes, Chunk, connect, reader, writer } from "actionmesh";
import { z } from "zod";
import { fixtures } from "./programs/fixtures.js";
import { collect, dev, fails, gate, open, range } from "./site.js";

let site;
let mesh;

before(async () => {
  site = await dev();
  mesh = await connect(site.url);
  await mesh.serve(...fixtures);
});
after(async () => {
  await mesh.close();
  await site.stop();
});

test("a slow reader slows the handler, also while the caller waits for the result", async () => {
  let written = 0;
  await mesh.serve(
    action("flood", { output: bytes() }, function* () {
      for (; written < 1000; written++) yield new Uint8Array(64 << 10);
    }),
  );
  const call = mesh.start("flood");
  const output = call.output("output");
  const result = call.result();
  let read = 0;
  for await (const _ of output) {
    if (++read < 100) await mesh.call("greet", { name: "a turn" });
    assert.ok(read > 100 || written - read < 400, `${written} were written for ${read}`);
  }
  assert.deepEqual([read, await result], [1000, {}]);
});

test("a signal cancels a call, and drops what has not been read", async () => {
  const controller = new AbortController();
  const { signal } = controller;
  await mesh.call("greet", { name: "a" }, { signal });
  await collect(mesh.stream("count", { to: 3 }, { signal }));
  await fails(collect(mesh.stream("nobody", {}, { signal })), "NOT_FOUND");
  assert.equal(getEventListeners(signal, "abort").length, 0);

  const counting = mesh.stream("count", { to: 100 }, { signal });
  const holding = mesh.start("hold", { label: "signal" }, { signal });
  await Promise.all([counting.next(), holding.output("state").next()]);
  controller.abort(new Error("the user left"));
  await fails(counting.next(), "CANCELLED", /the user left/);
  assert.deepEqual(await collect(holding.output("usage")), [7]);
  await fails(holding.result(), "CANCELLED");
  await fails(mesh.call("greet", { name: "a" }, { signal }), "CANCELLED");
  await fails(mesh.start("greet", { name: "a" }, { signal }).result(), "CANCELLED");
  await fails(mesh.call("hold", { label: "late" }, { signal: AbortSignal.timeout(50) }), "DEADLINE_EXCEEDED");
  await fails(mesh.call("nobody", {}, { waitForWorker: true, timeout: 50 }), "DEADLINE_EXCEEDED");
});

test("web streams go in and come out", async () => {
  const frames = range(50).map((n) => new Uint8Array(20000).fill(n));
  assert.deepEqual(await collect(mesh.stream("relay", { input: ReadableStream.from(frames) }).readable()), frames);

  const call = mesh.start("relay");
  const piped = ReadableStream.from(frames).pipeTo(call.input("input").writable());
  assert.deepEqual(await collect(call.output("output").readable()), frames);
  await piped;
});

test("a source that waits is ended with its call, and one that throws fails it", async () => {
  const cancelled = gate();
  const input = new ReadableStream({ start: (source) => source.enqueue(new Uint8Array(1)), cancel: cancelled.open });
  for await (const _ of mesh.stream("relay", { input })) break;
  await cancelled.opened;

  function* numbers() {
    yield 1;
    throw new RangeError("the disk is gone");
  }
  await assert.rejects(mesh.call("total", { numbers: numbers() }), RangeError);
  const wordless = { [Symbol.asyncIterator]: () => ({ next: () => Promise.reject("") }) };
  await fails(mesh.call("total", { numbers: wordless }), "UNKNOWN", /"" was thrown/);
});

test("values keep their order if nobody waits for a put, and a buffer can be used again after one", async () => {
  const call = mesh.start("total");
  for (const n of range(10000)) void call.input("numbers").put(n);
  const { running } = await call.result();
  assert.deepEqual(
    running,
    range(10000).map((n) => (n * (n + 1)) / 2),
  );

  const relay = mesh.start("relay");
  const samples = new Int16Array(1);
  for (; samples[0] < 3; samples[0]++) await relay.input("input").put(samples);
  assert.deepEqual(
    (await relay.result()).output.map((data) => [...new Int16Array(data.buffer)]),
    [[0], [1], [2]],
  );
});

test("a reader that was left holds nothing up", async () => {
  const call = mesh.start("count", { to: 100000 });
  for await (const _ of call.output("output")) break;
  assert.deepEqual(await call.result(), {});
});

test("mistakes of a caller are named", async () => {
  await fails(mesh.call("greet", { name: 1 }), "INVALID_ARGUMENT", /input "name" of action "greet": expected a string/);
  await fails(mesh.call("relay", { input: new Uint8Array(1) }), "INVALID_ARGUMENT", /is a stream/);
  await fails(mesh.call("greet", { name: "x".repeat((64 << 20) + 1) }), "RESOURCE_EXHAUSTED", /64 MiB/);
  await fails(mesh.call("greet", { name: "a" }, { headers: { big: "x".repeat(200000) } }), "RESOURCE_EXHAUSTED");
  await fails(mesh.stream("greet", { name: "a" }).next(), "INVALID_ARGUMENT", /greeting, length/);
  const call = mesh.start("greet", { name: "a" });
  await fails(call.input("name").put("b"), "FAILED_PRECONDITION", /was given/);
  await fails(call.output("greting").next(), "FAILED_PRECONDITION", /it has greeting, length/);
  assert.deepEqual(await call.result(), { greeting: "hello a", length: 1 });
  await assert.rejects(connect(site.natsURL), /http:\/\/ or https:\/\//);
});

test("mistakes in a definition are named", async () => {
  const define = (options) => () => action("bad", options, () => {});
  assert.throws(define({ inputs: {} }), /action "bad": there is no option "inputs"/);
  assert.throws(define({ input: z.string() }), /schema of an object/);
  assert.throws(define({ input: { n: z.bigint() } }), /input "n" has no JSON Schema.*int64/);
  assert.throws(define({ input: { n: "number" } }), /input "n" is no Standard Schema/);
  await fails(mesh.serve(action("no spaces", {}, () => {})), "INVALID_ARGUMENT", /no spaces/);
  await assert.rejects(mesh.serve(fixtures), /serve takes/);
});

test("a handler that throws, or gives a wrong value, fails its call alone", async (t) => {
  const logged = t.mock.method(console, "error", () => {});
  await mesh.serve(
    action("throws", {}, () => JSON.parse("{")),
    action("misfits", { output: z.int() }, function* () {
      yield* [1, "two"];
    }),
    action("swallows", { input: { numbers: reader(z.int()) } }, ({ numbers }) => collect(numbers).catch(() => "fine")),
  );
  await fails(mesh.call("throws"), "UNKNOWN", /SyntaxError/);
  assert.equal(logged.mock.callCount(), 1);
  const got = [];
  await fails(collect(mesh.stream("misfits"), got), "INTERNAL", /output "output"/);
  assert.deepEqual(got, [1]);
  await fails(mesh.call("swallows", { numbers: [1, "two"] }), "INVALID_ARGUMENT", /numbers/);
});

test("a cancelled generator ends, and can still yield as it does", async () => {
  await mesh.serve(
    action("endless", {}, function* (_, ctx) {
      try {
        for (;;) yield "x".repeat(1000);
      } finally {
        yield ctx.signal.reason.code;
      }
    }),
  );
  const call = mesh.start("endless");
  await call.output("output").next();
  call.cancel();
  const rest = [];
  await fails(collect(call.output("output"), rest), "CANCELLED");
  assert.equal(rest.at(-1), "CANCELLED");
});

test("a port with no schema carries any value, and nested schemas stand alone", async () => {
  const tree = z.object({
    name: z.string(),
    get children() {
      return z.array(tree);
    },
  });
  const mixed = ["text", { n: 2n ** 60n }, new Uint8Array([1]), null, "more"];
  await mesh.serve(
    action("mixed", { input: tree }, function* () {
      yield* mixed;
      yield new Chunk(new Uint8Array([0x91, 1]), "application/msgpack", { key: "value" });
    }),
  );
  const inputs = { name: "a", children: [{ name: "b", children: [] }] };
  assert.deepEqual(await mesh.call("mixed", inputs), { output: [...mixed, [1]] });
  const { jsonSchema } = (await mesh.describe("mixed")).inputs.find((port) => port.name === "children");
  assert.deepEqual(jsonSchema.items, { $ref: "#/$defs/$root" });
  assert.deepEqual(jsonSchema.$defs.$root.required, ["name", "children"]);
});

test("a call follows an action whose ports have changed", async (t) => {
  const caller = await open(t, site.url);
  const first = await caller.serve(
    action("changes", { output: z.object({ old: z.int() }).meta({ id: "Named" }) }, () => ({ old: 1 })),
  );
  assert.deepEqual(await caller.call("changes"), { old: 1 });
  await first.drain();
  await mesh.serve(action("changes", { output: { fresh: z.int() } }, () => ({ fresh: 2 })));
  assert.deepEqual(await caller.call("changes"), { fresh: 2 });
});

test("a drain lets calls finish, and then cancels them at its timeout", async () => {
  const release = gate();
  const slow = action(
    "slow",
    { input: { begun: writer(z.null()), stuck: z.boolean() } },
    async ({ begun, stuck }, ctx) => {
      const over = stuck ? once(ctx.signal, "abort") : release.opened;
      await begun.put(null);
      await over;
      return "done";
    },
  );
  const worker = await mesh.serve(slow, { slots: 2 });
  const [quick, stuck] = [false, true].map((stuck) => mesh.start("slow", { stuck }));
  await Promise.all([quick.output("begun").next(), stuck.output("begun").next()]);
  const drained = worker.drain();
  release.open();
  assert.deepEqual(await quick.result(), { output: "done" });
  await worker.drain(1);
  await drained;
  await fails(stuck.result(), "UNAVAILABLE");
});

test("an unhealthy worker takes no calls", async () => {
  let reason = "it is loading";
  await mesh.serve(
    action("loads", {}, () => reason),
    { health: () => reason },
  );
  const call = mesh.call("loads", {}, { waitForWorker: true });
  await mesh.call("greet", { name: "a turn" });
  reason = "";
  assert.deepEqual(await call, { output: "" });
});

test("a call can be submitted before its action has a worker", async () => {
  const id = await mesh.submit("later", { id: 2n ** 60n, frames: [Buffer.from("hi")] });
  assert.deepEqual(
    (await mesh.calls({ action: "later" })).map((call) => [call.id, call.state]),
    [[id, "waiting"]],
  );
  await mesh.serve(
    action("later", { input: { id: z.any(), frames: reader(bytes()) } }, async ({ id, frames }) => [
      id,
      await collect(frames),
    ]),
  );
  assert.deepEqual(await mesh.attach(id).result(), { output: [2n ** 60n, ["aGk="]] });
});

test("calls are listed in pages", async () => {
  const ids = [await mesh.submit("paged"), await mesh.submit("paged"), await mesh.submit("paged")];
  const first = await mesh.calls({ action: "paged", limit: 2 });
  const rest = await mesh.calls({ action: "paged", limit: 2, after: first.at(-1).place });
  assert.deepEqual(
    [...first, ...rest].map((call) => call.id),
    ids.reverse(),
  );
});
