import type { Socket } from 'node:net';
import { MalformedError } from '../message/byte-reader.js';
import type { Cancel } from '../monitor/clock.js';
import type { Monitor } from '../monitor/monitor.js';
import { addressOf, keyOf, setProxied } from './peer.js';
import { readProxyHeader } from './proxy-protocol.js';

/** The connections of one listener that have not reached their protocol yet, each under the time limit for a login. */
export class Handshakes {
  readonly #unfinished = new Map<string, { readonly socket: Socket; readonly cancel: Cancel }>();

  constructor(readonly monitor: Monitor) {}

  begin(socket: Socket): void {
    const { clock, limits } = this.monitor;
    const key = keyOf(socket);
    const cancel = clock.after(limits.loginMs, () => {
      this.monitor.limitReached('loginMs', addressOf(socket), limits.loginMs);
      socket.destroy();
    });
    this.#unfinished.set(key, { socket, cancel });
    socket.on('close', () => {
      cancel();
      if (this.#unfinished.get(key)?.socket === socket) this.#unfinished.delete(key);
    });
  }

  /** Takes a PROXY header off the socket. `proceed` gets it paused, at the client's first byte. */
  readProxyHeader(socket: Socket, proceed: () => void): void {
    let bytes: Buffer = Buffer.alloc(0);
    const received = (chunk: Buffer): void => {
      bytes = Buffer.concat([bytes, chunk]);
      try {
        const header = readProxyHeader(bytes);
        if (!header) return;
        socket.off('data', received).pause().unshift(bytes.subarray(header.size));
        if (header.client) setProxied(socket, header.client);
      } catch (error) {
        if (!(error instanceof MalformedError)) throw error;
        this.monitor.log('warn', 'a proxy broke the PROXY protocol', {
          address: addressOf(socket),
          cause: error.message,
        });
        socket.destroy();
        return;
      }
      proceed();
    };
    // A health check connects and resets.
    socket.on('data', received).on('error', ignore);
  }

  finish(socket: Socket): void {
    if (this.#unfinished.size === 0) return;
    const key = keyOf(socket);
    this.#unfinished.get(key)?.cancel();
    this.#unfinished.delete(key);
  }

  abort(): void {
    for (const { socket } of this.#unfinished.values()) socket.destroy();
  }
}

function ignore(): void {}
