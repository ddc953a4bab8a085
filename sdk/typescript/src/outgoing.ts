import { abortError, asNotStarted, MeshError, statusOf } from "./errors.js";
import { ABORTED, CANCEL, COMPLETE, DATA, FINISH, type Frame, int, pairs, readStatus, status, text } from "./frames.js";
import { InPort } from "./inport.js";
import { LEVELS, readLog } from "./logs.js";
import { pack } from "./msgpack.js";
import { type CallOptions, type EngineOptions, startFrame } from "./options.js";
import { OutPort } from "./outport.js";
import type { PortSpec } from "./port.js";
import { findPort, type PortSchema, portLabel, type Schema, type Side } from "./schema.js";
import type { Exchange, Session } from "./session.js";
import { isSource, iteratorOf, type Source } from "./streams.js";
import { Condition, ignore, MAX_DELAY, onAbort } from "./wait.js";

/** The engine ends a call at its deadline. This much later, the caller stops waiting for an engine that has not. */
const DEADLINE_SLACK_MS = 1500;

/** What a call is started with. */
export interface Request {
  schema: Schema;
  /** The inputs whose values are known, which are sent at once. */
  inputs: ReadonlyMap<string, unknown>;
  /** The inputs that are written later. */
  openInputs?: string[];
  outputs: string[];
  options: CallOptions;
  engine: EngineOptions;
  raw?: PortSpec["raw"];
}

/** A call that this side makes. It starts at once. */
export class Outgoing extends Condition implements Exchange {
  readonly session: Session;
  readonly schema: Schema;
  readonly ref: number;
  readonly inPorts: InPort[];
  readonly outPorts: OutPort[];
  finished = false;
  /** What the call throws: its status, or the failure of an input's source or of a callback. */
  error: unknown;
  /** The details of Finish, which a call that succeeded can have too. */
  details: Record<string, string> = {};
  readonly #options: CallOptions;
  #cancelled = false;
  #stopWatching = ignore;
  #deadline: ReturnType<typeof setTimeout> | undefined;

  constructor(session: Session, request: Request) {
    super();
    session.check();
    const { schema, inputs, openInputs = [], outputs, options, raw } = request;
    const { outbox } = session;
    const ref = session.nextRef();
    this.session = session;
    this.schema = schema;
    this.ref = ref;
    this.#options = options;
    this.outPorts = [...inputs.keys(), ...openInputs].map(
      (name, index) => new OutPort({ outbox, ref, index }, specOf(schema, "input", name)),
    );
    this.inPorts = outputs.map(
      (name, index) => new InPort({ outbox, ref, index }, { ...specOf(schema, "output", name), raw }),
    );
    try {
      this.#start(request);
    } catch (error) {
      throw asNotStarted(error);
    }
    const { signal, timeout = Infinity } = options;
    if (timeout + DEADLINE_SLACK_MS < MAX_DELAY) {
      const expire = (): void => this.#giveUp(new MeshError("DEADLINE_EXCEEDED", "the timeout has passed"));
      this.#deadline = setTimeout(expire, timeout + DEADLINE_SLACK_MS);
    }
    this.#stopWatching = onAbort(signal, (aborted) => this.leave(abortError(aborted)));
  }

  /** All that can be refused is checked before the first frame is sent. */
  #start({ inputs, options, engine }: Request): void {
    if (options.signal?.aborted) throw abortError(options.signal);
    const start = startFrame(this.ref, this.#shape(), options, engine);
    const senders = this.outPorts
      .slice(0, inputs.size)
      .map((port) => this.#sender(port, inputs.get(port.spec.schema.name)));
    this.session.add(this.ref, this);
    this.session.outbox.send(start);
    for (const send of senders) send();
  }

  #shape(): Uint8Array {
    const sides = [this.outPorts, this.inPorts].map((ports) => ports.map((port) => port.spec.schema));
    const names = (ports: PortSchema[]): string[] => ports.map((port) => port.name);
    const streams = sides.map((ports) => names(ports.filter((port) => !port.unary)));
    return pack([this.schema.name, ...sides.map(names), ...streams, this.schema.metadata.idempotent === true]);
  }

