import { asNotStarted, MeshError, messageOf, refusal } from "./errors.js";
import {
  CANCEL,
  CREDIT,
  DATA,
  END,
  FINISH,
  type Frame,
  HELLO,
  int,
  LOG_PORT,
  RESET,
  readStatus,
  START,
  status,
  text,
  VERSION,
} from "./frames.js";
import type { InPort } from "./inport.js";
import { Unpacker } from "./msgpack.js";
import { Outbox } from "./outbox.js";
import type { OutPort } from "./outport.js";
import { Condition } from "./wait.js";

// Silence is counted in ticks and not by the clock, so that a blocked event loop is not taken for a lost socket.
const TICK_MS = 5000;
const TICKS_FOR_HELLO = 2;
const TICKS_OF_SILENCE = 9;

/** One side of a call. Its own frames carry a ref, and the other side's carry that negated. */
export interface Exchange {
  readonly inPorts: InPort[];
  readonly outPorts: OutPort[];
  /** Takes a log record, a Cancel or a Finish. */
  onFrame(frame: Frame): void;
  onLost(error: MeshError): void;
}

/** One socket to an engine, and the calls that run over it. */
export class Session extends Condition {
  readonly outbox: Outbox;
  /** What takes a Start, by the ref of the call that serves the worker. */
  readonly workers = new Map<number, (start: Frame) => void>();
  /** Why the session is over. */
  error: MeshError | undefined;
  /** When the credential expires, on this side's clock. */
  expires = Infinity;
  /** A call was turned away, as a gateway does while it drains, so another socket may do better. */
  refused = false;
  readonly #socket: WebSocket;
  /** By the ref that the engine's frames carry. */
  readonly #exchanges = new Map<number, Exchange>();
  readonly #watchdog = setInterval(() => this.#tick(), TICK_MS);
  #silentTicks = 0;
  #greeted = false;
  #retired = false;
  #lastRef = 0;

  constructor(socket: WebSocket, credential: string | undefined) {
    super();
    this.#socket = socket;
    this.outbox = new Outbox((batch) => {
      if (!this.error) socket.send(batch);
    });
    socket.binaryType = "arraybuffer";
    socket.onopen = (): void => this.outbox.send([HELLO, 0, VERSION, JSON.stringify({ credential })]);
    socket.onmessage = (event: MessageEvent<ArrayBuffer>): void => this.#receive(new Uint8Array(event.data));
    // A browser keeps the reason from the page.
    socket.onerror = (event): void => this.#lose((event as ErrorEvent).message || "the socket failed");
    socket.onclose = (event): void => this.#lose(event.reason || "the socket was closed");
  }

  /** Waits for the engine's Hello. */
  async greeted(): Promise<void> {
    while (!this.#greeted && !this.error) await this.changed();
    this.check();
  }

  check(): void {
    if (this.error) throw asNotStarted(this.error);
  }

  /** The bytes that wait for the network. */
  get backlog(): number {
    return this.#socket.bufferedAmount;
  }

  nextRef(): number {
    return ++this.#lastRef;
  }

  add(ref: number, exchange: Exchange): void {
    this.#exchanges.set(-ref, exchange);
  }

  remove(ref: number): void {
    this.#exchanges.delete(-ref);
  }

  /** Closes the session soon after its last call has ended. */
  retire(): void {
    this.#retired = true;
  }

  close(): void {
    this.outbox.flush();
    this.#end(new MeshError("UNAVAILABLE", "the connection to the mesh was closed"));
  }

  #tick(): void {
    this.#silentTicks++;
    if (this.#retired && this.#exchanges.size === 0) this.close();
    else if (this.#silentTicks >= (this.#greeted ? TICKS_OF_SILENCE : TICKS_FOR_HELLO))
      this.#lose("it does not answer");
  }

  #lose(reason: string): void {
    const what = this.#greeted ? "the connection to the mesh was lost" : `cannot connect to ${this.#socket.url}`;
    this.#end(new MeshError("UNAVAILABLE", `${what}: ${reason}`));
  }

  #end(error: MeshError): void {
    if (this.error) return;
    this.error = error;
    clearInterval(this.#watchdog);
    this.#socket.close();
    for (const exchange of [...this.#exchanges.values()]) exchange.onLost(new MeshError("UNAVAILABLE", error.message));
    this.notify();
  }

  #receive(batch: Uint8Array): void {
    this.#silentTicks = 0;
    try {
      const frames = new Unpacker(batch);
      while (!frames.done && !this.error) this.#dispatch(frames.value() as Frame);
    } catch (error) {
      this.#lose(`a frame cannot be read: ${messageOf(error)}`);
    }
  }

  #dispatch(frame: Frame): void {
    const [kind, ref, port] = frame;
    const exchange = this.#exchanges.get(int(ref));
    if (!exchange) this.#dispatchToSession(frame);
    else if (kind === FINISH || kind === CANCEL || (kind === DATA && port === LOG_PORT)) exchange.onFrame(frame);
    else if (kind === DATA) exchange.inPorts[int(port)]?.receive(frame);
    else if (kind === END) exchange.inPorts[int(port)]?.finish(int(frame[3]), readStatus(frame, 4));
    else if (kind === CREDIT) exchange.outPorts[int(port)]?.grant(int(frame[3]), int(frame[4]));
  }

  #dispatchToSession(frame: Frame): void {
    const [kind, ref] = frame;
    if (kind === START) {
      const start = this.workers.get(int(frame[2]));
      if (start) start(frame);
      else this.outbox.send([FINISH, -int(ref), 0, ...status(refusal("UNAVAILABLE", "the worker has closed"))]);
    } else if (kind === HELLO) {
      const info: { expires_in?: number } = JSON.parse(text(frame[3]) || "{}");
      this.expires = Date.now() + 1000 * (info.expires_in ?? Infinity);
      this.#greeted = true;
      this.notify();
    } else if (kind === RESET) {
      this.#end(readStatus(frame, 2) ?? new MeshError("UNAVAILABLE", "the gateway ended the connection"));
    }
  }
}
