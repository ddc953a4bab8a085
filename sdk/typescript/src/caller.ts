import { type Call, OpenCall } from "./call.js";
import type { Connection } from "./connection.js";
import type { Actions, AnyActions, Arguments, DefaultPort, Inputs, Outputs, OutputValues } from "./contract.js";
import { Attachment, type AttachOptions, untyped } from "./durable.js";
import { abortError, asNotStarted, MeshError, refusal } from "./errors.js";
import type { InPort } from "./inport.js";
import type { CallOptions, EngineOptions } from "./options.js";
import { Outgoing, type Request } from "./outgoing.js";
import { type Schema, type SchemaJSON, schemaFromJSON } from "./schema.js";
import { ask } from "./services.js";
import type { Session } from "./session.js";
import { PortReader, type Reader } from "./streams.js";
import { ignore, MAX_DELAY, onAbort, unlessAborted } from "./wait.js";

export interface StreamOptions<Port = string> extends CallOptions {
  /** Picks one of several outputs. */
  port?: Port | undefined;
}

export interface StartOptions extends CallOptions {
  /** Gives each value of an output as a Chunk, with its bytes as the handler wrote them. */
  chunks?: boolean | undefined;
}

export interface SubmitOptions extends CallOptions {
  /** One key gives one call, however often it is submitted. */
  key?: string | undefined;
  /** An idempotent action is attempted until this many of its workers have been lost. */
  attempts?: number | undefined;
  /** How often the call runs again after an error that may pass. */
  retries?: number | undefined;
  /** Milliseconds before the first retry, 1000 by default. Each later one waits twice as long. */
  backoff?: number | undefined;
  /** Milliseconds before the call may start. */
  after?: number | undefined;
  /** When the call may start. */
  at?: Date | undefined;
}

/** The call in which a handler's calls are nested. */
export interface Parent {
  session: Session;
  ref: number;
}

type Given = ReadonlyMap<string, unknown>;

/** The ways of calling, which a mesh and a handler's context share. A streaming input is given as any iterable. */
export class Caller<A extends Actions = AnyActions> {
  readonly #connection: Connection;
  readonly #parent: Parent | undefined;

  /** @internal */
  constructor(connection: Connection, parent?: Parent) {
    this.#connection = connection;
    this.#parent = parent;
  }

  /** Runs a call to its end, and returns its outputs by name. A stream is an array. */
  call<Name extends keyof A & string>(
    action: Name,
    ...rest: Arguments<A[Name], CallOptions>
  ): Promise<Outputs<A[Name]>>;
  async call(action: string, inputs: object = {}, options: CallOptions = {}): Promise<object> {
    const remaining = countdown(options);
    const begin = (): Promise<Outgoing> =>
      this.#begin(action, givenOf(inputs), remaining(), (schema) => ({ outputs: outputNames(schema) }));
    const call = await begin();
    try {
      return await call.gather();
    } catch (error) {
      if (!isStale(error) || call.outPorts.some((port) => !port.spec.schema.unary)) throw error;
      // No handler ran and no iterator was touched, so the call can be made again for the workers of today.
      this.#connection.forgetSchema(action);
      return (await begin()).gather();
    }
  }

  /** Returns the values of the action's streaming output. The first read starts the call, and leaving cancels it. */
  stream<Name extends keyof A & string, Port extends keyof OutputValues<A[Name]> = DefaultPort<A[Name]>>(
    action: Name,
    ...rest: Arguments<A[Name], StreamOptions<Port>>
  ): Reader<OutputValues<A[Name]>[Port]>;
  stream(action: string, inputs: object = {}, options: StreamOptions<PropertyKey> = {}): Reader<unknown> {
    const leaving = new AbortController();
    let stopWatching = ignore;
    let call: Outgoing | undefined;
    const leave = (reason?: unknown): void => {
      stopWatching();
      leaving.abort(reason);
      call?.leave(abortError(leaving.signal)); // also after its Finish, when values may still lie unread
    };
    const open = async (): Promise<InPort> => {
      stopWatching = onAbort(options.signal, ({ reason }) => leave(reason));
      const ports = (schema: Schema): Ports => ({ outputs: [String(options.port ?? onlyStream(schema))] });
      try {
        call = await this.#begin(action, givenOf(inputs), { ...options, signal: leaving.signal }, ports);
      } catch (error) {
        stopWatching();
        throw error;
      }
      this.#forgetIfStale(call);
      return call.inPorts[0] as InPort;
    };
    const atEnd = async (): Promise<void> => call?.wait().finally(stopWatching);
    return new PortReader({ open, atEnd, onLoop: (looping) => looping || leave() });
  }

  /** Starts a call whose other inputs are written, and whose outputs are read, as it runs. */
  start<Name extends keyof A & string>(
    action: Name,
    inputs?: Partial<Inputs<A[Name]>>,
    options?: StartOptions,
  ): Call<A[Name]>;
  start(action: string, inputs: object = {}, options: StartOptions = {}): unknown {
    const given = givenOf(inputs);
    const ports = (schema: Schema): Ports => ({
      openInputs: schema.inputs.map((port) => port.name).filter((name) => !given.has(name)),
      outputs: outputNames(schema),
      raw: options.chunks ? "chunk" : undefined,
    });
    const start = async (signal: AbortSignal): Promise<Outgoing> => {
      const call = await this.#begin(action, given, { ...options, signal }, ports);
      this.#forgetIfStale(call);
      return call;
    };
    return new OpenCall(given, start, options.signal);
  }

