import type { Action } from "./action.js";
import type { Connection } from "./connection.js";
import { MeshError, messageOf } from "./errors.js";
import { bin, type Frame, text } from "./frames.js";
import { GRACE_MS, Incoming } from "./incoming.js";
import { unpack } from "./msgpack.js";
import { schemaToJSON } from "./schema.js";
import { openService, type Service } from "./services.js";
import { PortReader } from "./streams.js";
import { backoff, ignore, sleep, unlessAborted } from "./wait.js";

const HEALTH_MS = 1000;
const HEALTH_TIMEOUT_MS = 10_000;

export interface ServeOptions {
  /** How many calls run at once, 256 by default. Others wait at their callers. */
  slots?: number;
  /** How many of those are kept for calls of priority 1. */
  reservedSlots?: number;
  /** Leaves durable calls to other workers. */
  liveOnly?: boolean;
  /** Is asked every second. While it throws, or returns false or a reason, the worker takes no calls. */
  health?: () => unknown;
}

/** Actions that are being served. When its socket is lost, a worker cancels its calls and registers again. */
export interface Worker {
  /** It changes when the worker registers again. */
  readonly id: string;
  /** Waits until the worker has ended. It throws if a gateway has refused it. */
  wait(): Promise<void>;
  /** Takes no more calls, and waits for those that run. After timeout milliseconds it cancels them. */
  drain(timeout?: number): Promise<void>;
  /** Cancels the calls that run, and ends the worker. */
  close(): Promise<void>;
}

/** One call of __serve__. */
interface Registration extends Service {
  /** Settles when the worker gets no more calls there. It never rejects. */
  over: Promise<void>;
  isOver: boolean;
}

export class ServingWorker implements Worker {
  id = "";
  readonly #connection: Connection;
  readonly #actions = new Map<string, Action>();
  readonly #options: ServeOptions;
  readonly #stopping = new AbortController();
  /** Its calls of __serve__. There are two while an old one drains. */
  readonly #registrations = new Set<Service>();
  readonly #running = new Set<Incoming>();
  #unhealthy = "";
  #ended: Promise<void> = Promise.resolve();

  constructor(connection: Connection, actions: Action[], options: ServeOptions) {
    this.#connection = connection;
    this.#options = options;
    for (const action of actions) {
      if (this.#actions.has(action.schema.name)) throw new TypeError(`two actions are named "${action.schema.name}"`);
      this.#actions.set(action.schema.name, action);
    }
  }

  /** Returns once calls can reach the worker. */
  async start(): Promise<void> {
    this.#unhealthy = await this.#checkHealth();
    this.#ended = this.#stayRegistered(await this.#register());
    this.#ended.catch((error: unknown) =>
      console.error("the worker of %s has ended:", [...this.#actions.keys()].join(", "), error),
    );
    void this.#watchHealth();
  }

  wait(): Promise<void> {
    return this.#ended;
  }

  async drain(timeout = Infinity): Promise<void> {
    this.#stopping.abort();
    for (const { requests } of this.#registrations) requests.finish();
    await within(timeout, this.#ended);
    await this.close();
  }

  async close(): Promise<void> {
    this.#stopping.abort();
    for (const { call } of this.#registrations) call.leave();
    for (const call of this.#running) call.cancel(new MeshError("UNAVAILABLE", "the worker has closed"));
    await within(2 * GRACE_MS, Promise.allSettled([this.#ended, ...[...this.#running].map((call) => call.done)]));
  }

  async #register(): Promise<Registration> {
    const { signal } = this.#stopping;
    const session = await this.#connection.session(signal);
    signal.throwIfAborted();
    const actions = [...this.#actions.values()].map(({ schema, serving }) => ({
      schema: schemaToJSON(schema),
      ...serving,
    }));
    const { slots, reservedSlots, liveOnly } = this.#options;
    const service = openService(session, "__serve__", {
      slots,
      reserved_slots: reservedSlots,
      live_only: liveOnly,
      health: this.#unhealthy,
      actions,
    });
    const { call, responses } = service;
    session.workers.set(call.ref, (start) => this.#take(service, start));
    this.#registrations.add(service);
    call
      .wait()
      .catch(ignore)
      .finally(() => {
        session.workers.delete(call.ref);
        this.#registrations.delete(service);
      });
    const answers = new PortReader<{ worker: string; draining?: boolean }>({ open: () => responses });
    const answer = await answers.next();
    if (answer.done) throw new MeshError("UNAVAILABLE", "the worker was closed before it was ready");
    this.id = answer.value.worker;
    for (const { schema } of this.#actions.values()) {
      this.#connection.forgetSchema(schema.name);
      this.#connection.rememberSchema(schema);
    }
    const watch = async (): Promise<void> => {
      for await (const { draining } of answers) if (draining) break;
    };
    const end = (): void => {
      registration.isOver = true;
    };
    const registration: Registration = { ...service, over: watch().then(end, end), isOver: false };
    return registration;
  }

  async #stayRegistered(first: Registration): Promise<void> {
    const { signal } = this.#stopping;
    let current = first;
    try {
      while (!signal.aborted) {
        await within(this.#connection.renewAt - Date.now(), current.over);
        if (!signal.aborted) current = await this.#replace(current);
      }
    } catch (error) {
      if (!signal.aborted && !this.#connection.closed.aborted) throw error;
    } finally {
      this.#stopping.abort();
      await Promise.allSettled([...this.#registrations].map(({ call }) => call.wait()));
    }
  }

  /** Follows a registration that is over, or whose credential is to be renewed, with a new one. */
  async #replace(old: Registration): Promise<Registration> {
    const { signal } = this.#stopping;
    for (let failures = 0; ; failures++) {
      if (failures > 0 || old.isOver) await sleep(backoff(failures), signal);
      try {
        const session = await this.#connection.session(signal);
        if (session === old.call.session && !old.isOver) return old;
        const next = await this.#register();
        old.requests.finish();
        return next;
      } catch (error) {
        if (!this.#connection.mayPass(error)) throw error;
      }
    }
  }

  #take({ call: { session } }: Service, start: Frame): void {
    const [name] = unpack(bin(start[6])) as Frame;
    const call = new Incoming(this.#connection, session, this.#actions.get(text(name)) as Action, start);
    this.#running.add(call);
    void call.done.then(() => this.#running.delete(call));
  }

  async #watchHealth(): Promise<void> {
    const { signal } = this.#stopping;
    while (this.#options.health) {
      await sleep(HEALTH_MS, signal);
      if (signal.aborted) return;
      const reason = await this.#checkHealth();
      if (reason === this.#unhealthy) continue;
      this.#unhealthy = reason;
      for (const { requests } of this.#registrations)
        if (requests.open) requests.send(requests.encode({ health: reason }));
    }
  }

  /** Returns why the worker is unhealthy, or an empty string. */
  async #checkHealth(): Promise<string> {
    const { health } = this.#options;
    if (!health) return "";
    try {
      const answer = await unlessAborted(Promise.resolve(health()), AbortSignal.timeout(HEALTH_TIMEOUT_MS));
      if (typeof answer === "string") return answer;
      return answer === false ? "its health check failed" : "";
    } catch (error) {
      return `its health check failed: ${messageOf(error)}`;
    }
  }
}

/** Waits until promise has settled, or for timeout milliseconds. */
async function within(timeout: number, promise: Promise<unknown>): Promise<void> {
  const settled = new AbortController();
  promise.catch(ignore).finally(() => settled.abort());
  await sleep(timeout, settled.signal);
}
