// Schemas that follow Standard Schema and Standard JSON Schema (standardschema.dev), as those of zod do.

import { BYTES } from "./values.js";

export type JSONSchema = Record<string, unknown>;

interface Issue {
  readonly message: string;
  readonly path?: ReadonlyArray<PropertyKey | { readonly key: PropertyKey }> | undefined;
}

type Outcome<T> = { readonly value: T; readonly issues?: undefined } | { readonly issues: ReadonlyArray<Issue> };
type Convert = (options: { readonly target: "draft-2020-12" }) => JSONSchema;

/** Checks values of the type In, gives values of the type Out, and describes both as JSON Schema. */
export interface StandardSchema<In = unknown, Out = In> {
  readonly "~standard": {
    readonly version: 1;
    readonly vendor: string;
    readonly validate: (value: unknown) => Outcome<Out> | Promise<Outcome<Out>>;
    readonly jsonSchema: { readonly input: Convert; readonly output: Convert };
    readonly types?: { readonly input: In; readonly output: Out } | undefined;
  };
  /** Makes a port carry bytes of this type. */
  readonly mediaType?: string;
}

export type InputOf<S extends StandardSchema> = NonNullable<S["~standard"]["types"]>["input"];
export type OutputOf<S extends StandardSchema> = NonNullable<S["~standard"]["types"]>["output"];

export function isStandard(value: unknown): value is StandardSchema {
  return "~standard" in Object(value);
}

/** Returns what schema makes of value. It throws a TypeError that says why the value does not fit. */
export async function validate(schema: StandardSchema, value: unknown): Promise<unknown> {
  return unwrap(await schema["~standard"].validate(value));
}

/** Is validate for the values of a stream, which must not overtake each other. */
export function validateAtOnce(schema: StandardSchema, value: unknown): unknown {
  const outcome = schema["~standard"].validate(value);
  if (outcome instanceof Promise) throw new TypeError("the schema of a stream cannot be asynchronous");
  return unwrap(outcome);
}

/** Whether schema lets a value be left out. */
export function isOptional(schema: StandardSchema): boolean {
  const outcome = schema["~standard"].validate(undefined);
  return !(outcome instanceof Promise) && !outcome.issues;
}

function unwrap(outcome: Outcome<unknown>): unknown {
  if (!outcome.issues) return outcome.value;
  const reasons = outcome.issues.slice(0, 5).map(({ message, path = [] }) => {
    const field = path.map((step) => String(typeof step === "object" ? step.key : step)).join(".");
    return field ? `field "${field}": ${message}` : message;
  });
  throw new TypeError(reasons.join("; "));
}

function ownSchema<In, Out>(json: JSONSchema, validate: (value: unknown) => Outcome<Out>): StandardSchema<In, Out> {
  return {
    "~standard": { version: 1, vendor: "actionmesh", validate, jsonSchema: { input: () => json, output: () => json } },
  };
}

/** The schema of bytes, which JSON Schema cannot describe. */
export function bytes(mediaType = BYTES): StandardSchema<Uint8Array> {
  const check = (value: unknown): Outcome<Uint8Array> =>
    value instanceof Uint8Array ? { value } : { issues: [{ message: "expected bytes" }] };
  return { ...ownSchema<Uint8Array, Uint8Array>({}, check), mediaType };
}

/** The schema of a signed integer of 64 bits, which a handler is given as a bigint. */
export function int64(): StandardSchema<number | bigint, bigint> {
  return ownSchema<number | bigint, bigint>({ type: "integer" }, (given) => {
    const value = Number.isSafeInteger(given) ? BigInt(given as number) : given;
    const fits = typeof value === "bigint" && value === BigInt.asIntN(64, value);
    return fits ? { value } : { issues: [{ message: "expected an integer of 64 bits" }] };
  });
}
