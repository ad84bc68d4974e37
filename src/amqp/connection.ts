import { MalformedError } from '../message/byte-reader.js';
import { NestingError } from '../message/field-table.js';
import type { Cancel } from '../monitor/clock.js';
import type { MemoryHolder } from '../monitor/memory.js';
import type { Monitor } from '../monitor/monitor.js';
import type { Link, LinkHandler } from '../net/link.js';
import { Authentication } from './authentication.js';
import type { Channel } from './channel.js';
import { Channels } from './channels.js';
import { idOf, type Method, readMethod, writeMethod } from './codec.js';
import { ConnectionError, closeFields } from './errors.js';
import { beginFrame, endFrame, FrameReader, FrameType, MAX_FRAME_BYTES, PROTOCOL_HEADER } from './frames.js';
import { Handshake, type Negotiated } from './handshake.js';
import { type ServerState, Session } from './session.js';

/** How long a peer has to answer our `connection.close`. */
const CLOSE_OK_MS = 3000;

/** A beat goes out twice per heartbeat interval, and a peer is dead after two intervals of silence. */
const SILENT_BEATS_ALLOWED = 4;

/**
 * The life of one connection: its frames, channel 0, and its end. Frames are handled strictly in order. One that
 * cannot be handled yet stays in the reader, the link is paused, and whatever it waits for calls `read` again.
 */
export class Connection implements LinkHandler, MemoryHolder {
  readonly #server: ServerState;
  readonly #monitor: Monitor;
  readonly #onClosed: () => void;
  readonly #authentication: Authentication;
  readonly #frames = new FrameReader();
  #state: 'greeting' | 'handshake' | 'open' | 'closing' = 'greeting';
  #handshake: Handshake | undefined;
  #channels: Channels | undefined;
  /** The one timer of its state: for the login, the next heartbeat, or `close-ok`. */
  #cancelTimer: Cancel;
  #silentBeats = 0;
  #frameMax = MAX_FRAME_BYTES;
  #bytesBeforeLogin = 0;
  #heldBytes = 0;

