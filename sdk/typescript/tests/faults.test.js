import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { action, connect, MeshError } from "actionmesh";
import { WebSocketServer } from "ws";
import { z } from "zod";
import { pack } from "../dist/msgpack.js";
import { fixtures } from "./programs/fixtures.js";
import { collect, dev, fails, gate, open, proxy, range, run, start } from "./site.js";

let site;
let backend;

before(async () => {
  site = await dev();
  backend = await connect(site.url);
  await backend.serve(...fixtures);
});
after(async () => {
  await backend.close();
  await site.stop();
});

function gateway(t, ...flags) {
  const starting = start("gateway", "-s", site.natsURL, "--http", "127.0.0.1:0", ...flags);
  t.after(async () => (await starting).stop("SIGKILL"));
  return starting;
}

test("a lost socket fails live calls, and the next call connects again", async (t) => {
  const path = await proxy(t, site.url);
  const mesh = await open(t, path.url);
  const stream = mesh.stream("count", { to: 1e9 });
  const call = mesh.start("hold", { label: "lost" });
  await Promise.all([stream.next(), call.output("state").next()]);
  path.down = true;
  path.cut();
  await fails(collect(stream), "UNAVAILABLE", /lost/);
  await fails(call.result(), "UNAVAILABLE");
  await assert.rejects(mesh.call("greet", { name: "a" }), { code: "UNAVAILABLE", notStarted: true });
  path.down = false;
  assert.deepEqual(await mesh.call("released", { label: "lost" }), { output: true });
  await mesh.close();
  await fails(mesh.call("greet", { name: "a" }), "UNAVAILABLE", /closed/);
});

test("many calls in an outage share few attempts to connect", async (t) => {
  const path = await proxy(t, site.url);
  const mesh = await open(t, path.url);
  path.down = true;
  path.cut();
  await fails(mesh.actions(), "UNAVAILABLE");
  const dials = path.dials;
  await Promise.all(range(100).map(() => fails(mesh.call("greet", { name: "a" }), "UNAVAILABLE")));
  assert.equal(path.dials, dials + 1);
});

test("a durable call gives each value once, through cuts and a gateway that dies", async (t) => {
  const doomed = await gateway(t);
  const path = await proxy(t, site.url);
  const mesh = await open(t, [doomed.url, path.url]);
  const steps = range(3).map(gate);
  await backend.serve(
    action("stepwise", { output: z.int() }, async function* () {
      for (const n of range(12000)) {
        if (n > 0 && n % 3000 === 0) await steps[n / 3000 - 1].opened;
        yield n;
      }
    }),
  );
  const got = [];
  for await (const n of mesh.attach(await mesh.submit("stepwise")).output("output")) {
    got.push(n);
    if (n === 1000) {
      assert.equal(path.dials, 0);
      await doomed.stop("SIGKILL");
    }
    if (n === 4000 || n === 7000) path.cut();
    if (n % 3000 === 1000) steps[(n - 1000) / 3000]?.open();
  }
  assert.deepEqual(got, range(12000));
  assert.ok(path.dials >= 2);
});

test("a gateway that drains keeps its running calls, while workers and new calls move on", async (t) => {
  const draining = await gateway(t);
  const mesh = await open(t, [draining.url, site.url]);
  const worker = await mesh.serve(action("moves", {}, () => "here"));
  const firstID = worker.id;
  const running = mesh.start("hold", { label: "drains" });
  await running.output("state").next();
  draining.stop("SIGTERM");
  while (worker.id === firstID) await backend.call("greet", { name: "a turn" });
  assert.deepEqual(await mesh.call("moves"), { output: "here" });
  running.cancel();
  assert.deepEqual(await collect(running.output("usage")), [7]);
});

test("a gateway that drains lets the whole result of a handler behind it out", async (t) => {
  const draining = await gateway(t);
  const page = await open(t, [draining.url, site.url]);
  const release = gate();
  const worker = await page.serve(
    action("last", {}, async function* () {
      yield "begun";
      await release.opened;
      yield "x".repeat(8 << 20);
    }),
  );
  const firstID = worker.id;
  const stream = backend.stream("last");
  await stream.next();
  draining.stop("SIGTERM");
  while (worker.id === firstID) await backend.call("greet", { name: "a turn" });
  release.open();
  assert.deepEqual(
    (await collect(stream)).map((text) => text.length),
    [8 << 20],
  );
});

