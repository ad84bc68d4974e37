import type { Message } from '../message/message.js';
import type { Tally } from './delivery.js';
import { Ledger } from './ledger.js';
import type { Queue, QueueHost } from './queue.js';
import { decodeRecord, encodeRecord, type SetAsideRecord, shareOf } from './set-aside-record.js';
import { MAX_UNROUTED_BYTES, REJECTED_QUEUE, UNROUTED_QUEUE } from './specs.js';

/** One client, session, queue or exchange may fill only its share of `causeway.rejected`: one part in this many. */
const SHARES = 10;

export interface KeepOptions {
  /** No consumer gets it before it is stored. */
  readonly held?: boolean;
  /** Nothing asked for it, so it goes to `causeway.unrouted`. */
  readonly isUnrouted?: boolean;
  /** It was promised to no one, or its sender cannot be held back: past its share, it counts as unrouted. */
  readonly mayOverflow?: boolean;
}

/**
 * The one way to keep a message that cannot go where it was going. `causeway.rejected` never discards: whoever can
 * hold a sender back asks `hasRoomFor` first. `causeway.unrouted` keeps the newest.
 */
export class SetAside {
  /** Called with each message that is set aside. */
  readonly listeners = new Set<(record: SetAsideRecord, queue: string) => void>();
  readonly #host: QueueHost;
  readonly #queue: (name: string) => Queue;
  readonly #rejected: Ledger;
  readonly #unrouted: Ledger;

  constructor(host: QueueHost, queue: (name: string) => Queue) {
    this.#host = host;
    this.#queue = queue;
    this.#rejected = new Ledger(host.storage, 'ledger.rejected');
    this.#unrouted = new Ledger(host.storage, 'ledger.unrouted');
  }

  /** The bytes in `causeway.rejected`. The ledger does not count what a store of format 1 held. */
  get bytes(): number {
    return Math.max(this.#rejected.total, this.#queue(REJECTED_QUEUE).backlog.bytes);
  }

  get maxBytes(): number {
    const { monitor, storage } = this.#host;
    const { rejectedBytes } = monitor.limits;
    return rejectedBytes === Infinity ? Math.floor(storage.diskBytes / 4) : rejectedBytes;
  }

  get maxShareBytes(): number {
    return Math.ceil(this.maxBytes / SHARES);
  }

  /** Whether any share can be full. It is a cheap test to make before `hasRoomFor`. */
  get isTight(): boolean {
    return this.bytes >= this.maxShareBytes;
  }

  /** The shares that are used up, such as `client fridge-1` or `queue alarms`. */
  get fullShares(): string[] {
    return this.#rejected.above(this.maxShareBytes).map(([share]) => share);
  }

  /** `share` is from `shareOf` or `shareName`. A refusal is counted. */
  hasRoomFor(share: string): boolean {
    const { bytes, maxBytes, maxShareBytes } = this;
    const held = this.#rejected.of(share);
    if (held >= maxShareBytes) this.#host.monitor.limitReached('rejectedBytes', share, held, maxShareBytes);
    else if (bytes >= maxBytes) this.#host.monitor.limitReached('rejectedBytes', share, bytes, maxBytes);
    else return true;
    return false;
  }

  /** Returns the name of the queue that it went to. */
  keep(record: SetAsideRecord, { held = false, isUnrouted = false, mayOverflow = false }: KeepOptions = {}): string {
    const name = isUnrouted || (mayOverflow && !this.hasRoomFor(shareOf(record))) ? UNROUTED_QUEUE : REJECTED_QUEUE;
    this.putBack(name, { keptAt: this.#host.monitor.clock.wall(), ...record }, held);
    for (const listener of this.listeners) listener(record, name);
    return name;
  }

  /** Stores a record without telling the listeners, as when a replay returns one to the queue that it came from. */
  putBack(name: string, record: SetAsideRecord, held = false): void {
    const queue = this.#queue(name);
    const message = encodeRecord(record);
    if (name === REJECTED_QUEUE) this.#rejected.add(message.size, shareOf(record));
    else this.#unrouted.add(message.size);
    queue.enqueue(message, 1, held);
    const maxBytes = Math.min(MAX_UNROUTED_BYTES, this.#host.storage.diskBytes / 16);
    while (this.#unrouted.total > maxBytes && queue.name === UNROUTED_QUEUE && queue.dropOldest());
  }

  /** Lets either of the two queues update its ledger as messages leave. */
  tallyFor(name: string): Tally | undefined {
    if (name !== REJECTED_QUEUE && name !== UNROUTED_QUEUE) return undefined;
    const ledger = name === REJECTED_QUEUE ? this.#rejected : this.#unrouted;
    const shareIn = (stored: Message): string | undefined =>
      name === REJECTED_QUEUE ? shareOf(decodeRecord(stored, 0)) : undefined;
    return { remove: (stored) => ledger.add(-stored.size, shareIn(stored)), clear: () => ledger.clear() };
  }
}
