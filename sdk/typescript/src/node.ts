// The package as Node loads it. Node 20 has no WebSocket, and that of later versions hides why a socket failed.

import { AsyncLocalStorage } from "node:async_hooks";
import { WebSocket } from "ws";
import { connect as connectWith } from "./mesh.js";

export * from "./index.js";

/** A peer that has gone never answers a close, and its socket keeps the process alive until this has passed. */
const CLOSE_MS = 1000;

class NodeSocket extends WebSocket {
  constructor(url: string) {
    super(url, { perMessageDeflate: false, closeTimeout: CLOSE_MS } as WebSocket.ClientOptions);
  }
}

export const connect: typeof connectWith = (url, options) =>
  connectWith(url, { WebSocket: NodeSocket, AsyncLocalStorage, ...options });
