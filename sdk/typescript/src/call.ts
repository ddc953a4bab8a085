import type { AnyActions, Contract, InputValues, Outputs, OutputValues } from "./contract.js";
import { MeshError } from "./errors.js";
import type { InPort } from "./inport.js";
import type { Outgoing } from "./outgoing.js";
import type { OutPort } from "./outport.js";
import { findPort } from "./schema.js";
import { PortReader, PortWriter, type Reader, type Writer } from "./streams.js";
import { ignore, onAbort } from "./wait.js";

/** How much of an output is kept for a caller that waits for something else. */
const UNREAD_BYTES = 64 << 20;

/**
 * A call with both directions open.
 *
 * A port that the caller ignores holds nothing up. Once the caller waits, optional unary inputs that it has not asked
 * for are empty, and outputs that it has not asked for are kept for `result`, up to 64 MiB each.
 */
export interface Call<C extends Contract = AnyActions[string]> {
  /** Returns the writer of an input. A unary input ends with its value. */
  input<Port extends keyof InputValues<C> & string>(name: Port): Writer<InputValues<C>[Port]>;
  /** Returns the reader of an output. The handler waits while that reader is behind. */
  output<Port extends keyof OutputValues<C> & string>(name: Port): Reader<OutputValues<C>[Port]>;
  /** Asks the handler to stop. What it writes in the next half second, such as its usage, can still be read. */
  cancel(): void;
  /** Ends the inputs that are still open, and then does as `wait` does. */
  result(): Promise<Outputs<C>>;
  /** Waits for the call to end, and returns the outputs that have no reader. */
  wait(): Promise<Outputs<C>>;
}

/** It can be used at once, while the socket is opened and the schema is fetched. */
export class OpenCall implements Call {
  readonly #starting: Promise<Outgoing>;
  readonly #beforeStart = new AbortController();
  readonly #given: ReadonlyMap<string, unknown>;
  readonly #writers = new Map<string, PortWriter<unknown>>();
  readonly #readers = new Map<string, PortReader<unknown>>();
  /** The outputs that a loop is reading. */
  readonly #looping = new Set<string>();
  #call: Outgoing | undefined;
  #awaited = false;
  #outputs: Promise<Record<string, unknown>> | undefined;

  constructor(
    given: ReadonlyMap<string, unknown>,
    start: (signal: AbortSignal) => Promise<Outgoing>,
    signal?: AbortSignal,
  ) {
    this.#given = given;
    const stopWatching = onAbort(signal, () => this.cancel());
    this.#starting = start(this.#beforeStart.signal).then((call) => {
      this.#call = call;
      if (this.#beforeStart.signal.aborted) call.cancel();
      return call;
    });
    // Whatever the program waits for reports a failure.
    this.#starting
      .then((call) => call.wait())
      .catch(ignore)
      .finally(stopWatching);
  }

  input(name: string): Writer<unknown> {
    let writer = this.#writers.get(name);
    if (!writer) {
      writer = new PortWriter(
        this.#starting.then((call) => this.#openInput(call, name)),
        () => this.#releaseIgnored(),
      );
      this.#writers.set(name, writer);
    }
    return writer;
  }

  output(name: string): Reader<unknown> {
    let reader = this.#readers.get(name);
    if (!reader) {
      reader = new PortReader({
        open: () => this.#starting.then((call) => portNamed(call, call.inPorts, "output", name)),
        beforeWaiting: () => this.#releaseIgnored(),
        onLoop: (looping) => this.#onLoop(name, looping),
      });
      this.#readers.set(name, reader);
      this.#paceOutputs();
    }
    return reader;
  }

  cancel(): void {
    if (this.#call) this.#call.cancel();
    else this.#beforeStart.abort();
  }

  async result(): Promise<Record<string, unknown>> {
    const call = await this.#starting;
    for (const port of call.outPorts.slice(this.#given.size)) this.input(port.spec.schema.name).close().catch(ignore);
    return this.wait();
  }

  wait(): Promise<Record<string, unknown>> {
    this.#outputs ??= this.#starting.then(async (call) => {
      this.#awaited = true;
      this.#releaseIgnored();
      await call.wait();
      return call.gather(call.inPorts.filter((port) => !this.#readers.has(port.spec.schema.name)));
    });
    return this.#outputs;
  }

  #openInput(call: Outgoing, name: string): OutPort {
    const port = portNamed(call, call.outPorts, "input", name);
    if (this.#given.has(name))
      throw new MeshError("FAILED_PRECONDITION", `${port.spec.label} was given when the call started`);
    return port;
  }

  #onLoop(name: string, looping: boolean): void {
    if (looping) this.#looping.add(name);
    else this.#looping.delete(name);
    this.#paceOutputs();
  }

  #releaseIgnored(): void {
    for (const port of this.#call?.outPorts ?? []) {
      const { name, unary, required } = port.spec.schema;
      if (unary && !required && !this.#writers.has(name)) port.finish();
    }
    this.#paceOutputs();
  }

  /** An output slows the handler only while its reader may still come for the values. */
  #paceOutputs(): void {
    for (const port of this.#call?.inPorts ?? []) {
      const { name } = port.spec.schema;
      if (!this.#readers.has(name)) port.gather(this.#awaited ? Infinity : UNREAD_BYTES);
      else port.gather(this.#awaited && !this.#looping.has(name) ? UNREAD_BYTES : 0);
    }
  }
}

function portNamed<P extends InPort | OutPort>(call: Outgoing, ports: P[], side: "input" | "output", name: string): P {
  const schema = findPort(call.schema, side, name);
  return ports.find((port) => port.spec.schema === schema) as P;
}