test("a durable call's own UNAVAILABLE is final, and its reader can leave while it waits", async (t) => {
  await backend.serve(
    action("unavailable", {}, () => {
      throw new MeshError("UNAVAILABLE", "the model is down");
    }),
  );
  await fails(backend.attach(await backend.submit("unavailable")).result(), "UNAVAILABLE", /the model is down/);

  const mesh = await open(t, site.url);
  const id = await mesh.submit("hold", { label: "left" });
  const stream = mesh.attach(id).output("state").readable().getReader();
  await stream.read();
  const pending = stream.read();
  await stream.cancel();
  assert.equal((await pending).done, true);
  const waiting = fails(mesh.attach(id).result(), "UNAVAILABLE", /closed/);
  assert.equal((await mesh.status(id)).state, "running");
  await mesh.close();
  await waiting;
});

test("a new attempt never passes for the rest of a stream", async () => {
  const restarts = action("restarts", { idempotent: true, output: z.int() }, async function* (_, ctx) {
    const cancelled = once(ctx.signal, "abort");
    yield ctx.attempt;
    if (ctx.attempt === 1) await cancelled;
  });
  const first = await backend.serve(restarts);
  const call = backend.attach(await backend.submit("restarts"));
  const values = call.output("output");
  assert.equal((await values.next()).value, 1);
  await first.close();
  await backend.serve(restarts);
  await fails(values.next(), "ABORTED");
  assert.deepEqual(await call.result(), { output: [2] });
});

test("a worker cancels its calls when its socket is lost, and registers again", async (t) => {
  const path = await proxy(t, site.url);
  const page = await open(t, path.url);
  const cancelled = gate();
  await page.serve(
    action("tool", { input: { hang: z.boolean() } }, async function* ({ hang }, ctx) {
      ctx.signal.addEventListener("abort", () => cancelled.open(ctx.signal.reason.code));
      yield "here";
      if (hang) await cancelled.opened;
    }),
  );
  const stream = backend.stream("tool", { hang: true });
  await stream.next();
  path.cut();
  await fails(stream.next(), "UNAVAILABLE");
  assert.equal(await cancelled.opened, "UNAVAILABLE");
  assert.deepEqual(await backend.call("tool", { hang: false }, { waitForWorker: true }), { output: ["here"] });
});

test("a credential is renewed before it expires, for calls and for workers", async (t) => {
  const folder = mkdtempSync(join(tmpdir(), "actionmesh-"));
  t.after(() => rmSync(folder, { recursive: true }));
  const key = join(folder, "key.pem");
  const { url } = await gateway(t, `--trust=${run("auth", "keygen", key)}`);
  const mint = (ttl) =>
    run(
      "auth",
      "token",
      "--key",
      key,
      "--subject",
      "page",
      "--actions",
      "hold,whoami",
      "--serve",
      "whoami",
      "--ttl",
      ttl,
    );
  await fails(connect(url, { credential: "wrong" }), "UNAUTHENTICATED");
  await fails(connect(url, { credential: () => Promise.reject(new Error("offline")) }), "UNAVAILABLE", /offline/);

  const [long, short] = [mint("1h"), mint("6s")];
  const tokens = [short, long];
  const [fixed, caller, server] = await Promise.all(
    [short, [...tokens], [...tokens]].map((given) =>
      open(t, url, { credential: Array.isArray(given) ? () => given.shift() : given }),
    ),
  );
  const whoami = action("whoami", {}, (_, ctx) => ctx.identity.subject);
  await fails(server.serve(fixtures[0]), "PERMISSION_DENIED");
  const logged = t.mock.method(console, "error", () => {});
  const [doomed] = await Promise.all([fixed.serve(whoami), server.serve(whoami)]);
  const outlasting = caller.start("hold", { label: "outlasts" });
  await outlasting.output("state").next();

  await fails(doomed.wait(), "UNAUTHENTICATED", /expired/);
  assert.equal(logged.mock.callCount(), 1);
  assert.deepEqual(await caller.call("whoami"), { output: "page" });
  outlasting.cancel();
  assert.deepEqual(await collect(outlasting.output("usage")), [7]);
});

test("a socket that falls silent, or sends nonsense, counts as lost", async (t) => {
  const server = new WebSocketServer({ port: 0, host: "127.0.0.1" });
  t.after(() => server.close());
  await once(server, "listening");
  server.on("connection", (socket) => socket.send(pack([48, 0, 1, "{}"])));
  t.mock.timers.enable({ apis: ["setInterval"] });
  const silence = () => t.mock.timers.tick(45000);
  const nonsense = (socket) => socket.send(new Uint8Array([0xdd, 0xff, 0xff, 0xff, 0xff]));
  for (const [fault, reason] of [
    [silence, /does not answer/],
    [nonsense, /cannot be read/],
  ]) {
    const [[socket], mesh] = await Promise.all([
      once(server, "connection"),
      open(t, `http://127.0.0.1:${server.address().port}`),
    ]);
    const call = mesh.call("greet");
    await once(socket, "message");
    fault(socket);
    await fails(call, "UNAVAILABLE", reason);
  }
});
