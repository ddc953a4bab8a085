// MessagePack, for frames and for ports of that type. It is a fraction of a library's size, and it can write and
// read values one after another in one buffer, which batches and runs need.

import { narrow } from "./json.js";
import { decodeText, encodeText } from "./utf8.js";

/** Appends values to a buffer that grows. */
export class Packer {
  length = 0;
  #bytes = new Uint8Array(256);
  #view = new DataView(this.#bytes.buffer);

  /** Returns what was written, which is valid until the next write, and begins anew. */
  take(): Uint8Array<ArrayBuffer> {
    const written = this.#bytes.subarray(0, this.length);
    this.length = 0;
    return written;
  }

  value(value: unknown): void {
    if (value === null || value === undefined) this.#head(0xc0);
    else if (typeof value === "boolean") this.#head(value ? 0xc3 : 0xc2);
    else if (typeof value === "number") this.#number(value);
    else if (typeof value === "bigint") this.#bigint(value);
    else if (typeof value === "string") this.#text(value);
    else if (value instanceof Uint8Array) this.bin(value);
    else if (value instanceof Date) this.#text(value.toISOString());
    else if (Array.isArray(value)) this.#array(value);
    else if (typeof value === "object") this.#object(value);
    else throw new TypeError(`MessagePack has no ${typeof value}`);
  }

  bin(data: Uint8Array): void {
    this.#sized(0xc4, data.length);
    this.#raw(data);
  }

