import type { Socket } from 'node:net';
import { Duplex } from 'node:stream';
import type { WebSocket } from 'ws';
import type { Limits } from '../monitor/limits.js';
import type { MemoryHolder } from '../monitor/memory.js';
import type { Monitor } from '../monitor/monitor.js';
import { addressOf } from './peer.js';

const CLOSE_NORMAL = 1000;
const CLOSE_UNSUPPORTED_DATA = 1003;
const CLOSE_TOO_BIG = 1009;

/** [MQTT-6.0.0-2] One WebSocket message may hold other packets beside the largest. */
const SPARE_BYTES = 1024 * 1024;

/** `ws` keeps this number in 32 bits. */
export function maxWebSocketBytes({ messageBytes }: Limits): number {
  return Math.min(messageBytes + SPARE_BYTES, 2 ** 31 - 1);
}

/**
 * The bytes of a WebSocket's binary messages, as a stream that pauses and closes as a TCP socket does.
 * `ws` hands over only whole messages, so what it holds until then is counted here.
 */
export class WebSocketStream extends Duplex implements MemoryHolder {
  /** The client's address. */
  readonly name: string;
  readonly #webSocket: WebSocket;
  readonly #monitor: Monitor;
  #heldBytes = 0;
  #hasReceived = false;
  /** [MQTT-3.2.0-1] The first thing that a server sends is its answer to the login. */
  #isAnswered = false;

  constructor(webSocket: WebSocket, socket: Socket, monitor: Monitor) {
    super({ allowHalfOpen: false });
    this.#webSocket = webSocket;
    this.#monitor = monitor;
    this.name = addressOf(socket);
    socket.prependListener('data', (chunk: Buffer) => {
      if (!this.destroyed) this.#hold(this.#heldBytes + chunk.length);
    });
    socket.on('data', () => this.#checkHeld());
    webSocket.on('message', (message: Buffer, isBinary) => this.#received(message, isBinary));
    webSocket.on('close', () => this.push(null));
    webSocket.on('error', ({ code }: NodeJS.ErrnoException) => {
      if (code === 'WS_ERR_UNSUPPORTED_MESSAGE_LENGTH') this.#tooBig(maxWebSocketBytes(monitor.limits) + 1);
      this.destroy();
    });
    this.on('pause', () => webSocket.pause());
    this.on('resume', () => this._read());
  }

  override _read(): void {
    if (this.#webSocket.isPaused && !this.isPaused() && !this.#isFull) this.#webSocket.resume();
  }

  override _write(chunk: Buffer, _encoding: string, done: (error?: Error) => void): void {
    this.#webSocket.send(chunk, done);
    if (this.#isAnswered) return;
    this.#isAnswered = true;
    this._read();
  }

  override _final(done: () => void): void {
    this.#webSocket.close(CLOSE_NORMAL);
    done();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.#webSocket.terminate();
    this.#hold(0);
    done(error);
  }

  evict(): void {
    this.destroy();
  }

  #hold(bytes: number): void {
    this.#heldBytes = this.#monitor.memory.resize(this, this.#heldBytes, bytes);
  }

  #received(message: Buffer, isBinary: boolean): void {
    this.#hold(0);
    this.#hasReceived = true;
    if (this.destroyed) return;
    // [MQTT-6.0.0-1]
    if (!isBinary) this.#abort(CLOSE_UNSUPPORTED_DATA);
    else if (!this.push(message)) this.#webSocket.pause();
  }

  /** A refused login is answered too, and then the stream is ended. */
  get #isLoggedIn(): boolean {
    return this.#isAnswered && !this.writableEnded;
  }

  get #isFull(): boolean {
    const { limits } = this.#monitor;
    // The spare bytes are for the headers of fragments, and for pings between them.
    return this.#heldBytes > (this.#isLoggedIn ? maxWebSocketBytes(limits) + SPARE_BYTES : limits.loginBytes);
  }

  #checkHeld(): void {
    if (!this.#isFull || this.destroyed) return;
    // A client need not wait for the answer to its login, so a large message behind the login waits for it.
    if (this.#hasReceived && !this.#isLoggedIn) this.#webSocket.pause();
    else this.#tooBig(this.#heldBytes);
  }

  #tooBig(bytes: number): void {
    this.#monitor.limitReached(this.#isAnswered ? 'messageBytes' : 'loginBytes', this.name, bytes);
    this.#abort(CLOSE_TOO_BIG);
  }

  #abort(code: number): void {
    this.#webSocket.close(code);
    this.destroy();
  }
}
