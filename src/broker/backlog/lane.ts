import type { Message } from '../../message/message.js';
import { type Batch, DamagedError, type StorageWriter } from '../storage.js';
import { Kind, levelOf, recordKey, sequenceOf as sequenceInKey } from './lane-keys.js';
import { MAX_PAGE_BYTES, Page } from './page.js';
import type { PageStore } from './page-store.js';
import type { Discarded } from './sweeper.js';
import { orLoss } from './unless-damaged.js';

/** Smaller messages are cheaper to store once per queue than to share. */
const MIN_SHARED_BYTES = 2048;

/** A message's place in a lane. It does not keep the message in memory. */
export interface Entry {
  readonly page: Page;
  readonly index: number;
  readonly bodySize: number;
  redelivered: boolean;
}

/** Names a message for as long as it is in its queue, however the queue moves. */
export interface Position {
  readonly level: number;
  readonly sequence: number;
}

/** A waiting message that is being looked at. */
export interface Place extends Position {
  /** When it entered the queue, or up to one commit earlier. */
  readonly arrivedAt: number;
  /** @throws DamagedError */
  read(): Message;
}

/** Where a lane stands when it is opened. */
export interface LaneState {
  /** Entries in pages that were opened before, oldest first. */
  readonly returned: readonly Entry[];
  /** Pages from `cursor` to `end` are on disk and untouched. */
  readonly cursor: number;
  readonly end: number;
  /** The running total of body bytes at `cursor` and at `end`. */
  readonly cursorBytes: number;
  readonly endBytes: number;
  /** Messages before this number may have been delivered. */
  readonly deliveredEnd: number;
  /** How many messages were found damaged, and left out. */
  readonly lost?: number;
}

export const NEW_LANE: LaneState = { returned: [], cursor: 0, end: 0, cursorBytes: 0, endBytes: 0, deliveredEnd: 0 };

/**
 * The messages of one priority level of one queue, numbered in order of arrival. Memory holds only the pages that
 * are not stored yet and those with a message out for delivery, so a backlog costs none.
 *
 *     returned entries  <  cursor  <=  never taken  <  end
 *
 * The lane's marks are `opened u64, deliveredEnd u64`. Pages before `opened` may have gaps and settled messages,
 * and are read one by one after a restart. From there on, the first and last page tell all.
 */
export class Lane implements StorageWriter {
  readonly level: number;
  /** Messages that damage cost while it was opened. */
  readonly lostAtStart: number;
  /** Called when held messages have been stored. */
  onReleased: (() => void) | undefined;
  readonly #key: Buffer;
  readonly #pages: PageStore;
  #cursor: number;
  #end: number;
  #endBytes: number;
  #deliveredEnd: number;
  #bytes: number;
  /** The page last opened at the cursor, and the entry at the cursor once it was asked for. */
  #current: Page | undefined;
  #next: Entry | undefined;
  /** Newest first, once sorted. */
  #returned: Entry[];
  #isSorted = true;
  #unstored: Page[] = [];
  readonly #changed = new Set<Page>();
  #discarded: Discarded[] = [];
  #marksChanged = false;
  /** Where the last stored page ends, and how far the stored marks reach. They matter only for stored pages. */
  #storedEnd: number;
  #markedEnd: number;
  #isEnlisted = false;

  constructor(pages: PageStore, key: Buffer, state: LaneState) {
    this.level = levelOf(key);
    this.lostAtStart = state.lost ?? 0;
    this.#key = key;
    this.#pages = pages;
    this.#cursor = state.cursor;
    this.#end = this.#storedEnd = state.end;
    this.#markedEnd = state === NEW_LANE ? 0 : -1;
    this.#endBytes = state.endBytes;
    this.#deliveredEnd = state.deliveredEnd;
    this.#returned = state.returned.toReversed();
    this.#bytes = state.returned.reduce((sum, entry) => sum + entry.bodySize, state.endBytes - state.cursorBytes);
    if (state !== NEW_LANE && pages.storage.recovered) this.#moveMarks();
  }

  /** Messages waiting. */
  get depth(): number {
    return this.#returned.length + this.#end - this.#cursor;
  }

  /** The sequence number that the next message gets. */
  get end(): number {
    return this.#end;
  }

  get isBacklogged(): boolean {
    return this.depth > 0 && this.#unstored.at(-1)?.state === 'new' && (this.#current?.state ?? 'stored') === 'stored';
  }

  /** Body bytes of the messages waiting. */
  get bytes(): number {
    return this.#bytes;
  }

