// The steps of a handler, which a durable call does not repeat.

import { type ErrorJSON, errorFromJSON, MeshError, messageOf, statusOf } from "./errors.js";
import { status } from "./frames.js";
import { parseJSON, stringifyJSON } from "./json.js";
import type { Counts } from "./options.js";
import type { OutPort } from "./outport.js";
import { openService, type Service } from "./services.js";
import type { Session } from "./session.js";
import { describe } from "./signature.js";
import { type StandardSchema, validate } from "./standard.js";
import { PortReader, type PortWriter } from "./streams.js";
import { ignore } from "./wait.js";

export interface WaitOptions<T> {
  /** A signal must fit it, and the handler gets what it makes of the value. */
  schema?: StandardSchema<unknown, T> | undefined;
  /** Tells whoever answers what the call asks. */
  prompt?: string | undefined;
  /** Milliseconds until the wait fails with DEADLINE_EXCEEDED. */
  timeout?: number | undefined;
}

/** A step whose function is running. */
export interface Scope {
  steps: Steps;
  name: string;
  wrote: Map<string, number>;
}

/** What is needed of Node's AsyncLocalStorage. */
export interface ScopeStorage {
  run<R>(scope: Scope, callback: () => R): R;
  getStore(): Scope | undefined;
}

/** The handler that takes the steps. */
export interface Owner {
  session: Session;
  ref: number;
  signal: AbortSignal;
  outputs: OutPort[];
  writers: PortWriter<unknown>[];
  /** Is told of what a step's function throws. */
  report(step: string, thrown: unknown): void;
}

interface Response {
  run?: boolean;
  key?: string;
  result?: unknown;
  error?: ErrorJSON;
}

export class Steps {
  readonly #owner: Owner;
  readonly #storage: ScopeStorage | undefined;
  readonly #written = new Map<string, number>();
  /** The names of the steps under way, and whether each has a function. */
  readonly #active = new Set<{ name: string; runs: boolean }>();

  constructor(owner: Owner, storage: ScopeStorage | undefined) {
    this.#owner = owner;
    this.#storage = storage;
    for (const port of owner.outputs) port.onSend = (): void => this.#count(port.spec.schema.name);
  }

  run<T>(name: string, fn: (key: string) => T | Promise<T>): Promise<T> {
    return this.#take(name, true, async () => {
      const response = await this.#open({ kind: "run", name }, async ({ requests }, next) => {
        const first = await next();
        if (!first.run) return first;
        const end = await this.#call({ steps: this, name, wrote: new Map() }, () => fn(first.key ?? ""));
        await requests.write(end);
        return next();
      });
      return outcomeOf(response) as T;
    });
  }

  sleep(name: string, delay: number): Promise<void> {
    return this.#take(name, false, async () => {
      outcomeOf(await this.#open({ kind: "sleep", name, seconds: delay / 1000 }, (_, next) => next()));
    });
  }

  wait<T>(name: string, { schema, prompt, timeout }: WaitOptions<T>): Promise<T> {
    return this.#take(name, false, async () => {
      if (timeout !== undefined && !(timeout > 0))
        throw new MeshError("INVALID_ARGUMENT", `the timeout of the wait "${name}" must be above zero`);
      const json = schema && describe(schema, "input", `the schema of the wait "${name}"`);
      const request = { kind: "wait", name, prompt, schema: json, seconds: timeout && timeout / 1000 };
      const value = outcomeOf(await this.#open(request, (_, next) => next()));
      try {
        return (schema ? await validate(schema, value) : value) as T;
      } catch (cause) {
        const message = `the stored result of the step "${name}" does not fit its type: ${messageOf(cause)}`;
        throw new MeshError("FAILED_PRECONDITION", message, { cause });
      }
    });
  }

  /** begin starts a nested call, with the counts that it is given, and returns how to wait for that. */
  child<T>(name: string, begin: (written: () => Counts) => Promise<() => Promise<T>>): Promise<T> {
    return this.#take(name, false, async () => {
      // Beside a step that waits, the call would be suspended while the schema is on its way.
      const finish = await this.#open({ kind: "hold", name }, () => begin(() => Object.fromEntries(this.#written)));
      return finish();
    });
  }

  #take<T>(name: string, runs: boolean, step: () => Promise<T>): Promise<T> {
    const taking = async (): Promise<T> => {
      this.#checkPlace(name, runs);
      const entry = { name, runs };
      this.#active.add(entry);
      try {
        return await step();
      } finally {
        this.#active.delete(entry);
      }
    };
    const taken = taking();
    // A suspension fails every open step, and those that the handler has yet to await must not end the process.
    taken.catch(ignore);
    return taken;
  }

  #checkPlace(name: string, runs: boolean): void {
    const outer = this.#ownScope();
    if (outer) {
      const message = `the step "${name}" begins inside the step "${outer.name}", and steps cannot be nested`;
      throw new MeshError("FAILED_PRECONDITION", message);
    }
    // Nothing else tells a nested step from a concurrent one, or which step has written a value.
    const other = this.#storage ? undefined : [...this.#active].find((step) => runs || step.runs);
    if (other) {
      const message = `the step "${name}" begins during the step "${other.name}", which needs AsyncLocalStorage`;
      throw new MeshError("FAILED_PRECONDITION", message);
    }
  }

  #ownScope(): Scope | undefined {
    const scope = this.#storage?.getStore();
    return scope?.steps === this ? scope : undefined;
  }

  #count(port: string): void {
    for (const counts of [this.#written, this.#ownScope()?.wrote]) counts?.set(port, (counts.get(port) ?? 0) + 1);
  }

  /** Counts the values that were put, also if nobody has waited for them. */
  async #settledCounts(): Promise<Counts> {
    for (const writer of this.#owner.writers) await writer.settled();
    return Object.fromEntries(this.#written);
  }

  /** The end of converse tells the engine that the handler has the outcome. */
  async #open<T>(
    request: object,
    converse: (service: Service, next: () => Promise<Response>) => Promise<T>,
  ): Promise<T> {
    const { session, ref, signal } = this.#owner;
    const written = await this.#settledCounts();
    const service = openService(session, "__step__", { ...request, written }, { engine: { parent: ref } });
    const responses = new PortReader<Response>({ open: () => service.responses });
    try {
      const result = await converse(service, async () => (await responses.next()).value as Response);
      service.requests.finish();
      return result;
    } catch (error) {
      service.call.leave();
      throw signal.aborted ? signal.reason : error;
    }
  }

  /** Runs a step's function, and returns the request that says how it went. */
  async #call(scope: Scope, fn: () => unknown): Promise<object> {
    let end: object;
    try {
      end = resultOf(scope.name, await (this.#storage ? this.#storage.run(scope, fn) : fn()));
    } catch (thrown) {
      if (this.#owner.signal.aborted) throw thrown; // it was cut off, and has not finished
      this.#owner.report(scope.name, thrown);
      const [code, message, , details] = status(statusOf(thrown));
      end = { error: { code, message, details } };
    }
    const written = await this.#settledCounts();
    return { ...end, written, wrote: Object.fromEntries(scope.wrote) };
  }
}

function resultOf(name: string, value: unknown): object {
  try {
    return value === undefined ? {} : { result: parseJSON(stringifyJSON(value)) };
  } catch (cause) {
    throw new MeshError("INVALID_ARGUMENT", `the result of the step "${name}": ${messageOf(cause)}`, { cause });
  }
}

function outcomeOf({ result, error }: Response): unknown {
  if (error) throw errorFromJSON(error);
  return result;
}
