// The snippets of docs/reference/typescript.md. The test writes actions.ts beside this file.

import { action, bytes, connect, type Mesh, MeshError, reader, writer } from "actionmesh";
import { z } from "zod";
import type { Actions } from "./actions.js";

export async function run(url: string): Promise<void> {
  const mesh = await connect(url);
  console.log(await mesh.call("upper", { text: "hello" }, { timeout: 5000 }));
  for await (const n of mesh.stream("tick", { count: 3 })) console.log(n);

  try {
    await mesh.call("nobody");
  } catch (error) {
    if (error instanceof MeshError) console.log(error.code, error.notStarted);
  }

  await serveAndCall(mesh);
  await bothWays(mesh);
  await typed(url);
  await inSteps(mesh);
  await resumable(mesh);
  await mesh.close();
}

async function serveAndCall(mesh: Mesh): Promise<void> {
  const words = action(
    "words",
    { description: "Streams the words of a text.", input: z.object({ text: z.string() }), output: z.string() },
    async function* ({ text }) {
      yield* text.split(" ");
    },
  );
  const worker = await mesh.serve(words, { slots: 8 });

  const id = await mesh.submit("words", { text: "kept safe" }, { key: "story-1" });
  for await (const word of mesh.attach(id).output("output")) console.log(word);
  await worker.drain();
}

async function bothWays(mesh: Mesh): Promise<void> {
  const listen = action(
    "listen",
    { input: { audio: reader(bytes("audio/wav")), heard: writer(z.string()) }, output: { frames: z.int() } },
    async ({ audio, heard }) => {
      let frames = 0;
      for await (const frame of audio) {
        frames++;
        await heard.put(`${frame.length} bytes`);
      }
      return { frames };
    },
  );
  await mesh.serve(listen);

  const call = mesh.start("listen");
  await call.input("audio").put(new Uint8Array(320));
  console.log((await call.output("heard").next()).value);
  console.log(await call.result());
}

async function inSteps(mesh: Mesh): Promise<void> {
  const publish = action("publish", { steps: true, input: { topic: z.string() } }, async ({ topic }, ctx) => {
    const draft = await ctx.step("write", () => `all about ${topic}`);
    const approved = await ctx.wait("approve", { schema: z.boolean(), prompt: `Publish ${draft}?` });
    if (!approved) return "rejected";
    await ctx.sleep("cool-off", 100);
    const { result } = await ctx.stepCall("shout", "upper", { text: draft });
    return result;
  });
  await mesh.serve(publish);

  const id = await mesh.submit("publish", { topic: "tides" });
  await mesh.signal(id, "approve", true);
  console.log(await mesh.attach(id).result());
}

async function resumable(mesh: Mesh): Promise<void> {
  const recite = action("recite", { resumable: true, input: { text: z.string() } }, async function* ({ text }, ctx) {
    const said = await ctx.delivered<string>();
    yield* text.split(" ").slice(said.length);
  });
  await mesh.serve(recite);
  console.log(await mesh.call("recite", { text: "a b" }));
}

async function typed(url: string): Promise<void> {
  const mesh = await connect<Actions>(url);
  const { result } = await mesh.call("upper", { text: "checked" });
  console.log(result.toLowerCase());
  await mesh.close();
}

// @ts-expect-error: the handler is given what the schema says
action("wrong", { input: z.object({ n: z.number() }) }, ({ n }) => n.length);
// @ts-expect-error: the handler gives what the schema says
action("wrong", { output: z.number() }, () => "one");
// @ts-expect-error: so does a generator
action("wrong", { output: z.number() }, async function* () {
  yield "one";
});
// @ts-expect-error: so does a writer
action("wrong", { input: { out: writer(z.number()) } }, ({ out }) => out.put("one"));