  constructor(
    readonly link: Link,
    server: ServerState,
    onClosed: () => void,
  ) {
    this.#server = server;
    this.#monitor = server.broker.monitor;
    this.#onClosed = onClosed;
    this.#authentication = new Authentication(server.auth, (error) => this.#fail(error));
    const { loginMs } = this.#monitor.limits;
    this.#cancelTimer = this.#monitor.clock.after(loginMs, () => {
      this.#monitor.limitReached('loginMs', this.name, loginMs);
      link.destroy();
    });
  }

  get name(): string {
    return this.#channels?.session.client ?? `${this.link.peer.address}:${this.link.peer.port}`;
  }

  received(chunk: Buffer): void {
    this.#silentBeats = 0;
    if (!this.#authentication.login) this.#bytesBeforeLogin += chunk.length;
    if (!this.#authentication.login && this.#bytesBeforeLogin > this.#monitor.limits.loginBytes) {
      this.#monitor.limitReached('loginBytes', this.name, this.#bytesBeforeLogin);
      this.link.destroy();
      return;
    }
    this.#frames.push(chunk);
    this.#read();
  }

  drained(): void {
    this.#read();
  }

  closed(): void {
    // A client may send its last frames and hang up while they still wait for their turn.
    if (this.#state === 'open') this.#read();
    this.#stop();
    this.#updateHeldBytes();
    this.#onClosed();
  }

  reportPressure(): void {
    if (this.#state === 'open') this.#channels?.reportPressure();
  }

  get channels(): Iterable<Channel> {
    return this.#channels?.all ?? [];
  }

  /** What its consumers hold goes back to the queues. */
  forceClose(reason: string): void {
    this.#fail(new ConnectionError('CONNECTION_FORCED', reason));
  }

  /** Queues are left as they are, so that a durable auto-delete one outlives the restart with its messages. */
  shutDown(): void {
    this.#channels?.halt();
    this.forceClose("broker forced connection closure with reason 'shutdown'");
  }

  readonly #read = (): void => {
    const frames = this.#frames;
    let isStalled = false;
    try {
      if (this.#state === 'greeting' && !this.#readProtocolHeader()) return;
      // RabbitMQ lets a payload fill `frame_max`, and some clients count on it.
      while (!isStalled && frames.next(this.#frameMax)) isStalled = !this.#handleFrame(frames);
      if (isStalled) frames.putBack();
      this.#channels?.finishRun();
    } catch (error) {
      isStalled = false;
      this.#fail(error);
    }
    if (isStalled) this.link.pause();
    else this.link.resume();
    this.#updateHeldBytes();
  };

  /** Unfinished frames, bodies and transactions draw on the process's memory budget. */
  #updateHeldBytes(): void {
    const bytes = this.link.isClosed ? 0 : this.#frames.heldBytes + (this.#channels?.session.pendingBytes ?? 0);
    this.#heldBytes = this.#monitor.memory.resize(this, this.#heldBytes, bytes);
  }

  evict(): void {
    this.link.evict();
    this.#updateHeldBytes();
  }

  #readProtocolHeader(): boolean {
    const header = this.#frames.take(PROTOCOL_HEADER.length);
    if (!header) return false;
    if (!header.equals(PROTOCOL_HEADER)) {
      this.#monitor.log('warn', 'a client of the AMQP listener does not speak AMQP 0-9-1', { client: this.name });
      this.link.out.append(PROTOCOL_HEADER);
      this.link.end();
      return false;
    }
    this.#state = 'handshake';
    this.#handshake = new Handshake(this.link, this.#monitor, this.#server.vhost, (credentials, succeeded) => {
      this.#authentication.attempt(credentials, () => {
        succeeded();
        this.#read();
      });
    });
    return true;
  }

  /** Returns `false` if the frame must wait. */
  #handleFrame(frames: FrameReader): boolean {
    const { type, channel, payload } = frames;
    if (this.#state === 'open' && channel !== 0) return (this.#channels as Channels).handle(frames);
    if (this.#authentication.isPending && this.#state !== 'closing') return false;
    if (this.#state === 'closing') {
      if (type === FrameType.method && channel === 0) this.#handleWhileClosing(payload.u32());
    } else if (channel !== 0) {
      throw new ConnectionError('CHANNEL_ERROR', `channel ${channel} is used before the connection is open`);
    } else if (type === FrameType.method) {
      const id = payload.u32();
      // Closing would cut short a rejection that takes several commits.
      if (id === idOf('connection.close') && this.#channels?.isWaiting) return false;
      this.#handleMethod(readMethod(id, payload, this.#monitor.limits.nesting));
    } else if (type === FrameType.header || type === FrameType.body) {
      throw new ConnectionError('UNEXPECTED_FRAME', 'content on channel 0');
    } else if (type !== FrameType.heartbeat) {
      throw new MalformedError(`a frame has the unknown type ${type}`);
    }
    return true;
  }

  #handleWhileClosing(id: number): void {
    if (id === idOf('connection.close-ok')) this.link.end();
    if (id === idOf('connection.close')) this.#confirmClose();
  }

  #handleMethod(method: Method): void {
    if (method.name === 'connection.close') {
      this.#stop();
      this.#confirmClose();
    } else if (this.#state === 'handshake') {
      const negotiated = this.#handshake?.handle(method);
      if (negotiated) this.#open(negotiated);
    } else if (method.name === 'connection.update-secret') {
      this.#updateSecret(method.secret);
    } else {
      throw new ConnectionError('CHANNEL_ERROR', `unexpected method '${method.name}' on channel 0`);
    }
  }

  /** Only a token can be renewed. As in RabbitMQ, any other login stays as it is, whatever the secret. */
  #updateSecret(secret: Buffer): void {
    const answer = (): void => writeMethod(this.link.out, 0, 'connection.update-secret-ok', {});
    if (!this.#authentication.hasToken) {
      answer();
      return;
    }
    this.#authentication.renew(secret, () => {
      answer();
      this.#read();
    });
  }

  #open(negotiated: Negotiated): void {
    this.#cancelTimer();
    this.#state = 'open';
    this.#frameMax = negotiated.frameMax;
    const connection = {
      authentication: this.#authentication,
      read: this.#read,
      fail: (error: unknown) => this.#fail(error),
    };
    this.#channels = new Channels(new Session(this.link, this.#server, negotiated, connection));
    if (negotiated.heartbeat > 0) this.#heartbeatAfter(negotiated.heartbeat * 500);
  }

  #heartbeatAfter(delayMs: number): void {
    const { link } = this;
    this.#cancelTimer = this.#monitor.clock.after(delayMs, () => {
      if (link.unsentBytes === 0) endFrame(link.out, beginFrame(link.out, FrameType.heartbeat, 0));
      // While the link is paused, the peer's heartbeats are not read, so they cannot be missed.
      this.#silentBeats = link.isPaused ? 0 : this.#silentBeats + 1;
      if (this.#silentBeats <= SILENT_BEATS_ALLOWED) {
        this.#heartbeatAfter(delayMs);
        return;
      }
      this.#monitor.log('warn', 'an AMQP client missed its heartbeats', { client: this.name });
      link.destroy();
    });
  }

  /** A client that sees `close-ok` knows that its acknowledgements are stored. */
  #confirmClose(): void {
    this.#server.broker.storage.whenDurable(() => {
      writeMethod(this.link.out, 0, 'connection.close-ok', {});
      this.link.end();
    });
  }

  #fail(cause: unknown): void {
    if (this.#state === 'greeting' || this.#state === 'closing') {
      // There is nothing more to say, except for a `close` that still waits for its commit.
      this.#stop();
      this.#server.broker.storage.whenDurable(() => this.link.end());
      return;
    }
    const error = this.#logFailure(cause);
    const fields = closeFields(error, error.codeName === 'CONNECTION_FORCED' ? 0 : (this.#channels?.methodId ?? 0));
    this.#stop();
    this.#cancelTimer = this.#monitor.clock.after(CLOSE_OK_MS, () => this.link.end());
    // The confirms of earlier publishes go first.
    this.#server.broker.storage.whenDurable(() => {
      writeMethod(this.link.out, 0, 'connection.close', fields);
      if (cause instanceof MalformedError) this.link.end();
      else if (!this.link.isClosed) this.#read();
    });
  }

  /** Returns the error to close the connection with. */
  #logFailure(cause: unknown): ConnectionError {
    const client = this.name;
    if (cause instanceof NestingError) this.#monitor.limitReached('nesting', client, this.#monitor.limits.nesting + 1);
    const error = cause instanceof MalformedError ? new ConnectionError('FRAME_ERROR', cause.message) : cause;
    if (error instanceof ConnectionError) {
      const level = error.codeName === 'CONNECTION_FORCED' ? 'debug' : 'warn';
      this.#monitor.log(level, 'closing an AMQP connection', { client, code: error.code, reason: error.message });
      return error;
    }
    this.#monitor.log('error', 'an AMQP connection failed', { client, cause: (error as Error).stack });
    return new ConnectionError('INTERNAL_ERROR', 'see the log of Causeway');
  }

  /** Gives back all that the connection holds. */
  #stop(): void {
    this.#cancelTimer();
    if (this.#state === 'closing') return;
    this.#state = 'closing';
    this.#authentication.release();
    this.#monitor.scheduler.cancel(this.#read);
    try {
      this.#channels?.release();
    } catch (error) {
      this.#logFailure(error);
    }
  }
}
