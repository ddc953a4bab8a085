import { abortError } from "./errors.js";

/** The longest delay that setTimeout takes. */
export const MAX_DELAY = 2 ** 31 - 1;

/** Wakes those who wait for some state to change. It costs nothing until someone does. */
export class Condition {
  #changed: Promise<void> | undefined;
  #wake: (() => void) | undefined;

  changed(): Promise<void> {
    this.#changed ??= new Promise((resolve) => {
      this.#wake = resolve;
    });
    return this.#changed;
  }

  notify(): void {
    this.#wake?.();
    this.#changed = undefined;
    this.#wake = undefined;
  }
}

/** Calls listener when signal aborts, or at once if it has. It returns a function that ends the watch. */
export function onAbort(signal: AbortSignal | undefined, listener: (signal: AbortSignal) => void): () => void {
  if (!signal) return ignore;
  const notify = (): void => listener(signal);
  if (signal.aborted) notify();
  else signal.addEventListener("abort", notify);
  return () => signal.removeEventListener("abort", notify);
}

/** Waits for promise, unless signal aborts first. */
export function unlessAborted<T>(promise: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return promise;
  return new Promise((resolve, reject) => {
    const stopWatching = onAbort(signal, () => reject(abortError(signal)));
    promise.then(resolve, reject).finally(stopWatching);
  });
}

/** Waits for some milliseconds. It returns early when one of signals aborts. */
export async function sleep(delay: number, ...signals: (AbortSignal | undefined)[]): Promise<void> {
  const over = new Condition();
  const woken = over.changed();
  const timer = setTimeout(() => over.notify(), Math.min(delay, MAX_DELAY));
  const watches = signals.map((signal) => onAbort(signal, () => over.notify()));
  await woken;
  clearTimeout(timer);
  for (const stopWatching of watches) stopWatching();
}

/** Returns the milliseconds to wait after some failures in a row. Chance keeps clients from returning together. */
export function backoff(failures: number): number {
  return Math.min(5000, 100 * 2 ** failures) * (0.5 + Math.random() / 2);
}

const { setImmediate } = globalThis as { setImmediate?: (task: () => void) => void };

/** Runs task once the event loop has had a turn. A timer would take a second in a hidden tab. */
export function nextTurn(task: () => void): void {
  if (setImmediate) {
    setImmediate(task);
    return;
  }
  const { port1, port2 } = new MessageChannel();
  port1.onmessage = (): void => {
    port1.close();
    task();
  };
  port2.postMessage(null);
}

export function ignore(): void {}
