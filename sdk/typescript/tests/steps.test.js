import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { setTimeout as delay } from "node:timers/promises";
import { action, MeshError, writer } from "actionmesh";
import { z } from "zod";
import { collect, dev, fails, gate, open, proxy, range } from "./site.js";

let site;

before(async () => {
  site = await dev();
});
after(() => site.stop());

/** Waits until a call is suspended. */
async function dormant(mesh, id) {
  for (;;) {
    const status = await mesh.status(id);
    if (status.dormant) return status;
    assert.match(status.state, /waiting|running/, status.error);
    await delay(10);
  }
}

test("an approval, a sleep and a child share one slot", async (t) => {
  const mesh = await open(t, site.url);
  const logged = t.mock.method(console, "error");
  const [seen, keys, caught] = [[], [], []];
  const double = action("double", { input: { n: z.int() } }, ({ n }) => 2 * n);
  const report = action("report", { steps: true }, async function* (_, ctx) {
    yield "begun";
    seen.push(await ctx.step("search", (key) => ({ count: keys.push(key), when: new Date(0), big: 2n ** 60n })));
    yield await ctx.wait("approve", { schema: z.boolean(), prompt: "Go on?" }).catch((error) => {
      caught.push(ctx.cancelled);
      throw error;
    });
    await ctx.sleep("rest", 100);
    yield await ctx.stepCall("child", "double", { n: 4 });
  });
  await mesh.serve(report, double, { slots: 1 });
  const id = await mesh.submit("report");
  const [wait] = (await dormant(mesh, id)).waits;
  assert.deepEqual([wait.name, wait.prompt, wait.schema], ["approve", "Go on?", { type: "boolean" }]);
  assert.deepEqual(await mesh.call("double", { n: 1 }), { output: 2 });
  assert.equal((await mesh.calls({ needsSignal: true }))[0].id, id);
  await fails(mesh.signal(id, "approve", "yes"), "INVALID_ARGUMENT");
  await mesh.signal(id, "approve", false);
  assert.deepEqual(await collect(mesh.attach(id).output("output")), ["begun", false, { output: 8 }]);
  assert.ok(seen.length > 1);
  for (const found of seen) assert.deepEqual(found, { count: 1, when: "1970-01-01T00:00:00.000Z", big: 2n ** 60n });
  assert.deepEqual([keys, caught, logged.mock.callCount()], [[`${id}/search`], [true], 0]);

  const steps = await mesh.steps(id);
  assert.deepEqual(
    steps.map(({ name, kind }) => `${kind} ${name}`),
    ["run search", "wait approve", "sleep rest", "call child"],
  );
  assert.equal((await mesh.status(steps[3].child)).parent, id);
  const ended = (await collect(mesh.attach(id))).filter(({ kind, value }) => kind === "step" && value.ended);
  assert.deepEqual(
    ended.map(({ value }) => value),
    steps,
  );
});

test("concurrent steps write each value once", async (t) => {
  const mesh = await open(t, site.url);
  const together = gate();
  let runs = 0;
  const fan = action("fan", { steps: true, input: { out: writer(z.string()) } }, async ({ out }, ctx) => {
    const part = async (n) => {
      await out.put(`first ${n}`);
      if (++runs === 100) together.open();
      await together.opened;
      void out.put(`second ${n}`);
      return n;
    };
    await out.put("before");
    const parts = await Promise.all(range(100).map((n) => ctx.step(`part ${n}`, () => part(n))));
    await out.put("between");
    // The suspension fails the second before anything awaits it.
    const [first, second] = [ctx.wait("first"), ctx.wait("second")];
    await first;
    await out.put(await second);
    return parts.reduce((sum, n) => sum + n);
  });
  await mesh.serve(fan);
  const id = await mesh.submit("fan");
  await dormant(mesh, id);
  await Promise.all([mesh.signal(id, "first"), mesh.signal(id, "second", "after")]);
  const { out, output } = await mesh.attach(id).result();
  assert.deepEqual([out[0], ...out.slice(-2), output, runs], ["before", "between", "after", 4950, 100]);
  assert.deepEqual(
    out.slice(1, -2).sort(),
    range(100)
      .flatMap((n) => [`first ${n}`, `second ${n}`])
      .sort(),
  );
});

test("a wait does not hold up the steps beside it", async (t) => {
  const mesh = await open(t, site.url);
  const asks = action("asks", { steps: true }, async (_, ctx) => {
    const reply = ctx.wait("reply");
    await ctx.stepCall("notify", "latecomer");
    await ctx.step("answer", () => mesh.signal(ctx.id, "reply", "yes"));
    return reply;
  });
  await mesh.serve(asks);
  const id = await mesh.submit("asks");
  while ((await mesh.status(id)).waits.length === 0) await delay(10);
  await delay(100); // the child's schema comes later than a suspension would
  await mesh.serve(action("latecomer", {}, () => 1));
  assert.deepEqual(await mesh.attach(id).result(), { output: "yes" });
});

