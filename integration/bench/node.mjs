// The caller and the worker of node.go. Each answers the lines of its input, and ends with that.

import { once } from "node:events";
import { createRequire } from "node:module";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { promisify } from "node:util";
import { action, connect, int64 } from "../../sdk/typescript/dist/node.js";

const [role, gatewayURL, peers] = process.argv.slice(2);
const grpc = createRequire(join(peers, "index.js"))("@grpc/grpc-js");
const mesh = await connect(gatewayURL);

const SIZE = 32;
const FILLER = "x".repeat(SIZE - 8);
const STREAM = "/bench.Bench/Stream";

// A BytesValue or a StringValue of under 128 bytes. Code that protoc generates does more.
function toProtobuf(text) {
  const message = Buffer.allocUnsafe(2 + Buffer.byteLength(text));
  message[0] = 10;
  message[1] = message.write(text, 2);
  return message;
}
const bytesOf = (message) => message.subarray(2);
const textOf = (message) => message.toString("utf8", 2);

const token = (n) => FILLER + (10_000_000 + (n % 1_000_000));

/** Is the same work for every contender. */
function* tokens(milliseconds) {
  const end = Date.now() + milliseconds;
  for (let n = 0; n % 64 !== 0 || Date.now() < end; n++) yield token(n);
}

async function serve() {
  const textTokens = action("node_tokens", { input: { span: int64() } }, function* ({ span }) {
    yield* tokens(Number(span));
  });
  await mesh.serve(textTokens);
  const server = new grpc.Server();
  const method = { path: STREAM, responseStream: true, requestDeserialize: textOf, responseSerialize: toProtobuf };
  server.addService(
    { stream: method },
    {
      async stream(call) {
        for (const value of tokens(Number(call.request))) if (!call.write(value)) await once(call, "drain");
        call.end();
      },
    },
  );
  const port = await promisify(server.bindAsync).call(server, "127.0.0.1:0", grpc.ServerCredentials.createInsecure());
  return () => `127.0.0.1:${port}`;
}

const clients = new Map();

/** It listens for events, which is the quickest way to read a stream of grpc-js. */
async function grpcStream(address, request, decode, take) {
  if (!clients.has(address)) clients.set(address, new grpc.Client(address, grpc.credentials.createInsecure()));
  await once(clients.get(address).makeServerStreamRequest(STREAM, toProtobuf, decode, request).on("data", take), "end");
}

async function meshStream(name, inputs, take) {
  for await (const value of mesh.stream(name, inputs)) take(value);
}

/** The order of payload.go. */
const order = (span) => ({ size: SIZE, span: span * 1e6, count: 0, every: 0 });

const streams = {
  grpcText: (span, take, address) => grpcStream(address, String(span), textOf, take),
  meshText: (span, take) => meshStream("node_tokens", { span }, take),
  grpcBytes: (span, take, address) => grpcStream(address, JSON.stringify(order(span)), bytesOf, take),
  meshBytes: (span, take) => meshStream("stream_bytes", { order: order(span) }, take),
};

/** Returns the tokens a second of one stream, and checks each token. */
async function measure(line) {
  const [name, span, address] = line.split(" ");
  let count = 0;
  let first;
  const isRight = (value) => {
    if (typeof value === "string") return value === token(count);
    first ??= value.slice();
    for (let i = 8; i < SIZE; i++) if (value[i] !== first[i]) return false;
    return value.length === SIZE && (value[0] | (value[1] << 8) | (value[2] << 16) | (value[3] << 24)) === count;
  };
  const began = performance.now();
  const take = (value) => {
    if (!isRight(value)) throw new Error(`token ${count} has changed`);
    count++;
  };
  await streams[name](Number(span), take, address);
  return (count * 1000) / (performance.now() - began);
}

const answer = role === "worker" ? await serve() : measure;
for await (const line of createInterface({ input: process.stdin })) console.log(await answer(line));
process.exit();
