import { MeshError } from "./errors.js";
import {
  ABORTED,
  bin,
  COMPLETE,
  CREDIT,
  type Frame,
  int,
  pairs,
  pairsSize,
  text,
  WINDOW_BYTES,
  WINDOW_VALUES,
} from "./frames.js";
import { Unpacker } from "./msgpack.js";
import { misfit, type PortAddress, type PortSpec } from "./port.js";
import { bytesCodec, Chunk, codecOf } from "./values.js";
import { Condition } from "./wait.js";

/** A reader that has consumed a quarter of the first window widens it to this many. */
const WINDOWS = 4;
/** About what a segment takes in memory, apart from its data. */
const SEGMENT_BYTES = 256;

/** A value or a run as it arrived, in a queue. */
interface Segment {
  frame: Frame;
  data: Uint8Array;
  credited: boolean;
  next?: Segment;
}

/** The receiving end of a port. It holds at most a window, unless it is told to gather. */
export class InPort extends Condition {
  readonly spec: PortSpec;
  /** How the port has ended, or 0. */
  end = 0;
  error: unknown;
  readonly #address: PortAddress;
  #first: Segment | undefined;
  #last: Segment | undefined;
  #pieces: Uint8Array[] = [];
  // The segment that is being read: how many values it has left, and what reads one.
  #left = 0;
  #read: () => unknown = () => undefined;
  #received = 0;
  #heldBytes = 0;
  #gatherLimit = 0;
  #dropping = false;
  #owedBytes = 0;
  #owedValues = 0;
  #widened = false;

  constructor(address: PortAddress, spec: PortSpec) {
    super();
    this.#address = address;
    this.spec = spec;
  }

  get hasValue(): boolean {
    return this.#left > 0 || this.#first !== undefined;
  }

  /** A unary value counts only once its port is complete. */
  get ready(): boolean {
    return this.end !== 0 || (this.hasValue && !this.spec.schema.unary);
  }

  receive(frame: Frame): void {
    let data = bin(frame[4]);
    if (frame[6] || this.#pieces.length > 0) {
      this.#pieces.push(data);
      if (frame[6]) return;
      data = join(this.#pieces.splice(0));
    }
    const segment: Segment = { frame, data, credited: false };
    if (this.#dropping) this.#credit(segment);
    else if (!this.end) this.#hold(segment);
  }

  #hold(segment: Segment): void {
    if (this.#last) this.#last.next = segment;
    else this.#first = segment;
    this.#last = segment;
    this.#heldBytes += segment.data.length + SEGMENT_BYTES;
    this.#received += int(segment.frame[5]) || 1;
    if (this.#gatherLimit) this.#credit(segment);
    if (this.spec.schema.unary && this.#received > 1) {
      this.drop(new MeshError(this.spec.misfit, `${this.spec.label} takes one value, and got more`));
    } else if (this.#gatherLimit && this.#heldBytes > this.#gatherLimit) {
      this.drop(new MeshError("RESOURCE_EXHAUSTED", `too much of ${this.spec.label} lay unread`));
    }
    this.notify();
  }

  /** Ends the port. The values that it holds can still be read. */
  finish(end: number, error?: unknown): void {
    if (this.end) return;
    this.end = end;
    this.error = error;
    const { schema, label } = this.spec;
    if (this.#pieces.length > 0) this.error ??= new MeshError("DATA_LOSS", `${label} ended within a value`);
    if (schema.unary && this.hasValue && end !== COMPLETE) {
      this.drop(error ?? new MeshError("FAILED_PRECONDITION", `${label} was closed before its value was complete`));
    }
    this.notify();
  }

  /** Fails the port at once, and drops the values that it holds and those that still come. */
  drop(error: unknown): void {
    this.#creditAll();
    this.#first = undefined;
    this.#last = undefined;
    this.#left = 0;
    this.#dropping = true;
    this.end = ABORTED;
    this.error = error;
    this.notify();
  }

  /** Lets the writer go on while nobody reads, until the port holds limit bytes and fails. A limit of 0 ends that. */
  gather(limit: number): void {
    if (limit && !this.#gatherLimit) this.#creditAll();
    this.#gatherLimit = limit;
  }

  /** Returns the next value, which must be there. One that does not fit fails the port. */
  pop(): unknown {
    try {
      if (this.#left === 0 && this.#first) this.#open(this.#first);
      this.#left--;
      const value = this.#read();
      return this.spec.check ? this.spec.check(value) : value;
    } catch (cause) {
      this.drop(misfit(this.spec, cause));
      throw this.error;
    }
  }

  /** Returns all values of a port that has ended. */
  popAll(): unknown[] {
    if (this.error) throw this.error;
    const values: unknown[] = [];
    while (this.hasValue) values.push(this.pop());
    return values;
  }

  #open(segment: Segment): void {
    this.#first = segment.next;
    if (!this.#first) this.#last = undefined;
    this.#heldBytes -= segment.data.length + SEGMENT_BYTES;
    this.#credit(segment);
    const decode = this.#decoder(segment.frame);
    const packed = int(segment.frame[5]);
    const run = packed > 0 && new Unpacker(segment.data);
    this.#left = packed || 1;
    this.#read = (): unknown => decode(run ? bin(run.value()) : segment.data);
  }

  #decoder([, , , type, , , , time, attributes]: Frame): (data: Uint8Array) => unknown {
    if (this.spec.raw === "chunk") {
      return (data) => new Chunk(data, text(type), pairs(attributes), BigInt((time ?? 0) as number | bigint));
    }
    return (this.spec.raw === "bytes" ? bytesCodec : codecOf(text(type))).decode;
  }

  #creditAll(): void {
    for (let segment = this.#first; segment; segment = segment.next) this.#credit(segment);
  }

  #credit(segment: Segment): void {
    if (segment.credited || (this.end && !this.#dropping)) return;
    segment.credited = true;
    this.#owedBytes += segment.data.length + pairsSize(segment.frame[8]);
    this.#owedValues += int(segment.frame[5]) || 1;
    if (this.#owedBytes < WINDOW_BYTES / 4 && this.#owedValues < WINDOW_VALUES / 4) return;
    const extra = this.#widened ? 0 : WINDOWS - 1;
    const { outbox, ref, index } = this.#address;
    outbox.send([CREDIT, ref, index, this.#owedBytes + extra * WINDOW_BYTES, this.#owedValues + extra * WINDOW_VALUES]);
    this.#widened = true;
    this.#owedBytes = 0;
    this.#owedValues = 0;
  }
}

function join(pieces: Uint8Array[]): Uint8Array {
  const whole = new Uint8Array(pieces.reduce((size, piece) => size + piece.length, 0));
  let at = 0;
  for (const piece of pieces) {
    whole.set(piece, at);
    at += piece.length;
  }
  return whole;
}
