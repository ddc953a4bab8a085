// Calls of the reserved actions that the engine answers itself.

import type { InPort } from "./inport.js";
import type { CallOptions } from "./options.js";
import { Outgoing, type Request } from "./outgoing.js";
import type { OutPort } from "./outport.js";
import { barePort, bareSchema } from "./schema.js";
import type { Session } from "./session.js";
import { JSON_TYPE } from "./values.js";

export interface Service {
  call: Outgoing;
  /** It stays open for further requests. */
  requests: OutPort;
  responses: InPort;
}

export function openService(
  session: Session,
  name: string,
  request: object,
  { options = {}, engine = {}, raw }: Partial<Pick<Request, "options" | "engine" | "raw">> = {},
): Service {
  const schema = bareSchema(name, [barePort("request", JSON_TYPE, false)], [barePort("response", JSON_TYPE, false)]);
  const call = new Outgoing(session, {
    schema,
    inputs: new Map(),
    openInputs: ["request"],
    outputs: ["response"],
    options,
    engine,
    raw,
  });
  const service = { call, requests: call.outPorts[0] as OutPort, responses: call.inPorts[0] as InPort };
  try {
    service.requests.send(service.requests.encode(request));
  } catch (error) {
    call.leave();
    throw error;
  }
  return service;
}

/** Returns the one response of a service. */
export async function ask<T>(session: Session, name: string, request: object, options?: CallOptions): Promise<T> {
  const { call, requests } = openService(session, name, request, { options });
  requests.finish();
  const { response } = await call.gather();
  return (response as T[])[0] as T;
}
