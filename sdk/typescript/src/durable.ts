// Durable calls: the events of their log.

import type { Connection } from "./connection.js";
import type { AnyActions, Contract, Outputs, OutputValues } from "./contract.js";
import { abortError, type ErrorJSON, errorFromJSON, MeshError } from "./errors.js";
import { stringifyJSON } from "./json.js";
import { type LogRecord, type Progress, readLog } from "./logs.js";
import type { Counts } from "./options.js";
import { misfit } from "./port.js";
import { barePort, bareSchema, findPort, portLabel, type Schema, type SchemaJSON, schemaFromJSON } from "./schema.js";
import { openService } from "./services.js";
import { type Step, type StepJSON, stepFromJSON } from "./status.js";
import { isSource, iteratorOf, PortReader, type Reader, toReadable } from "./streams.js";
import { decodeText, encodeText } from "./utf8.js";
import { Chunk, codecOf, type Untyped } from "./values.js";
import { backoff, onAbort, sleep } from "./wait.js";

/** The media type of an input that is given as it would be in an HTTP request. */
const MEMBER = "application/vnd.actionmesh.member";

/**
 * One thing that happened in a durable call. An "attempt" voids all earlier events. Then come each "value" and "end"
 * of an output, each "log" record and report of "progress", each "step" that has finished or begun to wait, and at last
 * the "finish". A "rewind" voids the values that came after the last finished step. It says how many values of each
 * output are kept, counted from the call's beginning.
 */
export type Event = {
  /** Attach with it to go on after this event. */
  cursor: string;
  attempt: number;
  /** The output of a value or an end. */
  port: string;
} & (
  | { kind: "attempt"; value: Schema }
  | { kind: "value"; value: Untyped }
  | { kind: "end" | "finish"; value: MeshError | undefined }
  | { kind: "log"; value: LogRecord }
  | { kind: "progress"; value: Progress }
  | { kind: "step"; value: Step }
  | { kind: "rewind"; value: Counts }
);

/** Returns undefined for a kind of event that a later release has added. */
function readEvent({ data, type, attributes = {}, timeNs }: Chunk, asChunk = false): Event | undefined {
  const { "@event": kind, "@cursor": cursor = "", "@attempt": attempt, "@port": port = "", ...own } = attributes;
  const place = { cursor, attempt: Number(attempt ?? 0), port };
  const decode = (): unknown => {
    try {
      return codecOf(type).decode(data);
    } catch (cause) {
      throw misfit({ label: `output "${port}"`, misfit: "INTERNAL" }, cause);
    }
  };
  switch (kind) {
    case "value":
      return { ...place, kind, value: asChunk ? new Chunk(data, type, own, timeNs) : decode() };
    case "attempt":
      return { ...place, kind, value: schemaFromJSON(decode() as SchemaJSON) };
    case "end":
    case "finish":
      return { ...place, kind, value: errorFromJSON(decode() as ErrorJSON | null) };
    case "step":
      return { ...place, kind, value: stepFromJSON(decode() as StepJSON) };
    case "rewind":
      return { ...place, kind, value: (decode() as { kept: Counts }).kept };
    case "log": {
      const value = readLog(decodeText(data), Number(timeNs), own);
      return "done" in value ? { ...place, kind: "progress", value } : { ...place, kind, value };
    }
    default:
      return undefined;
  }
}

function keptOf(kept: Counts, output: string): number {
  return Object.hasOwn(kept, output) ? Number(kept[output]) : 0;
}

export interface AttachOptions {
  /** The cursor of the last event that the reader has. */
  after?: string | undefined;
  /** Gives each value as a Chunk, with its bytes as the handler wrote them. */
  chunks?: boolean | undefined;
  /** Stops the reading. The call runs on. */
  signal?: AbortSignal | undefined;
}

/** A reader of a durable call. When its socket is lost it goes on over another, and gives each event once. */
export class Attachment<C extends Contract = AnyActions[string]> implements AsyncIterable<Event> {
  readonly #connection: Connection;
  readonly #id: string;
  readonly #options: AttachOptions;

  /** @internal */
  constructor(connection: Connection, id: string, options: AttachOptions) {
    this.#connection = connection;
    this.#id = id;
    this.#options = options;
  }

  /** Yields the events. If the call has failed, its error is thrown in place of the finish. */
  [Symbol.asyncIterator](): Reader<Event> {
    return this.#reader((signal) => this.#events(this.#options.after, signal));
  }

  /** Returns the values of one output. It throws ABORTED if a lost attempt voids values that were given. */
  output<Port extends keyof OutputValues<C> & string>(name: Port): Reader<OutputValues<C>[Port]> {
    return this.#reader((signal) => this.#values(name, signal));
  }

