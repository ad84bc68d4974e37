import type { Message } from '../../message/message.js';
import { withoutRecord } from '../set-aside-record.js';
import { type Entry, Lane, NEW_LANE, type Place, type Position } from './lane.js';
import { laneKey } from './lane-keys.js';
import type { PageStore } from './page-store.js';

/** The stored messages of one queue: a lane for each priority level in use, and their totals. */
export class Backlog {
  /** Most urgent first. */
  lanes: readonly Lane[] = [];
  /** Messages waiting, and the bytes of their bodies. */
  depth = 0;
  bytes = 0;
  /** Called when held messages have been stored, and may be delivered. */
  onReleased: (() => void) | undefined;
  readonly #pages: PageStore;
  readonly #byLevel: Lane[] = [];

  constructor(
    pages: PageStore,
    readonly id: number,
    recovered: readonly Lane[],
  ) {
    this.#pages = pages;
    for (const lane of recovered) this.#adopt(lane);
  }

  /** When the oldest waiting message arrived, to within one commit. */
  get oldestAt(): number | undefined {
    const times = this.lanes.filter((lane) => lane.depth > 0).map((lane) => lane.head().page.createdAt);
    return times.length > 0 ? Math.min(...times) : undefined;
  }

  append(level: number, message: Message, expiresAt: number, copies: number, held: boolean): void {
    const lane = this.#byLevel[level] ?? this.#adopt(new Lane(this.#pages, laneKey(this.id, level), NEW_LANE));
    lane.append(message, expiresAt, copies, held);
    this.depth++;
    this.bytes += message.bodySize;
  }

  take(lane: Lane): Entry {
    const entry = lane.take();
    this.depth--;
    this.bytes -= entry.bodySize;
    return entry;
  }

  restore(lane: Lane, entry: Entry): void {
    lane.restore(entry);
    this.depth++;
    this.bytes += entry.bodySize;
  }

  /** The waiting messages in order of delivery, without taking them. Finish with it before anything else runs. */
  *browse(): Generator<Message> {
    for (const place of this.places()) yield withoutRecord(place.read());
  }

  /** Like `browse`, from the message at `offset` on. Those before it are not read, nor any until it is asked for. */
  *places(offset = 0): Generator<Place> {
    let skip = offset;
    for (const lane of this.lanes) {
      yield* lane.places(skip);
      skip = Math.max(skip - lane.depth, 0);
    }
  }

  /** How many waiting messages are ahead of this position. */
  offsetOf({ level, sequence }: Position): number {
    const ahead = this.lanes.reduce((sum, lane) => sum + (lane.level > level ? lane.depth : 0), 0);
    return ahead + (this.#byLevel[level]?.countBefore(sequence) ?? 0);
  }

  /** See `Lane.dropDamaged`. */
  dropDamaged(forget: (lane: Lane, entry: Entry) => void): number {
    try {
      return this.lanes.reduce((sum, lane) => sum + lane.dropDamaged(forget), 0);
    } finally {
      this.depth = this.lanes.reduce((sum, lane) => sum + lane.depth, 0);
      this.bytes = this.lanes.reduce((sum, lane) => sum + lane.bytes, 0);
    }
  }

  purge(): void {
    for (const lane of this.lanes) lane.purge();
    this.depth = this.bytes = 0;
  }

  destroy(): void {
    for (const lane of this.lanes) lane.destroy();
    this.depth = this.bytes = 0;
  }

  #adopt(lane: Lane): Lane {
    lane.onReleased = () => this.onReleased?.();
    this.#byLevel[lane.level] = lane;
    this.lanes = [...this.lanes, lane].sort((a, b) => b.level - a.level);
    this.depth += lane.depth;
    this.bytes += lane.bytes;
    return lane;
  }
}
