// Serves the action until it is told to stop. Run it more than once to get a pool.

import { once } from "node:events";
import { connect } from "actionmesh";
import { words } from "./words.js";

const stopped = Promise.race([once(process, "SIGINT"), once(process, "SIGTERM")]);
const mesh = await connect(process.env.GATEWAY_URL ?? "http://127.0.0.1:8080");
const worker = await mesh.serve(words, { slots: 8 });
console.log(`worker ${worker.id} is ready`);

await Promise.race([stopped, worker.wait()]);
await worker.drain(); // the calls that are running finish
await mesh.close();
