// The frames of docs/reference/socket-protocol.md.

import { CODES, MeshError } from "./errors.js";
import { decodeText, encodeText } from "./utf8.js";

/** A frame that was read may be short or hold nils, and may have a str or a bin for either. */
export type Frame = readonly unknown[];

export const VERSION = 1;

export const RESET = 8;
export const START = 16;
export const DATA = 18;
export const END = 19;
export const CREDIT = 20;
export const CANCEL = 21;
export const FINISH = 22;
export const HELLO = 48;

// How a port ends.
export const COMPLETE = 2;
export const ABORTED = 3;

export const LOG_PORT = -1;

export const WINDOW_BYTES = 256 << 10;
export const WINDOW_VALUES = 4096;
export const MAX_VALUE = 64 << 20;
export const MAX_PIECE = 512 << 10;
export const MAX_RUN = 32 << 10;
/** In UTF-16 units, so that the UTF-8 of a message or a log record stays within 1 MiB. */
export const MAX_TEXT = 256 << 10;
const MAX_PAIRS = 1024;
const MAX_PAIRS_SIZE = 128 << 10;

export const EMPTY = new Uint8Array(0);

export function int(field: unknown): number {
  return Number(field ?? 0);
}

export function text(field: unknown): string {
  return field instanceof Uint8Array ? decodeText(field) : String(field ?? "");
}

export function bin(field: unknown): Uint8Array {
  return field instanceof Uint8Array ? field : encodeText(text(field));
}

export function pairs(field: unknown): Record<string, string> {
  return Object.fromEntries(Object.entries(field ?? {}).map(([key, value]) => [key, text(value)]));
}

export function pairsSize(field: unknown): number {
  if (!field) return 0;
  return Object.entries(field).reduce((size, [key, value]) => size + bin(key).length + bin(value).length, 0);
}

export function pairsFit(field: object): boolean {
  return Object.keys(field).length <= MAX_PAIRS && pairsSize(field) <= MAX_PAIRS_SIZE;
}

/** Returns the four fields of a status. */
export function status(error: MeshError): Frame {
  const details = pairsFit(error.details) ? error.details : { dropped: "the details were over their limit" };
  return [CODES.indexOf(error.code) + 1, error.message.slice(0, MAX_TEXT), error.notStarted, details];
}

/** Returns the error whose four fields begin at the given index, or undefined for success. */
export function readStatus(frame: Frame, at: number): MeshError | undefined {
  if (!frame[at]) return undefined;
  const options = { notStarted: Boolean(frame[at + 2]), details: pairs(frame[at + 3]) };
  return new MeshError(CODES[int(frame[at]) - 1] ?? "UNKNOWN", text(frame[at + 1]), options);
}
