import type { Message } from '../message/message.js';
import { type Entry, type Lane, type Position, sequenceOf } from './backlog/lane.js';
import type { QueueOptions } from './queue-options.js';
import { type Destination, withoutRecord } from './set-aside-record.js';

/** Why a message left a queue unread, in the words of `x-death`. */
export type DeathReason = 'rejected' | 'expired' | 'maxlen' | 'delivery_limit';

/** Why a message died, in its queue or after leaving it. */
export interface Death {
  readonly reason: DeathReason;
  /** Becomes its `causeway-reason` header. */
  readonly detail?: string | undefined;
  /** When its time to live ends, or `Infinity`. */
  readonly expiresAt: number;
  /** The session or group that a command did not reach. Without it, a replay puts the message back in its queue. */
  readonly missedBy?: Destination | undefined;
}

/** How a consumer gave a message back, in the words of `x-delayed-retry-type`. */
export type Return = 'failed' | 'returned';

/** Is told of the set-aside messages that leave a queue, to keep count of their bytes. */
export interface Tally {
  remove(stored: Message): void;
  clear(): void;
}

/** The queue that a delivery is from. */
export interface Source {
  readonly name: string;
  readonly options: QueueOptions;
  readonly isDeleted: boolean;
  readonly passesDeadOn: boolean;
  readonly tally: Tally | undefined;
  settle(delivery: Delivery, outcome: 'acked' | 'moved' | Death): void;
  restore(deliveries: readonly Delivery[], how: Return | undefined): void;
  returnsOf(delivery: Delivery): number;
}

/** A message that is out with a consumer. Exactly one of `ack`, `moved`, `reject` and `requeue` must follow. */
export class Delivery {
  constructor(
    readonly queue: Source,
    readonly lane: Lane,
    readonly entry: Entry,
  ) {}

  /**
   * Read it during `deliver`, when it is in memory. Later it may cost a read from the store, and it is gone once
   * the delivery is settled or the queue deleted.
   */
  get message(): Message {
    return this.queue.tally ? withoutRecord(this.stored) : this.stored;
  }

  /** Like `message`, with the record of one that was set aside. */
  get stored(): Message {
    return this.lane.message(this.entry);
  }

  get position(): Position {
    return { level: this.lane.level, sequence: sequenceOf(this.entry) };
  }

  get redelivered(): boolean {
    return this.entry.redelivered;
  }

  /** How often consumers have given it back, where its queue counts that. */
  get returns(): number {
    return this.entry.redelivered ? this.queue.returnsOf(this) : 0;
  }

  /** When it entered the queue, or up to one commit earlier. */
  get arrivedAt(): number {
    return this.entry.page.createdAt;
  }

  /** When its time to live ends, or `Infinity`. */
  get expiresAt(): number {
    return this.entry.page.expiresAt(this.entry.index);
  }

  ack(): void {
    this.queue.settle(this, 'acked');
  }

  /** Like `ack`, where the same synchronous run of code stored the message somewhere else: both commit together. */
  moved(): void {
    this.queue.settle(this, 'moved');
  }

  /** Dead-letters it: see `Death`. */
  reject(reason: DeathReason = 'rejected', detail?: string, missedBy?: Destination): void {
    this.queue.settle(this, { reason, detail, missedBy, expiresAt: this.expiresAt });
  }
}

/**
 * Puts deliveries back in their old places, all of them before any is delivered again. Without `how`, the cause is the
 * gateway's own, such as a lost link, and it neither counts towards a delivery limit nor starts a retry delay.
 */
export function requeue(deliveries: Iterable<Delivery>, how?: Return): void {
  const byQueue = new Map<Source, Delivery[]>();
  for (const delivery of deliveries) {
    const group = byQueue.get(delivery.queue) ?? [];
    group.push(delivery);
    byQueue.set(delivery.queue, group);
  }
  for (const [queue, group] of byQueue) queue.restore(group, how);
}
