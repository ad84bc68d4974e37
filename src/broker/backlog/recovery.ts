import { ByteReader } from '../../message/byte-reader.js';
import { DamagedError, KeySpace, type Storage } from '../storage.js';
import { type Entry, Lane, type LaneState } from './lane.js';
import { Kind, kindOf, LANE_KEY_BYTES, MAX_SEQUENCE, queueIdOf, recordKey, sequenceOf } from './lane-keys.js';
import { Page } from './page.js';
import type { PageStore } from './page-store.js';
import { orLoss } from './unless-damaged.js';

/** Opens every lane in the store, by queue id. The work grows with what was unacknowledged, not with the backlog. */
export function recoverLanes(pages: PageStore): Map<number, Lane[]> {
  const lanes = new Map<number, Lane[]>();
  const end = Buffer.of(KeySpace.lane + 1);
  for (let start: Buffer = Buffer.of(KeySpace.lane); ; ) {
    const key = firstKey(pages.storage, start, end)?.subarray(0, LANE_KEY_BYTES);
    if (!key) return lanes;
    const id = queueIdOf(key);
    lanes.set(id, [...(lanes.get(id) ?? []), new Lane(pages, key, readState(pages, key))]);
    start = endOf(key);
  }
}

function readState(pages: PageStore, lane: Buffer): LaneState {
  const { storage } = pages;
  const stored = orLoss(() => storage.get(lane) ?? Buffer.alloc(16));
  // Without its marks, every page may have gaps.
  const marks = stored instanceof DamagedError ? undefined : new ByteReader(stored);
  const opened = marks?.u64() ?? Infinity;
  let cursor = marks ? opened : 0;
  // Deliveries do not wait for a commit, so after a crash any message may have been one.
  const delivered = storage.recovered || !marks ? Infinity : marks.u64();
  const returned: Entry[] = [];
  let lost = 0;

  let key = firstKey(storage, recordKey(lane, 0, 0), endOf(lane));
  while (key && (sequenceOf(key) < Math.max(opened, cursor) || kindOf(key) === Kind.discarded)) {
    const from = sequenceOf(key);
    let to = from + 1;
    if (kindOf(key) === Kind.discarded) {
      const value = orLoss(() => storage.get(recordKey(lane, from, Kind.discarded)));
      if (value instanceof Buffer) to = Math.max(to, new ByteReader(value).u64());
      pages.sweeper.add({ lane, from, to, isWholeLane: false });
    } else if (kindOf(key) !== Kind.settled) {
      const page = orLoss(() => pages.open(lane, from, true));
      if (page instanceof DamagedError) {
        lost += Page.countIn(page);
        pages.sweeper.add({ lane, from, to, isWholeLane: false });
      } else {
        returned.push(...unsettledEntries(pages, lane, page, delivered));
        cursor = Math.max(cursor, page.end);
      }
    }
    cursor = Math.max(cursor, to);
    key = firstKey(storage, recordKey(lane, to, 0), endOf(lane));
  }
  const untouched = key ? measure(pages, lane, key) : { end: cursor, cursorBytes: 0, endBytes: 0 };
  return { ...untouched, returned, cursor, lost, deliveredEnd: Math.min(delivered, untouched.end) };
}

/** The extent of the pages from `first` on. A damaged one at either end is left for its turn, and counts no bytes. */
function measure(pages: PageStore, lane: Buffer, first: Buffer): Pick<LaneState, 'end' | 'cursorBytes' | 'endBytes'> {
  const { storage } = pages;
  const open = (key: Buffer): Page | DamagedError => orLoss(() => pages.open(lane, sequenceOf(key), false));
  const next = (key: Buffer): Buffer | undefined =>
    firstKey(storage, recordKey(lane, sequenceOf(key) + 1, 0), endOf(lane));
  const previous = (key: Buffer): Buffer | undefined => {
    const range = { start: recordKey(lane, sequenceOf(key), 0), end: recordKey(lane, sequenceOf(first), 0) };
    const [found] = storage
      .keys({ ...range, limit: 2, reverse: true })
      .filter((at) => sequenceOf(at) < sequenceOf(key));
    return found;
  };
  const readable = (start: Buffer, step: typeof next): Page | undefined => {
    for (let key: Buffer | undefined = start; key; key = step(key)) {
      const page = open(key);
      if (page instanceof Page) return page;
    }
    return undefined;
  };
  const lastKey = previous(endOf(lane)) ?? first;
  const last = open(lastKey);
  const [oldest, newest] = [readable(first, next), readable(lastKey, previous)];
  return {
    end: last instanceof Page ? last.end : sequenceOf(lastKey) + Page.countIn(last),
    cursorBytes: oldest?.bytesBefore ?? 0,
    endBytes: newest ? newest.bytesBefore + newest.bodyBytes : 0,
  };
}

function unsettledEntries(pages: PageStore, lane: Buffer, page: Page, deliveredEnd: number): Entry[] {
  const { first } = page;
  if (page.isPointer) return [{ page, index: 0, bodySize: page.bodyBytes, redelivered: first < deliveredEnd }];
  const record = orLoss(() => pages.storage.get(recordKey(lane, first, Kind.settled)));
  // Without it, the page's messages are delivered again.
  const bits = record instanceof Buffer ? record : undefined;
  page.hasSettledRecord = record !== undefined;
  const entries: Entry[] = [];
  for (const [index, message] of (page.messages ?? []).entries()) {
    if (!message || (bits?.[index >> 3] ?? 0) & (1 << (index & 7))) page.settle(index);
    else entries.push({ page, index, bodySize: message.bodySize, redelivered: first + index < deliveredEnd });
  }
  pages.unload(page);
  return entries;
}

function firstKey(storage: Storage, start: Buffer, end: Buffer): Buffer | undefined {
  return storage.keys({ start, end, limit: 1 })[0];
}

function endOf(lane: Buffer): Buffer {
  return recordKey(lane, MAX_SEQUENCE, 0);
}
