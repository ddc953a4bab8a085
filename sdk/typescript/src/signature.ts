// From the schemas that an action is defined with, to its ports.

import { messageOf } from "./errors.js";
import { misfit, type PortSpec } from "./port.js";
import { barePort, portLabel, type Side } from "./schema.js";
import { isOptional, isStandard, type JSONSchema, type StandardSchema, validate, validateAtOnce } from "./standard.js";
import { ANY, JSON_TYPE, TEXT } from "./values.js";

/** The port of a result that has no fields, and of what a generator yields. */
const OUTPUT = "output";

export interface StreamPort<
  Role extends "reader" | "writer" = "reader" | "writer",
  S extends StandardSchema = StandardSchema,
> {
  readonly role: Role;
  readonly values: S;
}

/** Declares a streaming input, which the handler is given as a Reader. */
export function reader<S extends StandardSchema>(values: S): StreamPort<"reader", S> {
  return { role: "reader", values };
}

/** Declares a streaming output, which the handler is given as a Writer. */
export function writer<S extends StandardSchema>(values: S): StreamPort<"writer", S> {
  return { role: "writer", values };
}

export type InputDeclaration = StandardSchema | Record<string, StandardSchema | StreamPort>;
export type OutputDeclaration = StandardSchema | Record<string, StandardSchema>;

type Fields = Record<string, unknown>;

/** Unary ports, which are checked together. */
export interface UnaryPorts {
  ports: PortSpec[];
  /** Returns the checked values by the names of their ports. */
  check(value: unknown): Promise<Fields>;
}

export class Signature {
  readonly parameters: UnaryPorts;
  readonly readers: PortSpec[];
  readonly writers: PortSpec[];
  /** The stream of a generator. */
  readonly yielded: PortSpec[];
  readonly result: UnaryPorts;
  readonly #action: string;

  constructor(action: string, input: InputDeclaration, output: OutputDeclaration | undefined, isGenerator: boolean) {
    this.#action = action;
    const declared = isStandard(input) ? [] : Object.entries(input);
    const streams = (role: StreamPort["role"], side: Side): PortSpec[] =>
      declared.flatMap(([name, port]) =>
        !isStandard(port) && port.role === role ? [this.#stream(side, name, port.values)] : [],
      );
    const unary = declared.filter((entry): entry is [string, StandardSchema] => isStandard(entry[1]) || !entry[1].role);
    this.parameters = isStandard(input) ? this.#parametersOf(input) : this.#listed("input", unary);
    this.readers = streams("reader", "input");
    this.writers = streams("writer", "output");
    if (isGenerator && output && !isStandard(output))
      throw new TypeError("the output of a generator is the schema of one value");
    this.yielded = isGenerator ? [this.#stream("output", OUTPUT, output as StandardSchema | undefined)] : [];
    this.result = isGenerator ? this.#listed("output", []) : this.#resultOf(output);
  }

  get inputs(): PortSpec[] {
    return [...this.parameters.ports, ...this.readers];
  }

  get outputs(): PortSpec[] {
    return [...this.writers, ...this.yielded, ...this.result.ports];
  }

  #parametersOf(input: StandardSchema): UnaryPorts {
    const json = describe(input, "input", "the input");
    if (json.type !== "object") throw new TypeError("the input is the schema of an object, or an object of schemas");
    return this.#split("input", input, json);
  }

  #resultOf(output: OutputDeclaration | undefined): UnaryPorts {
    if (!output) return { ports: [this.#untyped(true)], check: async (value) => ({ [OUTPUT]: value }) };
    if (!isStandard(output)) return this.#listed("output", Object.entries(output));
    const json = describe(output, "output", "the output");
    if (json.type === "object" && json.properties) return this.#split("output", output, json);
    const { ports, check } = this.#listed("output", [[OUTPUT, output]]);
    return { ports, check: (value) => check({ [OUTPUT]: value }) };
  }

  /** Gives a port for each property of an object's schema. */
  #split(side: Side, schema: StandardSchema, json: JSONSchema): UnaryPorts {
    const { properties = {}, required = [] } = json as { properties?: Record<string, JSONSchema>; required?: string[] };
    const ports = Object.entries(properties).map(([name, property]) =>
      this.#port(side, name, standalone(property, json), { unary: true, required: required.includes(name) }),
    );
    const whole = { label: `the ${side} of action "${this.#action}"`, misfit: misfitCode(side) };
    return { ports, check: async (value) => (await checked(whole, schema, value)) as Fields };
  }

  #listed(side: Side, schemas: [string, StandardSchema][]): UnaryPorts {
    const fields = schemas.map(([name, schema]) => {
      const json = describe(schema, side, `${side} "${name}"`);
      return {
        name,
        schema,
        port: this.#port(side, name, json, { unary: true, required: !isOptional(schema), mediaType: schema.mediaType }),
      };
    });
    const check = async (given: unknown): Promise<Fields> => {
      const values = new Map(Object.entries(given ?? {}));
      const results: [string, unknown][] = [];
      for (const { name, schema, port } of fields) results.push([name, await checked(port, schema, values.get(name))]);
      return Object.fromEntries(results);
    };
    return { ports: fields.map(({ port }) => port), check };
  }