  /** As in JSON, a typed array is a list, and an object whose content is not in its fields is refused. */
  #object(value: object): void {
    if (value instanceof Map) this.#map([...value]);
    else if (ArrayBuffer.isView(value) && Symbol.iterator in value) this.#array([...(value as Iterable<unknown>)]);
    else if (Symbol.toStringTag in value || Symbol.asyncIterator in value)
      throw new TypeError(`MessagePack has no ${Object.prototype.toString.call(value)}`);
    else this.#map(Object.entries(value));
  }

  #text(text: string): void {
    const data = encodeText(text);
    if (data.length < 32) this.#head(0xa0 + data.length);
    else this.#sized(0xd9, data.length);
    this.#raw(data);
  }

  #array(items: unknown[]): void {
    this.#counted(0x90, 0xdc, items.length);
    for (const item of items) this.value(item);
  }

  #map(pairs: [unknown, unknown][]): void {
    this.#counted(0x80, 0xde, pairs.length);
    for (const [key, item] of pairs) {
      this.value(key);
      this.value(item);
    }
  }

  #number(n: number): void {
    if (!Number.isSafeInteger(n)) {
      const at = this.#wide(0xcb);
      this.#view.setFloat64(at, n);
    } else if (n >= -32 && n < 128) this.#head(n);
    else if (n >= 2 ** 32 || n < -(2 ** 31)) this.#bigint(BigInt(n));
    else if (n > 0) this.#sized(0xcc, n);
    else if (n >= -128) this.#head(0xd0, n, 1);
    else if (n >= -32768) this.#head(0xd1, n, 2);
    else this.#head(0xd2, n, 4);
  }

  #bigint(n: bigint): void {
    if (n >= 2n ** 64n || n < -(2n ** 63n)) throw new RangeError("MessagePack has no integer of more than 64 bits");
    const at = this.#wide(n < 0n ? 0xd3 : 0xcf);
    this.#view.setBigUint64(at, n);
  }

  /** Writes n in 1, 2 or 4 bytes, whose three tags begin with the given one. */
  #sized(tag: number, n: number): void {
    if (n < 256) this.#head(tag, n, 1);
    else if (n < 65536) this.#head(tag + 1, n, 2);
    else this.#head(tag + 2, n, 4);
  }

  #counted(fixedTag: number, tag: number, n: number): void {
    if (n < 16) this.#head(fixedTag + n);
    else if (n < 65536) this.#head(tag, n, 2);
    else this.#head(tag + 1, n, 4);
  }

  #head(tag: number, n = 0, width = 0): void {
    const at = this.#reserve(1 + width);
    this.#bytes[at] = tag;
    for (let i = 1; i <= width; i++) this.#bytes[at + i] = n >> (8 * (width - i));
  }

  /** Writes a tag, and returns where its 8 bytes go. */
  #wide(tag: number): number {
    this.#head(tag);
    return this.#reserve(8);
  }

  #raw(data: Uint8Array): void {
    const at = this.#reserve(data.length);
    this.#bytes.set(data, at);
  }

  #reserve(size: number): number {
    const at = this.length;
    this.length += size;
    if (this.length > this.#bytes.length) {
      const grown = new Uint8Array(Math.max(this.length, 2 * this.#bytes.length));
      grown.set(this.#bytes.subarray(0, at));
      this.#bytes = grown;
      this.#view = new DataView(grown.buffer);
    }
    return at;
  }
}

/** Reads values one after another. A bin is a view of the data, and not a copy. */
export class Unpacker {
  readonly #bytes: Uint8Array;
  readonly #view: DataView;
  #at = 0;

  constructor(bytes: Uint8Array) {
    this.#bytes = bytes;
    this.#view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  }

  get done(): boolean {
    return this.#at === this.#bytes.length;
  }

  value(): unknown {
    const tag = this.#uint(1);
    if (tag < 0x80) return tag;
    if (tag < 0x90) return this.#map(tag - 0x80);
    if (tag < 0xa0) return this.#array(tag - 0x90);
    if (tag < 0xc0) return decodeText(this.#raw(tag - 0xa0));
    if (tag >= 0xe0) return tag - 256;
    if (tag >= 0xc4 && tag <= 0xc6) return this.#raw(this.#uint(1 << (tag - 0xc4)));
    if (tag >= 0xcc && tag <= 0xce) return this.#uint(1 << (tag - 0xcc));
    if (tag >= 0xd9 && tag <= 0xdb) return decodeText(this.#raw(this.#uint(1 << (tag - 0xd9))));
    if (tag === 0xdc || tag === 0xdd) return this.#array(this.#uint(2 << (tag - 0xdc)));
    if (tag === 0xde || tag === 0xdf) return this.#map(this.#uint(2 << (tag - 0xde)));
    return this.#scalar(tag);
  }

  #scalar(tag: number): unknown {
    switch (tag) {
      case 0xc0:
        return null;
      case 0xc2:
        return false;
      case 0xc3:
        return true;
      case 0xca:
        return this.#view.getFloat32(this.#skip(4));
      case 0xcb:
        return this.#view.getFloat64(this.#skip(8));
      case 0xcf:
        return narrow(this.#view.getBigUint64(this.#skip(8)));
      case 0xd0:
        return this.#view.getInt8(this.#skip(1));
      case 0xd1:
        return this.#view.getInt16(this.#skip(2));
      case 0xd2:
        return this.#view.getInt32(this.#skip(4));
      case 0xd3:
        return narrow(this.#view.getBigInt64(this.#skip(8)));
      default:
        throw new TypeError("MessagePack's extension types cannot be read");
    }
  }

  #array(count: number): unknown[] {
    const items: unknown[] = [];
    while (items.length < count) items.push(this.value());
    return items;
  }

  #map(count: number): Record<string, unknown> {
    const pairs: [string, unknown][] = [];
    while (pairs.length < count) {
      const key = this.value();
      pairs.push([key instanceof Uint8Array ? decodeText(key) : String(key), this.value()]);
    }
    return Object.fromEntries(pairs);
  }

  #uint(width: number): number {
    const at = this.#skip(width);
    if (width === 1) return this.#view.getUint8(at);
    return width === 2 ? this.#view.getUint16(at) : this.#view.getUint32(at);
  }

  #raw(size: number): Uint8Array {
    const at = this.#skip(size);
    return this.#bytes.subarray(at, at + size);
  }

  #skip(size: number): number {
    const at = this.#at;
    if (size > this.#bytes.length - at) throw new RangeError("the MessagePack ends within a value");
    this.#at += size;
    return at;
  }
}

export function pack(value: unknown): Uint8Array {
  const packer = new Packer();
  packer.value(value);
  return packer.take();
}

export function unpack(data: Uint8Array): unknown {
  const unpacker = new Unpacker(data);
  const value = unpacker.value();
  if (!unpacker.done) throw new RangeError("the MessagePack goes on after its value");
  return value;
}
