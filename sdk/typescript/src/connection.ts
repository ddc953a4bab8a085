import { MeshError, messageOf, refusal } from "./errors.js";
import type { Schema } from "./schema.js";
import { Session } from "./session.js";
import type { ScopeStorage } from "./steps.js";
import { backoff, sleep, unlessAborted } from "./wait.js";

/** A socket that is lost sooner than this counts as a failure to connect. */
const STEADY_MS = 5000;
/** A credential is renewed when this part of its life is left. */
const RENEWAL_SHARE = 0.25;
/** A socket that works is kept for at least this long. */
const MIN_SESSION_MS = 500;
const SCHEMA_MS = 10_000;

export interface ConnectOptions {
  /** An API key, a JWT or a token. A function is asked for each socket, and again before its answer expires. */
  credential?: string | (() => string | Promise<string>) | undefined;
  /** The class that opens sockets, which is the platform's by default. */
  WebSocket?: new (
    url: string,
  ) => unknown;
  /** Lets the steps of a handler run concurrently. In Node it is the platform's by default. */
  AsyncLocalStorage?: new () => ScopeStorage;
}

/** Keeps a session to one of some gateways, and opens another when that is lost, drains or has an old credential. */
export class Connection {
  /** When the session should give way to one with a new credential. */
  renewAt = Infinity;
  readonly stepScopes: ScopeStorage | undefined;
  readonly #urls: string[];
  readonly #options: ConnectOptions;
  readonly #closing = new AbortController();
  readonly #sessions = new Set<Session>();
  /** By the action, and then by the version that was asked for, or "". */
  readonly #schemas = new Map<string, Map<string, { schema: Schema; expires: number }>>();
  #session: Session | undefined;
  #opening: Promise<Session> | undefined;
  #failures = 0;
  #lastDial = 0;
  #opened = 0;

  constructor(urls: readonly string[], options: ConnectOptions) {
    if (urls.length === 0) throw new TypeError("connect needs the address of a gateway");
    this.#urls = urls.map(socketURL);
    this.#options = options;
    this.stepScopes = options.AsyncLocalStorage && new options.AsyncLocalStorage();
  }

  get closed(): AbortSignal {
    return this.#closing.signal;
  }

  /** The session, if one is ready for new calls. */
  get current(): Session | undefined {
    const session = this.#session;
    const now = Date.now();
    const isWorthLeaving = session?.refused && now - this.#opened >= MIN_SESSION_MS;
    return session?.error || isWorthLeaving || now >= this.renewAt ? undefined : session;
  }

  /** Returns the current session, or makes one attempt at each gateway to open one. */
  async session(signal?: AbortSignal): Promise<Session> {
    const current = this.current;
    if (current) return current;
    this.#opening ??= this.#open().finally(() => {
      this.#opening = undefined;
    });
    return unlessAborted(this.#opening, signal);
  }

  /** Whether waiting and trying again may get past error. */
  mayPass(error: unknown): boolean {
    if (this.closed.aborted || !(error instanceof MeshError)) return false;
    return error.code === "UNAVAILABLE" || (error.code === "RESOURCE_EXHAUSTED" && error.notStarted);
  }

  knownSchema(action: string, version = ""): Schema | undefined {
    const known = this.#schemas.get(action)?.get(version);
    return known && Date.now() < known.expires ? known.schema : undefined;
  }

  rememberSchema(schema: Schema, version = ""): void {
    const versions = this.#schemas.get(schema.name) ?? new Map();
    versions.set(version, { schema, expires: Date.now() + SCHEMA_MS });
    this.#schemas.set(schema.name, versions);
  }

  forgetSchema(action: string): void {
    this.#schemas.delete(action);
  }

  close(): void {
    this.#closing.abort();
    for (const session of this.#sessions) session.close();
  }

  async #open(): Promise<Session> {
    const previous = this.#session;
    const isRenewal = previous !== undefined && !previous.error;
    if (!isRenewal) await this.#backOff();
    try {
      this.#session = await this.#dialEach(await this.#credential());
      previous?.retire();
    } catch (error) {
      // The old socket serves for as long as it and its credential last.
      if (!isRenewal || previous.error || Date.now() >= previous.expires) throw error;
      this.#session = previous;
    }
    this.#session.refused = false;
    this.#opened = Date.now();
    const life = this.#session.expires - Date.now();
    const canRenew = typeof this.#options.credential === "function";
    this.renewAt = canRenew ? Date.now() + Math.max(MIN_SESSION_MS, life * (1 - RENEWAL_SHARE)) : Infinity;
    return this.#session;
  }

  async #backOff(): Promise<void> {
    const since = Date.now() - this.#lastDial;
    if (since > STEADY_MS && this.#session) this.#failures = 0;
    if (this.#failures > 0) await sleep(backoff(this.#failures - 1) - Math.max(since, 0), this.closed);
    this.#session = undefined;
    this.#failures++;
    this.#lastDial = Date.now();
  }

  async #credential(): Promise<string | undefined> {
    this.#checkOpen();
    const { credential } = this.#options;
    try {
      return typeof credential === "function"
        ? await unlessAborted(Promise.resolve(credential()), this.closed)
        : credential;
    } catch (cause) {
      if (cause instanceof MeshError) throw cause;
      throw new MeshError("UNAVAILABLE", `there is no credential: ${messageOf(cause)}`, { notStarted: true, cause });
    }
  }

  async #dialEach(credential: string | undefined): Promise<Session> {
    let failure: unknown;
    for (const url of [...this.#urls]) {
      try {
        return await this.#dial(url, credential);
      } catch (error) {
        if (!this.mayPass(error)) throw error;
        failure = error;
        this.#urls.push(...this.#urls.splice(0, 1)); // it is tried last the next time
      }
    }
    throw failure;
  }

  async #dial(url: string, credential: string | undefined): Promise<Session> {
    this.#checkOpen();
    for (const old of this.#sessions) if (old.error) this.#sessions.delete(old);
    const session = new Session(new (this.#options.WebSocket ?? WebSocket)(url) as WebSocket, credential);
    this.#sessions.add(session);
    await session.greeted();
    return session;
  }

  #checkOpen(): void {
    if (this.closed.aborted) throw refusal("UNAVAILABLE", "the connection to the mesh was closed");
  }
}

/** In a page, address may be relative. */
function socketURL(address: string): string {
  const url = new URL(address, globalThis.location?.href);
  if (!/^https?:$/.test(url.protocol))
    throw new TypeError(`the address of a gateway begins with http:// or https://, not ${url.protocol}`);
  return `${url.protocol.replace("http", "ws")}//${url.host}${url.pathname.replace(/\/$/, "")}/ws`;
}