  #stream(side: Side, name: string, schema: StandardSchema | undefined): PortSpec {
    if (!schema) return this.#untyped(false);
    const port = this.#port(side, name, describe(schema, side, `${side} "${name}"`), {
      unary: false,
      required: false,
      mediaType: schema.mediaType,
    });
    return { ...port, check: (value) => validateAtOnce(schema, value) };
  }

  #untyped(unary: boolean): PortSpec {
    return {
      schema: barePort(OUTPUT, ANY, unary),
      label: portLabel(this.#action, "output", OUTPUT),
      misfit: "INTERNAL",
    };
  }

  #port(
    side: Side,
    name: string,
    json: JSONSchema,
    { unary, required, mediaType }: { unary: boolean; required: boolean; mediaType?: string | undefined },
  ): PortSpec {
    const type = mediaType ?? (json.type === "string" ? TEXT : JSON_TYPE);
    const schema = {
      name,
      type,
      unary,
      required,
      description: String(json.description ?? ""),
      jsonSchema: mediaType ? undefined : json,
    };
    return {
      schema,
      label: portLabel(this.#action, side, name),
      misfit: misfitCode(side),
      raw: mediaType ? "bytes" : undefined,
    };
  }
}

function misfitCode(side: Side): PortSpec["misfit"] {
  return side === "input" ? "INVALID_ARGUMENT" : "INTERNAL";
}

async function checked(
  spec: Pick<PortSpec, "label" | "misfit">,
  schema: StandardSchema,
  value: unknown,
): Promise<unknown> {
  try {
    return await validate(schema, value);
  } catch (cause) {
    throw misfit(spec, cause);
  }
}

/** Returns the JSON Schema of what travels: what goes into an input's schema, or what comes out of an output's. */
export function describe(schema: StandardSchema, side: Side, what: string): JSONSchema {
  const convert = schema["~standard"]?.jsonSchema?.[side];
  if (!convert)
    throw new TypeError(`${what} is no Standard Schema that gives JSON Schema, as those of zod 4.2 and later are`);
  try {
    const { $schema: _, ...json } = convert({ target: "draft-2020-12" });
    // A schema with a name is only a reference to its own definition.
    const { $ref, ...rest } = json;
    const named = (json.$defs as Record<string, JSONSchema> | undefined)?.[String($ref).replace("#/$defs/", "")];
    return named ? { ...named, ...rest } : json;
  } catch (cause) {
    throw new TypeError(
      `${what} has no JSON Schema (${messageOf(cause)}); for bytes and bigints, use bytes() and int64()`,
      { cause },
    );
  }
}

/** Returns the schema of a property with the definitions that it refers to, among them perhaps the root. */
function standalone(property: JSONSchema, root: JSONSchema): JSONSchema {
  if (!JSON.stringify(property).includes('"$ref"')) return property;
  const { $defs, ...$root } = root;
  const whole = JSON.stringify({ ...property, $defs: { ...($defs as object), $root } });
  return JSON.parse(whole.replaceAll('"$ref":"#"', '"$ref":"#/$$defs/$$root"'));
}
