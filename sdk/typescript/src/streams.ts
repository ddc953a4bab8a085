// A port as a program reads and writes it.

import { statusOf } from "./errors.js";
import type { InPort } from "./inport.js";
import type { OutPort } from "./outport.js";
import { ignore } from "./wait.js";

/** The values of a stream, for `for await`. A stream that is cut throws after the values that did arrive. */
export interface Reader<T> extends AsyncIterableIterator<T, undefined> {
  /** Returns the same values as a web stream. */
  readable(): ReadableStream<T>;
}

export interface Writer<T> {
  /** Sends a value, and waits while the reader is behind. Values keep their order, also if nobody waits. */
  put(value: T): Promise<void>;
  /** Ends the stream after the values that were put: as complete, or as cut by an error. */
  close(error?: unknown): Promise<void>;
  /** Returns a web stream that writes here. */
  writable(): WritableStream<T>;
}

/** What a caller can give for a streaming input. */
export type Source<T> = Iterable<T> | AsyncIterable<T> | ReadableStream<T>;

export function isSource(value: unknown): value is Source<unknown> {
  if (typeof value !== "object" || value === null || ArrayBuffer.isView(value)) return false;
  return Symbol.iterator in value || Symbol.asyncIterator in value || value instanceof ReadableStream;
}

export function iteratorOf<T>(source: Source<T>): Iterator<T> | AsyncIterator<T> {
  // The iterator of a web stream, where there is one, cannot be ended while it waits.
  if (source instanceof ReadableStream) {
    const reader = source.getReader();
    return {
      next: () => reader.read() as Promise<IteratorResult<T>>,
      return: () => reader.cancel().then(() => DONE),
    };
  }
  return Symbol.asyncIterator in source ? source[Symbol.asyncIterator]() : source[Symbol.iterator]();
}

/** Returns a web stream that reads from values only when it is asked to. */
export function toReadable<T>(values: AsyncIterator<T>): ReadableStream<T> {
  const source: UnderlyingDefaultSource<T> = {
    async pull(controller) {
      const { done, value } = await values.next();
      if (done) controller.close();
      else controller.enqueue(value);
    },
    async cancel() {
      await values.return?.();
    },
  };
  return new ReadableStream(source, { highWaterMark: 0 });
}

const DONE = { done: true, value: undefined } as const;
const SENT = Promise.resolve();

/** What a reader needs of its call, which may not have started yet. */
export interface ReaderHooks {
  open(): InPort | Promise<InPort>;
  beforeWaiting?(): void;
  /** A loop has begun, or has been left early. */
  onLoop?(looping: boolean): void;
  /** Runs after the last value, and may throw in place of the port's own error. */
  atEnd?(): Promise<void>;
}

/** It is no generator, which would cost several promises for each value. */
export class PortReader<T> implements Reader<T> {
  readonly #hooks: ReaderHooks;
  #opening: InPort | Promise<InPort> | undefined;
  #port: InPort | undefined;
  #waiting = 0;

  constructor(hooks: ReaderHooks) {
    this.#hooks = hooks;
  }

  [Symbol.asyncIterator](): this {
    this.#hooks.onLoop?.(true);
    return this;
  }

  async next(): Promise<IteratorResult<T, undefined>> {
    const port = this.#port;
    if (this.#waiting === 0 && port?.hasValue && port.ready) return this.#pop(port);
    return await this.#wait();
  }

  async #wait(): Promise<IteratorResult<T, undefined>> {
    this.#waiting++;
    try {
      this.#opening ??= this.#hooks.open();
      const port = await this.#opening;
      this.#port = port;
      while (!port.ready) {
        this.#hooks.beforeWaiting?.();
        await port.changed();
      }
      if (port.hasValue) return this.#pop(port);
      await this.#hooks.atEnd?.();
      if (port.error) throw port.error;
      return DONE;
    } finally {
      this.#waiting--;
    }
  }

  #pop(port: InPort): IteratorResult<T, undefined> {
    try {
      return { done: false, value: port.pop() as T };
    } catch (error) {
      this.#hooks.onLoop?.(false); // a loop that ends by an error does not say so
      throw error;
    }
  }

  async return(): Promise<IteratorResult<T, undefined>> {
    this.#hooks.onLoop?.(false);
    return DONE;
  }

  readable(): ReadableStream<T> {
    return toReadable(this[Symbol.asyncIterator]());
  }
}

export class PortWriter<T> implements Writer<T> {
  readonly #beforeWaiting: () => void;
  readonly #opening: OutPort | Promise<OutPort>;
  #port: OutPort | undefined;
  // The steps that wait for the port or for credit, in order.
  #queued = 0;
  #lastStep = SENT;

  constructor(port: OutPort | Promise<OutPort>, beforeWaiting = ignore) {
    this.#opening = port;
    this.#beforeWaiting = beforeWaiting;
    if (port instanceof Promise)
      port.catch(ignore); // each step reports it
    else this.#port = port;
  }

  put(value: T): Promise<void> {
    if (this.#queued > 0 || !this.#port || this.#port.full)
      return this.#enqueue((port) => this.#writeWhenFree(port, value));
    try {
      return this.#port.write(value) ?? SENT;
    } catch (error) {
      return Promise.reject(error);
    }
  }

  close(error?: unknown): Promise<void> {
    return this.#enqueue((port) => port.finish(error === undefined ? undefined : statusOf(error)));
  }

  writable(): WritableStream<T> {
    return new WritableStream({
      write: (value) => this.put(value),
      close: () => this.close(),
      abort: (reason: unknown) => this.close(reason ?? new Error("the stream was aborted")),
    });
  }

  /** Waits until all that was put has been sent, or has failed. */
  settled(): Promise<void> {
    return this.#lastStep;
  }

  async #writeWhenFree(port: OutPort, value: T): Promise<void> {
    while (port.full) {
      this.#beforeWaiting();
      await port.changed();
    }
    await port.write(value);
  }

  #enqueue(step: (port: OutPort) => void | Promise<void>): Promise<void> {
    this.#queued++;
    const done = this.#lastStep.then(async () => {
      try {
        this.#port = await this.#opening;
        await step(this.#port);
      } finally {
        this.#queued--;
      }
    });
    this.#lastStep = done.catch(ignore);
    // A promise of its own, so that a failure which the program ignores is still reported as unhandled.
    return done.then();
  }
}
