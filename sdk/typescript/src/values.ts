// Turns values into the bytes of a media type, and back.

import { textPairs } from "./errors.js";
import { parseJSON, stringifyJSON } from "./json.js";
import { pack, unpack } from "./msgpack.js";
import { decodeExactText, encodeText } from "./utf8.js";

export const TEXT = "text/plain";
export const BYTES = "application/octet-stream";
export const JSON_TYPE = "application/json";
export const ANY = "*/*";

/** A value of a port whose type the compiler does not know. */
// biome-ignore lint/suspicious/noExplicitAny: types are optional, and a program without them must not need casts
export type Untyped = any;

/** One value as it travels. Any port takes it unconverted, with its own media type. */
export class Chunk {
  readonly data: Uint8Array;
  readonly type: string;
  readonly attributes: Record<string, string> | undefined;
  /** Nanoseconds since 1970, or 0. */
  readonly timeNs: bigint;

  constructor(data: Uint8Array, type = BYTES, attributes?: Record<string, string>, timeNs = 0n) {
    this.data = asBytes(data);
    this.type = String(type || BYTES);
    this.attributes = attributes && textPairs(attributes);
    this.timeNs = BigInt.asIntN(64, BigInt(timeNs));
  }

  /** Returns the value that a port of its media type would give. */
  decode(): Untyped {
    return codecOf(this.type).decode(this.data);
  }
}

export interface Codec {
  encode(value: unknown): Uint8Array | Chunk;
  decode(data: Uint8Array): unknown;
}

function isBytes(value: unknown): value is ArrayBufferView | ArrayBuffer {
  return ArrayBuffer.isView(value) || value instanceof ArrayBuffer;
}

function asBytes(value: unknown): Uint8Array {
  if (value instanceof Uint8Array) return value;
  if (!isBytes(value)) throw new TypeError(`expected bytes, not ${typeof value}`);
  return value instanceof ArrayBuffer
    ? new Uint8Array(value)
    : new Uint8Array(value.buffer, value.byteOffset, value.byteLength);
}

function asText(value: unknown): Uint8Array {
  if (typeof value !== "string") throw new TypeError(`expected a string, not ${typeof value}`);
  return encodeText(value);
}

function asJSON(value: unknown): Uint8Array {
  return encodeText(stringifyJSON(value));
}

function asChunk(value: unknown): Chunk {
  if (typeof value === "string") return new Chunk(encodeText(value), TEXT);
  return isBytes(value) ? new Chunk(asBytes(value)) : new Chunk(asJSON(value), JSON_TYPE);
}

/** Bytes get a buffer of their own, so that it can be viewed as samples and does not keep its whole batch alive. */
export const bytesCodec: Codec = { encode: asBytes, decode: (data) => data.slice() };
const textCodec: Codec = { encode: asText, decode: decodeExactText };
const jsonCodec: Codec = { encode: asJSON, decode: (data) => parseJSON(decodeExactText(data)) };
const msgpackCodec: Codec = { encode: pack, decode: (data) => unpack(data.slice()) };
const anyCodec: Codec = { encode: asChunk, decode: bytesCodec.decode };

export function codecOf(mediaType: string): Codec {
  if (/^text\//i.test(mediaType)) return textCodec;
  if (/^(application\/|[^;]*\+)json\s*(;|$)/i.test(mediaType)) return jsonCodec;
  if (/^application\/(x-|vnd\.)?msgpack\s*(;|$)/i.test(mediaType)) return msgpackCodec;
  return mediaType === ANY ? anyCodec : bytesCodec;
}
