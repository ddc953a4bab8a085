import assert from "node:assert/strict";
import { once } from "node:events";
import { after, before, test } from "node:test";
import { action } from "actionmesh";
import { z } from "zod";
import { collect, dev, fails, gate, open } from "./site.js";

let site;

before(async () => {
  site = await dev();
});
after(() => site.stop());

test("every kind of call is steered", async (t) => {
  const mesh = await open(t, site.url);
  await mesh.serve(
    action("standing", {}, (_, ctx) => `${ctx.priority} ${ctx.tenant}`),
    action("inherits", {}, async (_, ctx) => [
      await ctx.call("standing"),
      await ctx.call("standing", {}, { priority: 5 }),
    ]),
  );
  const options = { priority: 2, tenant: "acme", weight: 4, affinity: "chat" };
  const steered = { output: "2 acme" };
  assert.deepEqual(await mesh.call("standing"), { output: "3 " });
  assert.deepEqual(await mesh.call("standing", {}, options), steered);
  assert.deepEqual(await collect(mesh.stream("standing", {}, options)), ["2 acme"]);
  assert.deepEqual(await mesh.start("standing", {}, options).result(), steered);
  assert.deepEqual(await mesh.call("inherits", {}, options), { output: [steered, { output: "5 acme" }] });
  const id = await mesh.submit("standing", {}, options);
  assert.deepEqual(await mesh.attach(id).result(), steered);
  const { priority, tenant, version } = await mesh.status(id);
  assert.deepEqual([priority, tenant, version], [2, "acme", ""]);
  await fails(mesh.call("standing", {}, { priority: 6 }), "INVALID_ARGUMENT", /priority/);
});

test("a reserved slot is for urgent calls", async (t) => {
  const mesh = await open(t, site.url);
  const running = gate();
  const occupy = action("occupy", { input: { forever: z.boolean().optional() } }, async ({ forever }, ctx) => {
    running.open();
    if (forever) await once(ctx.signal, "abort");
  });
  await mesh.serve(occupy, { slots: 2, reservedSlots: 1 });
  mesh.start("occupy", { forever: true });
  await running.opened;
  await fails(mesh.call("occupy", {}, { timeout: 200 }), "DEADLINE_EXCEEDED");
  assert.deepEqual(await mesh.call("occupy", {}, { priority: 1, timeout: 20_000 }), {});
});

test("each version is called with its own schema", async (t) => {
  const [backend, mesh] = [await open(t, site.url), await open(t, site.url)];
  const text = z.string();
  await backend.serve(
    action("render", { version: "v1", input: { text }, output: { old: text } }, ({ text }) => ({ old: text })),
  );
  await backend.serve(
    action("render", { version: "v2", input: { text, times: z.int().default(1) } }, ({ text, times }) =>
      text.repeat(times),
    ),
  );
  for (let round = 0; round < 2; round++) {
    assert.deepEqual(await mesh.call("render", { text: "a" }, { version: "v1" }), { old: "a" });
    assert.deepEqual(await mesh.call("render", { text: "a" }, { version: "v2" }), { output: "a" });
  }
  for (let round = 0; round < 5; round++) {
    await mesh.describe("render");
    assert.deepEqual(await mesh.call("render", { text: "a", times: 2 }), { output: "aa" });
  }
  await fails(mesh.call("render", { text: "a", times: 2 }, { version: "v1" }), "FAILED_PRECONDITION", /times/);
  await fails(mesh.call("render", { text: "a" }, { version: "v3" }), "NOT_FOUND", /v3/);
  const { version, attempt } = await mesh.cancel(await mesh.submit("render", { text: "a" }, { version: "v3" }));
  assert.deepEqual([version, attempt], ["v3", 0]);
});
