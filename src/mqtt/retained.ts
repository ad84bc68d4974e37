import type { Storage } from '../broker/storage.js';
import { Table } from '../broker/table.js';
import type { Monitor } from '../monitor/monitor.js';
import { matchesFilter } from '../topic/filter.js';
import { addressed, decodePublication, encodePublication, NO_IDENTIFIERS, type Publication } from './publication.js';
import { candidates } from './retained-scan.js';
import { Counters } from './stored/counters.js';
import { Deadlines } from './stored/deadlines.js';
import { readOrSkip } from './stored/read-or-skip.js';
import { type SnapshotSource, Snapshots } from './stored/snapshots.js';

/** Once they take this share of the disk, only clients with few and small messages may add to them, and then none. */
const OPEN_SHARE = 1 / 10;
const MAX_SHARE = 1 / 8;
const FEW = { messages: 16, bytes: 64 * 1024 };

/** About what the store needs for a message, beside its topic and its contents. */
const ROW_BYTES = 128;

interface Note {
  /** Counts up with each message that is retained. */
  readonly serial: number;
  /** The client that published it. A command has none. */
  readonly owner: string | undefined;
  /** What it counts for against the share of the disk. Format 1 has none. */
  readonly size?: number;
}

export type RetainedMessage = Publication & { readonly note: Note | undefined };

/** The retained message of each topic. They stay on disk, in the order of their topics. */
export class Retained implements SnapshotSource {
  readonly key = 'totals';
  count = 0;
  serial = 0;
  #bytes = 0;
  readonly #storage: Storage;
  readonly #monitor: Monitor;
  readonly #messages: Table;
  /** How many messages each client owns. */
  readonly #owned: Counters;
  readonly #totals: Snapshots;
  readonly #deadlines: Deadlines;

  constructor(storage: Storage, monitor: Monitor) {
    this.#storage = storage;
    this.#monitor = monitor;
    this.#messages = new Table(storage, 'mqtt.retained');
    this.#owned = new Counters(storage, monitor, 'mqtt.retained.owned');
    this.#totals = new Snapshots(storage, 'mqtt.retained.totals');
    this.#deadlines = new Deadlines(storage, monitor, 'mqtt.retained.deadlines', (topic) =>
      this.#remove(this.get(topic)),
    );
    for (const { value } of this.#totals.rows())
      [this.count, this.serial, this.#bytes = 0] = JSON.parse(value.toString());
  }

  /** [MQTT-3.3.1-6] An empty payload clears the topic. Returns `false` if `owner` may retain no more. */
  set(publication: Publication, owner: string | undefined, limit = this.#monitor.limits.retained): boolean {
    const { topic, payload, properties, expiresAt } = publication;
    const old = this.get(topic);
    if (payload.length === 0) {
      this.#remove(old);
      return true;
    }
    const size = ROW_BYTES + 2 * topic.length + payload.length + properties.length;
    const growth = size - (old?.note?.size ?? 0);
    const isAdded = owner !== old?.note?.owner;
    if (owner !== undefined && isAdded && this.#isAtLimit(owner, limit)) return false;
    if (owner !== undefined && growth > 0 && !this.#hasRoomFor(owner, growth, old !== undefined)) return false;
    this.#bytes += growth;
    if (isAdded) {
      this.#charge(owner, 1);
      this.#charge(old?.note?.owner, -1);
    }
    if (old) this.#deadlines.remove(old.expiresAt, topic);
    else this.count++;
    const kept = { ...addressed(publication, 2, true, NO_IDENTIFIERS), origin: undefined };
    this.#messages.put(topic, encodePublication(kept, { serial: ++this.serial, owner, size } satisfies Note));
    this.#deadlines.add(expiresAt, topic);
    this.#totals.changed(this);
    return true;
  }

  /**
   * The committed messages that match. It yields `undefined` for each other one that it has to look at,
   * so that the caller can bound its work.
   */
  *matching(filter: string): Generator<RetainedMessage | undefined> {
    if (!/[+#]/.test(filter)) {
      yield this.get(filter);
      return;
    }
    // `a/#` also matches `a`.
    if (filter.endsWith('/#') && !filter.includes('+')) yield this.get(filter.slice(0, -2));
    for (const { value } of candidates(this.#messages, filter)) {
      const message = decodePublication<Note>(value);
      const isParent = filter === `${message.topic}/#`;
      yield !isParent && matchesFilter(filter, message.topic) ? message : undefined;
    }
  }

  /** It may not be committed yet. */
  get(topic: string): RetainedMessage | undefined {
    const value = readOrSkip(this.#monitor, () => this.#messages.get(topic));
    return value && decodePublication<Note>(value);
  }

  /** Returns whether the topic had a message. Subscribers are not told. */
  delete(topic: string): boolean {
    const message = this.get(topic);
    this.#remove(message);
    return message !== undefined;
  }

  snapshot(): Buffer {
    return Buffer.from(JSON.stringify([this.count, this.serial, this.#bytes]));
  }

  stop(): void {
    this.#deadlines.stop();
  }

  #remove(message: RetainedMessage | undefined): void {
    if (!message) return;
    this.#messages.delete(message.topic);
    this.#deadlines.remove(message.expiresAt, message.topic);
    this.#charge(message.note?.owner, -1);
    this.count--;
    this.#bytes -= message.note?.size ?? 0;
    this.#totals.changed(this);
  }

  #isAtLimit(owner: string, limit: number): boolean {
    const owned = this.#owned.get(owner);
    if (owned < limit) return false;
    this.#monitor.limitReached('retained', owner, owned + 1, limit);
    return true;
  }

  #hasRoomFor(owner: string, growth: number, isUpdate: boolean): boolean {
    const share = (this.#bytes + growth) / this.#storage.diskBytes;
    if (share <= OPEN_SHARE) return true;
    const owned = this.#owned.get(owner);
    if (share <= MAX_SHARE && growth <= FEW.bytes && (isUpdate || owned < FEW.messages)) return true;
    this.#monitor.limitReached('retained', owner, owned + 1, owned);
    return false;
  }

  #charge(owner: string | undefined, change: number): void {
    if (owner !== undefined) this.#owned.add(owner, change);
  }
}
