import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { type TestContext, test } from "node:test";
import { connect, type Mesh } from "actionmesh";
import { words } from "./words.js";

/** Starts a real broker and gateway, which stop with the test. */
async function startMesh(t: TestContext): Promise<Mesh> {
  const binary = process.env.ACTIONMESH_BINARY ?? "actionmesh";
  const dev = spawn(binary, ["dev", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"]);
  for await (const line of createInterface({ input: dev.stdout })) {
    const url = /gateway is at (\S+)\/;/.exec(line)?.[1];
    if (!url) continue;
    const mesh = await connect(url);
    t.after(async () => {
      await mesh.close();
      dev.kill();
    });
    return mesh;
  }
  throw new Error(`${binary} dev did not start`);
}

test("words streams each word", async (t) => {
  const mesh = await startMesh(t);
  await mesh.serve(words);
  assert.deepEqual(await mesh.call("words", { text: "one two" }), { output: ["one", "two"] });
});
