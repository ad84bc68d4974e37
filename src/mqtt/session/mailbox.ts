import type { Broker } from '../../broker/broker.js';
import { ByteReader } from '../../message/byte-reader.js';
import { ByteWriter } from '../../message/byte-writer.js';
import { type Publication, plainPublication } from '../publication.js';
import { Deadlines } from '../stored/deadlines.js';
import { readOrSkip } from '../stored/read-or-skip.js';
import { type SnapshotSource, Snapshots } from '../stored/snapshots.js';
import { MAX_PACKET_ID, NO_BYTES } from '../wire/protocol.js';
import { MessageRows, type Note, type RowSize } from './message-rows.js';

/** What is needed to send or remove a message without reading it again. */
export interface Slot {
  readonly sequence: number;
  /** Its packet identifier. */
  readonly id: number;
  readonly expiresAt: number;
  readonly row: RowSize;
}

export interface StoredMessage {
  readonly slot: Slot;
  readonly publication: Publication;
  /** It is at QoS 2, and only its PUBREL remains to be sent. */
  readonly isReleased: boolean;
}

/** All sessions together may fill this share of the file system. */
const DISK_SHARE = 1 / 4;

const EXPIRY_RETRY_MS = 60_000;

/** A gap in the sequence numbers may be millions long, so one removal steps over only so much of it. */
const MAX_GAP_STEPS = 64;

const MARKS = ['first', 'sent', 'end', 'count', 'bytes'] as const;
const LATER_MARKS = ['diskBytes', 'missed', 'untold', 'serial'] as const;

const slab = new ByteWriter(64 * 1024);

/** The tables that all mailboxes share. */
export class Mailboxes {
  readonly rows: MessageRows;
  readonly marks: Snapshots;
  readonly deadlines: Deadlines;
  readonly byKey = new Map<string, Mailbox>();
  /** What they all take of the store. */
  diskBytes = 0;

  constructor(readonly broker: Broker) {
    const { storage, monitor } = broker;
    this.rows = new MessageRows(broker);
    this.marks = new Snapshots(storage, 'mqtt.marks');
    this.deadlines = new Deadlines(storage, monitor, 'mqtt.deadlines', (name) => {
      const [key = '', sequence] = name.split('/');
      this.byKey.get(key)?.owner?.expire(Number(sequence));
    });
    for (const { key, value } of this.marks.rows()) this.open(key).restore(value);
  }

  get maxDiskBytes(): number {
    return Math.floor(this.broker.storage.diskBytes * DISK_SHARE);
  }

  open(key: string): Mailbox {
    const mailbox = this.byKey.get(key) ?? new Mailbox(this, key);
    this.byKey.set(key, mailbox);
    return mailbox;
  }
}

/**
 * The part of a persistent session that changes with every message: a row for each message that the client has
 * not acknowledged, and one row of marks. Sequence numbers may have gaps.
 */
export class Mailbox implements SnapshotSource {
  /** No message lies below `first`, or from `end` on. Those below `sent` may have reached the client. */
  first = 0;
  sent = 0;
  end = 0;
  /** A full disk may store a removal ahead of the marks, so a crash can leave these three too high until it drains. */
  count = 0;
  bytes = 0;
  diskBytes = 0;
  /** Messages that it had no room for, and how many of them the client has yet to be told of. */
  missed = 0;
  untold = 0;
  /** It has had its part of the broadcasts up to this one. */
  serial = 0;
  /** Identifiers of the client's QoS 2 publishes that are taken in and not yet released. */
  receipts: Set<number> | undefined;
  /** Hears when a message's time is up. */
  owner: { expire(sequence: number): void } | undefined;
  readonly #all: Mailboxes;

  constructor(
    all: Mailboxes,
    readonly key: string,
  ) {
    this.#all = all;
  }

  /**
   * How many bytes the disk allows it. It may hold as much as is left of the sessions' share, so the fullest are
   * refused first, and there is always room for one that holds little.
   */
  get allowedBytes(): number {
    const { maxDiskBytes, diskBytes } = this.#all;
    return Math.max(maxDiskBytes - diskBytes - Math.max(this.diskBytes - this.bytes, 0), 0);
  }

  /** `copies` is how many sessions get this payload. */
  put(sequence: number, publication: Publication, copies = 1, id = packetIdOf(sequence)): Slot {
    const { share } = publication;
    const note = id === packetIdOf(sequence) ? share && { share } : { share, id };
    return this.#put(sequence, publication, note, copies, false);
  }

  /** Stores a QoS 2 message of which only the PUBREL remains to be sent. It takes the place of `earlier`, if given. */
  putReleased(sequence: number, id: number, earlier?: Slot, isMoved = false): Slot {
    if (earlier) this.remove(earlier, isMoved);
    return this.#put(sequence, NOTHING, { isReleased: true, id }, 1, earlier !== undefined && !isMoved);
  }

