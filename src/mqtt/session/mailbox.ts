import type { Broker } from '../../broker/broker.js';
import { DamagedError } from '../../broker/storage.js';
import { Table } from '../../broker/table.js';
import { ByteReader } from '../../message/byte-reader.js';
import { ByteWriter } from '../../message/byte-writer.js';
import type { Loss } from '../downlink/command.js';
import { decodePublication, type Publication, writePublication } from '../publication.js';
import { Deadlines } from '../stored/deadlines.js';
import { guarded } from '../stored/guarded.js';
import { Snapshots, type Subject } from '../stored/snapshots.js';
import { NO_BYTES } from '../wire/protocol.js';
import { Payloads } from './payloads.js';

/** What is needed to remove a message without reading it again. */
export interface Slot {
  readonly sequence: number;
  readonly size: number;
  readonly expiresAt: number;
  /** Its key in `Payloads`, or empty if the payload is in the message's own row. */
  readonly payloadKey: string;
}

export interface StoredMessage {
  readonly slot: Slot;
  readonly publication: Publication & { readonly note: unknown };
}

const SHARED_PAYLOAD_BYTES = 4 * 1024;

const EXPIRY_RETRY_MS = 60_000;

const slab = new ByteWriter(64 * 1024);

/** The tables that all mailboxes share. */
export class Mailboxes {
  readonly messages: Table;
  readonly payloads: Payloads;
  readonly marks: Snapshots;
  readonly deadlines: Deadlines;
  readonly byKey = new Map<string, Mailbox>();

  constructor(readonly broker: Broker) {
    const { storage, monitor } = broker;
    this.messages = new Table(storage, 'mqtt.messages');
    this.payloads = new Payloads(storage, monitor);
    this.marks = new Snapshots(storage, 'mqtt.marks');
    this.deadlines = new Deadlines(storage, monitor, 'mqtt.deadlines', (name) => {
      const [key = '', sequence] = name.split('/');
      this.byKey.get(key)?.onExpiry?.(Number(sequence));
    });
    for (const { key, value } of this.marks.rows()) this.open(key).restore(value);
  }

  open(key: string): Mailbox {
    const mailbox = this.byKey.get(key) ?? new Mailbox(this, key);
    this.byKey.set(key, mailbox);
    return mailbox;
  }

  /** Accounts for a message that will never reach its subscriber. A command is dead-lettered. */
  deadLetter({ origin, expiresAt }: Publication, { reason, detail }: Loss): void {
    const queue = origin && this.broker.router.queues.get(origin.queue);
    if (queue) this.broker.deadLetter(queue, origin.message, { reason, detail, expiresAt });
    else if (origin) this.broker.setAsideDead(origin.queue, origin.message, { reason, detail, expiresAt });
    else this.broker.monitor.dropped(detail);
  }
}

/**
 * The part of a persistent session that changes with every message: a row for each message that the client has
 * not acknowledged, and one row of marks. Sequence numbers may have gaps.
 */
export class Mailbox implements Subject {
  /** No message lies below `first`, or from `end` on. Those below `sent` may have reached the client. */
  first = 0;
  sent = 0;
  end = 0;
  count = 0;
  bytes = 0;
  /** Identifiers of the client's QoS 2 publishes that are taken in and not yet released. */
  readonly receipts = new Set<number>();
  onExpiry: ((sequence: number) => void) | undefined;
  readonly #all: Mailboxes;

  constructor(
    all: Mailboxes,
    readonly key: string,
  ) {
    this.#all = all;
  }

  /** A row is the payload key as a short string, then the publication, less a payload that has a key. */
  put(sequence: number, publication: Publication, note?: unknown): Slot {
    const { payload, expiresAt } = publication;
    const payloadKey = payload.length < SHARED_PAYLOAD_BYTES ? '' : this.#all.payloads.hold(payload);
    slab.shortString(payloadKey);
    writePublication(slab, payloadKey ? { ...publication, payload: NO_BYTES } : publication, note);
    const value = slab.take();
    const size = value.length + (payloadKey ? payload.length : 0);
    const name = this.#name(sequence);
    this.#all.messages.put(name, value);
    this.#all.deadlines.add(expiresAt, name);
    if (this.count++ === 0) this.first = sequence;
    this.first = Math.min(this.first, sequence);
    this.end = Math.max(this.end, sequence + 1);
    this.bytes += size;
    this.changed();
    return { sequence, size, expiresAt, payloadKey };
  }

  get(sequence: number): StoredMessage | undefined {
    if (this.count === 0 || sequence < this.first || sequence >= this.end) return undefined;
    const letter = guarded(this.#all.broker.monitor, () => this.#read(sequence));
    if (!letter && sequence === this.first) this.first++;
    return letter;
  }

  remove({ sequence, size, expiresAt, payloadKey }: Slot): void {
    const name = this.#name(sequence);
    this.#all.messages.delete(name);
    if (payloadKey) this.#all.payloads.release(payloadKey);
    this.#all.deadlines.remove(expiresAt, name);
    this.bytes -= size;
    if (--this.count === 0) this.first = this.end;
    else if (sequence === this.first) this.first++;
    // Steps over a gap, and stops at a message.
    else while (this.first < sequence && !this.get(this.first));
    this.changed();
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
    this.changed();
  }

  /** first, sent, end, count and bytes as u64, then a u16 for each receipt. */
  snapshot(): Buffer | undefined {
    if (!this.#all.byKey.has(this.key)) return undefined;
    for (const mark of [this.first, this.sent, this.end, this.count, this.bytes]) slab.u64(mark);
    for (const id of this.receipts) slab.u16(id);
    return slab.take();
  }

  restore(snapshot: Buffer): void {
    const input = new ByteReader(snapshot);
    for (const mark of ['first', 'sent', 'end', 'count', 'bytes'] as const) this[mark] = input.u64();
    while (input.remaining > 0) this.receipts.add(input.u16());
  }

  #read(sequence: number): StoredMessage | undefined {
    const row = this.#all.messages.get(this.#name(sequence));
    if (!row) return undefined;
    const input = new ByteReader(row);
    const payloadKey = input.shortString();
    const payload = payloadKey ? this.#all.payloads.get(payloadKey) : NO_BYTES;
    if (!payload) throw new DamagedError('the payload of a message in a session is missing');
    const rest = input.slice(input.remaining);
    const publication = decodePublication(payloadKey ? Buffer.concat([rest, payload]) : rest);
    const { expiresAt } = publication;
    return { slot: { sequence, size: row.length + payload.length, expiresAt, payloadKey }, publication };
  }

  #name(sequence: number): string {
    return `${this.key}/${sequence}`;
  }
}
