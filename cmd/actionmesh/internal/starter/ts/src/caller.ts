// Calls the action with its arguments, and prints each word as it comes.

import { connect } from "actionmesh";

const mesh = await connect(process.env.GATEWAY_URL ?? "http://127.0.0.1:8080");
try {
  for await (const word of mesh.stream("words", { text: process.argv.slice(2).join(" ") })) console.log(word);
} finally {
  await mesh.close();
}
