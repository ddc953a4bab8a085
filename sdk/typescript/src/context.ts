import { Caller } from "./caller.js";
import type { Connection } from "./connection.js";
import { Delivered } from "./delivered.js";
import { textPairs } from "./errors.js";
import { bin, DATA, type Frame, int, LOG_PORT, MAX_TEXT, pairs, pairsFit, text } from "./frames.js";
import { LEVELS, type Level } from "./logs.js";
import type { CallOptions } from "./options.js";
import type { OutPort } from "./outport.js";
import type { Session } from "./session.js";
import type { Steps, WaitOptions } from "./steps.js";
import { TEXT, type Untyped } from "./values.js";

/** With this many bytes waiting for a slow network, log records are dropped. */
const MAX_BACKLOG = 8 << 20;
const DEFAULT_PRIORITY = 3;

/** The verified caller: for whom the call is made, through whom, and with which rights. */
export interface Identity {
  subject: string;
  actors: string[];
  actions: string[];
  scopes: string[];
  expires: Date;
}

/** The options of the engine's Start. */
interface StartJSON {
  identity?: Partial<Omit<Identity, "expires">> & { subject: string; expires: string };
  priority?: number;
  tenant?: string;
  stores_steps?: boolean;
  delivered?: Record<string, number>;
}

/** Sends records to a caller that asked for them. */
export type Logger = Record<
  "debug" | "info" | "warn" | "error",
  (message: string, attributes?: Record<string, unknown>) => void
>;

/**
 * The call that a handler is running. Calls made with it are nested: they inherit its deadline, log, trace,
 * priority and tenant.
 */
export class Context extends Caller {
  readonly action: string;
  readonly id: string;
  /** Counts from 1. It is higher when the call has moved from another worker. */
  readonly attempt: number;
  /** When the call is cancelled, on the clock of Date.now(). */
  readonly deadline: number | undefined;
  /** By their names in lower case. */
  readonly headers: Readonly<Record<string, string>>;
  /** The caller, if the call has a token that the gateway trusts or has signed. */
  readonly identity: Identity | undefined;
  /** From 1, the most urgent, to 5. */
  readonly priority: number;
  /** Whom the call is for, or an empty string. */
  readonly tenant: string;
  /** Aborts when the call is cancelled, with a MeshError as its reason. */
  readonly signal: AbortSignal;
  readonly log: Logger = {
    debug: (message, attributes) => this.#log("debug", message, attributes),
    info: (message, attributes) => this.#log("info", message, attributes),
    warn: (message, attributes) => this.#log("warning", message, attributes),
    error: (message, attributes) => this.#log("error", message, attributes),
  };
  readonly #session: Session;
  readonly #ref: number;
  readonly #steps: () => Steps;
  readonly #storesSteps: boolean;
  readonly #delivered: Delivered;
  /** The lowest level that the caller wants. */
  readonly #logLevel: number;

  /** @internal */
  constructor(
    connection: Connection,
    session: Session,
    action: string,
    start: Frame,
    signal: AbortSignal,
    outputs: OutPort[],
    steps: () => Steps,
  ) {
    const [, ref, , , , , , , id, attempt, timeout, headers, wantsLog, level, , options] = start;
    super(connection, { session, ref: int(ref) });
    this.action = action;
    this.id = text(id);
    this.attempt = int(attempt) || 1;
    this.deadline = timeout ? Date.now() + int(timeout) / 1000 : undefined;
    this.headers = pairs(headers);
    const {
      identity,
      priority = DEFAULT_PRIORITY,
      tenant = "",
      stores_steps: storesSteps = false,
      delivered = {},
    }: StartJSON = JSON.parse(text(options) || "{}");
    this.identity = identity && {
      actors: [],
      actions: [],
      scopes: [],
      ...identity,
      expires: new Date(identity.expires),
    };
    this.priority = priority;
    this.tenant = tenant;
    this.signal = signal;
    this.#session = session;
    this.#steps = steps;
    this.#storesSteps = storesSteps;
    this.#ref = int(ref);
    this.#delivered = new Delivered(session, this.#ref, outputs, delivered);
    this.#logLevel = wantsLog ? int(level) : Infinity;
  }

  get cancelled(): boolean {
    return this.signal.aborted;
  }

  /** Tells the caller, if it asked, how far the handler has come. It never waits. */
  progress(done: number, total = 0, message = ""): void {
    this.#log("info", message, { channel: "progress", done, total });
  }

  /**
   * Returns the values that a stream's reader has had from earlier workers of a resumable call. Write only what follows
   * them. A stream that has such values cannot be written before they have been read. Name the port if there are several.
   */
  delivered<T = Untyped>(port?: string): Promise<T[]> {
    return this.#delivered.read(port) as Promise<T[]>;
  }

  /**
   * Calls fn, unless an earlier run of this call has finished the step. The action needs the option `steps`. So that
   * every run gets the same, the result goes through JSON, and what is thrown comes back as a MeshError. fn is given an
   * idempotency key, which is the same each time that this step runs.
   */
  step<T>(name: string, fn: (key: string) => T | Promise<T>): Promise<T> {
    return this.#steps().run(name, fn);
  }

  /** Is call as a step. In a durable call it makes a durable child, and holds no slot while that runs. */
  stepCall(
    name: string,
    action: string,
    inputs: object = {},
    options: CallOptions = {},
  ): Promise<Record<string, Untyped>> {
    const waiting = { ...options, waitForWorker: options.waitForWorker ?? this.#storesSteps };
    const cancelling = options.signal ? AbortSignal.any([options.signal, this.signal]) : this.signal;
    return this.#steps().child(name, (written) =>
      this.beginWith(action, inputs, { ...waiting, signal: cancelling }, () => ({ step: name, written: written() })),
    );
  }

  /** Returns once delay milliseconds have passed since the call first came here. Meanwhile a durable call holds no slot. */
  sleep(name: string, delay: number): Promise<void> {
    return this.#steps().sleep(name, delay);
  }

  /** Returns the value of the signal with this name. Meanwhile the call, which must be durable, holds no slot. */
  wait<T = Untyped>(name: string, options: WaitOptions<T> = {}): Promise<T> {
    return this.#steps().wait(name, options);
  }

  #log(level: Level, message: string, given: Record<string, unknown> = {}): void {
    if (LEVELS[level] < this.#logLevel || this.#session.backlog > MAX_BACKLOG) return;
    const own = { level, action: this.action, call_id: this.id };
    const all = { ...textPairs(given), ...own };
    const attributes = pairsFit(all) ? all : { dropped: "the attributes were over their limit", ...own };
    const data = bin(String(message).slice(0, MAX_TEXT));
    this.#session.outbox.send([
      DATA,
      -this.#ref,
      LOG_PORT,
      TEXT,
      data,
      0,
      false,
      BigInt(Date.now()) * 1_000_000n,
      attributes,
    ]);
  }
}
