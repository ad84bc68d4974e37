import type { Rights } from '../../auth/login.js';
import type { Broker } from '../../broker/broker.js';
import type { MemoryHolder } from '../../monitor/memory.js';
import { costOf } from '../../monitor/scheduler.js';
import { type Command, LOSSES, type Loss } from '../downlink/command.js';
import type { Publication } from '../publication.js';
import { Header, MAX_PACKET_ID, Reason } from '../wire/protocol.js';
import { type Copy, isKeptWhole, KeptCopies, type LostCopy } from './kept-copies.js';
import { type Mailbox, packetIdOf, type Slot, type StoredMessage } from './mailbox.js';

/** The sending side of a connection. */
export interface ClientOutput {
  /** How many QoS 1 and 2 messages the client takes at once. */
  readonly window: number;
  readonly isCongested: boolean;
  /** Returns `false` for a message that is larger than the client accepts. */
  send(publication: Publication, id: number, isDuplicate: boolean): boolean;
  release(id: number, code: number): void;
}

/** What a send queue needs from its session. */
export interface SendQueueOwner {
  readonly id: string;
  readonly rights: Rights;
  readonly mailbox: Mailbox | undefined;
  /** Nothing is waiting, and the client would take more. */
  drained(): void;
  lose(copies: readonly LostCopy[]): void;
  /** Disconnects a client that is too far behind. */
  disconnectAsSlow(): void;
}

/** A message that the client has yet to acknowledge. */
interface InFlight {
  awaits: number;
  readonly sequence: number;
  slot: Slot | undefined;
  /** Kept for one that is not stored, and that goes elsewhere if the client does not take it. */
  copy: Copy | undefined;
  /** Its PUBREL has been sent on this connection. */
  isReleaseSent?: boolean;
}

/**
 * The messages for one connection, in order. QoS 1 and 2 messages of a persistent session are in its mailbox; the
 * others wait in memory, if they must wait at all. Both kinds draw their sequence numbers from one count.
 */
export class SendQueue implements MemoryHolder {
  readonly memory: KeptCopies;
  readonly #owner: SendQueueOwner;
  readonly #broker: Broker;
  #waiting = new Map<number, Copy>();
  /** By packet identifier. */
  readonly #inFlight = new Map<number, InFlight>();
  /** Sequence numbers of messages that wait for a commit, in order. Nothing passes the first. */
  readonly #holds: number[] = [];
  #output: ClientOutput | undefined;
  #next: number;
  #end: number;

