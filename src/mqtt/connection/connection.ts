import type { IncomingMessage } from 'node:http';
import { type ByteReader, MalformedError } from '../../message/byte-reader.js';
import type { Cancel } from '../../monitor/clock.js';
import type { MemoryHolder } from '../../monitor/memory.js';
import type { Link, LinkHandler } from '../../net/link.js';
import { writePingResponse } from '../wire/encode.js';
import { expectEnd } from '../wire/fields.js';
import { Framer } from '../wire/framer.js';
import { Header, ProtocolError, Reason, withRequiredFlags } from '../wire/protocol.js';
import type { Context } from './context.js';
import { ProtocolHandler } from './protocol-handler.js';

/** So much is still read behind a packet that waits, in order to hear the client's close. */
const READ_AHEAD_BYTES = 16 * 1024;

/** And so much behind a publish that is held for long, in order to hear its pings too. */
const FAR_AHEAD_BYTES = 8 * 1024 * 1024;

/** How long the publishes of a closed connection wait for room in the store. */
const CLOSED_WAIT_MS = 1000;

/** Nothing announces that there is room again for a publish that was held back, so it is tried this often. */
const RETRY_MS = 250;

/** What is known while a client's publishes are held back for longer than a turn. */
interface Hold {
  cancel: Cancel;
  readsFarAhead: boolean;
}

/**
 * The input of one connection. It frames packets, enforces sizes and deadlines, and decides when the next packet
 * may be read: not during the login, and not a PUBLISH until the scheduler admits it.
 */
export class Connection implements LinkHandler, MemoryHolder {
  /** When the client last sent anything, or could not be heard. */
  heardAt = 0;
  readonly #link: Link;
  readonly #context: Context;
  readonly #onEnd: (connection: Connection) => void;
  readonly #framer = new Framer();
  readonly #handler: ProtocolHandler;
  #upgrade: IncomingMessage | undefined;
  #keepAliveMs = 0;
  #heldBytes = 0;
  #cancelDeadline: Cancel | undefined;
  #cancelRateWait: Cancel | undefined;
  #hold: Hold | undefined;
  /** Pings that were answered before their turn. */
  #earlyPings = 0;
  /** Reading waits for `#resume`. */
  #isWaiting = false;
  /** The handler has yet to finish a packet. */
  #isHandling = false;
  /** That packet is a publish for which `causeway.rejected` has no room. */
  #isHeldBack = false;
  /** Its publishes are skipped: see `CLOSED_WAIT_MS`. */
  #isAbandoned = false;
  #isEnded = false;
  /** The client's next connection, which waits for this one to end. */
  #successor: ((mayGoOn: boolean) => void) | undefined;

