import type { Context } from "./context.js";
import { messageOf } from "./errors.js";
import type { HeaderSchema, Schema } from "./schema.js";
import { type InputDeclaration, type OutputDeclaration, Signature, type StreamPort } from "./signature.js";
import type { InputOf, OutputOf, StandardSchema } from "./standard.js";
import type { Reader, Writer } from "./streams.js";

export interface ActionOptions<I, O> {
  /** The schema of an object, whose fields are the inputs. Or an object of schemas, readers and writers. */
  input?: I;
  /**
   * The schema of the result, or of each value that a generator yields. A result that is an object gives an output for
   * each field. With no schema, any value goes to the output "output".
   */
  output?: O;
  description?: string;
  /** How many of its worker's slots the action may hold. */
  slots?: number;
  /** Bounds each run of the handler, in milliseconds. */
  timeout?: number;
  /** Lets the action run more than once for one call, so that a call can move when its worker is lost. */
  idempotent?: boolean;
  /** Lets a call move when its worker is lost or drained. The handler goes on from ctx.delivered. */
  resumable?: boolean;
  /** The streaming outputs whose values are lines, and not pieces such as tokens. A file gets a break after each. */
  lines?: string[];
  /** Lets the handler use ctx.step and its kin. A durable call then goes on from its last finished step. */
  steps?: boolean;
  /** The rights that a caller needs, all of them. */
  scopes?: string[];
  /** How many nested calls the handler runs at once, 64 by default. */
  maxChildren?: number;
  /** The headers that it takes. The gateway's HTTP door passes on no others. */
  headers?: HeaderSchema[];
  title?: string;
  toolName?: string;
  version?: string;
  tags?: string[];
  readOnly?: boolean;
  destructive?: boolean;
  openWorld?: boolean;
  /** Keeps the action from being offered as a tool. It can be called. */
  internal?: boolean;
}

type Argument<Port> =
  Port extends StreamPort<"reader", infer S>
    ? Reader<OutputOf<S>>
    : Port extends StreamPort<"writer", infer S>
      ? Writer<InputOf<S>>
      : Port extends StandardSchema
        ? OutputOf<Port>
        : never;

type Input<I> = I extends StandardSchema ? OutputOf<I> : { [Name in keyof I]: Argument<I[Name]> };

type Result<O> = O extends StandardSchema
  ? InputOf<O>
  : O extends Record<string, StandardSchema>
    ? { [Name in keyof O]: InputOf<O[Name]> }
    : unknown;

export type Handler<I, O> = (
  input: Input<I>,
  ctx: Context,
) => Result<O> | Promise<Result<O>> | AsyncGenerator<Result<O>, void> | Generator<Result<O>, void>;

/** An action that is ready to be served. */
export interface Action {
  readonly schema: Schema;
  /** @internal */
  readonly signature: Signature;
  /** The keys of its entry in __serve__, apart from the schema. @internal */
  readonly serving: Record<string, unknown>;
  /** @internal */
  readonly handler: (input: Record<string, unknown>, ctx: Context) => unknown;
}

/** The options that go into the schema's metadata. */
const METADATA = [
  "title",
  "toolName",
  "version",
  "tags",
  "idempotent",
  "resumable",
  "lines",
  "steps",
  "readOnly",
  "destructive",
  "openWorld",
  "internal",
  "scopes",
] as const;
const OTHER_OPTIONS = ["input", "output", "description", "slots", "timeout", "maxChildren", "headers"] as const;

/** Defines an action. A handler that is a generator function streams what it yields on the output "output". */
export function action<
  I extends InputDeclaration = Record<never, never>,
  O extends OutputDeclaration | undefined = undefined,
>(name: string, options: ActionOptions<I, O>, handler: Handler<I, NoInfer<O>>): Action {
  try {
    return define(name, options, handler as Action["handler"]);
  } catch (cause) {
    throw new TypeError(`action "${name}": ${messageOf(cause)}`, { cause });
  }
}

function define(
  name: string,
  options: ActionOptions<InputDeclaration, OutputDeclaration | undefined>,
  handler: Action["handler"],
): Action {
  const known: readonly string[] = [...OTHER_OPTIONS, ...METADATA];
  const unknown = Object.keys(options).find((key) => !known.includes(key));
  if (unknown) throw new TypeError(`there is no option "${unknown}"; there are ${known.join(", ")}`);
  if (typeof handler !== "function") throw new TypeError("its third argument is the handler");
  const isGenerator = Object.prototype.toString.call(handler).includes("Generator");
  const signature = new Signature(name, options.input ?? {}, options.output, isGenerator);
  for (const line of options.lines ?? []) {
    if (!signature.outputs.some(({ schema }) => schema.name === line && !schema.unary))
      throw new TypeError(`lines names "${line}", which is not a streaming output`);
  }
  const metadata = Object.fromEntries(
    METADATA.map((key) => [key.replace(/[A-Z]/g, "_$&").toLowerCase(), options[key]]),
  );
  const schema: Schema = {
    name,
    description: options.description ?? "",
    inputs: signature.inputs.map((port) => port.schema),
    outputs: signature.outputs.map((port) => port.schema),
    headers: options.headers ?? [],
    metadata: { ...metadata, timeout_seconds: options.timeout && options.timeout / 1000 },
  };
  return { schema, signature, serving: { slots: options.slots, max_children: options.maxChildren }, handler };
}
