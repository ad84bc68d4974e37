import type { Duplex } from 'node:stream';
import type { ByteWriter } from '../message/byte-writer.js';
import type { MemoryHolder } from '../monitor/memory.js';
import type { Monitor } from '../monitor/monitor.js';
import { Output } from './output.js';
import type { Peer } from './peer.js';

export type { Peer };

/** Past this much unsent output, whatever produces it should wait. It also bounds one turn's work for one peer. */
const HIGH_WATER_BYTES = 1024 * 1024;

/** The mark falls to this as memory runs short, so that readers with a backlog are paced and not evicted. */
const MIN_HIGH_WATER_BYTES = 128 * 1024;

/** How long a closing connection may take to send what is left. */
const LINGER_MS = 2000;

/** Each gateway's links that have output to send at the end of this turn. */
const unflushed = new WeakMap<Monitor, Link[]>();

const LINK = Symbol('link');
type LinkedStream = Duplex & { [LINK]: Link };

export interface LinkHandler {
  /** For the log. */
  readonly name?: string;
  /** The chunk is the handler's to keep. */
  received(chunk: Buffer): void;
  sent?(bytes: number): void;
  /** Output has room again, after `isCongested` said that it had none. */
  drained(): void;
  /** Called once, however the connection ended. */
  closed(): void;
}

/** One connection of any transport. It is written to once per turn, and what it buffers draws on the memory budget. */
export class Link implements MemoryHolder {
  isClosed = false;
  isPaused = false;
  /** It was closed because memory ran short, and it was the slowest. */
  isEvicted = false;
  readonly #monitor: Monitor;
  #handler: LinkHandler | undefined;
  #output: Output | undefined;
  #owesDrain = false;
  /** What the stream was given while it was backed up, oldest first. */
  #backlog: Uint8Array[] | undefined;
  #backlogBytes = 0;

  constructor(
    readonly stream: Duplex,
    readonly peer: Peer,
    monitor: Monitor,
  ) {
    this.#monitor = monitor;
    // A reset is only one more way to close, and `close` follows it.
    stream.on('error', ignore);
  }

  get name(): string {
    return this.#handler?.name ?? this.peer.address;
  }

  /** Append to it at once; do not keep it. What is appended is sent at the end of this turn, in one write. */
  get out(): ByteWriter {
    return this.#turnOutput().writer;
  }

  /** Output that the operating system has not taken yet. */
  get unsentBytes(): number {
    return (this.#output?.length ?? 0) + this.stream.writableLength;
  }

  /** After answering yes, the link calls `drained` once there is room. */
  get isCongested(): boolean {
    if (this.#hasRoom()) return false;
    this.#owesDrain = true;
    return true;
  }

  /** Like `out.append`, but a large buffer is sent as it is, so it must never change. */
  write(bytes: Uint8Array): void {
    this.#turnOutput().add(bytes);
  }

  start(handler: LinkHandler): void {
    this.#handler = handler;
    const stream = this.stream as LinkedStream;
    stream[LINK] = this;
    stream.on('data', Link.#onData).on('drain', Link.#onDrain).on('close', Link.#onClose);
  }

  pause(): void {
    if (!this.isPaused) this.stream.pause();
    this.isPaused = true;
  }

  resume(): void {
    if (this.isPaused) this.stream.resume();
    this.isPaused = false;
  }

  /** Sends now what would be sent at the end of the turn. */
  flush(): void {
    const output = this.#output;
    if (!output) return;
    this.#output = undefined;
    this.#handler?.sent?.(output.length);
    const queued = this.stream.writable ? output.sendTo(this.stream) : undefined;
    if (queued && this.stream.writableNeedDrain) this.#charge(queued);
    if (this.#owesDrain) this.#monitor.scheduler.soon(() => this.#drain());
  }

  /** Sends what is left, then closes. Nothing more is received. */
  end(): void {
    if (this.isClosed) return;
    this.isClosed = true;
    this.flush();
    // Unread input would turn the close into a reset, which can make the peer lose our last words.
    this.stream.end().resume();
    this.stream.once(
      'close',
      this.#monitor.clock.after(LINGER_MS, () => this.destroy()),
    );
  }

  destroy(): void {
    this.isClosed = true;
    this.stream.destroy();
    this.#settle(0);
  }

  evict(): void {
    this.isEvicted = true;
    this.destroy();
  }

  // All links share these listeners, since closures would add to the memory of each idle connection.

  static readonly #onData = function (this: LinkedStream, chunk: Buffer): void {
    const link = this[LINK];
    if (!link.isClosed) link.#handler?.received(chunk);
  };

  static readonly #onDrain = function (this: LinkedStream): void {
    this[LINK].#settle(this.writableLength);
    this[LINK].#drain();
  };

  static readonly #onClose = function (this: LinkedStream): void {
    const link = this[LINK];
    // A reset closes the stream at once, even if it holds input that it has read.
    for (let rest = this.read(); rest && !link.isClosed; rest = this.read()) link.#handler?.received(rest);
    link.destroy();
    link.#handler?.closed();
  };

  #turnOutput(): Output {
    if (this.#output) return this.#output;
    this.#output = Output.borrow();
    const monitor = this.#monitor;
    const links = unflushed.get(monitor) ?? [];
    if (links.push(this) === 1) {
      unflushed.set(monitor, links);
      monitor.scheduler.soon(() => {
        for (const link of links.splice(0)) link.flush();
      });
    }
    return this.#output;
  }

  #hasRoom(): boolean {
    const { unsentBytes } = this;
    if (unsentBytes < MIN_HIGH_WATER_BYTES) return true;
    const { limitBytes, usedBytes } = this.#monitor.memory;
    return unsentBytes < Math.min(HIGH_WATER_BYTES, (limitBytes / 2 - usedBytes) / 4);
  }

  #drain(): void {
    if (!this.#owesDrain || this.isClosed || !this.#hasRoom()) return;
    this.#owesDrain = false;
    this.#handler?.drained();
  }

  #charge(pieces: readonly Uint8Array[]): void {
    this.#backlog ??= [];
    for (const piece of pieces) {
      this.#backlog.push(piece);
      this.#backlogBytes += piece.length;
      this.#monitor.memory.take(this, this.#copyBytes(piece), piece);
    }
    this.#settle(this.stream.writableLength);
  }

  /** Frees the pieces that are sent, given how much is not. */
  #settle(unsentBytes: number): void {
    const backlog = this.#backlog;
    if (!backlog) return;
    let sent = 0;
    for (const piece of backlog) {
      if (this.#backlogBytes - piece.length < unsentBytes) break;
      this.#backlogBytes -= piece.length;
      this.#monitor.memory.free(this, this.#copyBytes(piece), piece);
      sent++;
    }
    if (sent === backlog.length) this.#backlog = undefined;
    else if (sent > 0) backlog.splice(0, sent);
  }

  /** Many links may share one payload, but TLS makes a copy for each. */
  #copyBytes(piece: Uint8Array): number {
    return 'encrypted' in this.stream ? piece.length : 0;
  }
}

function ignore(): void {}
