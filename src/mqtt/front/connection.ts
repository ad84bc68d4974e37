import { type ByteReader, MalformedError } from '../../message/byte-reader.js';
import type { Cancel } from '../../monitor/clock.js';
import type { Link, LinkHandler } from '../../net/link.js';
import { writePingResponse } from '../wire/encode.js';
import { Framer } from '../wire/framer.js';
import { Header, ProtocolError, Reason } from '../wire/protocol.js';
import type { Context } from './context.js';
import { Conversation } from './conversation.js';
import { Pace } from './pace.js';

/** So much is still read behind a packet that waits, in order to hear the client's pings and its close. */
const READ_AHEAD_BYTES = 16 * 1024;

/** How long the publishes of a closed connection wait for room on a full disk. */
const CLOSED_WAIT_MS = 1000;

/**
 * The front of one connection. It frames packets, enforces sizes and deadlines, and decides when the next packet
 * may be read: not during the login, and not a PUBLISH until the intake admits it.
 */
export class Connection implements LinkHandler {
  readonly #link: Link;
  readonly #context: Context;
  readonly #onEnd: (connection: Connection) => void;
  readonly #framer = new Framer();
  readonly #conversation: Conversation;
  #pace = new Pace();
  #keepAliveMs = 0;
  #heardAt = 0;
  #cancelDeadline: Cancel;
  #cancelPace: Cancel | undefined;
  #cancelReassurance: Cancel | undefined;
  /** Reading waits for `#resume`. */
  #isWaiting = false;
  /** Its publishes are skipped: see `CLOSED_WAIT_MS`. */
  #isAbandoned = false;
  #isEnded = false;
  /** The client's next connection, which waits for this one to end. */
  #successor: ((mayGoOn: boolean) => void) | undefined;

