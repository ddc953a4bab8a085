// Where a durable call and its steps stand.

import { type ErrorJSON, errorFromJSON, type MeshError } from "./errors.js";

export interface Step {
  name: string;
  kind: "run" | "call" | "sleep" | "wait";
  began: Date;
  /** Undefined until the step has finished. */
  ended: Date | undefined;
  /** The end of a sleep, or the timeout of a wait. */
  until: Date | undefined;
  error: MeshError | undefined;
  /** With the JSON Schema, what a wait asks for. */
  prompt: string;
  schema?: Record<string, unknown>;
  /** The id of the durable call that the step has made. */
  child: string;
}

export interface Status {
  id: string;
  action: string;
  /** Such as "waiting", "running" or "succeeded". */
  state: string;
  attempt: number;
  worker: string;
  submitted: Date;
  updated: Date;
  error: MeshError | undefined;
  priority: number;
  tenant: string;
  version: string;
  /** The id of the call of which this one is a step. */
  parent: string;
  /** A waiting call waits for a signal, a child or the time `until`, and not for a worker. */
  dormant: boolean;
  until: Date | undefined;
  /** The steps that wait for a signal. */
  waits: Step[];
  /** How many retries the call has had. */
  retried: number;
  /** Why the last attempt of a waiting call has ended. */
  setback: MeshError | undefined;
  /** In a list of calls, what the option `after` takes to go on from this one. */
  place: string;
  /** The call is not durable. Only such a call has the fields that follow. */
  live: boolean;
  /** The id of the peer that has made it. */
  caller: string;
  /** The id of its trace, once it has finished. */
  traceId: string;
  /** The milliseconds before a worker took it, and since then. */
  waited: number;
  ran: number;
}

export type StepJSON = Pick<Step, "name" | "kind"> & {
  began: string;
  ended?: string;
  until?: string;
  error?: ErrorJSON;
};

export type StatusJSON = Pick<Status, "id" | "action" | "state" | "attempt" | "priority"> & {
  submitted: string;
  updated: string;
  until?: string;
  error?: ErrorJSON;
  setback?: ErrorJSON;
  waits?: StepJSON[];
  kind?: "live";
  trace_id?: string;
  waited_seconds?: number;
  ran_seconds?: number;
};

export function stepFromJSON(json: StepJSON): Step {
  return {
    prompt: "",
    child: "",
    ...json,
    began: new Date(json.began),
    ended: dateOf(json.ended),
    until: dateOf(json.until),
    error: errorFromJSON(json.error),
  };
}

export function statusFromJSON({ kind, trace_id, waited_seconds, ran_seconds, ...json }: StatusJSON): Status {
  return {
    worker: "",
    tenant: "",
    version: "",
    parent: "",
    dormant: false,
    retried: 0,
    place: "",
    caller: "",
    ...json,
    live: kind === "live",
    traceId: trace_id ?? "",
    waited: 1000 * (waited_seconds ?? 0),
    ran: 1000 * (ran_seconds ?? 0),
    submitted: new Date(json.submitted),
    updated: new Date(json.updated),
    until: dateOf(json.until),
    error: errorFromJSON(json.error),
    setback: errorFromJSON(json.setback),
    waits: (json.waits ?? []).map(stepFromJSON),
  };
}

function dateOf(text: string | undefined): Date | undefined {
  return text ? new Date(text) : undefined;
}
