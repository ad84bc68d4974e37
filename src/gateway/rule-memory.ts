// What rules remember, in the heap and in the store. A space is the keys of one step of one rule. Each has a table,
// with one row for each key:
//
//     row number in base 36 -> at f64, key longstr, kind u8, then nothing | value f64 | value longstr |
//                              the alarm's head size u32, head and body
//
// A change writes a new row and deletes the old one. So a commit touches few pages however many keys there are, and
// the rows are read back in order of age. Alarms stay on disk until they are due.

import type { Broker } from '../broker/broker.js';
import { DamagedError } from '../broker/storage.js';
import { Table } from '../broker/table.js';
import { ByteReader } from '../message/byte-reader.js';
import { ByteWriter } from '../message/byte-writer.js';
import { Message } from '../message/message.js';
import type { Cancel } from '../monitor/clock.js';
import type { Change, Entry, Memory, Space } from '../rules/memory.js';

const Kind = { none: 0, number: 1, text: 2, alarm: 3 } as const;

/** What one key takes of the heap. Longer text, which only a Sparkplug birth has, counts as more keys. */
const KEY_BYTES = 200;
const LENGTH_PER_KEY = 64;

/** Forgetting is never urgent, so it is done for many keys at once. */
const FORGET_DELAY_MS = 1000;

const ROW_DIGITS = 10;

interface Slot extends Entry {
  at: number;
  readonly key: string;
  readonly row: number;
  older: Slot | undefined;
  newer: Slot | undefined;
}

/** The keys of one space, from the oldest change to the newest. */
class KeyList {
  readonly slots = new Map<string, Slot>();
  oldest: Slot | undefined;
  newest: Slot | undefined;
  weight = 0;
  nextRow = 0;
  changes = 0;
  cancelTimer: Cancel | undefined;
  isSweeping = false;

  constructor(
    public space: Space,
    readonly table: Table,
  ) {}

  link(key: string, at: number, value: Entry['value'], row: number): void {
    const slot: Slot = { at, value, key, row, older: this.newest, newer: undefined };
    if (this.newest) this.newest.newer = slot;
    else this.oldest = slot;
    this.newest = slot;
    this.slots.set(key, slot);
    this.weight += weightOf(slot);
  }

  unlink(slot: Slot): void {
    if (slot.older) slot.older.newer = slot.newer;
    else this.oldest = slot.newer;
    if (slot.newer) slot.newer.older = slot.older;
    else this.newest = slot.older;
    this.weight -= weightOf(slot);
  }

  remove(slot: Slot): void {
    this.unlink(slot);
    this.slots.delete(slot.key);
    this.table.delete(rowName(slot.row));
  }
}

export class RuleMemory implements Memory {
  readonly #broker: Broker;
  readonly #onSilence: (space: Space, alarm: Message) => void;
  /** The ids of the spaces that have a table, so that those of rules that are gone can be found. */
  readonly #ids: Table;
  readonly #spaces = new Map<string, KeyList>();
  readonly #writer = new ByteWriter(16 * 1024);
  /** Silence counts from here at the earliest: no publish arrives while the gateway is down or its disk is full. */
  #listeningSince: number;
  #isIngestStopped = false;

