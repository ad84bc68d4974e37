import type { Broker } from '../../broker/broker.js';
import { type Command, LOSSES, type Loss } from '../downlink/command.js';
import type { Publication } from '../publication.js';
import { Header, MAX_PACKET_ID, NO_BYTES, Reason } from '../wire/protocol.js';
import type { Mailbox, Mailboxes, Slot, StoredMessage } from './mailbox.js';

const MESSAGES_PER_TURN = 1000;

/** What a waiting message costs in memory beside its bytes. */
const OVERHEAD_BYTES = 256;

/** The note on a stored QoS 2 message of which only the PUBREL remains to be sent. */
export const RELEASED = 'released';

/** The sending side of a connection. */
export interface ClientOutput {
  /** How many QoS 1 and 2 messages the client takes at once. */
  readonly window: number;
  readonly isCongested: boolean;
  /** Returns `false` for a message that is larger than the client accepts. */
  send(publication: Publication, id: number, isDuplicate: boolean): boolean;
  release(id: number, code: number): void;
}

/** What an outbox needs from its session. */
export interface Owner {
  readonly id: string;
  mayReceive(topic: string): boolean;
  /** Nothing is waiting, and the client would take more. */
  drained(): void;
}

/** A message that the client has yet to acknowledge. */
interface InFlight {
  awaits: number;
  slot: Slot | undefined;
  command: Command | undefined;
}

/**
 * One session's messages, in order. QoS 1 and 2 messages of a persistent session go to its mailbox; the others wait
 * in memory, if they must wait at all. A packet identifier follows from the sequence number, so it is the same after
 * a reconnect or a crash without being stored.
 */
export class SendQueue {
  readonly #owner: Owner;
  readonly #mailboxes: Mailboxes;
  readonly #broker: Broker;
  readonly #mailbox: Mailbox | undefined;
  readonly #waiting = new Map<number, { publication: Publication; command: Command | undefined }>();
  readonly #flights = new Map<number, InFlight>();
  /** Sequence numbers of messages that wait for a commit. Nothing passes the first. */
  readonly #holds: number[] = [];
  #channel: ClientOutput | undefined;
  #waitingBytes = 0;
  #next: number;
  #end: number;
  #isPumpDue = false;

  constructor(owner: Owner, mailboxes: Mailboxes, mailbox: Mailbox | undefined) {
    this.#owner = owner;
    this.#mailboxes = mailboxes;
    this.#broker = mailboxes.broker;
    this.#mailbox = mailbox;
    this.#next = mailbox?.first ?? 0;
    this.#end = mailbox?.end ?? 0;
    if (mailbox) mailbox.onExpiry = (sequence) => this.#expire(sequence);
  }

  /** Messages that the client has not acknowledged. */
  get count(): number {
    return this.#waiting.size + (this.#mailbox?.count ?? this.#flights.size);
  }

  get bytes(): number {
    return this.#waitingBytes + (this.#mailbox?.bytes ?? 0);
  }

  /** A new message would be sent at once, or with the next commit. */
  get isFlowing(): boolean {
    const backlog = this.#end - this.#next;
    const isCaughtUp = backlog === 0 || this.#holds[0] === this.#next;
    return isCaughtUp && this.#channel?.isCongested === false && this.#flights.size + backlog < this.#channel.window;
  }

  /** The share of its bound that one more message would fill. It is 0 unless a connected client has a backlog. */
  loadWith(bytes: number): number {
    return this.#channel ? this.#loadWith(bytes) : 0;
  }

  /** Whether its backlog leaves room for one more message, connected or not. */
  hasRoomFor(bytes: number): boolean {
    return this.#loadWith(bytes) <= 1;
  }

