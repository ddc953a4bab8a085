// Drives the MCP door with the TypeScript SDK.
// Arguments: "http" URL KEY, or "stdio" PROGRAM ARGUMENTS...
import assert from "node:assert/strict";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ToolListChangedNotificationSchema } from "@modelcontextprotocol/sdk/types.js";

const [kind, target, ...rest] = process.argv.slice(2);
const listening = Promise.withResolvers();
const changed = Promise.withResolvers();

function transport() {
  if (kind === "stdio") {
    listening.resolve();
    return new StdioClientTransport({ command: target, args: rest });
  }
  return new StreamableHTTPClientTransport(new URL(target), {
    requestInit: { headers: { Authorization: `Bearer ${rest[0]}` } },
    async fetch(url, init) {
      const response = await fetch(url, init);
      if (init.method === "GET") listening.resolve();
      return response;
    },
  });
}

const client = new Client({ name: "test", version: "1" });
client.setNotificationHandler(ToolListChangedNotificationSchema, changed.resolve);
await client.connect(transport());
const call = (name, args = {}, options) => client.callTool({ name, arguments: args }, undefined, options);
const names = async () => (await client.listTools()).tools.map((tool) => tool.name);

// Once it has listed the tools, the SDK checks each result against its output schema.
assert.ok((await names()).includes("task_result"));
assert.deepEqual((await call("upper", { text: "héllo" })).structuredContent, { result: "HÉLLO" });
assert.deepEqual((await call("wordcount", { lines: ["a b"] })).structuredContent, { progress: [], counts: { lines: 1, words: 2 } });
assert.deepEqual((await call("test_simple_text")).content, [{ type: "text", text: "Some text." }]);
assert.equal((await call("test_image_content")).content[0].mimeType, "image/png");
assert.match((await call("upper", { text: 1 })).content[0].text, /^INVALID_ARGUMENT: .*"text"/);
await assert.rejects(call("unknown"), { code: -32602 });

const { task_id } = (await call("tick", { count: 2, every: "1ms" })).structuredContent;
assert.deepEqual((await call("task_result", { task_id })).structuredContent, { ticks: [1, 2] });

// The first report of progress cancels the call.
const abort = new AbortController();
await assert.rejects(call("stuck", {}, { signal: abort.signal, onprogress: () => abort.abort("enough") }), /enough/);

// The test adds this tool when it has seen the handler cancelled.
await listening.promise;
console.log("listening");
await changed.promise;
assert.ok((await names()).includes("late"));
await client.close();
