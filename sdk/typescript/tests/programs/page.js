// The table's two programs in a page. Each message from the test is a gateway's URL, a space, and a step or "serve".

import { connect } from "actionmesh";
import { fixtures } from "./fixtures.js";
import { Runner } from "./runner.js";

const runners = new Map();

async function answer(message) {
  const [url] = message.split(" ", 1);
  const step = message.slice(url.length + 1);
  if (!runners.has(url)) runners.set(url, new Runner(await connect(url)));
  const runner = runners.get(url);
  if (step !== "serve") return runner.run(step);
  await runner.mesh.serve(...fixtures);
  return "the worker is ready";
}

const test = new WebSocket(`ws://${location.host}/test`);
test.onmessage = async ({ data }) => test.send(await answer(data).catch(String));
