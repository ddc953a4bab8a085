// Drives the gateway with the official client, which finds it in OPENAI_BASE_URL.
import assert from "node:assert/strict";
import OpenAI from "openai";

const client = new OpenAI({ maxRetries: 0 });
const request = (content, more) => ({ model: "llama", messages: [{ role: "user", content }], ...more });
const ask = (content, more) => client.chat.completions.create(request(content, more));

const models = await Array.fromAsync(client.models.list(), (model) => model.id);
assert.deepEqual(models, ["llama", "vectors"]);

const counted = { stream_options: { include_usage: true } };
const gathered = (content) => client.chat.completions.stream(request(content, counted)).finalChatCompletion();
for (const complete of [ask, gathered]) {
  const whole = await complete("Hi");
  assert.equal(whole.choices[0].message.content, 'Grüß "dich"\n');
  assert.equal(whole.usage.total_tokens, 12);

  const [choice] = (await complete("tools")).choices;
  const calls = choice.message.tool_calls.map((call) => `${call.id} ${call.function.name} ${call.function.arguments}`);
  assert.deepEqual(calls, ['a weather {"city":"Oslo"}', "b time {}"]);
  assert.equal(choice.finish_reason, "tool_calls");
}

const vectors = await client.embeddings.create({ model: "vectors", input: ["a", "b"] });
assert.deepEqual([...vectors.data[0].embedding, ...vectors.data[1].embedding], [0.5, -2, 3, 4]);

await assert.rejects(Array.fromAsync(await ask("cut", { stream: true })), /no finish reason/);
await assert.rejects(ask("busy", { stream: true }), OpenAI.RateLimitError);
await assert.rejects(ask("Hi", { model: "absent" }), { status: 404, code: "model_not_found" });
