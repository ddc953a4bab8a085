// Drives two replicas of the gateway with the TypeScript A2A SDK, over both bindings.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { SendMessageRequest, TaskState } from "@a2a-js/sdk";
import { ClientFactory, JsonRpcTransportFactory, RestTransportFactory } from "@a2a-js/sdk/client";

const [firstURL, secondURL, key, grant] = process.argv.slice(2);

function fetchImpl(url, init = {}) {
  const headers = new Headers(init.headers);
  headers.set("Authorization", `Bearer ${key}`);
  return fetch(url, { ...init, headers });
}

function request(skill, data, fields = {}, configuration) {
  const message = { messageId: randomUUID(), role: "ROLE_USER", metadata: { skill }, parts: [{ data }], ...fields };
  return SendMessageRequest.fromJSON({ message, configuration });
}

const values = (parts) => parts.map((part) => part.content.value);

async function payloads(stream) {
  const all = [];
  for await (const event of stream) all.push(event.payload);
  return all;
}

for (const transport of [new JsonRpcTransportFactory({ fetchImpl }), new RestTransportFactory({ fetchImpl })]) {
  // The card is fetched with no key, and the extended one with it.
  const factory = new ClientFactory({ transports: [transport] });
  const [client, other] = await Promise.all([firstURL, secondURL].map((url) => factory.createFromUrl(url)));
  const card = await client.getAgentCard();
  assert.equal(card.skills.find((skill) => skill.id === "upper").description, "Turns text into upper case.");

  const done = await client.sendMessage(request("upper", { text: "héllo" }));
  assert.equal(done.status.state, TaskState.TASK_STATE_COMPLETED);
  assert.deepEqual(values(done.artifacts[0].parts), ["HÉLLO"]);
  assert.deepEqual((await other.getTask({ id: done.id })).artifacts, done.artifacts);
  assert.equal((await other.listTasks({ contextId: done.contextId, status: 0 })).tasks[0].id, done.id);
  await assert.rejects(client.sendMessage(request("upper", { txt: "x" })), /txt/);
  await assert.rejects(client.getTask({ id: "nope" }), { name: /TaskNotFound/ });
  await assert.rejects(client.cancelTask({ id: done.id }), { name: /TaskNotCancelable/ });

  const ticks = await payloads(client.sendMessageStream(request("tick", { count: 1000, every: "0s" })));
  assert.equal(ticks[0].$case, "task");
  assert.deepEqual(
    ticks.filter((p) => p.$case === "artifactUpdate").flatMap((p) => values(p.value.artifact.parts)),
    Array.from({ length: 1000 }, (_, i) => i + 1),
  );
  assert.equal(ticks.at(-1).value.status.state, TaskState.TASK_STATE_COMPLETED);

  const [progress, failure] = (await payloads(client.sendMessageStream(request("report", {})))).slice(-2).map((p) => p.value.status);
  assert.deepEqual([progress.state, values(progress.message.parts)], [TaskState.TASK_STATE_WORKING, ["half way"]]);
  assert.deepEqual([failure.state, values(failure.message.parts)[0]], [TaskState.TASK_STATE_FAILED, "FAILED_PRECONDITION: out of paper"]);

  const long = await client.sendMessage(request("sleep", { duration: "1h" }, {}, { returnImmediately: true }));
  const watched = other.resubscribeTask({ id: long.id });
  assert.equal((await watched.next()).value.payload.value.id, long.id);
  assert.equal((await other.cancelTask({ id: long.id })).status.state, TaskState.TASK_STATE_CANCELED);
  assert.equal((await payloads(watched)).at(-1).value.status.state, TaskState.TASK_STATE_CANCELED);

  const [clerk, sameClerk] = await Promise.all([firstURL, secondURL].map((url) => factory.createFromUrl(`${url}/agents/clerk/`)));
  assert.deepEqual((await clerk.getAgentCard()).capabilities.extensions[0].params.tools_used, ["grep"]);
  const paused = (await payloads(clerk.sendMessageStream(request("fetch", { paths: ["a"] })))).at(-1).value;
  assert.equal(paused.status.state, TaskState.TASK_STATE_AUTH_REQUIRED);
  const { id, reason } = values(paused.status.message.parts)[1];
  assert.equal(reason, "to read a");
  const fetched = await sameClerk.sendMessage(request(undefined, { id, grant }, { taskId: paused.taskId }));
  assert.deepEqual([fetched.status.state, values(fetched.artifacts[0].parts)], [TaskState.TASK_STATE_COMPLETED, ["file a"]]);

  console.log(transport.protocolName, "passed");
}