  constructor(link: Link, context: Context, onEnd: (connection: Connection) => void, upgrade?: IncomingMessage) {
    this.#link = link;
    this.#context = context;
    this.#onEnd = onEnd;
    this.#upgrade = upgrade;
    this.#handler = new ProtocolHandler(link, context, this);
    const { monitor } = context;
    const { loginMs } = monitor.limits;
    this.#cancelDeadline = monitor.clock.after(loginMs, () => {
      monitor.limitReached('loginMs', this.name, loginMs);
      this.close(Reason.serverUnavailable, 'login took too long');
    });
    link.start(this);
  }

  get name(): string {
    return this.#handler.name;
  }

  received(chunk: Buffer): void {
    if (this.#isEnded) return;
    this.#framer.push(chunk);
    this.#context.counts.receivedBytes += chunk.length;
    this.heardAt = this.#context.monitor.clock.turn.now;
    if (!this.#isWaiting) this.#read();
    else if (this.#isReadAheadFull) this.#link.pause();
    this.#account();
  }

  sent(bytes: number): void {
    this.#context.counts.sentBytes += bytes;
  }

  drained(): void {
    this.#handler.drained();
  }

  /** What has arrived is still read: it may end in a DISCONNECT. */
  closed(): void {
    const hasMore = this.#isWaiting && (this.#framer.length > 0 || this.#isHandling);
    if (this.#link.isEvicted) this.evict();
    else if (!hasMore) this.close(undefined, 'connection lost');
    if (this.#isEnded || !this.#handler.isOpen) return;
    this.#cancelDeadline?.();
    this.#cancelDeadline = this.#context.monitor.clock.after(CLOSED_WAIT_MS, () => {
      this.#isAbandoned = this.#isOutOfRoom;
      if (this.#isAbandoned) this.#resume();
      else this.closed();
    });
  }

  evict(): void {
    this.close(Reason.quotaExceeded, 'does not keep up');
  }

  /** `code` is for the client, where the protocol has a way to tell it. `reason` is for presence and the log. */
  close(code: number | undefined, reason: string): void {
    if (this.#isEnded) return;
    this.#isEnded = true;
    this.#cancelDeadline?.();
    this.#cancelRateWait?.();
    this.#hold?.cancel();
    this.#context.monitor.scheduler.cancel(this.#resume);
    this.#account();
    this.#onEnd(this);
    this.#handler.end(code, reason);
    this.#successor?.(true);
  }

  /**
   * A client may hang up and return while its publishes still wait. It will not send those of QoS 0 again, nor the
   * DISCONNECT behind them, so its return waits for them, up to the first publish that it has to repeat anyway.
   * Only its newest connection waits: for an earlier one, the promise resolves to `false`.
   */
  awaitTakeover(): Promise<boolean> | undefined {
    if (!this.#link.isClosed || !this.#handler.isOpen || isAcknowledged(this.#framer.header)) return undefined;
    this.#successor?.(false);
    return new Promise((resolve) => {
      this.#successor = resolve;
    });
  }

  cancelLoginDeadline(): void {
    this.#cancelDeadline?.();
    this.#cancelDeadline = undefined;
  }

  /** The CONNACK is written. */
  opened(keepAliveSeconds: number): void {
    this.cancelLoginDeadline();
    this.heardAt = this.#context.monitor.clock.now();
    this.#keepAliveMs = keepAliveSeconds * 1000;
    if (keepAliveSeconds > 0) this.#watchSilence();
    this.#link.resume();
    this.#resume();
  }

  /** Resolves when the publish should be tried again, or to `false` if its client has gone and will send it again. */
  async holdBack(): Promise<boolean> {
    this.#isHeldBack = true;
    if (this.#keepAliveMs > 0 && !this.#hold) this.#watchHold(false);
    await this.#context.monitor.clock.sleep(RETRY_MS);
    return !this.#isEnded && !this.#isAbandoned;
  }

  get #isOutOfRoom(): boolean {
    return this.#isHeldBack || this.#context.storage.pressure === 'full';
  }

  get #isReadAheadFull(): boolean {
    const isFar = this.#hold?.readsFarAhead && !this.#context.monitor.memory.isTight;
    return this.#framer.length - this.#framer.size > (isFar ? FAR_AHEAD_BYTES : READ_AHEAD_BYTES);
  }

  #account(): void {
    const bytes = this.#isEnded ? 0 : this.#framer.heldBytes;
    this.#heldBytes = this.#context.monitor.memory.resize(this, this.#heldBytes, bytes);
  }

  /** [MQTT-3.1.2-22] A client is not silent while it cannot be heard, or while its publishes are being worked off. */
  #watchSilence(): void {
    const { clock } = this.#context.monitor;
    if (this.#link.isPaused || (this.#isWaiting && !this.#isOutOfRoom)) this.heardAt = clock.now();
    const deadline = this.heardAt + 1.5 * this.#keepAliveMs;
    if (deadline <= clock.now()) this.close(Reason.keepAliveTimeout, 'keepalive timeout');
    else this.#cancelDeadline = clock.at(deadline, () => this.#watchSilence());
  }

  /**
   * Behind a held publish there may be a PINGREQ, and unanswered the client would hang up. But a write to a client
   * that has closed resets the socket, and what is unread is lost. So the pings are sought out, and only a client that
   * has sent too much for that gets an answer unasked, which is also the only way to learn that it has gone.
   */
  #watchHold(readsFarAhead: boolean): void {
    const cancel = this.#context.monitor.clock.after(this.#keepAliveMs / 3, () => {
      this.#hold = undefined;
      if (!this.#isWaiting || this.#link.isClosed) return;
      this.#watchHold(true);
      if (this.#link.isPaused && this.#isReadAheadFull) return writePingResponse(this.#link.out);
      this.#link.resume();
      for (const pings = this.#framer.count(Header.pingreq); this.#earlyPings < pings; this.#earlyPings++) {
        writePingResponse(this.#link.out);
      }
    });
    this.#hold = { cancel, readsFarAhead };
  }

  readonly #resume = (): void => {
    if (this.#isEnded || this.#isHandling) return;
    this.#isWaiting = false;
    this.heardAt = this.#context.monitor.clock.turn.now;
    this.#read();
    this.#account();
    if (this.#link.isClosed) this.closed();
    if (this.#isWaiting) return;
    this.#hold?.cancel();
    this.#hold = undefined;
    this.#link.resume();
  };

  #read(): void {
    try {
      while (!this.#isWaiting && !this.#isEnded) {
        const body = this.#framer.peek();
        this.#checkHeader();
        if (!body) break;
        this.#take(this.#framer.header, body);
      }
      this.#handler.endOfRun();
    } catch (error) {
      this.#fail(error);
    }
  }

  #fail(error: unknown): void {
    const { monitor } = this.#context;
    const fields = { client: this.name, cause: error instanceof Error ? error.message : error };
    if (error instanceof ProtocolError || error instanceof MalformedError) {
      monitor.log('warn', 'an MQTT client broke the protocol', fields);
      this.close(error instanceof ProtocolError ? error.code : Reason.malformedPacket, 'protocol error');
    } else {
      monitor.log('error', 'an MQTT packet could not be handled', fields);
      this.close(Reason.failure, 'internal error');
    }
  }

  /** A packet is refused by its fixed header, before the rest of it is buffered. */
  #checkHeader(): void {
    const { header, size } = this.#framer;
    const { isOpen, limits } = this.#handler;
    // [MQTT-3.1.0-1]
    if (!isOpen && size > 0 && (header & 0xf0) !== Header.connect) {
      throw new ProtocolError('the first packet is not a CONNECT');
    }
    const limit = isOpen ? limits.messageBytes : limits.loginBytes;
    if (size <= limit) return;
    this.#context.monitor.limitReached(isOpen ? 'messageBytes' : 'loginBytes', this.name, size, limit);
    throw new ProtocolError(`a packet of ${size} bytes is too large`, Reason.packetTooLarge);
  }

  #take(header: number, body: ByteReader): void {
    const handler = this.#handler;
    const { storage } = this.#context;
    const isPublish = (header & 0xf0) === Header.publish;
    if (this.#successor && isAcknowledged(header)) {
      this.close(Reason.sessionTakenOver, 'taken over');
    } else if (isPublish && this.#isAbandoned && (isAcknowledged(header) || storage.pressure === 'full')) {
      this.#context.monitor.dropped('unacknowledged publish of a closed connection on a full disk');
    } else if (isPublish) {
      this.#isWaiting = !this.#admit();
      if (this.#isWaiting) return;
      this.#waitFor(handler.publish(header, body));
    } else if (handler.isOpen) {
      const strict = handler.version === 3 ? withRequiredFlags(header) : header;
      if (strict === Header.pingreq) this.#ping(body);
      else this.#waitFor(handler.control(strict, body));
    } else {
      this.#isWaiting = true;
      this.#link.pause();
      handler.connect(header, body, this.#upgrade).catch((error) => this.#fail(error));
      this.#upgrade = undefined;
    }
    this.#framer.consume();
  }

  #ping(body: ByteReader): void {
    expectEnd(body);
    if (this.#earlyPings > 0) this.#earlyPings--;
    else writePingResponse(this.#link.out);
  }

  #waitFor(handling: Promise<void> | undefined): void {
    if (!handling) return;
    this.#isWaiting = true;
    this.#isHandling = true;
    const done = (): void => {
      this.#isHandling = false;
      this.#isHeldBack = false;
      this.#resume();
    };
    handling.then(done, (error) => this.#fail(error));
  }

  /** Whether the next publish may enter now. If not, `#resume` is called when it may. */
  #admit(): boolean {
    const { monitor, rates, storage } = this.#context;
    const { name, limits } = this.#handler;
    const time = rates.nextAt(name, limits.publishRate);
    if (time === 0 && monitor.scheduler.admit('ingest', this.#resume)) {
      rates.spend(name, limits.publishRate);
      return true;
    }
    if (time > 0) {
      monitor.limitReached('publishRate', name, Math.floor(limits.publishRate) + 1, limits.publishRate);
      this.#cancelRateWait = monitor.clock.at(time, this.#resume);
    }
    if (this.#keepAliveMs > 0 && !this.#hold && (time > 0 || storage.pressure !== 'none')) this.#watchHold(false);
    return false;
  }
}

/** Whether the packet is a PUBLISH of QoS 1 or 2. */
function isAcknowledged(header: number): boolean {
  return (header & 0xf0) === Header.publish && (header & 0x06) !== 0;
}
