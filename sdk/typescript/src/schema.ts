// What an action says of itself: an entry of an a11.actions/v1 document.

import { refusal } from "./errors.js";

/** One input or output of an action. A unary port carries one value, and any other a stream. */
export interface PortSchema {
  name: string;
  type: string;
  unary: boolean;
  required: boolean;
  description: string;
  jsonSchema?: Record<string, unknown> | undefined;
}

export interface HeaderSchema {
  name: string;
  description?: string;
  required?: boolean;
  default?: string;
}

/** The description of an action. */
export interface Schema {
  name: string;
  description: string;
  inputs: PortSchema[];
  outputs: PortSchema[];
  headers: HeaderSchema[];
  /** What presents it as a tool, such as `title`, `tags` and `idempotent`. */
  metadata: Record<string, unknown>;
}

interface PortJSON {
  name: string;
  type: string;
  unary?: boolean;
  required?: boolean;
  description?: string;
  json_schema?: Record<string, unknown> | undefined;
  autofilled?: boolean;
}

export interface SchemaJSON {
  name: string;
  description?: string;
  runnable?: boolean;
  inputs?: PortJSON[];
  outputs?: PortJSON[];
  headers?: (HeaderSchema & { has_default?: boolean })[];
  actionmesh?: Record<string, unknown>;
}

export function schemaFromJSON(entry: SchemaJSON): Schema {
  const { name, description = "", inputs, outputs, headers = [], actionmesh: metadata = {} } = entry;
  return { name, description, inputs: portsFromJSON(inputs), outputs: portsFromJSON(outputs), headers, metadata };
}

function portsFromJSON(ports: PortJSON[] = []): PortSchema[] {
  return ports
    .filter((port) => !port.autofilled)
    .map(({ name, type, unary = false, required = false, description = "", json_schema: jsonSchema }) => ({
      name,
      type,
      unary,
      required,
      description,
      jsonSchema,
    }));
}

export function schemaToJSON({ name, description, inputs, outputs, headers, metadata }: Schema): SchemaJSON {
  const portToJSON = ({ jsonSchema, ...port }: PortSchema): PortJSON => ({ ...port, json_schema: jsonSchema });
  return {
    name,
    description,
    runnable: true,
    inputs: inputs.map(portToJSON),
    outputs: outputs.map(portToJSON),
    headers: headers.map((header) => ({ ...header, has_default: header.default !== undefined })),
    actionmesh: metadata,
  };
}

/** Returns the schema of something that has no description, such as a service of the engine. */
export function bareSchema(name: string, inputs: PortSchema[], outputs: PortSchema[]): Schema {
  return { name, description: "", inputs, outputs, headers: [], metadata: {} };
}

export function barePort(name: string, type: string, unary: boolean): PortSchema {
  return { name, type, unary, required: false, description: "" };
}

export type Side = "input" | "output";

export function portLabel(action: string, side: Side, port: string): string {
  return `${side} "${port}" of action "${action}"`;
}

export function findPort(schema: Schema, side: Side, name: string): PortSchema {
  const ports = schema[`${side}s`];
  const port = ports.find((candidate) => candidate.name === name);
  if (port) return port;
  const known = ports.map((other) => other.name).join(", ") || "none";
  throw refusal("FAILED_PRECONDITION", `action "${schema.name}" has no ${side} "${name}"; it has ${known}`);
}
