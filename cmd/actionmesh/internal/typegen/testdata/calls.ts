import { connect } from "actionmesh";
import type { Actions } from "./actions.js";

const mesh = await connect<Actions>("http://127.0.0.1:8080");
const messages = [{ role: "user" as const, content: "hi", reply_to: null }];

const answer = await mesh.call("chat", { messages, "max-tokens": 2n ** 60n, audio: [new Uint8Array(1)] });
answer.text.join("").repeat(answer.cost);
for await (const text of mesh.stream("chat", { messages })) text.trim();
for await (const cost of mesh.stream("chat", { messages }, { port: "cost" })) cost.toFixed();
for await (const text of mesh.attach<"chat">(await mesh.submit("chat", { messages })).output("text")) text.trim();
await mesh.call("9-odd");
const call = mesh.start("chat", { messages });
await call.input("audio").put(new Uint8Array(1));

await mesh.call("chta", { messages }); // wrong
await mesh.call("chat"); // wrong
await mesh.call("chat", { messages, secret: "x" }); // wrong
await mesh.call("chat", { messages: [{ role: "robot", content: "hi" }] }); // wrong
await mesh.submit("chat", { messages, "max-tokens": "2" }); // wrong
answer.tokens.toFixed(); // wrong
for await (const text of mesh.stream("chat", { messages })) text.toFixed(); // wrong
await call.input("audio").put("text"); // wrong
call.output("txt"); // wrong
