// The options of a call, and how they become the fields of Start.

import { refusal } from "./errors.js";
import { bin, EMPTY, type Frame, MAX_TEXT, pairsFit, START } from "./frames.js";
import { LEVELS, type Level, type LogRecord, type Progress } from "./logs.js";

/** What every way of calling takes. */
export interface CallOptions {
  /** Cancels the call. */
  signal?: AbortSignal | undefined;
  /** Milliseconds until the call fails with DEADLINE_EXCEEDED. The handler is given the deadline. */
  timeout?: number | undefined;
  headers?: Record<string, string | Uint8Array> | undefined;
  /** The call's id, which is otherwise random. */
  id?: string | undefined;
  /** Waits for a worker of the action, in place of failing with NOT_FOUND. */
  waitForWorker?: boolean | undefined;
  onLog?: ((record: LogRecord) => void) | undefined;
  /** The lowest level that onLog is given, "info" by default. */
  logLevel?: Level | undefined;
  onProgress?: ((progress: Progress) => void) | undefined;
  /** From 1, which is served first, to 5. The default is 3. */
  priority?: number | undefined;
  /** Whom the call is for. Within a priority, tenants share the slots' time by their weights. */
  tenant?: string | undefined;
  /** The weight of the tenant, 1 by default. At a gateway with credentials, the credential has it. */
  weight?: number | undefined;
  /** Calls with one key prefer one worker. */
  affinity?: string | undefined;
  /** Only workers with this version of the action take the call. */
  version?: string | undefined;
}

/** Numbers of values, by output. */
export type Counts = Record<string, number>;

/** Keys of Start's options that a program does not set by itself. */
export interface EngineOptions {
  parent?: number | undefined;
  submit?: object;
  step?: string;
  written?: Counts;
}

export function startFrame(ref: number, shape: Uint8Array, options: CallOptions, engine: EngineOptions): Frame {
  const { waitForWorker, priority, tenant, weight, affinity, version } = options;
  const json = JSON.stringify({
    wait_for_worker: waitForWorker,
    priority,
    tenant,
    weight,
    affinity,
    version,
    ...engine,
  });
  const id = String(options.id ?? "");
  if (json.length + id.length + shape.length > MAX_TEXT / 16)
    throw refusal("INVALID_ARGUMENT", "the call's id, key or names are too long");
  const wantsLog = Boolean(options.onLog ?? options.onProgress);
  const level = Math.min(LEVELS[options.logLevel ?? "info"], options.onProgress ? LEVELS.info : Infinity);
  if (Number.isNaN(level)) throw new TypeError(`logLevel is one of ${Object.keys(LEVELS).join(", ")}`);
  const call = [id, 0, microseconds(options.timeout), headersOf(options.headers ?? {}), wantsLog, level];
  return [START, ref, 0, 0, 0, 0, shape, [], ...call, EMPTY, json === "{}" ? "" : json];
}

function headersOf(given: Record<string, string | Uint8Array>): Record<string, Uint8Array> {
  const headers = Object.fromEntries(Object.entries(given).map(([name, value]) => [name.toLowerCase(), bin(value)]));
  if (!pairsFit(headers)) throw refusal("RESOURCE_EXHAUSTED", "the headers are over the limit of 1,024, or 128 KiB");
  return headers;
}

function microseconds(timeout: number | undefined): number {
  if (timeout === undefined || timeout > 1e12) return 0;
  if (!(timeout > 0)) throw refusal("DEADLINE_EXCEEDED", "the timeout passed before the call began");
  return Math.ceil(timeout * 1000);
}