  constructor(link: Link, context: Context, onEnd: (connection: Connection) => void) {
    this.#link = link;
    this.#context = context;
    this.#onEnd = onEnd;
    this.#conversation = new Conversation(link, context, this);
    const { monitor } = context;
    const { loginMs } = monitor.limits;
    this.#cancelDeadline = monitor.clock.at(monitor.clock.now() + loginMs, () => {
      monitor.limitReached('loginMs', this.#conversation.name, loginMs);
      this.close(Reason.serverUnavailable, 'login took too long');
    });
    link.start(this);
  }

  received(chunk: Buffer): void {
    if (this.#isEnded) return;
    this.#framer.push(chunk);
    this.#heardAt = this.#context.monitor.clock.now();
    if (!this.#isWaiting) this.#read();
    else if (this.#bytesBehind > READ_AHEAD_BYTES) this.#link.pause();
  }

  drained(): void {
    this.#conversation.drained();
  }

  /** What has arrived is still read: it may end in a DISCONNECT. */
  closed(): void {
    if (!this.#isWaiting || this.#framer.length === 0) this.close(undefined, 'connection lost');
    if (this.#isEnded || !this.#conversation.isOpen) return;
    const { clock } = this.#context.monitor;
    this.#cancelDeadline();
    this.#cancelDeadline = clock.at(clock.now() + CLOSED_WAIT_MS, () => {
      this.#isAbandoned = this.#isDiskFull;
      if (this.#isAbandoned) this.#resume();
      else this.closed();
    });
  }

  /** `code` is for the client, where the protocol has a way to tell it. `reason` is for presence and the log. */
  close(code: number | undefined, reason: string): void {
    if (this.#isEnded) return;
    this.#isEnded = true;
    this.#cancelDeadline();
    this.#cancelPace?.();
    this.#cancelReassurance?.();
    this.#context.intake.cancel(this.#resume);
    this.#onEnd(this);
    if (this.#conversation.isOpen) this.#context.paces.keep(this.#conversation.name, this.#pace);
    this.#conversation.end(code, reason);
    this.#successor?.(true);
  }

  /**
   * A client may hang up and return while its publishes still wait. It will not send those of QoS 0 again, nor the
   * DISCONNECT behind them, so its return waits for them, up to the first publish that it has to repeat anyway.
   * Only its newest connection waits: for an earlier one, the promise resolves to `false`.
   */
  awaitTakeover(): Promise<boolean> | undefined {
    if (!this.#link.isClosed || !this.#conversation.isOpen || isAcknowledged(this.#framer.header)) return undefined;
    this.#successor?.(false);
    return new Promise((resolve) => {
      this.#successor = resolve;
    });
  }

  cancelLoginDeadline(): void {
    this.#cancelDeadline();
  }

  /** The CONNACK is written. */
  opened(keepAliveSeconds: number): void {
    this.#cancelDeadline();
    this.#heardAt = this.#context.monitor.clock.now();
    this.#keepAliveMs = keepAliveSeconds * 1000;
    this.#pace = this.#context.paces.take(this.#conversation.name) ?? this.#pace;
    if (keepAliveSeconds > 0) this.#watchSilence();
    this.#link.resume();
    this.#resume();
  }

  get #isDiskFull(): boolean {
    return this.#context.storage.pressure === 'full';
  }

  /** What has arrived behind the packet that waits. */
  get #bytesBehind(): number {
    return this.#framer.length - this.#framer.size;
  }

  /** [MQTT-3.1.2-22] A client is not silent while it cannot be heard, or while its publishes are being worked off. */
  #watchSilence(): void {
    const { clock } = this.#context.monitor;
    if (this.#link.isPaused || (this.#isWaiting && !this.#isDiskFull)) this.#heardAt = clock.now();
    const deadline = this.#heardAt + 1.5 * this.#keepAliveMs;
    if (deadline <= clock.now()) this.close(Reason.keepAliveTimeout, 'keepalive timeout');
    else this.#cancelDeadline = clock.at(deadline, () => this.#watchSilence());
  }

  /**
   * Behind a publish that is held for long there may be a PINGREQ, and unanswered the client would hang up. Writing
   * is also the only way to learn that the peer of a paused socket has gone.
   */
  #reassureSoon(): void {
    if (this.#keepAliveMs === 0 || this.#cancelReassurance) return;
    const { monitor } = this.#context;
    this.#cancelReassurance = monitor.clock.at(monitor.clock.now() + this.#keepAliveMs / 3, () => {
      this.#cancelReassurance = undefined;
      if (!this.#isWaiting || this.#link.isClosed) return;
      const isHeld = this.#context.storage.pressure !== 'none' || monitor.limits.publishRate !== Infinity;
      if (isHeld && this.#bytesBehind > 0) writePingResponse(this.#link.out);
      this.#reassureSoon();
    });
  }

  readonly #resume = (): void => {
    if (this.#isEnded) return;
    this.#isWaiting = false;
    this.#heardAt = this.#context.monitor.clock.now();
    this.#read();
    if (this.#link.isClosed) this.closed();
    else if (!this.#isWaiting) this.#link.resume();
  };

  #read(): void {
    const { monitor } = this.#context;
    try {
      while (!this.#isWaiting && !this.#isEnded) {
        const body = this.#framer.peek();
        this.#checkHeader();
        if (!body) break;
        this.#take(this.#framer.header, body);
      }
      this.#conversation.endOfRun();
    } catch (error) {
      const fields = { client: this.#conversation.name, cause: error instanceof Error ? error.message : error };
      if (error instanceof ProtocolError || error instanceof MalformedError) {
        monitor.log('warn', 'an MQTT client broke the protocol', fields);
        this.close(error instanceof ProtocolError ? error.code : Reason.malformedPacket, 'protocol error');
      } else {
        monitor.log('error', 'an MQTT packet could not be handled', fields);
        this.close(Reason.failure, 'internal error');
      }
    }
  }

  /** A packet is refused by its fixed header, before the rest of it is buffered. */
  #checkHeader(): void {
    const { header, size } = this.#framer;
    const { monitor } = this.#context;
    const { isOpen } = this.#conversation;
    // [MQTT-3.1.0-1]
    if (!isOpen && size > 0 && header !== Header.connect) throw new ProtocolError('the first packet is not a CONNECT');
    if (size <= (isOpen ? monitor.limits.messageBytes : monitor.limits.loginBytes)) return;
    monitor.limitReached(isOpen ? 'messageBytes' : 'loginBytes', this.#conversation.name, size);
    throw new ProtocolError(`a packet of ${size} bytes is too large`, Reason.packetTooLarge);
  }

  #take(header: number, body: ByteReader): void {
    const conversation = this.#conversation;
    const isPublish = (header & 0xf0) === Header.publish;
    if (this.#successor && isAcknowledged(header)) {
      this.close(Reason.sessionTakenOver, 'taken over');
    } else if (isPublish && this.#isAbandoned) {
      this.#context.monitor.dropped('unacknowledged publish of a closed connection on a full disk');
    } else if (isPublish) {
      this.#isWaiting = !this.#admit();
      if (this.#isWaiting) return;
      conversation.publish(header, body);
    } else if (conversation.isOpen) {
      conversation.control(header, body);
      // One of these may hold thousands of filters, so each gets a turn of its own.
      this.#isWaiting = header === Header.subscribe || header === Header.unsubscribe;
      if (this.#isWaiting) setImmediate(this.#resume);
    } else {
      this.#isWaiting = true;
      this.#link.pause();
      conversation.connect(this.#framer.packet, body);
    }
    this.#framer.consume();
  }

  #admit(): boolean {
    const { monitor, intake } = this.#context;
    const time = this.#pace.nextAt(monitor, this.#conversation.name);
    if (time === 0 && intake.admit()) {
      this.#pace.spend(monitor);
      return true;
    }
    if (time === 0) intake.wait(this.#resume);
    else this.#cancelPace = monitor.clock.at(time, this.#resume);
    this.#reassureSoon();
    return false;
  }
}

/** Whether the packet is a PUBLISH of QoS 1 or 2. */
function isAcknowledged(header: number): boolean {
  return (header & 0xf0) === Header.publish && (header & 0x06) !== 0;
}