  constructor(owner: SendQueueOwner, broker: Broker) {
    const { mailbox } = owner;
    this.#owner = owner;
    this.#broker = broker;
    this.memory = new KeptCopies(this, owner, broker.monitor);
    this.#end = mailbox?.end ?? 0;
    this.#next = mailbox?.count ? mailbox.first : this.#end;
    // On a full disk, a client may resume its session ahead of the commit.
    const committedEnd = mailbox?.committedEnd ?? 0;
    if (committedEnd < this.#end) this.#hold(committedEnd);
  }

  get name(): string {
    return this.#owner.id;
  }

  /** Messages outside the mailbox that the client has not acknowledged. */
  get count(): number {
    return this.#waiting.size + (this.#owner.mailbox ? 0 : this.#inFlight.size);
  }

  /** A new message would be sent at once, or with the next commit. */
  get isFlowing(): boolean {
    const backlog = this.#end - this.#next;
    const isCaughtUp = backlog === 0 || this.#holds[0] === this.#next;
    return isCaughtUp && this.#output?.isCongested === false && this.#inFlight.size + backlog < this.#output.window;
  }

  /** For a message that the mailbox has room for. One that `isHeld` is not sent before the commit. */
  store(mailbox: Mailbox, publication: Publication, isHeld: boolean, copies: number): void {
    const sequence = this.#end++;
    const slot = mailbox.put(sequence, publication, copies);
    if (isHeld) {
      this.#hold(sequence);
    } else if (this.#next === sequence && this.#canSend(true)) {
      this.#next++;
      this.#sendStored(mailbox, { slot, publication, isReleased: false });
    }
  }

  /** For a message that is not stored. Returns `false` if there is no room. */
  offer(publication: Publication, isHeld: boolean, command: Command | undefined): boolean {
    const { qos } = publication;
    const sequence = this.#end;
    const goesNow = !isHeld && this.#next === sequence && this.#canSend(qos > 0);
    if ((!goesNow || (qos > 0 && isKeptWhole(publication, command))) && !this.memory.hasRoomFor(publication))
      return false;
    command?.expect();
    if (goesNow) {
      if (qos > 0) this.#next = ++this.#end;
      this.#send(sequence, publication, command);
      return true;
    }
    this.#waiting.set(this.#end++, this.memory.keep(publication, command));
    if (isHeld) this.#hold(sequence);
    return true;
  }

  /** A PUBACK, PUBREC or PUBCOMP has arrived. */
  acknowledged(header: number, id: number, code: number): void {
    const { mailbox } = this.#owner;
    const flight = this.#inFlight.get(id);
    const isRefused = code >= Reason.failure && header !== Header.pubcomp;
    if (flight?.awaits !== header) {
      // While messages remain to be sent again, the identifier may belong to one of them.
      const isUnknown = !flight && this.#next >= (mailbox?.sent ?? 0);
      if (header !== Header.pubrec || isRefused) return;
      if (isUnknown) this.#output?.release(id, Reason.packetIdNotFound);
      // A PUBREL that still waits for its commit answers the repeat too.
      else if (flight?.isReleaseSent) this.#release(id, flight);
      return;
    }
    const { slot, copy } = flight;
    flight.copy = undefined;
    if (copy) this.memory.free(copy);
    if (header === Header.pubrec && !isRefused) {
      flight.awaits = Header.pubcomp;
      flight.slot = slot && mailbox?.putReleased(slot.sequence, id, slot);
      if (slot) this.#releaseAfterCommit(id, flight);
      else this.#release(id, flight);
    } else {
      this.#inFlight.delete(id);
      const refused = isRefused ? (slot ? mailbox?.get(slot.sequence) : copy)?.publication : undefined;
      if (slot) mailbox?.remove(slot, refused !== undefined);
      if (refused) this.#lose(refused, LOSSES.refused, copy?.command);
    }
    if (!isRefused) copy?.command?.received();
    this.pump();
  }

  /** [MQTT-4.4.0-1] What was not acknowledged is sent again first. */
  connect(output: ClientOutput): void {
    this.#output = output;
    this.pump();
  }

  /** Ends it. Returns what was only in memory, and the slots of the stored messages that were on their way. */
  close(): { readonly lost: Iterable<LostCopy>; readonly slots: Slot[] } {
    const sent = [...this.#inFlight.values()];
    const lost = lostCopies(sent, this.#waiting.values());
    this.memory.freeAll();
    this.#output = undefined;
    this.#inFlight.clear();
    this.#waiting = new Map();
    this.#broker.monitor.scheduler.cancel(this.pump);
    return { lost, slots: sent.flatMap(({ slot }) => slot ?? []) };
  }

  /** Frees memory: it drops the QoS 0 messages, and disconnects a client that has others. */
  evict(): void {
    for (const [sequence, copy] of this.#waiting) {
      if (copy.publication.qos > 0) continue;
      this.#waiting.delete(sequence);
      this.memory.free(copy);
      this.#lose(copy.publication, LOSSES.slow, copy.command);
    }
    if (this.memory.bytes > 0) this.#owner.disconnectAsSlow();
  }

  isInFlight({ id, sequence }: Slot): boolean {
    return this.#inFlight.get(id)?.sequence === sequence;
  }

  /** Sends what the client has room for. */
  readonly pump = (): void => {
    const { scheduler } = this.#broker.monitor;
    const { mailbox } = this.#owner;
    while (this.#next < (this.#holds[0] ?? this.#end)) {
      const sequence = this.#next;
      const waiting = this.#waiting.get(sequence);
      if (!this.#canSend(waiting?.publication.qos !== 0) || !scheduler.admit('send', this.pump, 0)) return;
      const stored = waiting ? undefined : mailbox?.get(sequence);
      scheduler.charge('send', costOf((waiting ?? stored)?.publication.payload.length ?? 0));
      this.#next++;
      if (waiting) this.#sendWaiting(sequence, waiting);
      else if (stored && mailbox) this.#sendIfDue(mailbox, stored);
    }
    if (this.isFlowing) this.#owner.drained();
  };

  #canSend(needsId: boolean): boolean {
    if (!this.#output || this.#output.isCongested) return false;
    return !needsId || this.#inFlight.size < this.#output.window;
  }

  #sendWaiting(sequence: number, copy: Copy): void {
    const { publication, command } = copy;
    this.#waiting.delete(sequence);
    this.memory.free(copy);
    if (this.#isExpired(publication)) this.#lose(publication, LOSSES.expired, command);
    else this.#send(sequence, publication, command);
  }

  #send(sequence: number, publication: Publication, command: Command | undefined): void {
    const { qos } = publication;
    const id = qos > 0 ? this.#freeId(packetIdOf(sequence)) : 0;
    if (!this.#output?.send(publication, id, false)) {
      this.#lose(publication, LOSSES.tooLarge, command);
    } else if (qos === 0) {
      command?.received();
    } else {
      const copy = this.memory.keepSent(publication, command);
      this.#inFlight.set(id, { awaits: qos === 1 ? Header.puback : Header.pubrec, sequence, slot: undefined, copy });
    }
  }

  #sendIfDue(mailbox: Mailbox, stored: StoredMessage): void {
    const { slot, publication, isReleased } = stored;
    const isExpired = this.#isExpired(publication);
    if (isReleased || (!isExpired && this.#owner.rights.mayReceive(publication.topic))) {
      this.#sendStored(mailbox, stored);
      return;
    }
    mailbox.withdraw(stored);
    this.#lose(publication, isExpired ? LOSSES.expired : LOSSES.forbidden, undefined);
    const left = mailbox.get(slot.sequence);
    if (left) this.#sendStored(mailbox, left);
  }

  #sendStored(mailbox: Mailbox, { slot, publication, isReleased }: StoredMessage): void {
    const { sequence, id } = slot;
    const awaits = isReleased ? Header.pubcomp : publication.qos === 1 ? Header.puback : Header.pubrec;
    const flight = { awaits, sequence, slot, copy: undefined };
    if (this.#inFlight.has(id)) {
      // The client has left an earlier message unanswered. The new identifier must survive a crash, like the old.
      mailbox.remove(slot, true);
      if (isReleased) mailbox.putReleased(sequence, this.#freeId(id));
      else mailbox.put(sequence, publication, 1, this.#freeId(id));
      this.#next = sequence;
      this.#hold(sequence);
    } else if (isReleased) {
      this.#inFlight.set(id, flight);
      this.#releaseAfterCommit(id, flight);
    } else if (this.#output?.send(publication, id, sequence < mailbox.sent)) {
      this.#inFlight.set(id, flight);
      mailbox.sent = Math.max(mailbox.sent, sequence + 1);
      mailbox.changed();
    } else {
      mailbox.remove(slot, true);
      this.#lose(publication, LOSSES.tooLarge, undefined);
    }
  }

  /** In place of one that is in use, it takes an identifier that no message will want for as long as can be. */
  #freeId(wanted: number): number {
    let id = wanted;
    for (let step = wanted + (MAX_PACKET_ID >> 1); this.#inFlight.has(id); step++) id = packetIdOf(step);
    return id;
  }

  /** [MQTT-4.3.3-6] Once the client has the PUBREL, not even a crash may bring the PUBLISH back. */
  #releaseAfterCommit(id: number, flight: InFlight): void {
    this.#afterCommit(() => {
      if (this.#inFlight.get(id) === flight) this.#release(id, flight);
    });
  }

  #hold(sequence: number): void {
    const holds = this.#holds;
    if (sequence < (holds[0] ?? 0)) holds.unshift(sequence);
    else holds.push(sequence);
    this.#afterCommit(() => {
      if (holds[0] === sequence) holds.shift();
      else holds.splice(holds.indexOf(sequence), 1);
      this.pump();
    });
  }

  #afterCommit(action: () => void): void {
    this.#broker.storage.whenDurable((stored) => (stored ? action() : this.#afterCommit(action)));
  }

  #lose(publication: Publication, loss: Loss, command: Command | undefined): void {
    this.#owner.lose([{ publication, loss, command }]);
  }

  #isExpired({ expiresAt }: Publication): boolean {
    return expiresAt !== Infinity && expiresAt <= this.#broker.monitor.clock.now();
  }

  #release(id: number, flight: InFlight): void {
    flight.isReleaseSent = true;
    this.#output?.release(id, Reason.success);
  }
}

/** One at a time, since a client that has stopped reading leaves more than one turn can go through. */
function* lostCopies(sent: readonly InFlight[], waiting: Iterable<Copy>): Generator<LostCopy> {
  for (const { awaits, copy } of sent) {
    if (copy) yield { ...copy, loss: awaits === Header.pubrec ? LOSSES.unconfirmed : LOSSES.disconnected };
  }
  for (const { publication, command } of waiting) yield { publication, command, loss: LOSSES.disconnected };
}
