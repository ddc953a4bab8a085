import { type Code, MeshError, messageOf } from "./errors.js";
import type { Outbox } from "./outbox.js";
import type { PortSchema } from "./schema.js";

/** How one side of a call sees a port. */
export interface PortSpec {
  schema: PortSchema;
  /** Names the port in an error, as in: input "text" of action "upper". */
  label: string;
  /** The code for a value that does not fit. */
  misfit: Code;
  /** Checks a value, and returns what stands for it. */
  check?: ((value: unknown) => unknown) | undefined;
  /** Takes values as bytes or as chunks, whatever their media type. */
  raw?: "bytes" | "chunk" | undefined;
}

/** Where a port's frames go. */
export interface PortAddress {
  outbox: Outbox;
  ref: number;
  index: number;
}

export function misfit(spec: Pick<PortSpec, "label" | "misfit">, cause: unknown): MeshError {
  return new MeshError(spec.misfit, `${spec.label}: ${messageOf(cause).slice(0, 400)}`, { cause });
}
