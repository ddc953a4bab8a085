// The actions of sdk/testdata/behaviours.json, for Node and for browsers.

import { action, bytes, int64, MeshError, reader, writer } from "actionmesh";
import { z } from "zod";

const cancellations = new Map();

function cancellationOf(label) {
  if (!cancellations.has(label)) {
    let note;
    const noted = new Promise((resolve) => {
      note = resolve;
    });
    cancellations.set(label, { note, noted });
  }
  return cancellations.get(label);
}

const surroundings = z.object({ tenant: z.string(), has_deadline: z.boolean(), attempt: z.int() });

export const fixtures = [
  action(
    "greet",
    {
      description: "Greets someone.",
      idempotent: true,
      input: z.object({ name: z.string(), times: z.int().default(1) }),
      output: z.object({ greeting: z.string(), length: z.int() }),
    },
    ({ name, times }) => ({ greeting: `hello ${name}`.repeat(times), length: new TextEncoder().encode(name).length }),
  ),
  action(
    "count",
    { input: z.object({ to: z.int(), cut: z.boolean().optional() }), output: z.int() },
    function* ({ to, cut }) {
      for (let n = 0; n < to; n++) yield n;
      if (cut) throw new MeshError("DATA_LOSS", "the count was cut");
    },
  ),
  action("relay", { input: { input: reader(bytes()) }, output: bytes() }, async function* ({ input }) {
    yield* input;
  }),
  action(
    "total",
    { input: { numbers: reader(int64()), running: writer(int64()), scale: z.int().default(1) }, output: int64() },
    async ({ numbers, running, scale }) => {
      let sum = 0n;
      for await (const number of numbers) {
        sum += number * BigInt(scale);
        await running.put(sum);
      }
      return sum;
    },
  ),
  action("refuse", {}, () => {
    throw new MeshError("RESOURCE_EXHAUSTED", "over quota", { details: { retry_after: 3 } });
  }),
  action(
    "hold",
    { input: { label: z.string(), state: writer(z.string()) }, output: { usage: z.int() } },
    async ({ label, state }, ctx) => {
      const cancelled = new Promise((resolve) => ctx.signal.addEventListener("abort", resolve));
      await state.put("holding");
      await cancelled;
      cancellationOf(label).note(true);
      return { usage: 7 };
    },
  ),
  action("released", { input: { label: z.string() }, output: z.boolean() }, ({ label }) => cancellationOf(label).noted),
  action("narrate", {}, (_, ctx) => {
    ctx.log.warn("once upon a time");
    ctx.progress(1, 2, "halfway");
  }),
  action("inspect", { output: surroundings }, (_, ctx) => ({
    tenant: ctx.headers["x-a11-tenant"] ?? "",
    has_deadline: ctx.deadline !== undefined,
    attempt: ctx.attempt,
  })),
  action("nest", { output: surroundings }, async (_, ctx) => {
    await ctx.call("narrate");
    return ctx.call("inspect");
  }),
];
