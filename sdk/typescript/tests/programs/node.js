// The table's two programs. The arguments are "fixtures" or "runner", and the URL of a gateway.

import { createInterface } from "node:readline";
import { connect } from "actionmesh";
import { Runner } from "./runner.js";

const [role, url] = process.argv.slice(2);
const mesh = await connect(url);
if (role === "fixtures") {
  const { fixtures } = await import("./fixtures.js");
  await mesh.serve(...fixtures);
  console.log("the worker is ready");
} else {
  const runner = new Runner(mesh);
  for await (const line of createInterface({ input: process.stdin })) console.log(await runner.run(line));
  await mesh.close();
}
