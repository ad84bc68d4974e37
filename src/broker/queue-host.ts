import type { Message } from '../message/message.js';
import type { Monitor } from '../monitor/monitor.js';
import type { Death, Tally } from './delivery.js';
import type { Storage } from './storage.js';

/** What a queue needs from the broker around it. */
export interface QueueHost<Queue> {
  readonly monitor: Monitor;
  readonly storage: Storage;
  deadLetter(queue: Queue, message: Message, death: Death): void;
  tallyFor(queue: string): Tally | undefined;
  /** The queue is auto-delete and its last consumer has gone, or its `x-expires` has run out. */
  abandoned(queue: Queue): void;
}
