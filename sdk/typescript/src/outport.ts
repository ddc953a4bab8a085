import { MeshError } from "./errors.js";
import {
  ABORTED,
  COMPLETE,
  DATA,
  END,
  MAX_PIECE,
  MAX_RUN,
  MAX_VALUE,
  pairsFit,
  pairsSize,
  status,
  WINDOW_BYTES,
  WINDOW_VALUES,
} from "./frames.js";
import { Packer } from "./msgpack.js";
import type { Run } from "./outbox.js";
import { misfit, type PortAddress, type PortSpec } from "./port.js";
import { bytesCodec, Chunk, type Codec, codecOf } from "./values.js";
import { Condition } from "./wait.js";

const MAX_PACKED_VALUE = 4096;

/** The sending end of a port. */
export class OutPort extends Condition {
  readonly spec: PortSpec;
  /** What a write throws from now on. */
  stopped: unknown;
  /** What a write throws for as long as it is set. */
  refusal: MeshError | undefined;
  onStop: (() => void) | undefined;
  /** Is told of each value, in the asynchronous context of its writer. */
  onSend: (() => void) | undefined;
  readonly #address: PortAddress;
  readonly #codec: Codec;
  #ended = false;
  #run: Run | undefined;
  #creditBytes = WINDOW_BYTES;
  #creditValues = WINDOW_VALUES;

  constructor(address: PortAddress, spec: PortSpec) {
    super();
    this.#address = address;
    this.spec = spec;
    this.#codec = spec.raw === "bytes" ? bytesCodec : codecOf(spec.schema.type);
  }

  /** Whether a write must wait for credit. */
  get full(): boolean {
    return (this.#creditBytes <= 0 || this.#creditValues <= 0) && this.open;
  }

  /** Returns value as it travels. */
  encode(value: unknown): Uint8Array | Chunk {
    let encoded: Uint8Array | Chunk;
    try {
      encoded = value instanceof Chunk ? value : this.#codec.encode(this.spec.check ? this.spec.check(value) : value);
    } catch (cause) {
      throw misfit(this.spec, cause);
    }
    const size = encoded instanceof Chunk ? encoded.data.length : encoded.length;
    if (size > MAX_VALUE) {
      throw new MeshError("RESOURCE_EXHAUSTED", `a value for ${this.spec.label} is over 64 MiB; send it as a stream`);
    }
    if (encoded instanceof Chunk && encoded.attributes && !pairsFit(encoded.attributes)) {
      throw new MeshError(
        "RESOURCE_EXHAUSTED",
        `the attributes of a value for ${this.spec.label} are over their limit`,
      );
    }
    return encoded;
  }

  /** Sends a value, while the port is not full. The writer waits for a promise that it returns. */
  write(value: unknown): Promise<void> | undefined {
    if (this.#ended) throw new MeshError("FAILED_PRECONDITION", `${this.spec.label} has ended`);
    if (this.stopped) throw this.stopped;
    if (this.refusal) throw this.refusal;
    this.send(this.encode(value));
    return this.#address.outbox.pause();
  }

  /** Sends what encode has returned. A unary port ends with it. */
  send(encoded: Uint8Array | Chunk): void {
    const { unary, type } = this.spec.schema;
    const chunk = encoded instanceof Chunk ? encoded : undefined;
    const data = encoded instanceof Chunk ? encoded.data : encoded;
    if (unary || data.length > MAX_PACKED_VALUE || chunk?.attributes || chunk?.timeNs)
      this.#sendAlone(chunk ?? new Chunk(data, type));
    else this.#sendInRun(data, chunk?.type ?? type);
    this.#creditValues--;
    this.onSend?.();
    if (unary) this.finish();
  }

  #sendInRun(data: Uint8Array, type: string): void {
    const { outbox, ref, index } = this.#address;
    const cost = data.length + (data.length < 256 ? 2 : 3);
    this.#run ??= { ref, port: index, type, values: new Packer(), count: 0 };
    if (this.#run.type !== type || this.#run.values.length + cost > MAX_RUN) outbox.sealRuns();
    this.#run.type = type;
    outbox.addToRun(this.#run, data);
    this.#creditBytes -= cost;
  }

  #sendAlone({ data, type, timeNs, attributes }: Chunk): void {
    const { outbox, ref, index } = this.#address;
    let rest = data;
    for (; rest.length > MAX_PIECE; rest = rest.subarray(MAX_PIECE)) {
      outbox.send([DATA, ref, index, type, rest.subarray(0, MAX_PIECE), 0, true]);
    }
    const extras = timeNs || attributes ? [0, false, timeNs, attributes] : [];
    outbox.send([DATA, ref, index, type, rest, ...extras]);
    this.#creditBytes -= data.length + pairsSize(attributes);
  }

  grant(bytes: number, values: number): void {
    this.#creditBytes += bytes;
    this.#creditValues += values;
    this.notify();
  }

  /** Ends the port as complete, or aborts it. */
  finish(error?: MeshError): void {
    if (this.#ended || this.stopped) return;
    const { outbox, ref, index } = this.#address;
    this.#ended = true;
    outbox.send(error ? [END, ref, index, ABORTED, ...status(error)] : [END, ref, index, COMPLETE]);
  }

  get open(): boolean {
    return !this.#ended && !this.stopped;
  }

  /** Refuses further writes, and tells the other side nothing. */
  stop(reason: unknown): void {
    if (!this.open) return;
    this.stopped = reason;
    this.onStop?.();
    this.notify();
  }
}
