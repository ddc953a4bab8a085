import type { Action } from "./action.js";
import type { Connection } from "./connection.js";
import { Context } from "./context.js";
import { MeshError, statusOf } from "./errors.js";
import { CANCEL, FINISH, type Frame, int, readStatus, status } from "./frames.js";
import { InPort } from "./inport.js";
import { OutPort } from "./outport.js";
import type { Exchange, Session } from "./session.js";
import { type Owner, Steps } from "./steps.js";
import { PortReader, PortWriter } from "./streams.js";

/** How long a cancelled handler can still write. */
export const GRACE_MS = 500;

/** A call that this side runs. It sends Finish when the handler has really ended. */
export class Incoming implements Exchange {
  readonly inPorts: InPort[];
  readonly outPorts: OutPort[];
  /** It never rejects. */
  readonly done: Promise<void>;
  readonly #session: Session;
  readonly #ref: number;
  readonly #action: Action;
  readonly #context: Context;
  readonly #cancelling = new AbortController();
  readonly #writers: PortWriter<unknown>[] = [];
  #cancellation: MeshError | undefined;
  #steps: Steps | undefined;
  #grace: ReturnType<typeof setTimeout> | undefined;

  constructor(connection: Connection, session: Session, action: Action, start: Frame) {
    const { outbox } = session;
    const ref = -int(start[1]);
    this.#session = session;
    this.#ref = ref;
    this.#action = action;
    const steps = (): Steps => {
      this.#steps ??= this.#newSteps(connection);
      return this.#steps;
    };
    this.inPorts = action.signature.inputs.map((spec, index) => new InPort({ outbox, ref, index }, spec));
    this.outPorts = action.signature.outputs.map((spec, index) => new OutPort({ outbox, ref, index }, spec));
    const { signal } = this.#cancelling;
    this.#context = new Context(connection, session, action.schema.name, start, signal, this.outPorts, steps);
    if (action.schema.metadata.steps) steps(); // they count what is written from the beginning
    session.add(ref, this);
    this.done = this.#run();
  }

  #newSteps({ stepScopes }: Connection): Steps {
    const owner: Owner = {
      session: this.#session,
      ref: -this.#ref,
      signal: this.#cancelling.signal,
      outputs: this.outPorts,
      writers: this.#writers,
      report: (step, thrown) => this.#report(`step ${step} of action`, thrown),
    };
    return new Steps(owner, stepScopes);
  }

  /** Logs a failure that was not meant as a status. */
  #report(what: string, thrown: unknown): void {
    if (thrown instanceof MeshError || this.#cancellation) return;
    console.error("%s %s failed in call %s:", what, this.#context.action, this.#context.id, thrown);
  }

  onFrame(frame: Frame): void {
    if (frame[0] === CANCEL) this.cancel(readStatus(frame, 2) ?? new MeshError("CANCELLED", "the call was cancelled"));
  }

  onLost(error: MeshError): void {
    this.cancel(error);
  }

  cancel(error: MeshError): void {
    if (this.#cancellation) return;
    this.#cancellation = error;
    for (const port of this.inPorts) port.drop(error);
    this.#grace = setTimeout(() => this.#stopOutputs(error), GRACE_MS);
    this.#cancelling.abort(error);
  }

  #stopOutputs(reason: MeshError): void {
    for (const port of this.outPorts) port.stop(reason);
  }

  async #run(): Promise<void> {
    let failure: MeshError | undefined;
    try {
      await this.#serve();
    } catch (thrown) {
      failure = statusOf(thrown);
      this.#report("action", thrown);
    }
    for (const writer of this.#writers) await writer.settled();
    this.#finish(this.#cancellation ?? failure);
  }

  #finish(error: MeshError | undefined): void {
    clearTimeout(this.#grace);
    if (!error) for (const port of this.outPorts) port.finish();
    this.#session.outbox.send(error ? [FINISH, this.#ref, 0, ...status(error)] : [FINISH, this.#ref]);
    this.#session.remove(this.#ref);
    if (error || this.inPorts.some((port) => !port.end)) {
      const over = new MeshError("FAILED_PRECONDITION", "the handler has returned, so its call is over");
      this.#stopOutputs(over);
      for (const port of this.inPorts) if (!port.end) port.drop(over);
    }
  }

  async #serve(): Promise<void> {
    const { signature, handler } = this.#action;
    const input = { ...(await signature.parameters.check(await this.#readParameters())), ...this.#openStreams() };
    if (this.#cancellation) return;
    const returned = await handler(input, this.#context);
    const yielded = signature.yielded.length > 0 ? this.outPorts.at(-1) : undefined;
    if (yielded) await this.#pump(returned as AsyncGenerator<unknown>, new PortWriter(yielded));
    // A result that was computed from part of an input must not look complete.
    const cut = this.inPorts.find((port) => port.error);
    if (cut && !this.#cancellation) throw cut.error;
    await this.#sendResult(returned);
  }

  async #readParameters(): Promise<Record<string, unknown>> {
    const values: [string, unknown][] = [];
    for (const port of this.inPorts.filter(({ spec }) => spec.schema.unary)) {
      while (!port.end) await port.changed();
      const { name, required } = port.spec.schema;
      const [value] = port.popAll();
      if (value !== undefined) values.push([name, value]);
      else if (required)
        throw new MeshError("INVALID_ARGUMENT", `action "${this.#context.action}" requires the input "${name}"`);
    }
    return Object.fromEntries(values);
  }

  #openStreams(): Record<string, unknown> {
    const streams: [string, unknown][] = [];
    for (const port of this.inPorts.filter(({ spec }) => !spec.schema.unary)) {
      streams.push([port.spec.schema.name, new PortReader({ open: () => port })]);
    }
    for (const port of this.outPorts.slice(0, this.#action.signature.writers.length)) {
      const writer = new PortWriter(port);
      this.#writers.push(writer);
      streams.push([port.spec.schema.name, writer]);
    }
    return Object.fromEntries(streams);
  }

  /** A cancelled generator is ended at its next yield. What its finally blocks then yield is still sent. */
  async #pump(values: AsyncGenerator<unknown>, writer: PortWriter<unknown>): Promise<void> {
    try {
      let next = await values.next();
      let ending = false;
      while (!next.done) {
        await writer.put(next.value);
        const mustEnd: boolean = this.#cancellation !== undefined && !ending;
        ending ||= mustEnd;
        next = await (mustEnd ? values.return(undefined) : values.next());
      }
    } finally {
      await values.return(undefined);
    }
  }

  async #sendResult(returned: unknown): Promise<void> {
    const fields = new Map(Object.entries(await this.#action.signature.result.check(returned)));
    const ports = this.outPorts.filter((port) => port.spec.schema.unary && port.open);
    // Either all of the result is sent, or none.
    const encoded = ports.map((port) => {
      const value = fields.get(port.spec.schema.name);
      return { port, data: value === undefined ? undefined : port.encode(value) };
    });
    for (const { port, data } of encoded) if (data) port.send(data);
  }
}
