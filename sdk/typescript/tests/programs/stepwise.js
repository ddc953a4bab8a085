// Serves an action that prints each step that it runs. With STALL set, its third never ends.

import { action, connect } from "actionmesh";
import { z } from "zod";

async function square(n) {
  console.log(`running ${n}`);
  if (n === 2 && process.env.STALL) await new Promise(() => {});
  return n * n;
}

const mesh = await connect(process.argv[2]);
await mesh.serve(
  action("squares", { steps: true, output: z.int() }, async function* (_, ctx) {
    for (let n = 0; n < 4; n++) yield await ctx.step(`square ${n}`, () => square(n));
  }),
);
console.log("the worker is ready");
