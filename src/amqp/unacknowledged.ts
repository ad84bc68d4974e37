import type { Delivery, Return } from '../broker/delivery.js';
import type { Queue } from '../broker/queue.js';
import { Refusal } from '../broker/refusal.js';

export type Outcome = 'ack' | 'moved' | 'reject' | Return;

/** A consumer of a queue, as its channel sees it. */
export interface ChannelConsumer {
  /** Unique in this run of the gateway. */
  readonly id: number;
  readonly tag: string;
  readonly queue: Queue;
  readonly noAck: boolean;
  /** 0 is no limit. */
  readonly prefetch: number;
  /** Its own `x-consumer-timeout`, which takes the place of its queue's. */
  readonly timeoutMs: number | undefined;
  resume(): void;
  settled(): void;
}

/** A delivery that the client has yet to settle. */
export interface Sent {
  readonly tag: number;
  readonly delivery: Delivery;
  /** Whose prefetch it counts against. A `basic.get` has no one. */
  readonly consumer: ChannelConsumer | undefined;
  readonly sentAt: number;
}

/** So few gaps are not worth closing. */
const MIN_GAPS = 1024;

/**
 * A channel's open deliveries, in order of their tags. A `Map` would be simpler, but with so many short-lived
 * entries its discarded tables keep settled deliveries alive, which costs a tenth of the throughput in collections.
 */
export class Unacknowledged {
  /** Ascending. A delivery that was taken leaves its tag here, and a gap in `#sent`. */
  #tags: number[] = [];
  #sent: (Sent | undefined)[] = [];
  /** There are only gaps before this index. */
  #first = 0;
  #gaps = 0;

  /** Oldest first. */
  get all(): Sent[] {
    return this.#sent.filter((sent) => sent !== undefined);
  }

  add(sent: Sent): void {
    this.#tags.push(sent.tag);
    this.#sent.push(sent);
  }

  /**
   * Removes one delivery, or with `multiple` all up to it, oldest first. Tag 0 then means all.
   * @throws Refusal
   */
  take(tag: number, multiple: boolean): Sent[] {
    const last = multiple && tag === 0 ? this.#sent.length - 1 : this.#indexOf(tag);
    const taken: Sent[] = [];
    for (let index = multiple ? this.#first : last; index <= last; index++) {
      const sent = this.#sent[index];
      if (sent) taken.push(sent);
      this.#sent[index] = undefined;
    }
    if (multiple || last === this.#first) this.#first = last + 1;
    this.#gaps += taken.length;
    if (this.#gaps > MIN_GAPS && this.#gaps * 2 > this.#sent.length) this.restore([]);
    return taken;
  }

  /** Undoes `take`, and closes the gaps. */
  restore(taken: readonly Sent[]): void {
    const open = this.all.concat(taken);
    if (taken.length > 0) open.sort((a, b) => a.tag - b.tag);
    this.#sent = open;
    this.#tags = open.map(({ tag }) => tag);
    this.#first = this.#gaps = 0;
  }

  #indexOf(tag: number): number {
    let low = this.#first;
    for (let high = this.#tags.length; low < high && this.#tags[low] !== tag; ) {
      const middle = (low + high) >>> 1;
      if ((this.#tags[middle] as number) < tag) low = middle + 1;
      else high = middle;
    }
    if (this.#sent[low]?.tag === tag) return low;
    throw new Refusal('PRECONDITION_FAILED', `unknown delivery tag ${tag}`);
  }
}
