// Real meshes for the tests, from the binary in ACTIONMESH_BINARY or on PATH.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import net from "node:net";
import { createInterface } from "node:readline";
import { connect, MeshError } from "actionmesh";

const binary = process.env.ACTIONMESH_BINARY ?? "actionmesh";

export function run(...args) {
  return execFileSync(binary, args, { encoding: "utf8" }).trim();
}

/** Starts a command that has a gateway, and returns it with the addresses that it has printed. */
export async function start(...args) {
  const child = spawn(binary, args, { stdio: ["ignore", "pipe", "ignore"] });
  const exited = once(child, "exit");
  const stop = (signal) => {
    child.kill(signal);
    return exited;
  };
  let printed = "";
  for await (const line of createInterface({ input: child.stdout })) {
    printed += `${line}\n`;
    const [url, natsURL] = [/gateway is at (\S+)\/;/, /(nats:\S+\d)/].map((pattern) => pattern.exec(printed)?.[1]);
    if (url && (natsURL || args[0] !== "dev")) return { url, natsURL, stop };
  }
  throw new Error(`${args[0]} has ended: ${printed}`);
}

export function dev(...flags) {
  return start("dev", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", ...flags);
}

/** Returns a mesh that closes with the test. */
export async function open(t, url, options) {
  const mesh = await connect(url, options);
  t.after(() => mesh.close());
  return mesh;
}

/** Returns a proxy in front of url, whose connections can be cut. While it is down, it refuses new ones. */
export async function proxy(t, url) {
  const sockets = new Set();
  const state = { down: false, dials: 0 };
  const server = net.createServer((client) => {
    state.dials++;
    if (state.down) return client.destroy();
    const gateway = net.connect(new URL(url).port, "127.0.0.1");
    for (const [from, to] of [
      [client, gateway],
      [gateway, client],
    ]) {
      sockets.add(from);
      from
        .setNoDelay()
        .on("error", () => {})
        .on("close", () => to.destroy())
        .pipe(to);
    }
  });
  state.cut = () => {
    for (const socket of sockets) socket.destroy();
  };
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => {
    server.close();
    state.cut();
  });
  state.url = `http://127.0.0.1:${server.address().port}`;
  return state;
}

export function fails(promise, code, message = /./) {
  return assert.rejects(promise, (error) => {
    assert.ok(error instanceof MeshError, error);
    assert.equal(error.code, code, error.message);
    assert.match(error.message, message);
    return true;
  });
}

export async function collect(values, into = []) {
  for await (const value of values) into.push(value);
  return into;
}

export function gate() {
  let open;
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  return { open, opened };
}

export const range = (count) => Array.from({ length: count }, (_, n) => n);

/** Returns a seeded source of integers below a bound. */
export function random(seed) {
  let state = seed;
  return (bound) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * bound);
  };
}
