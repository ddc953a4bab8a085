import { DATA, type Frame } from "./frames.js";
import { Packer } from "./msgpack.js";
import { Condition, nextTurn } from "./wait.js";

const BATCH_BYTES = 512 << 10;
/** How long a writer that never has to wait keeps the event loop. */
const TURN_MS = 4;

/** Small values of one port that leave in one frame. */
export interface Run {
  ref: number;
  port: number;
  type: string;
  values: Packer;
  count: number;
}

/** Gathers frames into batches, and sends what it has once in each turn of the event loop. */
export class Outbox {
  readonly #write: (batch: Uint8Array<ArrayBuffer>) => void;
  readonly #batch = new Packer();
  readonly #turn = new Condition();
  #runs: Run[] = [];
  #scheduled = false;
  #turnBegan = 0;

  constructor(write: (batch: Uint8Array<ArrayBuffer>) => void) {
    this.#write = write;
  }

  /** Copies frame into the batch, after all values that were written before it. */
  send(frame: Frame): void {
    this.sealRuns();
    this.#append(frame);
    this.#schedule();
  }

  addToRun(run: Run, data: Uint8Array): void {
    if (run.count === 0) this.#runs.push(run);
    run.values.bin(data);
    run.count++;
    this.#schedule();
  }

  sealRuns(): void {
    if (this.#runs.length === 0) return;
    for (const run of this.#runs) {
      this.#append([DATA, run.ref, run.port, run.type, run.values.take(), run.count]);
      run.count = 0;
    }
    this.#runs = [];
  }

  /** Returns a promise if a writer should now give the loop a turn, in which values leave and a cancel can arrive. */
  pause(): Promise<void> | undefined {
    return Math.abs(Date.now() - this.#turnBegan) > TURN_MS ? this.#turn.changed() : undefined;
  }

  flush(): void {
    this.sealRuns();
    this.#writeBatch();
  }

  #append(frame: Frame): void {
    this.#batch.value(frame);
    if (this.#batch.length >= BATCH_BYTES) this.#writeBatch();
  }

  #writeBatch(): void {
    if (this.#batch.length > 0) this.#write(this.#batch.take().slice());
  }

  #schedule(): void {
    if (this.#scheduled) return;
    this.#scheduled = true;
    nextTurn(() => {
      this.#scheduled = false;
      this.flush();
      this.#turnBegan = Date.now();
      this.#turn.notify();
    });
  }
}