  /** Stores a durable call, with or without a worker, and returns its id. The timeout is that of the whole call. */
  submit<Name extends keyof A & string>(action: Name, ...rest: Arguments<A[Name], SubmitOptions>): Promise<string>;
  async submit(action: string, inputs: object = {}, options: SubmitOptions = {}): Promise<string> {
    const given = givenOf(inputs);
    const remaining = countdown(options);
    const schema = await this.#schema(action, given, options).catch((error: unknown) => {
      if (!(error instanceof MeshError && error.code === "NOT_FOUND")) throw error;
    });
    const request = schema ? { schema, inputs: given } : await untyped(action, given);
    const engine = {
      parent: this.#parent?.ref,
      submit: { ...submitOption(options), untyped: !schema },
    };
    const call = new Outgoing(await this.#session(remaining()), {
      ...request,
      outputs: [],
      options: remaining(),
      engine,
    });
    await call.wait();
    return call.details.id ?? "";
  }

  /** Follows a durable call from its beginning, or from after a cursor. Name its action to have the values typed. */
  attach<Name extends keyof A & string = keyof A & string>(
    id: string,
    options: AttachOptions = {},
  ): Attachment<A[Name]> {
    return new Attachment(this.#connection, id, options);
  }

  /** Returns the schema of an action, or of the version in the options. */
  describe(name: string, options: CallOptions = {}): Promise<Schema> {
    return this.#fetchSchema(name, undefined, options);
  }

  /** Of an action's variants, it gets one that has these inputs. Without inputs, no call follows. */
  async #fetchSchema(name: string, inputs: string[] | undefined, options: CallOptions): Promise<Schema> {
    const remaining = countdown(options);
    const session = await this.#session(options);
    const { signal, timeout, waitForWorker, version } = remaining();
    const request = { name, version, inputs, describe: !inputs };
    const schema = schemaFromJSON(
      await ask<SchemaJSON>(session, "__schema__", request, { signal, timeout, waitForWorker }),
    );
    this.#connection.rememberSchema(schema, version);
    return schema;
  }

  /**
   * Starts a call as call does, with further options for the engine. It returns how to wait for the outputs.
   * @internal
   */
  protected async beginWith(
    action: string,
    inputs: object,
    options: CallOptions,
    engine: () => EngineOptions,
  ): Promise<() => Promise<Record<string, unknown>>> {
    const call = await this.#begin(
      action,
      givenOf(inputs),
      options,
      (schema) => ({ outputs: outputNames(schema) }),
      engine,
    );
    this.#forgetIfStale(call);
    return () => call.gather();
  }

  async #begin(
    action: string,
    inputs: Given,
    options: CallOptions,
    ports: (schema: Schema) => Ports,
    engine?: () => EngineOptions,
  ): Promise<Outgoing> {
    const remaining = countdown(options);
    const schema = await this.#schema(action, inputs, options);
    const session = await this.#session(remaining());
    return new Outgoing(session, {
      schema,
      inputs,
      ...ports(schema),
      options: remaining(),
      engine: { parent: this.#parent?.ref, ...engine?.() },
    });
  }

  async #schema(action: string, inputs: Given, options: CallOptions): Promise<Schema> {
    const known = this.#connection.knownSchema(action, options.version);
    if (known && [...inputs.keys()].every((name) => known.inputs.some((port) => port.name === name))) return known;
    try {
      return await this.#fetchSchema(action, [...inputs.keys()], options);
    } catch (error) {
      throw asNotStarted(error);
    }
  }

  /** A nested call runs over the socket of its parent. */
  async #session({ signal, timeout = Infinity }: CallOptions): Promise<Session> {
    const ready = this.#parent?.session ?? this.#connection.current;
    if (ready) return ready;
    const expiry = timeout < MAX_DELAY ? AbortSignal.timeout(Math.max(0, Math.ceil(timeout))) : undefined;
    try {
      return await unlessAborted(this.#connection.session(signal), expiry);
    } catch (error) {
      throw asNotStarted(error);
    }
  }

  #forgetIfStale(call: Outgoing): void {
    call.wait().catch((error: unknown) => {
      if (isStale(error)) this.#connection.forgetSchema(call.schema.name);
    });
  }
}

type Ports = Pick<Request, "openInputs" | "outputs" | "raw">;

function submitOption({ key, attempts, retries, backoff = 0, after = 0, at }: SubmitOptions): object {
  // JSON would have null for these, and the call would start at once.
  if (![backoff, after, Number(at ?? 0)].every(Number.isFinite))
    throw refusal("INVALID_ARGUMENT", "backoff and after are milliseconds, and at is a valid Date");
  return { key, attempts, retries, backoff_seconds: backoff / 1000, after_seconds: after / 1000, at };
}

/** An input that is undefined is left out. */
function givenOf(inputs: object): Given {
  return new Map(Object.entries(inputs).filter(([, value]) => value !== undefined));
}

/** Returns a function that gives options with what is left of their timeout. */
function countdown(options: CallOptions): () => CallOptions {
  const { timeout } = options;
  if (timeout === undefined) return () => options;
  const began = performance.now();
  return () => ({ ...options, timeout: timeout - (performance.now() - began) });
}

/** Whether the workers lack a port that the remembered schema had. */
function isStale(error: unknown): boolean {
  return error instanceof MeshError && error.notStarted && error.code === "FAILED_PRECONDITION";
}

function outputNames(schema: Schema): string[] {
  return schema.outputs.map((port) => port.name);
}

function onlyStream(schema: Schema): string {
  const streams = schema.outputs.filter((port) => !port.unary).map((port) => port.name);
  const [first, ...others] = streams.length > 0 ? streams : outputNames(schema);
  if (first !== undefined && others.length === 0) return first;
  const choice =
    first === undefined ? "it has no outputs" : `give one of ${[first, ...others].join(", ")} as the option port`;
  throw refusal("INVALID_ARGUMENT", `action "${schema.name}" has no single stream: ${choice}`);
}
