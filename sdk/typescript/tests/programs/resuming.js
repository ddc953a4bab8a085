// Serves resumable actions. Each writes as many values as MOST says, and then waits to be stopped.

import assert from "node:assert/strict";
import { once } from "node:events";
import { action, bytes, connect, writer } from "actionmesh";
import { z } from "zod";

const most = Number(process.env.MOST);
const upTo = (length, value) => Array.from({ length }, (_, n) => value(n));
const word = (n) => ({ n });
const mark = (n) => Uint8Array.of(n % 256);

async function stall({ signal }) {
  if (!signal.aborted) await once(signal, "abort");
  signal.throwIfAborted();
}

const input = { to: z.int(), words: writer(z.object({ n: z.int() })), marks: writer(bytes()) };
const recite = action("recite", { resumable: true, input, output: z.int() }, async ({ to, words, marks }, ctx) => {
  const [said, marked] = await Promise.all([ctx.delivered("words"), ctx.delivered("marks")]);
  assert.deepEqual(said, upTo(said.length, word));
  assert.deepEqual(
    marked.map((value) => Uint8Array.from(value)),
    upTo(marked.length, mark),
  );
  for (let n = Math.min(said.length, marked.length); n < to; n++) {
    if (n === said.length + most) await stall(ctx);
    if (n >= said.length) await words.put(word(n));
    if (n >= marked.length) await marks.put(mark(n));
  }
  return said.length;
});

const counting = { resumable: true, input: { to: z.int() }, output: z.int() };

const tally = action("tally", counting, async function* ({ to }, ctx) {
  const start = ((await ctx.delivered()).at(-1) ?? -1) + 1;
  for (let n = start; n < to; n++) {
    if (n === start + most) await stall(ctx);
    yield n;
  }
});

const forgetful = action("forgetful", counting, async function* (_, ctx) {
  yield 0;
  await stall(ctx);
});

const mesh = await connect(process.argv[2]);
const worker = await mesh.serve(recite, tally, forgetful);
process.once("SIGTERM", () => worker.drain().then(() => mesh.close()));
console.log("the worker is ready");
