// What the readers of a resumable call have had from its earlier workers.

import { MeshError } from "./errors.js";
import type { OutPort } from "./outport.js";
import { openService } from "./services.js";
import type { Session } from "./session.js";

export class Delivered {
  readonly #session: Session;
  readonly #parent: number;
  readonly #streams: OutPort[];
  /** Those that have values. */
  readonly #moved: OutPort[];

  /** It refuses writes to each output that counts lists, since those would be a second answer, until that is read. */
  constructor(session: Session, parent: number, outputs: OutPort[], counts: Record<string, number>) {
    this.#session = session;
    this.#parent = parent;
    this.#streams = outputs.filter(({ spec }) => !spec.schema.unary);
    this.#moved = this.#streams.filter(({ spec }) => Object.hasOwn(counts, spec.schema.name));
    for (const port of this.#moved) {
      const remedy = `read them with ctx.delivered("${port.spec.schema.name}"), and write only what follows`;
      const message = `${port.spec.label}: the call has moved, and its reader already has values; ${remedy}`;
      port.refusal = new MeshError("FAILED_PRECONDITION", message);
    }
  }

  async read(name: string | undefined): Promise<unknown[]> {
    const port = this.#choose(name);
    if (!this.#moved.includes(port)) return [];
    const { schema, raw } = port.spec;
    const engine = { parent: this.#parent };
    const { call, requests } = openService(this.#session, "__delivered__", { port: schema.name }, { engine, raw });
    requests.finish();
    const { response } = await call.gather();
    port.refusal = undefined;
    return response as unknown[];
  }

  #choose(name: string | undefined): OutPort {
    const [port, other] = this.#streams.filter(({ spec }) => name === undefined || spec.schema.name === name);
    if (port && !other) return port;
    const names = JSON.stringify(this.#streams.map(({ spec }) => spec.schema.name));
    throw new MeshError("INVALID_ARGUMENT", `delivered needs the name of a streaming output: ${names}`);
  }
}
