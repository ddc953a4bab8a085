// Does the steps of sdk/testdata/behaviours.json, in Node and in browsers.

import { MeshError } from "actionmesh";
import { parseJSON, stringifyJSON } from "../../dist/json.js";

function mapDeep(value, convert) {
  const converted = convert(value);
  if (converted !== undefined) return converted;
  if (Array.isArray(value)) return value.map((item) => mapDeep(item, convert));
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, mapDeep(item, convert)]));
}

const toBytes = (value) =>
  value?.base64 === undefined ? undefined : Uint8Array.from(atob(value.base64), (c) => c.charCodeAt(0));
const fromBytes = (value) => (value instanceof Uint8Array ? { base64: value } : undefined);

export class Runner {
  constructor(mesh) {
    this.mesh = mesh;
  }

  /** Takes a step and returns what it saw, both as JSON. */
  async run(line) {
    const step = mapDeep(parseJSON(line), toBytes);
    this.seen = { logs: [], progress: [], values: [] };
    try {
      await this[step.do](step);
    } catch (error) {
      const { code, message, details, notStarted } = error instanceof MeshError ? error : { message: String(error) };
      this.seen.error = { code, message, details, not_started: notStarted };
    }
    return stringifyJSON(mapDeep(this.seen, fromBytes));
  }

  async take(values, { take }) {
    for await (const value of values) if (this.seen.values.push(value) === take) break;
  }

  async call({ action, inputs, timeout, headers, log }) {
    const options = { headers, timeout: timeout && timeout * 1000 };
    if (log) {
      options.onLog = ({ level, message }) => this.seen.logs.push([level, message]);
      options.onProgress = ({ done, total, message }) => this.seen.progress.push([done, total, message]);
    }
    this.seen.outputs = await this.mesh.call(action, inputs, options);
  }

  stream(step) {
    return this.take(this.mesh.stream(step.action, step.inputs, { port: step.port }), step);
  }

  start({ action, inputs }) {
    this.started = this.mesh.start(action, inputs);
  }

  put({ port, value }) {
    return this.started.input(port).put(value);
  }

  abort({ port }) {
    return this.started.input(port).close(new MeshError("DATA_LOSS", "the input was cut"));
  }

  read(step) {
    return this.take(this.started.output(step.port), step);
  }

  cancel() {
    this.started.cancel();
  }

  async result() {
    this.seen.outputs = await this.started.result();
  }

  async submit({ action, inputs, key }) {
    const previous = this.id;
    this.id = await this.mesh.submit(action, inputs, { key });
    this.seen.same = this.id === previous;
  }

  async attach({ resume, take }) {
    for await (const event of this.mesh.attach(this.id, { after: resume ? this.cursor : undefined })) {
      this.cursor = event.cursor;
      if (event.kind === "value" && this.seen.values.push(event.value) === take) break;
    }
  }

  async status() {
    this.seen.state = (await this.mesh.status(this.id)).state;
  }

  revoke() {
    return this.mesh.cancel(this.id);
  }

  async describe({ action }) {
    const schema = await this.mesh.describe(action);
    this.seen.description = schema.description;
    for (const side of ["inputs", "outputs"]) {
      this.seen[side] = Object.fromEntries(
        schema[side].map((port) => [port.name, [port.type, port.unary, port.required]]),
      );
    }
  }

  async list({ action }) {
    this.seen.listed = (await this.mesh.actions()).some((schema) => schema.name === action);
  }
}