  get(sequence: number): StoredMessage | undefined {
    if (this.count === 0 || sequence < this.first || sequence >= this.end) return undefined;
    const stored = readOrSkip(this.#all.broker.monitor, () => this.#all.rows.get(this.#name(sequence)));
    if (!stored) {
      if (sequence === this.first && ++this.first === this.end) this.#empty();
      return undefined;
    }
    const { publication, note, row } = stored;
    const slot = { sequence, id: note.id ?? packetIdOf(sequence), expiresAt: publication.expiresAt, row };
    return { slot, publication, isReleased: note.isReleased === true };
  }

  /** `isMoved` says that this commit stores the message somewhere else. */
  remove({ sequence, expiresAt, row }: Slot, isMoved = false): void {
    const name = this.#name(sequence);
    this.#all.rows.delete(name, row.pointer, isMoved);
    this.#all.deadlines.remove(expiresAt, name);
    this.bytes -= row.size;
    // Format 1 did not charge for its rows.
    this.#charge(-Math.min(row.diskBytes, this.diskBytes));
    if (--this.count === 0 || (sequence === this.first && ++this.first === this.end)) this.#empty();
    for (let steps = MAX_GAP_STEPS; steps > 0 && this.first < sequence && !this.get(this.first); steps--);
    this.changed();
  }

  /** Removes a message that the client is not to get. One that may have seen it at QoS 2 still needs its PUBREL. */
  withdraw({ slot, publication }: StoredMessage): void {
    const isMoved = goesOnWhenLost(publication);
    if (publication.qos === 2 && slot.sequence < this.sent) this.putReleased(slot.sequence, slot.id, slot, isMoved);
    else this.remove(slot, isMoved);
  }

  /** The sequence number from which its messages are not on disk yet. */
  get committedEnd(): number {
    let end = this.end;
    while (end > this.first && this.#all.rows.isUncommitted(this.#name(end - 1))) end--;
    return end;
  }

  /** For a message that has expired on its way to the client. A crash must not leave it without a deadline. */
  expireLater(sequence: number): void {
    const { deadlines, broker } = this.#all;
    deadlines.add(broker.monitor.clock.now() + EXPIRY_RETRY_MS, this.#name(sequence));
  }

  changed(): void {
    this.#all.marks.changed(this);
  }

  /** For a mailbox that is empty. */
  close(): void {
    this.#all.byKey.delete(this.key);
    this.#empty();
  }

  /** `MARKS` as u64, a u16 for each receipt, and, except in format 1, a u16 of 0 and `LATER_MARKS` as u64. */
  snapshot(): Buffer | undefined {
    if (!this.#all.byKey.has(this.key)) return undefined;
    for (const mark of MARKS) slab.u64(this[mark]);
    for (const id of this.receipts ?? []) slab.u16(id);
    slab.u16(0);
    for (const mark of LATER_MARKS) slab.u64(this[mark]);
    return slab.take();
  }

  restore(snapshot: Buffer): void {
    const input = new ByteReader(snapshot);
    for (const mark of MARKS) this[mark] = input.u64();
    for (let id = input.remaining && input.u16(); id > 0; id = input.remaining && input.u16()) {
      this.receipts = (this.receipts ?? new Set()).add(id);
    }
    if (input.remaining > 0) for (const mark of LATER_MARKS) this[mark] = input.u64();
    this.#all.diskBytes += this.diskBytes;
  }

  #put(sequence: number, publication: Publication, note: Note | undefined, copies: number, shrinks: boolean): Slot {
    const { expiresAt } = publication;
    const name = this.#name(sequence);
    const row = this.#all.rows.put(name, publication, note, copies, shrinks);
    this.#all.deadlines.add(expiresAt, name);
    this.first = this.count++ === 0 ? sequence : Math.min(this.first, sequence);
    this.end = Math.max(this.end, sequence + 1);
    this.bytes += row.size;
    this.#charge(row.diskBytes);
    this.changed();
    return { sequence, id: note?.id ?? packetIdOf(sequence), expiresAt, row };
  }

  #empty(): void {
    this.first = this.end;
    this.count = this.bytes = 0;
    this.#charge(-this.diskBytes);
    this.changed();
  }

  #charge(bytes: number): void {
    this.diskBytes += bytes;
    this.#all.diskBytes += bytes;
  }

  #name(sequence: number): string {
    return `${this.key}/${sequence}`;
  }
}

const NOTHING = plainPublication('', NO_BYTES, 2);

/** A packet identifier follows from the sequence number, so it is the same after a crash without being stored. */
export function packetIdOf(sequence: number): number {
  return (sequence % MAX_PACKET_ID) + 1;
}

/** A command is dead-lettered, and a message for a shared subscription goes to another member. */
export function goesOnWhenLost({ origin, share }: Publication): boolean {
  return origin !== undefined || share !== undefined;
}