test("a retry voids only what the failed step wrote, also for a reader that was cut off", async (t) => {
  const path = await proxy(t, site.url);
  const [mesh, distant] = [await open(t, site.url), await open(t, path.url)];
  const release = gate();
  let runs = 0;
  const input = { out: writer(z.string()), steady: writer(z.string()) };
  const flaky = action("flaky", { steps: true, input }, async ({ out, steady }, ctx) => {
    const write = async (name) => {
      await out.put(`${name} ${++runs}`);
      if (runs !== 2) return;
      await release.opened;
      throw new MeshError("UNAVAILABLE", "not yet");
    };
    await steady.put("begun");
    await ctx.step("a", () => write("a"));
    await ctx.step("b", () => write("b"));
    await steady.put("done");
  });
  await mesh.serve(flaky);
  const id = await mesh.submit("flaky", {}, { retries: 1, backoff: 50 });
  const results = [mesh.attach(id).result(), distant.attach(id).result()];
  const steady = collect(distant.attach(id).output("steady"));
  const reader = distant.attach(id).output("out");
  assert.deepEqual([(await reader.next()).value, (await reader.next()).value], ["a 1", "b 2"]);
  path.down = true;
  path.cut();
  release.open();
  await results[0];
  path.down = false;
  await fails(reader.next(), "ABORTED", /last step/);
  assert.deepEqual(await steady, ["begun", "done"]);
  for (const result of [...results, mesh.attach(id).result()])
    assert.deepEqual(await result, { out: ["a 1", "b 3"], steady: ["begun", "done"] });
  assert.equal((await mesh.status(id)).retried, 1);
});

test("steps run in a live call under the same rules", async (t) => {
  const mesh = await open(t, site.url);
  const logged = t.mock.method(console, "error", () => {});
  const live = action("live", { steps: true }, async (_, ctx) => {
    await ctx.sleep("nap", 10);
    const text = await ctx.step("text", () => "a");
    assert.equal(await ctx.step("nothing", () => {}), undefined);
    await fails(
      ctx.step("text", () => 1),
      "ALREADY_EXISTS",
    );
    await fails(
      ctx.step("outer", () => delay(1).then(() => ctx.sleep("inner", 0))),
      "FAILED_PRECONDITION",
      /cannot be nested/,
    );
    await fails(
      ctx.step("opaque", () => new Map()),
      "INVALID_ARGUMENT",
      /result/,
    );
    await fails(
      ctx.step("broken", () => JSON.parse("")),
      "UNKNOWN",
      /SyntaxError/,
    );
    await fails(ctx.wait("approve"), "FAILED_PRECONDITION", /submit/);
    await fails(ctx.stepCall("nobody", "nobody"), "NOT_FOUND");
    return (await ctx.stepCall("child", "upper", { text })).result;
  });
  await mesh.serve(
    live,
    action("undeclared", {}, (_, ctx) => ctx.sleep("nap", 0)),
  );
  assert.deepEqual(await mesh.call("live"), { output: "A" });
  assert.equal(logged.mock.callCount(), 1);
  await fails(mesh.call("undeclared"), "FAILED_PRECONDITION", /not declared/);
});

test("with no AsyncLocalStorage, a step's function runs alone", async (t) => {
  const mesh = await open(t, site.url, { AsyncLocalStorage: undefined });
  const page = action("page", { steps: true }, async (_, ctx) => {
    await Promise.all([ctx.sleep("a", 1), ctx.sleep("b", 1)]);
    const first = ctx.step("first", () => 1);
    await fails(
      ctx.step("second", () => 2),
      "FAILED_PRECONDITION",
      /AsyncLocalStorage/,
    );
    return (await first) + (await ctx.step("third", () => 3));
  });
  await mesh.serve(page);
  assert.deepEqual(await mesh.attach(await mesh.submit("page")).result(), { output: 4 });
});

test("a call can start later", async (t) => {
  const mesh = await open(t, site.url);
  const at = new Date(Date.now() + 3_600_000);
  for (const options of [{ at }, { after: 3_600_000 }]) {
    const status = await mesh.status(await mesh.submit("upper", { text: "a" }, options));
    assert.ok(status.dormant && Math.abs(status.until - at) < 60_000, status.until);
  }
  await fails(mesh.submit("upper", { text: "a" }, { at: new Date("soon") }), "INVALID_ARGUMENT", /Date/);
});
