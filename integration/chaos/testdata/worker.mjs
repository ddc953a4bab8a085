// Serves "chain" and "once" as the Go worker does. The arguments are a gateway's URL and the journal.

import { createHash, randomBytes } from "node:crypto";
import { openSync, writeSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { action, bytes, connect, reader, writer } from "actionmesh";
import { z } from "zod";

const [url, journalPath] = process.argv.slice(-2);
const journal = openSync(journalPath, "a");

const chain = action(
  "chain",
  { resumable: true, input: z.object({ length: z.int() }), output: z.string() },
  async function* ({ length }, ctx) {
    const links = [...(await ctx.delivered())];
    while (links.length < length) {
      const digest = links.length ? createHash("sha256").update(links.join("")).digest() : randomBytes(8);
      links.push(digest.toString("hex", 0, 8));
      yield links.at(-1);
      await sleep(20);
    }
  },
);

const once = action(
  "once",
  { input: { number: z.int(), input: reader(bytes()), echo: writer(bytes()) }, output: z.int() },
  async ({ number, input, echo }) => {
    writeSync(journal, `${number}\n`);
    let count = 0;
    for await (const value of input) {
      await echo.put(value);
      count++;
    }
    return count;
  },
);

const mesh = await connect(url);
const worker = await mesh.serve(chain, once, { slots: 4 });
process.on("SIGTERM", () => worker.drain(1000).finally(() => process.exit()));
console.log("the worker is ready");