  #sender(port: OutPort, given: unknown): () => void {
    if (port.spec.schema.unary) {
      const encoded = port.encode(given);
      return () => port.send(encoded);
    }
    if (!isSource(given))
      throw new MeshError("INVALID_ARGUMENT", `${port.spec.label} is a stream, so it takes an array or an iterable`);
    return () => void this.#feed(port, given);
  }

  async #feed(port: OutPort, source: Source<unknown>): Promise<void> {
    try {
      const values = iteratorOf(source);
      port.onStop = (): void =>
        void Promise.resolve()
          .then(() => values.return?.())
          .catch(ignore);
      while (port.open) {
        const { done, value } = await values.next();
        if (done) break;
        while (port.full) await port.changed();
        await port.write(value);
      }
      port.finish();
    } catch (cause) {
      if (!port.open) return;
      port.finish(statusOf(cause));
      port.onStop?.();
      this.#abandon(cause);
    }
  }

  /** Asks the handler to stop. The call ends with its Finish. */
  cancel(): void {
    if (this.finished || this.#cancelled) return;
    this.#cancelled = true;
    const error = new MeshError("CANCELLED", "the caller cancelled the call");
    this.session.outbox.send([CANCEL, this.ref, ...status(error)]);
    for (const port of this.outPorts) port.stop(this.error ?? error);
  }

  /** Cancels the call if it still runs, and drops what has not been read. */
  leave(error: unknown = new MeshError("CANCELLED", "the caller left the call")): void {
    this.#giveUp(error);
    for (const port of this.inPorts) port.drop(error);
  }

  #giveUp(error: unknown): void {
    if (this.finished) return;
    this.#abandon(error);
    this.#close(error);
  }

  /** Cancels the call for a fault on this side, which is what the call then throws. */
  #abandon(cause: unknown): void {
    // A value such as "" or 0 would pass for no error.
    this.error ??= cause || new MeshError("UNKNOWN", `"${cause}" was thrown`);
    this.cancel();
  }

  onFrame(frame: Frame): void {
    if (frame[0] === DATA) {
      this.#onLog(frame);
    } else if (frame[0] === FINISH) {
      if (frame[6]) this.details = pairs(frame[6]);
      const error = readStatus(frame, 3);
      if (error?.code === "UNAVAILABLE" && error.notStarted) this.session.refused = true;
      this.#close(error);
    }
  }

  onLost(error: MeshError): void {
    this.#close(error);
  }

  #onLog(frame: Frame): void {
    const { onLog, onProgress, logLevel = "info" } = this.#options;
    const record = readLog(text(frame[4]), int(frame[7]), pairs(frame[8]));
    try {
      if ("done" in record) onProgress?.(record);
      else if (LEVELS[record.level] >= LEVELS[logLevel]) onLog?.(record);
    } catch (cause) {
      this.#abandon(cause);
    }
  }

  #close(status: unknown): void {
    if (this.finished) return;
    this.finished = true;
    this.error ??= status;
    this.session.remove(this.ref);
    this.#stopWatching();
    clearTimeout(this.#deadline);
    for (const port of this.inPorts) port.finish(this.error ? ABORTED : COMPLETE, this.error);
    for (const port of this.outPorts) {
      if (port.open)
        port.stop(this.error ?? new MeshError("FAILED_PRECONDITION", "the call has finished, and takes no more input"));
    }
    this.notify();
  }

  async wait(): Promise<void> {
    while (!this.finished) await this.changed();
    if (this.error) throw this.error;
  }

  /** Runs the call to its end, and returns the values of ports by their names. A stream is an array. */
  async gather(ports = this.inPorts): Promise<Record<string, unknown>> {
    for (const port of ports) port.gather(Infinity);
    await this.wait();
    const outputs = ports.flatMap((port): [string, unknown][] => {
      const { name, unary } = port.spec.schema;
      const values = port.popAll();
      return unary ? values.map((value) => [name, value]) : [[name, values]];
    });
    return Object.fromEntries(outputs);
  }
}

function specOf(action: Schema, side: Side, name: string): PortSpec {
  const misfit = side === "input" ? "INVALID_ARGUMENT" : "INTERNAL";
  return { schema: findPort(action, side, name), label: portLabel(action.name, side, name), misfit };
}
