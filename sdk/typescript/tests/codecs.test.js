import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { parseJSON, stringifyJSON } from "../dist/json.js";
import { pack, unpack } from "../dist/msgpack.js";
import { codecOf } from "../dist/values.js";
import { random, range } from "./site.js";

const fromHex = (hex) => new Uint8Array(Buffer.from(hex, "hex"));

function withBytes(value) {
  if (typeof value !== "object") return value;
  if (Array.isArray(value)) return value.map(withBytes);
  return "hex" in value
    ? fromHex(value.hex)
    : Object.fromEntries(Object.entries(value).map(([k, v]) => [k, withBytes(v)]));
}

test("the shared vectors are read and written", () => {
  const vectors = parseJSON(readFileSync(new URL("../../testdata/frames.json", import.meta.url), "utf8"));
  assert.ok(vectors.length > 10);
  for (const { name, hex, fields } of vectors) {
    assert.deepEqual(unpack(fromHex(hex)), withBytes(fields), name);
    assert.equal(Buffer.from(pack(withBytes(fields))).toString("hex"), hex, name);
    for (let cut = 0; cut < hex.length; cut += 2) assert.throws(() => unpack(fromHex(hex.slice(0, cut))), RangeError);
  }
});

function anyValue(below, depth = 0) {
  const sign = below(2) ? 1 : -1;
  const text = () =>
    range(below(2) ? below(40) : below(300))
      .map(() => ["9", "9", '"', "\\", "é", "😀", "\ufeff", "."][below(below(8) + 1)])
      .join("");
  return [
    () => null,
    () => sign > 0,
    () => sign * (2 ** below(53) + below(3) - 1) || 0,
    () => BigInt(sign) * (2n ** BigInt(54 + below(9)) + BigInt(below(1000))),
    () => sign * (below(1e9) + 0.1) * 10 ** (below(60) - 30),
    text,
    () => range(below(20)).map(() => anyValue(below, depth + 1)),
    () => Object.fromEntries(range(below(20)).map(() => [below(9) ? text() : "__proto__", anyValue(below, depth + 1)])),
  ][below(depth < 2 ? 8 : 6)]();
}

test("any value comes back as it was", () => {
  const below = random(1);
  for (let i = 0; i < 1000; i++) {
    const value = anyValue(below);
    assert.deepEqual(unpack(pack(value)), value);
    assert.deepEqual(parseJSON(stringifyJSON(value)), value);
  }
  const large = { text: "x".repeat(70000), bytes: new Uint8Array(70000), list: range(70000) };
  assert.deepEqual(unpack(pack(large)), large);
});

test("no integer is rounded silently", () => {
  assert.deepEqual(
    parseJSON('[9007199254740991,9007199254740993,-18446744073709551615,"9007199254740993",0.12345678901234567]'),
    [9007199254740991, 9007199254740993n, -18446744073709551615n, "9007199254740993", 0.12345678901234566],
  );
  assert.equal(stringifyJSON({ id: 2n ** 63n }), '{"id":9223372036854775808}');
  assert.equal(stringifyJSON(2 ** 60), "1.152921504606847e+18");
  assert.throws(() => pack(2n ** 64n), RangeError);
  assert.throws(() => parseJSON("09007199254740993"), SyntaxError);
});

test("what MessagePack would lose is refused", () => {
  for (const value of [[new Set([1])], { audio: new ArrayBuffer(2) }, Promise.resolve(), (async function* () {})()]) {
    assert.throws(() => pack(value), /MessagePack has no/);
  }
  assert.deepEqual(unpack(pack([new Float32Array([0.5]), new Map([["a", 1]])])), [[0.5], { a: 1 }]);
});

test("what JSON would lose is refused", () => {
  for (const value of [
    NaN,
    { a: Infinity },
    undefined,
    new Map([[1, 2]]),
    [new Set([1])],
    Promise.resolve(),
    (async function* () {})(),
  ]) {
    assert.throws(() => stringifyJSON(value), /JSON has no/);
  }
  assert.equal(
    stringifyJSON([Buffer.from("hi"), new Float32Array([0.5]), new Date(0)]),
    '["aGk=",[0.5],"1970-01-01T00:00:00.000Z"]',
  );
});

test("text keeps its byte order mark, and bad UTF-8 is an error", () => {
  const { encode, decode } = codecOf("text/plain; charset=utf-8");
  assert.equal(decode(encode("\ufeffa")), "\ufeffa");
  assert.throws(() => decode(fromHex("ff")), TypeError);
});