  /**
   * Returns `false` if it is full. Otherwise it tells `command` how the message fares. A copy of a publish that
   * `isExactlyOnce` waits for the commit even at a lower QoS, or a crash and the publisher's resend would repeat it.
   */
  offer(publication: Publication, isExactlyOnce: boolean, command?: Command, note?: unknown): boolean {
    const { qos } = publication;
    const isHeld = isExactlyOnce || qos === 2;
    const mailbox = qos > 0 ? this.#mailbox : undefined;
    const sequence = this.#end;
    const goesNow = !isHeld && this.#next === sequence && this.#canSend(qos > 0);
    if (mailbox ? !this.#fitsMailbox(mailbox, publication) : !goesNow && !this.#fitsMemory(publication)) return false;

    const slot = mailbox?.put(sequence, publication, note);
    if (slot) command?.stored();
    else command?.expect();
    if (goesNow) {
      if (qos > 0) this.#next = ++this.#end;
      this.#send(sequence, publication, slot, slot ? undefined : command);
      return true;
    }
    this.#end++;
    if (!slot) {
      this.#waiting.set(sequence, { publication: compacted(publication), command });
      this.#waitingBytes += weightOf(publication);
    }
    if (isHeld) {
      this.#holds.push(sequence);
      this.#afterCommit(() => {
        this.#holds.shift();
        this.pump();
      });
    }
    return true;
  }

  /** A PUBACK, PUBREC or PUBCOMP has arrived. */
  acknowledged(header: number, id: number, code: number): void {
    const flight = this.#flights.get(id);
    const isRefused = code >= Reason.failure && header !== Header.pubcomp;
    if (flight?.awaits !== header) {
      // While messages remain to be sent again, the identifier may belong to one of them.
      const isUnknown = !flight && this.#next >= (this.#mailbox?.sent ?? 0);
      if (header === Header.pubrec && !isRefused && isUnknown) this.#channel?.release(id, Reason.packetIdNotFound);
      return;
    }
    if (header === Header.pubrec && !isRefused) {
      this.#release(id, flight);
      return;
    }
    this.#flights.delete(id);
    const letter = isRefused && flight.slot && this.#mailbox?.get(flight.slot.sequence);
    if (flight.slot) this.#mailbox?.remove(flight.slot);
    if (letter) this.#mailboxes.deadLetter(letter.publication, LOSSES.refused);
    flight.command?.finish(isRefused ? LOSSES.refused : undefined);
    this.pump();
  }

  /** [MQTT-4.4.0-1] What was not acknowledged is sent again first. */
  connect(channel: ClientOutput): void {
    this.#channel = channel;
    if (this.#waiting.size === 0) this.#rewind();
    this.pump();
  }

  /** Forgets what is only in memory. */
  disconnect(): void {
    const flights = [...this.#flights.values()];
    const waiting = [...this.#waiting.values()];
    const now = this.#broker.monitor.clock.now();
    this.#channel = undefined;
    this.#flights.clear();
    this.#waiting.clear();
    this.#waitingBytes = 0;
    this.#rewind();
    for (const { slot } of flights) if (slot && slot.expiresAt <= now) this.#expire(slot.sequence);
    for (const { command } of flights) command?.finish(LOSSES.disconnected);
    for (const { publication, command } of waiting) this.#lose(publication, LOSSES.disconnected, command);
  }

  /** Sends what the client has room for. */
  pump(): void {
    for (let budget = MESSAGES_PER_TURN; this.#next < (this.#holds[0] ?? this.#end); budget--) {
      const sequence = this.#next;
      const waiting = this.#waiting.get(sequence);
      if (!this.#canSend(waiting?.publication.qos !== 0)) return;
      if (budget === 0) {
        this.#pumpLater();
        return;
      }
      this.#next++;
      if (waiting) this.#sendWaiting(sequence, waiting.publication, waiting.command);
      else this.#sendStored(this.#mailbox?.get(sequence));
    }
    if (this.isFlowing) this.#owner.drained();
  }

  #loadWith(bytes: number): number {
    if (this.count === 0) return 0;
    const { outputBytes, offlineMessages, offlineBytes } = this.#broker.monitor.limits;
    const inMemory = (this.#waitingBytes + OVERHEAD_BYTES + bytes) / outputBytes;
    const mailbox = this.#mailbox;
    if (!mailbox) return inMemory;
    return Math.max(inMemory, (mailbox.count + 1) / offlineMessages, (mailbox.bytes + bytes) / offlineBytes);
  }

  #rewind(): void {
    this.#next = this.#mailbox?.count ? this.#mailbox.first : this.#end;
  }

  #pumpLater(): void {
    if (this.#isPumpDue) return;
    this.#isPumpDue = true;
    setImmediate(() => {
      this.#isPumpDue = false;
      this.pump();
    });
  }

  #canSend(needsId: boolean): boolean {
    if (!this.#channel || this.#channel.isCongested) return false;
    return !needsId || (this.#flights.size < this.#channel.window && !this.#flights.has(packetIdOf(this.#next)));
  }

  #sendWaiting(sequence: number, publication: Publication, command: Command | undefined): void {
    this.#waiting.delete(sequence);
    this.#waitingBytes -= weightOf(publication);
    if (this.#isExpired(publication)) this.#lose(publication, LOSSES.expired, command);
    else this.#send(sequence, publication, undefined, command);
  }

  #sendStored(letter: StoredMessage | undefined): void {
    if (!letter) return;
    const { slot, publication } = letter;
    if (publication.note !== RELEASED) {
      if (!this.#isExpired(publication) && this.#owner.mayReceive(publication.topic)) {
        this.#send(slot.sequence, publication, slot, undefined);
        return;
      }
      this.#withdraw(letter, this.#isExpired(publication) ? LOSSES.expired : LOSSES.forbidden);
    }
    const left = this.#mailbox?.get(slot.sequence);
    if (!left) return;
    const id = packetIdOf(slot.sequence);
    const flight = { awaits: Header.pubcomp, slot: left.slot, command: undefined };
    this.#flights.set(id, flight);
    this.#releaseAfterCommit(id, flight);
  }

  #send(sequence: number, publication: Publication, slot: Slot | undefined, command: Command | undefined): void {
    const id = packetIdOf(sequence);
    const mailbox = slot && this.#mailbox;
    if (!this.#channel?.send(publication, id, sequence < (mailbox?.sent ?? 0))) {
      if (slot) mailbox?.remove(slot);
      this.#lose(publication, LOSSES.tooLarge, command);
    } else if (publication.qos === 0) {
      command?.finish();
    } else {
      this.#flights.set(id, { awaits: publication.qos === 1 ? Header.puback : Header.pubrec, slot, command });
      if (mailbox && sequence >= mailbox.sent) {
        mailbox.sent = sequence + 1;
        mailbox.changed();
      }
    }
  }

  #release(id: number, flight: InFlight): void {
    flight.awaits = Header.pubcomp;
    if (!flight.slot) {
      const { command } = flight;
      flight.command = undefined;
      this.#channel?.release(id, Reason.success);
      command?.finish();
      return;
    }
    flight.slot = this.#keepReleaseOnly(flight.slot);
    this.#releaseAfterCommit(id, flight);
  }

  /** [MQTT-4.3.3-6] Once the client has the PUBREL, not even a crash may bring the PUBLISH back. */
  #releaseAfterCommit(id: number, flight: InFlight): void {
    this.#afterCommit(() => {
      if (this.#flights.get(id) === flight) this.#channel?.release(id, Reason.success);
    });
  }

  #keepReleaseOnly(slot: Slot): Slot | undefined {
    this.#mailbox?.remove(slot);
    return this.#mailbox?.put(slot.sequence, NOTHING, RELEASED);
  }

  #expire(sequence: number): void {
    const slot = this.#flights.get(packetIdOf(sequence))?.slot;
    if (slot?.sequence === sequence) {
      if (slot.expiresAt !== Infinity) this.#mailbox?.expireLater(sequence);
      return;
    }
    const letter = this.#mailbox?.get(sequence);
    if (letter && this.#isExpired(letter.publication)) this.#withdraw(letter, LOSSES.expired);
  }

  /** A client that may have seen a QoS 2 message still needs its PUBREL, or it would never free the identifier. */
  #withdraw({ slot, publication }: StoredMessage, loss: Loss): void {
    if (publication.qos === 2 && slot.sequence < (this.#mailbox?.sent ?? 0)) this.#keepReleaseOnly(slot);
    else this.#mailbox?.remove(slot);
    this.#mailboxes.deadLetter(publication, loss);
  }

  #lose(publication: Publication, loss: Loss, command: Command | undefined): void {
    if (command) command.finish(loss);
    else this.#mailboxes.deadLetter(publication, loss);
  }

  #isExpired({ expiresAt }: Publication): boolean {
    return expiresAt !== Infinity && expiresAt <= this.#broker.monitor.clock.now();
  }

  #afterCommit(action: () => void): void {
    this.#broker.storage.whenDurable((stored) => (stored ? action() : this.#afterCommit(action)));
  }

  #fitsMailbox({ count, bytes }: Mailbox, { payload }: Publication): boolean {
    return this.#isWithin('offlineMessages', count + 1) && this.#isWithin('offlineBytes', bytes + payload.length);
  }

  #fitsMemory(publication: Publication): boolean {
    return this.#waiting.size === 0 || this.#isWithin('outputBytes', this.#waitingBytes + weightOf(publication));
  }

  #isWithin(limit: 'offlineMessages' | 'offlineBytes' | 'outputBytes', value: number): boolean {
    const { monitor } = this.#broker;
    if (value > monitor.limits[limit]) monitor.limitReached(limit, this.#owner.id, value);
    return value <= monitor.limits[limit];
  }
}

const NOTHING: Publication = {
  topic: '',
  payload: NO_BYTES,
  qos: 2,
  retain: false,
  properties: NO_BYTES,
  expiresAt: Infinity,
  identifiers: [],
  origin: undefined,
};

function packetIdOf(sequence: number): number {
  return (sequence % MAX_PACKET_ID) + 1;
}

function weightOf({ topic, payload, properties }: Publication): number {
  return OVERHEAD_BYTES + topic.length + payload.length + properties.length;
}

/** A small payload must not keep alive the large buffer that it arrived in. */
function compacted(publication: Publication): Publication {
  const { payload } = publication;
  if (payload.buffer.byteLength <= 4 * payload.length) return publication;
  return { ...publication, payload: Buffer.from(payload), origin: undefined };
}
