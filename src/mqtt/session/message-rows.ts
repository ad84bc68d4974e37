// The messages of persistent sessions, one row each:
//
//   session key/sequence number  ->  pointer as a short string, then the publication
//
// A pointer is empty, or `blob id/bytes charged for it` for a payload that is in the payload store and not in the row.
// In format 1 it is a UUID, which names a row of `mqtt.payloads`.

import type { PayloadStore } from '../../broker/backlog/payload-store.js';
import { orLoss } from '../../broker/backlog/unless-damaged.js';
import type { Broker } from '../../broker/broker.js';
import { type Batch, DamagedError, KeySpace, type Storage, type StorageWriter } from '../../broker/storage.js';
import { Table } from '../../broker/table.js';
import { ByteReader } from '../../message/byte-reader.js';
import { ByteWriter } from '../../message/byte-writer.js';
import { decodePublication, type Publication, type Share, writePublication } from '../publication.js';
import { Counters } from '../stored/counters.js';

export const SHARED_PAYLOAD_BYTES = 4 * 1024;

/** A row's key and checksum. */
const ROW_OVERHEAD_BYTES = 48;
/** The store's pages may be half empty. */
const ROW_SPREAD = 2;

/** What is needed to remove a row without reading it again. */
export interface RowSize {
  /** Of the whole message. */
  readonly size: number;
  /** What it adds to the store, where a shared payload is split among its holders. */
  readonly diskBytes: number;
  readonly pointer: string;
}

export interface Note {
  /** A QoS 2 message of which only the PUBREL remains to be sent. */
  readonly isReleased?: boolean | undefined;
  /** Its packet identifier, where that does not follow from its sequence number. */
  readonly id?: number | undefined;
  readonly share?: Share | undefined;
}

const NO_NOTE: Note = {};

const slab = new ByteWriter(64 * 1024);

export class MessageRows implements StorageWriter {
  readonly #storage: Storage;
  readonly #payloads: PayloadStore;
  readonly #table: Table;
  readonly #format1: { readonly payloads: Table; readonly holders: Counters };
  /** Blob ids by the rows that have begun to point to them since the last commit. */
  readonly #held = new Map<string, number>();
  #released: { readonly name: string; readonly id: number; readonly isMoved: boolean }[] = [];

  constructor({ storage, payloads, monitor }: Broker) {
    this.#storage = storage;
    this.#payloads = payloads;
    this.#table = new Table(storage, 'mqtt.messages');
    const holders = new Counters(storage, monitor, 'mqtt.payloads.holders');
    this.#format1 = { payloads: new Table(storage, 'mqtt.payloads'), holders };
  }

  /** `copies` sessions get this payload. A row that `shrinks` one that was there is written on a full disk too. */
  put(name: string, publication: Publication, note: Note | undefined, copies: number, shrinks: boolean): RowSize {
    const { payload } = publication;
    const isShared = payload.length >= SHARED_PAYLOAD_BYTES;
    const pointer = isShared ? `${this.#hold(name, payload, copies)}/${Math.ceil(payload.length / copies)}` : '';
    slab.shortString(pointer);
    writePublication(slab, publication, note, !isShared);
    const row = slab.take();
    if (shrinks) this.#table.reclaim(name, row);
    else this.#table.put(name, row);
    return sizeOf(row, pointer, isShared ? payload.length : 0);
  }

  /** @throws DamagedError */
  get(name: string): { readonly publication: Publication; readonly note: Note; readonly row: RowSize } | undefined {
    const row = this.#table.get(name);
    if (!row) return undefined;
    const input = new ByteReader(row);
    const pointer = input.shortString();
    const rest = input.slice(input.remaining);
    const payload = pointer === '' ? undefined : this.#payloadOf(name, pointer);
    let publication = decodePublication<Note | 'released'>(rest);
    // A command's message needs its head and its body in one buffer.
    if (payload && publication.origin) publication = decodePublication(Buffer.concat([rest, payload]));
    else if (payload) publication = { ...publication, payload };
    const note = publication.note === 'released' ? { isReleased: true } : (publication.note ?? NO_NOTE);
    if (note.share) publication = { ...publication, share: note.share };
    return { publication, note, row: sizeOf(row, pointer, payload?.length ?? 0) };
  }

  /** Unless this commit stores the message somewhere else, the room is freed on a full disk too. */
  delete(name: string, pointer: string, isMoved: boolean): void {
    if (isMoved) this.#table.delete(name);
    else this.#table.reclaim(name);
    if (pointer === '') return;
    const id = blobIdOf(pointer);
    if (id === undefined) {
      if (this.#format1.holders.add(pointer, -1) === 0) this.#format1.payloads.delete(pointer);
    } else if (this.#held.delete(name)) {
      this.#payloads.cancel(id);
    } else {
      this.#released.push({ name, id, isMoved });
      this.#storage.enlist(this, 0);
    }
  }

  isUncommitted(name: string): boolean {
    return this.#table.isChanging(name) && this.#table.get(name) !== undefined;
  }

  write(batch: Batch): void {
    // A row must be gone before its blob may go.
    this.#table.write(batch);
    for (const { name, id, isMoved } of this.#released) {
      this.#payloads.release(isMoved ? batch : batch.reclaiming, id, holderOf(name));
    }
    for (const [name, id] of this.#held) this.#payloads.hold(batch, id, holderOf(name));
    this.#released = [];
    this.#held.clear();
  }

  committed(): void {
    this.#payloads.committed();
  }

  #hold(name: string, payload: Buffer, copies: number): number {
    const id = this.#payloads.reserve(payload, [payload]);
    this.#held.set(name, id);
    this.#storage.enlist(this, ROW_OVERHEAD_BYTES + payload.length / copies);
    return id;
  }

  /** A row whose payload is lost is deleted, so that what is left of the payload goes too. */
  #payloadOf(name: string, pointer: string): Buffer {
    const id = blobIdOf(pointer);
    const payload = orLoss(() => (id === undefined ? this.#format1.payloads.get(pointer) : this.#payloads.read(id)));
    if (payload instanceof Buffer && payload.length > 0) return payload;
    this.delete(name, pointer, false);
    throw new DamagedError('the payload of a message in a session cannot be read');
  }
}

function sizeOf({ length }: Buffer, pointer: string, payloadBytes: number): RowSize {
  const charged = pointer === '' ? 0 : Number(pointer.split('/')[1] ?? 0);
  return { size: length + payloadBytes, diskBytes: ROW_SPREAD * (length + ROW_OVERHEAD_BYTES) + charged, pointer };
}

function blobIdOf(pointer: string): number | undefined {
  return pointer.includes('/') ? Number.parseInt(pointer, 10) : undefined;
}

function holderOf(name: string): Buffer {
  return Buffer.concat([Buffer.of(KeySpace.table), Buffer.from(name)]);
}