  /** `onSilence` is called in the commit that forgets the key. */
  constructor(broker: Broker, onSilence: (space: Space, alarm: Message) => void) {
    const { storage } = broker;
    this.#broker = broker;
    this.#onSilence = onSilence;
    this.#ids = new Table(storage, 'rule-spaces');
    for (const { key: id } of this.#ids.rows())
      this.#spaces.set(id, this.#load({ id, step: 'dedupe', keepMs: Infinity }));
    this.#listeningSince = this.now();
    storage.watch(() => {
      const wasStopped = this.#isIngestStopped;
      this.#isIngestStopped = storage.pressure === 'full';
      if (!wasStopped || this.#isIngestStopped) return;
      this.#listeningSince = this.now();
      for (const keys of this.#spaces.values()) this.#schedule(keys);
    });
  }

  /** Keeps what these spaces hold, and forgets all others. */
  configure(spaces: Iterable<Space>): void {
    const wanted = new Map([...spaces].map((space) => [space.id, space]));
    for (const [id, space] of wanted) {
      if (this.#spaces.has(id)) continue;
      this.#spaces.set(id, new KeyList(space, new Table(this.#broker.storage, `rule ${id}`)));
      this.#ids.put(id, Buffer.of(1));
    }
    for (const [id, keys] of this.#spaces) {
      keys.space = wanted.get(id) ?? { id, step: 'dedupe', keepMs: -Infinity };
      keys.cancelTimer?.();
      keys.cancelTimer = undefined;
      this.#schedule(keys);
    }
  }

  stop(): void {
    for (const keys of this.#spaces.values()) keys.cancelTimer?.();
  }

  now(): number {
    return this.#broker.monitor.clock.now();
  }

  get(space: Space, key: string): Entry | undefined {
    return this.#spaces.get(space.id)?.slots.get(key);
  }

  /** All spaces together may fill an eighth of the heap. */
  roomIn(space: Space): number {
    const { limits, memory } = this.#broker.monitor;
    let room = memory.ruleBytes / KEY_BYTES;
    for (const keys of this.#spaces.values()) room -= keys.weight;
    return Math.min(room, limits.ruleKeys - (this.#spaces.get(space.id)?.weight ?? 0));
  }

  sizeOf(space: Space): number {
    return this.#spaces.get(space.id)?.slots.size ?? 0;
  }

  /** Since the start. */
  changesIn(space: Space): number {
    return this.#spaces.get(space.id)?.changes ?? 0;
  }

  /** The change joins the commit that is being built. Without room, the oldest keys of its space go. */
  commit(change: Change, client: string): void {
    const { space, at, value } = change;
    const keys = this.#spaces.get(space.id) as KeyList;
    keys.changes++;
    const old = keys.slots.get(change.key);
    const isRewritten = old !== undefined && keys.table.isChanging(rowName(old.row));
    if (old) keys.unlink(old);
    if (old && !isRewritten) keys.table.delete(rowName(old.row));
    const row = isRewritten ? old.row : keys.nextRow++;
    // A key that was cut from a topic or a payload would keep all of that in the heap.
    keys.link(old?.key ?? Buffer.from(change.key).toString(), at, value, row);
    keys.table.put(rowName(row), this.#encode(change));
    if (!keys.cancelTimer) this.#schedule(keys);
    if (space.step === 'silence' || (old && space.step !== 'sparkplug')) return;
    // Two at most, so that a lowered limit is reached by degrees.
    for (let left = 2 * weightOf(change); left > 0 && keys.oldest !== keys.newest && this.roomIn(space) < 0; left--) {
      this.#broker.monitor.limitReached('ruleKeys', client, keys.weight, Math.floor(keys.weight + this.roomIn(space)));
      keys.remove(keys.oldest as Slot);
    }
  }

  #dueAt({ space, oldest }: KeyList): number {
    if (!oldest) return Infinity;
    if (space.step !== 'silence') return oldest.at + space.keepMs;
    return this.#isIngestStopped ? Infinity : Math.max(oldest.at, this.#listeningSince) + space.keepMs;
  }

  #schedule(keys: KeyList): void {
    if (keys.isSweeping || keys.cancelTimer) return;
    const { id, step, keepMs } = keys.space;
    if (!keys.oldest && keepMs === -Infinity) {
      this.#spaces.delete(id);
      this.#ids.delete(id);
    }
    const dueAt = this.#dueAt(keys);
    if (dueAt === Infinity) return;
    const { clock, scheduler } = this.#broker.monitor;
    keys.cancelTimer = clock.at(Math.max(dueAt, 0) + (step === 'silence' ? 0 : FORGET_DELAY_MS), () => {
      keys.cancelTimer = undefined;
      keys.isSweeping = true;
      scheduler.run('move', this.#sweep(keys));
    });
  }

  *#sweep(keys: KeyList): Generator<number> {
    while (this.#dueAt(keys) <= this.now()) {
      const slot = keys.oldest as Slot;
      const alarm = keys.space.step === 'silence' ? this.#alarmOf(keys, slot) : undefined;
      keys.remove(slot);
      if (alarm) this.#onSilence(keys.space, alarm);
      yield alarm ? 4 : 0.5;
    }
    keys.isSweeping = false;
    this.#schedule(keys);
  }

  #alarmOf({ table }: KeyList, { row }: Slot): Message | undefined {
    try {
      const stored = table.get(rowName(row));
      return stored && decode(stored).alarm;
    } catch (error) {
      if (!(error instanceof DamagedError)) throw error;
      this.#broker.monitor.dropped('damaged');
      return undefined;
    }
  }

  #encode({ at, key, value, alarm }: Change): Buffer {
    const out = this.#writer;
    out.f64(at);
    out.longString(key);
    out.u8(alarm ? Kind.alarm : value === undefined ? Kind.none : typeof value === 'number' ? Kind.number : Kind.text);
    if (typeof value === 'number') out.f64(value);
    else if (value !== undefined) out.longString(value);
    else if (alarm) {
      out.u32(alarm.headSize);
      out.append(alarm.head);
      out.append(alarm.body);
    }
    return out.take();
  }

  #load(space: Space): KeyList {
    const keys = new KeyList(space, new Table(this.#broker.storage, `rule ${space.id}`));
    for (const row of keys.table.rows()) {
      const { key, at, value } = decode(row.value);
      const old = keys.slots.get(key);
      if (old) keys.remove(old);
      keys.nextRow = Number.parseInt(row.key, 36) + 1;
      keys.link(key, at, value, keys.nextRow - 1);
    }
    return keys;
  }
}

function decode(row: Buffer): Entry & { key: string; alarm: Message | undefined } {
  const input = new ByteReader(row);
  const at = input.f64();
  const key = input.text(input.u32());
  const kind = input.u8();
  const value = kind === Kind.number ? input.f64() : kind === Kind.text ? input.text(input.u32()) : undefined;
  const headSize = kind === Kind.alarm ? input.u32() : 0;
  const alarm = headSize > 0 ? Message.within(row, input.position, input.position + headSize, row.length) : undefined;
  return { at, key, value, alarm };
}

function rowName(row: number): string {
  return row.toString(36).padStart(ROW_DIGITS, '0');
}

function weightOf({ value }: Entry): number {
  return typeof value === 'string' ? Math.ceil(value.length / LENGTH_PER_KEY) || 1 : 1;
}