  /** `copies` is how many queues get this message. A `held` one is not delivered before it is stored. */
  append(message: Message, expiresAt: number, copies: number, held: boolean): void {
    const { size } = message;
    const isShared = isStoredOnce(size, copies);
    let page = this.#unstored.at(-1);
    if (isShared || !page?.accepts(message)) {
      page = new Page(this.#end, this.#pages.clock.now(), this.#endBytes);
      page.isPointer = isShared;
      page.claims = [];
      this.#unstored.push(page);
    }
    if (held) page.heldFrom = Math.min(page.heldFrom, page.count);
    page.add(message, expiresAt);
    this.#end++;
    this.#endBytes += message.bodySize;
    this.#bytes += message.bodySize;
    this.#isEnlisted = true;
    page.copies = isShared ? copies : 1;
    page.claims?.push(this.#pages.storage.enlistMessage(this, size / page.copies));
  }

  /** The oldest waiting entry. The lane must not be empty. */
  head(): Entry {
    if (this.#returned.length > 0) return this.#sortedReturns().at(-1) as Entry;
    if (this.#next) return this.#next;
    let page = this.#current;
    if (!page || this.#cursor >= page.end) {
      if (page) this.#pages.unload(page);
      page = this.#pageAt(this.#cursor);
      this.#current = page;
    }
    const index = this.#cursor - page.first;
    const bodySize = page.isPointer ? page.bodyBytes : this.#messageAt(page, index).bodySize;
    this.#next = { page, index, bodySize, redelivered: this.#cursor < this.#deliveredEnd };
    return this.#next;
  }

  /** Removes the head from the waiting messages. It stays stored until it is settled. */
  take(): Entry {
    const entry = this.head();
    if (entry === this.#next) {
      this.#next = undefined;
      this.#cursor++;
    } else {
      this.#returned.pop();
    }
    this.#bytes -= entry.bodySize;
    this.#moveMarks();
    this.#deliveredEnd = Math.max(this.#deliveredEnd, sequenceOf(entry) + 1);
    return entry;
  }

  /** Puts a taken entry back in its old place. */
  restore(entry: Entry): void {
    const head = this.#returned.at(-1);
    if (head && sequenceOf(head) < sequenceOf(entry)) this.#isSorted = false;
    this.#returned.push(entry);
    this.#bytes += entry.bodySize;
  }

  /** Forgets a taken entry for good. `moved` says that this commit stores its message somewhere else. */
  settle({ page, index }: Entry, moved: boolean): void {
    if (page.state === 'new') this.#pages.storage.withdraw((page.messages?.[index]?.size ?? 0) / page.copies);
    page.settle(index);
    page.hasMoved ||= moved;
    if (!moved) page.claims?.[index]?.release();
    if (page.live === 0) this.#pages.unload(page);
    if (page.state === 'new') return;
    this.#changed.add(page);
    this.#enlist();
  }

  message({ page, index }: Entry): Message {
    return this.#messageAt(page, index);
  }

  /** The waiting messages, oldest first and less the first `skip`, without taking them. Do not change the lane meanwhile. */
  *places(skip: number): Generator<Place> {
    const returned = this.#sortedReturns();
    for (let at = returned.length - 1 - skip; at >= 0; at--) {
      const { page, index } = returned[at] as Entry;
      yield this.#place(page, index);
    }
    for (let sequence = this.#cursor + Math.max(skip - returned.length, 0); sequence < this.#end; ) {
      const page = this.#current && sequence < this.#current.end ? this.#current : this.#pageAround(sequence);
      for (; sequence < page.end; sequence++) yield this.#place(page, sequence - page.first);
    }
  }

  /** How many waiting messages are older than the one with this number, which need not be waiting itself. */
  countBefore(sequence: number): number {
    const returned = this.#sortedReturns();
    const older = returned.length - 1 - returned.findLastIndex((entry) => sequenceOf(entry) >= sequence);
    return older + Math.max(Math.min(sequence, this.#end) - this.#cursor, 0);
  }

  /**
   * Gives up the messages at the head that damage has made unreadable, and returns how many. `forget` hears of those
   * that had an entry.
   * @throws UnreadableError
   */
  dropDamaged(forget: (lane: Lane, entry: Entry) => void): number {
    const { depth } = this;
    while (this.depth > 0 && orLoss(() => this.message(this.head())) instanceof DamagedError) {
      if (orLoss(() => this.head()) instanceof DamagedError) {
        this.#skipDamaged();
        continue;
      }
      const entry = this.take();
      forget(this, entry);
      this.settle(entry, false);
    }
    return depth - this.depth;
  }

  /** Drops every waiting message, in time that does not depend on how many are only on disk. */
  purge(): void {
    for (const entry of this.#returned.splice(0)) this.settle(entry, false);
    const from = Math.max(this.#cursor, this.#current?.end ?? 0);
    const unopened = this.#unstored.filter((page) => page.first >= from);
    for (const page of this.#current ? [this.#current, ...unopened] : unopened) {
      for (let index = Math.max(this.#cursor - page.first, 0); index < page.count; index++) {
        this.settle({ page, index, bodySize: 0, redelivered: false }, false);
      }
    }
    const to = unopened[0]?.first ?? this.#end;
    if (from < to) this.#discarded.push({ lane: this.#key, from, to, isWholeLane: false });
    this.#current = this.#unstored.at(-1);
    this.#next = undefined;
    this.#cursor = this.#end;
    this.#bytes = 0;
    this.#moveMarks();
  }

  /** Drops everything, taken entries too. The lane must not be used afterwards. */
  destroy(): void {
    for (const page of this.#unstored) {
      if (page.live > 0 && page.state === 'written') this.#changed.add(page);
      page.live = 0;
    }
    this.#returned = [];
    this.#cursor = this.#end;
    this.#discarded = [{ lane: this.#key, from: 0, to: this.#end, isWholeLane: true }];
    this.#moveMarks();
  }

  write(batch: Batch): void {
    this.#isEnlisted = false;
    const fresh = this.#unstored.filter((page) => page.state === 'new');
    this.#storedEnd = fresh.findLast((page) => page.live > 0)?.end ?? this.#storedEnd;
    if (this.#marksChanged && (this.#storedEnd > this.#markedEnd || this.#discarded.length > 0)) {
      batch.reclaiming.put(this.#key, (out) => {
        out.u64(Math.max(this.#cursor, this.#current?.end ?? 0));
        out.u64(this.#deliveredEnd);
      });
      this.#marksChanged = false;
      this.#markedEnd = Math.min(this.#cursor, this.#deliveredEnd);
    }
    for (const range of this.#discarded) {
      batch.reclaiming.put(recordKey(this.#key, range.from, Kind.discarded), (out) => out.u64(range.to));
    }
    for (const page of this.#changed) this.#pages.update(batch, this.#key, page);
    this.#changed.clear();
    for (const page of fresh) {
      if (page.live > 0) this.#pages.put(batch, this.#key, page);
      page.state = 'written';
    }
    if (fresh.length > 0) batch.afterFlush(() => this.#flushed(fresh.length));
    for (const range of this.#discarded.splice(0)) this.#pages.sweeper.add(range);
  }

  committed(): void {
    this.#pages.committed();
  }

  /** The oldest `count` unstored pages are on the disk. */
  #flushed(count: number): void {
    let released = false;
    for (const page of this.#unstored.splice(0, count)) {
      page.state = 'stored';
      page.claims = undefined;
      released ||= page.heldFrom < page.count;
      this.#pages.unload(page);
    }
    if (released) this.onReleased?.();
  }

  /** Moves the cursor past a message whose size is not known, or past a page that cannot be opened. */
  #skipDamaged(): void {
    const from = this.#cursor;
    const page = this.#current;
    if (page && from < page.end) {
      this.settle({ page, index: this.#cursor++ - page.first, bodySize: 0, redelivered: false }, false);
    } else {
      const storedEnd = this.#unstored[0]?.first ?? this.#end;
      const range = { start: recordKey(this.#key, from + 1, 0), end: recordKey(this.#key, storedEnd, 0), limit: 1 };
      const [next] = this.#pages.storage.keys(range);
      this.#cursor = next ? sequenceInKey(next) : Math.max(storedEnd, from + 1);
      this.#discarded.push({ lane: this.#key, from, to: this.#cursor, isWholeLane: false });
    }
    this.#moveMarks();
    if (page && this.#cursor < page.end) return;
    // The next page knows how many bytes lie before it.
    const next = this.#cursor < this.#end ? orLoss(() => this.#pageAround(this.#cursor)) : undefined;
    if (!(next instanceof DamagedError)) this.#bytes = next ? this.#endBytes - next.bytesBefore : 0;
  }

  #pageAt(first: number): Page {
    const isStored = first < (this.#unstored[0]?.first ?? Infinity);
    if (isStored) return this.#pages.open(this.#key, first, true);
    return this.#unstored.findLast((page) => page.first === first) as Page;
  }

  #pageAround(sequence: number): Page {
    const unstored = this.#unstored.findLast((page) => page.first <= sequence);
    if (unstored) return unstored;
    const start = recordKey(this.#key, sequence, Kind.settled);
    const [key = start] = this.#pages.storage.keys({ start, end: this.#key, limit: 1, reverse: true });
    const page = this.#pages.open(this.#key, sequenceInKey(key), false);
    if (sequence >= page.end) throw new DamagedError('a page of messages is missing');
    return page;
  }

  #place(page: Page, index: number): Place {
    const read = (): Message => this.#messageAt(page, index);
    return { level: this.level, sequence: page.first + index, arrivedAt: page.createdAt, read };
  }

  #messageAt(page: Page, index: number): Message {
    if (!page.messages) this.#pages.load(this.#key, page);
    const message = page.messages?.[index];
    if (!message) throw new DamagedError('a message is missing from its page');
    return message;
  }

  #sortedReturns(): Entry[] {
    if (!this.#isSorted) this.#returned.sort((a, b) => sequenceOf(b) - sequenceOf(a));
    this.#isSorted = true;
    return this.#returned;
  }

  #moveMarks(): void {
    this.#marksChanged = true;
    this.#enlist();
  }

  #enlist(): void {
    if (!this.#isEnlisted) this.#pages.storage.enlistProgress(this);
    this.#isEnlisted = true;
  }
}

/** Whether a message that goes to `copies` queues is kept in a blob that they share, rather than in each one's page. */
export function isStoredOnce(size: number, copies: number): boolean {
  return size >= MIN_SHARED_BYTES && size * copies > MAX_PAGE_BYTES / 2;
}

export function isHeld({ page, index }: Entry): boolean {
  return page.state !== 'stored' && index >= page.heldFrom;
}

export function sequenceOf(entry: Entry): number {
  return entry.page.first + entry.index;
}