  /** Waits for the call to end, and returns all outputs of its last attempt. */
  async result(): Promise<Outputs<C>> {
    let streams = new Map<string, unknown[]>();
    let outputs = new Map<string, unknown>();
    let aborted: MeshError | undefined;
    for await (const event of this.#events(undefined, this.#options.signal)) {
      if (event.kind === "attempt") {
        streams = new Map(event.value.outputs.filter((port) => !port.unary).map((port) => [port.name, []]));
        outputs = new Map(streams);
        aborted = undefined;
      } else if (event.kind === "rewind") {
        for (const name of outputs.keys()) {
          const [stream, kept] = [streams.get(name), keptOf(event.value, name)];
          if (stream) stream.splice(kept);
          else if (kept === 0) outputs.delete(name);
        }
      } else if (event.kind === "value") {
        const stream = streams.get(event.port);
        if (stream) stream.push(event.value);
        else outputs.set(event.port, event.value);
      } else if (event.kind === "end") {
        aborted ??= event.value;
      }
    }
    if (aborted) throw aborted;
    return Object.fromEntries(outputs) as Outputs<C>;
  }

  /** A generator cannot be left while it waits, so the reader aborts it first. */
  #reader<T>(generate: (signal: AbortSignal) => AsyncGenerator<T, undefined>): Reader<T> {
    const leaving = new AbortController();
    const { signal } = this.#options;
    const values = (async function* (): AsyncGenerator<T, undefined> {
      const stopWatching = onAbort(signal, ({ reason }) => leaving.abort(reason));
      try {
        return yield* generate(leaving.signal);
      } finally {
        stopWatching();
      }
    })();
    const reader: Reader<T> = {
      [Symbol.asyncIterator]: () => reader,
      next: () => values.next(),
      return: () => {
        leaving.abort();
        return values.return(undefined);
      },
      readable: () => toReadable(reader),
    };
    return reader;
  }

  async *#values(name: string, signal: AbortSignal): AsyncGenerator<Untyped, undefined> {
    // Nothing tells how many values came before a cursor.
    let given = this.#options.after ? Infinity : 0;
    for await (const event of this.#events(this.#options.after, signal)) {
      if (event.kind === "attempt") {
        if (given) throw new MeshError("ABORTED", `call ${this.#id} began again, so the values so far are void`);
        findPort(event.value, "output", name);
      } else if (event.kind === "rewind" && given > keptOf(event.value, name)) {
        throw new MeshError("ABORTED", `call ${this.#id} went back to its last step, so the latest values are void`);
      } else if (event.kind === "value" && event.port === name) {
        given++;
        yield event.value;
      } else if (event.kind === "end" && event.port === name && event.value) {
        throw event.value;
      }
    }
  }

  async *#events(from: string | undefined, signal: AbortSignal | undefined): AsyncGenerator<Event, undefined> {
    let after = from;
    let finish: Event | undefined;
    for (let failures = 0; !finish; failures++) {
      try {
        for await (const event of this.#eventsOfOneSocket(after, signal)) {
          if (event.kind === "finish") {
            finish = event;
            break;
          }
          after = event.cursor;
          failures = 0;
          yield event;
        }
        if (!finish) return; // the cursor was that of the finish
      } catch (error) {
        if (!this.#connection.mayPass(error)) throw error;
        await sleep(backoff(failures), signal, this.#connection.closed);
      }
    }
    // This is outside the loop, since the call's own UNAVAILABLE is no reason to try again.
    if (finish.value) throw finish.value;
    yield finish;
  }

  async *#eventsOfOneSocket(
    after: string | undefined,
    signal: AbortSignal | undefined,
  ): AsyncGenerator<Event, undefined> {
    const session = await this.#connection.session(signal);
    const { call, requests, responses } = openService(
      session,
      "__attach__",
      { id: this.#id, after },
      { options: { signal }, raw: "chunk" },
    );
    requests.finish();
    try {
      for await (const chunk of new PortReader<Chunk>({ open: () => responses, atEnd: () => call.wait() })) {
        if (signal?.aborted) throw abortError(signal);
        const event = readEvent(chunk, this.#options.chunks);
        if (event) yield event;
      }
    } finally {
      call.leave();
    }
  }
}

/** Returns the schema and the inputs with which to submit a call of an action that no worker has described. */
export async function untyped(
  action: string,
  given: ReadonlyMap<string, unknown>,
): Promise<{ schema: Schema; inputs: Map<string, Chunk> }> {
  const inputs = new Map<string, Chunk>();
  for (const [name, value] of given) {
    const member = isSource(value) ? await collect(iteratorOf(value)) : value;
    try {
      inputs.set(name, new Chunk(encodeText(stringifyJSON(member)), MEMBER));
    } catch (cause) {
      throw misfit({ label: portLabel(action, "input", name), misfit: "INVALID_ARGUMENT" }, cause);
    }
  }
  const ports = [...inputs.keys()].map((name) => barePort(name, MEMBER, true));
  return { schema: bareSchema(action, ports, []), inputs };
}

async function collect(values: Iterator<unknown> | AsyncIterator<unknown>): Promise<unknown[]> {
  const all: unknown[] = [];
  for (let next = await values.next(); !next.done; next = await values.next()) all.push(next.value);
  return all;
}
