/** In the order of gRPC's numbers, from 1. */
export const CODES = [
  "CANCELLED",
  "UNKNOWN",
  "INVALID_ARGUMENT",
  "DEADLINE_EXCEEDED",
  "NOT_FOUND",
  "ALREADY_EXISTS",
  "PERMISSION_DENIED",
  "RESOURCE_EXHAUSTED",
  "FAILED_PRECONDITION",
  "ABORTED",
  "OUT_OF_RANGE",
  "UNIMPLEMENTED",
  "INTERNAL",
  "UNAVAILABLE",
  "DATA_LOSS",
  "UNAUTHENTICATED",
] as const;

export type Code = (typeof CODES)[number];

export interface MeshErrorOptions {
  details?: Record<string, string | number | boolean> | undefined;
  notStarted?: boolean | undefined;
  cause?: unknown;
}

/** The status of a failed call. A handler throws it to choose the code that its caller sees. */
export class MeshError extends Error {
  override readonly name = "MeshError";
  readonly code: Code;
  /** Facts for programs, such as `retry_after`. */
  readonly details: Record<string, string>;
  /** True only where it is certain that no handler ran, so that trying again is safe. */
  readonly notStarted: boolean;

  constructor(code: Code, message = "", options: MeshErrorOptions = {}) {
    super(message, "cause" in options ? { cause: options.cause } : undefined);
    if (!CODES.includes(code)) throw new TypeError(`"${code}" is not a code; use one of ${CODES.join(", ")}`);
    this.code = code;
    this.details = textPairs(options.details ?? {});
    this.notStarted = options.notStarted ?? false;
  }
}

export function textPairs(pairs: Record<string, unknown>): Record<string, string> {
  return Object.fromEntries(Object.entries(pairs).map(([key, value]) => [key, String(value)]));
}

/** Returns an error of a call for which no handler has run. */
export function refusal(code: Code, message: string): MeshError {
  return new MeshError(code, message, { notStarted: true });
}

export function asNotStarted(error: unknown): unknown {
  if (!(error instanceof MeshError)) return error;
  return new MeshError(error.code, error.message, { details: error.details, notStarted: true, cause: error.cause });
}

/** Returns the status that another process is given for what was thrown. */
export function statusOf(thrown: unknown): MeshError {
  if (thrown instanceof MeshError) return new MeshError(thrown.code, thrown.message, { details: thrown.details });
  return new MeshError("UNKNOWN", thrown instanceof Error ? `${thrown.name}: ${thrown.message}` : messageOf(thrown));
}

export function messageOf(thrown: unknown): string {
  if (thrown instanceof Error) return thrown.message;
  return typeof thrown === "object" ? "an object that is no Error was thrown" : String(thrown);
}

export function abortError(signal: AbortSignal): MeshError {
  const cause: unknown = signal.reason;
  const timedOut = cause instanceof DOMException && cause.name === "TimeoutError";
  return new MeshError(timedOut ? "DEADLINE_EXCEEDED" : "CANCELLED", `the call was aborted: ${messageOf(cause)}`, {
    cause,
  });
}

/** An error in a durable call's event or status. */
export interface ErrorJSON {
  code: Code;
  message?: string;
  details?: Record<string, string>;
  not_started?: boolean;
}

export function errorFromJSON(json: ErrorJSON | null | undefined): MeshError | undefined {
  if (!json) return undefined;
  const code = CODES.includes(json.code) ? json.code : "UNKNOWN";
  return new MeshError(code, json.message, { details: json.details, notStarted: json.not_started });
}
