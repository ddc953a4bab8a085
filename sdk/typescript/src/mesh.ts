import type { Action } from "./action.js";
import { Caller } from "./caller.js";
import { Connection, type ConnectOptions } from "./connection.js";
import type { Actions, AnyActions } from "./contract.js";
import { type Schema, type SchemaJSON, schemaFromJSON } from "./schema.js";
import { ask } from "./services.js";
import { type Status, type StatusJSON, type Step, type StepJSON, statusFromJSON, stepFromJSON } from "./status.js";
import { ignore } from "./wait.js";
import { type ServeOptions, ServingWorker, type Worker } from "./worker.js";

interface CallFilter {
  state?: string;
  action?: string;
  /** Only the children of the call with this id. */
  parent?: string;
  needsSignal?: boolean;
  limit?: number;
  /** For the next page, the place of the last call of this one. */
  after?: string;
}

/** Calls and serves actions. When its socket is lost, live calls fail with UNAVAILABLE, and it connects again. */
export class Mesh<A extends Actions = AnyActions> extends Caller<A> {
  readonly #connection: Connection;
  readonly #workers = new Set<Worker>();

  /** @internal */
  constructor(connection: Connection) {
    super(connection);
    this.#connection = connection;
  }

  /** Serves some actions, which options may follow. It returns once calls can reach them. */
  async serve(...args: Action[] | [...Action[], ServeOptions]): Promise<Worker> {
    const all: (Action | ServeOptions)[] = args;
    const actions = all.filter(isAction);
    const others = all.filter((arg): arg is ServeOptions => !isAction(arg));
    if (actions.length === 0 || others.length > 1 || others.some((other) => other.constructor !== Object)) {
      throw new TypeError("serve takes what action() returns, and then perhaps options");
    }
    const worker = new ServingWorker(this.#connection, actions, others[0] ?? {});
    await worker.start();
    this.#workers.add(worker);
    worker
      .wait()
      .catch(ignore)
      .finally(() => this.#workers.delete(worker));
    return worker;
  }

  /** Returns the schemas of all actions that the credential may call. */
  async actions(): Promise<Schema[]> {
    const { actions } = await this.#ask<{ actions: SchemaJSON[] }>("__actions__", {});
    return actions.map(schemaFromJSON);
  }

  /** Returns the state of a durable call. */
  async status(id: string): Promise<Status> {
    return statusFromJSON(await this.#ask("__status__", { id }));
  }

  /** Cancels a durable call, before or during its run. */
  async cancel(id: string): Promise<Status> {
    return statusFromJSON(await this.#ask("__cancel__", { id }));
  }

  /** Answers the wait of that name in a durable call. A signal that comes before its wait is kept. */
  async signal(id: string, name: string, value: unknown = null): Promise<void> {
    await this.#ask("__signal__", { id, name, value });
  }

  /** Returns the steps of a durable call that have finished or that wait. */
  async steps(id: string): Promise<Step[]> {
    const { steps } = await this.#ask<{ steps: StepJSON[] }>("__steps__", { id });
    return steps.map(stepFromJSON);
  }

  /** Lists the durable calls that match, the latest first. */
  async calls({ needsSignal, ...filter }: CallFilter = {}): Promise<Status[]> {
    const { calls } = await this.#ask<{ calls: StatusJSON[] }>("__calls__", { ...filter, needs_signal: needsSignal });
    return calls.map(statusFromJSON);
  }

  /** Ends the workers and the live calls at once. To let calls finish, drain each worker first. */
  async close(): Promise<void> {
    const closing = [...this.#workers].map((worker) => worker.close());
    this.#connection.close();
    await Promise.all(closing);
  }

  async #ask<T>(service: string, request: object): Promise<T> {
    return ask(await this.#connection.session(), service, request);
  }
}

function isAction(value: Action | ServeOptions): value is Action {
  return "signature" in value;
}

/**
 * Opens a mesh at the http:// or https:// address of a gateway, or at the first of several that answers.
 * To have calls checked, give it the type that `actionmesh types --lang ts` writes.
 */
export async function connect<A extends Actions = AnyActions>(
  url: string | URL | readonly string[],
  options: ConnectOptions = {},
): Promise<Mesh<A>> {
  const connection = new Connection([url].flat().map(String), options);
  await connection.session();
  return new Mesh(connection);
}
