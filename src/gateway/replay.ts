import { crc32 } from 'node:zlib';
import type { Position } from '../broker/backlog/lane.js';
import type { Broker } from '../broker/broker.js';
import { type Delivery, requeue } from '../broker/delivery.js';
import type { Queue } from '../broker/queue.js';
import { decodeRecord, ruleOf, type SetAsideRecord } from '../broker/set-aside-record.js';
import { REJECTED_QUEUE, UNROUTED_QUEUE } from '../broker/specs.js';
import type { Message } from '../message/message.js';
import { costOf } from '../monitor/scheduler.js';
import { OUTBOX_PREFIX } from '../upstream/local-part.js';
import { awaitDrain } from './await-drain.js';
import { type ReplayParts, resume } from './resume.js';
import { groupOf } from './set-aside-groups.js';

/** Taking a record apart and storing it again costs about as much as so many publishes. */
const COST = 4;

/** A command or a message for the upstream fails some time after it is in its queue. So many are watched at once. */
const MAX_WATCHED = 10_000;
/** The watch ends when a queue has settled nothing for this long. */
const MAX_STALL_MS = 2000;

const MAX_REASONS = 20;

export interface ReplayOptions {
  readonly queue: 'rejected' | 'unrouted';
  /** Tries at most this many, oldest first. */
  readonly limit?: number | undefined;
  /** Only those whose `causeway-rule` this is. */
  readonly rule?: string | undefined;
  /** Only those of the group with this id. */
  readonly group?: string | undefined;
  /** Only this one. A replay renumbers what it leaves, so a position never comes to name another message. */
  readonly position?: Position | undefined;
  readonly includeExpired?: boolean | undefined;
  /** Deletes the chosen messages instead, expired or not. */
  readonly discard?: boolean | undefined;
}

/** A caller may read it while the replay runs. */
export class ReplayProgress {
  /** How many messages the queue held at the start, and how many of them have been looked at. */
  total = 0;
  seen = 0;
  replayed = 0;
  discarded = 0;
  /** They are set aside still, or again. */
  failed = 0;
  /** They stay, and were not tried. */
  expired = 0;
  /** The first few causes of failure, and where those messages are now. */
  readonly failures: { readonly reason: string; readonly queue: string; count: number }[] = [];

  fail(reason: string, queue: string): void {
    this.failed++;
    const known = this.failures.find((failure) => failure.reason === reason && failure.queue === queue);
    if (known) known.count++;
    else if (this.failures.length < MAX_REASONS) this.failures.push({ reason, queue, count: 1 });
  }
}

export function setAsideQueue({ router }: Broker, which: ReplayOptions['queue']): Queue {
  return router.queue(which === 'rejected' ? REJECTED_QUEUE : UNROUTED_QUEUE);
}

/**
 * Puts what is in the queue now through again. Each message leaves it in the commit that stores it elsewhere. What
 * stays goes to the back, and then so does all the rest, so that the queue keeps its order.
 * @throws if the disk is full.
 */
export async function replay(
  parts: ReplayParts,
  options: ReplayOptions,
  progress = new ReplayProgress(),
): Promise<ReplayProgress> {
  const { storage, monitor, setAside } = parts.broker;
  const run = new Replay(parts, options, progress);
  setAside.listeners.add(run.onFailure);
  try {
    for (let isDone = false; !isDone; ) {
      isDone = await monitor.scheduler.run('move', run.steps());
      if (!(await new Promise((resolve) => storage.whenDurable(resolve)))) throw diskFull(progress);
      await run.awaitOutcomes();
    }
  } finally {
    setAside.listeners.delete(run.onFailure);
  }
  return progress;
}

function diskFull({ replayed }: ReplayProgress): Error {
  return new Error(`the replay stopped after ${replayed} messages: the store cannot be written`);
}

class Replay {
  readonly #parts: ReplayParts;
  readonly #options: ReplayOptions;
  readonly #progress: ReplayProgress;
  readonly #queue: Queue;
  /** The sequence number after the last message that was there at the start. */
  readonly #end: number;
  /** The records that count as replayed and may yet fail, by the digests of their messages, and the queues of those. */
  readonly #watched = new Map<number, { hasFailed: boolean }[]>();
  readonly #watchedQueues = new Set<Queue>();
  #chosen = 0;
  /** A message has gone to the back of the queue, so all the rest must follow it to keep the order. */
  #isRotating = false;
  /** Set while a step runs: the first failure that it caused. */
  #step: { failure?: [reason: string, queue: string] } | undefined;

  constructor(parts: ReplayParts, options: ReplayOptions, progress: ReplayProgress) {
    this.#parts = parts;
    this.#options = options;
    this.#progress = progress;
    this.#queue = setAsideQueue(parts.broker, options.queue);
    progress.total = this.#queue.depth;
    this.#end = this.#queue.backlog.lanes[0]?.end ?? 0;
  }

  readonly onFailure = ({ reason, message }: SetAsideRecord, queue: string): void => {
    if (this.#step) {
      this.#step.failure ??= [reason, queue];
      return;
    }
    const watched = this.#watched.get(digestOf(message))?.pop();
    if (!watched || watched.hasFailed) return;
    watched.hasFailed = true;
    this.#progress.replayed--;
    this.#progress.fail(reason, queue);
  };

  /** Returns `false` if it has more to do after `awaitOutcomes`. */
  *steps(): Generator<number, boolean> {
    const { limit = Infinity, position, discard } = this.#options;
    const queue = this.#queue;
    while (this.#watched.size < MAX_WATCHED) {
      const isChoosing = this.#chosen < (position ? 1 : limit);
      if (queue.depth === 0 || queue.isDamaged || !(isChoosing || this.#isRotating)) return true;
      if (!discard && this.#parts.broker.storage.pressure === 'full') throw diskFull(this.#progress);
      // There is none while expired messages are ahead of it, or until it is stored.
      const delivery = queue.get();
      if (!delivery) return false;
      if (delivery.position.sequence >= this.#end) {
        requeue([delivery]);
        return true;
      }
      yield COST * costOf(this.#take(delivery, isChoosing));
    }
    return false;
  }

  /** Waits until the watched queues have settled all that they hold now, or have stopped settling. */
  async awaitOutcomes(): Promise<void> {
    const { clock } = this.#parts.broker.monitor;
    const waits = [...this.#watchedQueues].map((queue) => {
      const target = queue.settled + queue.depth + queue.unacked;
      return awaitDrain(clock, () => (queue.isDeleted ? 0 : target - queue.settled), MAX_STALL_MS);
    });
    await Promise.all(waits);
    this.#watched.clear();
    this.#watchedQueues.clear();
  }

  /** Returns the size of the message. */
  #take(delivery: Delivery, isChoosing: boolean): number {
    const record = decodeRecord(delivery.stored, delivery.arrivedAt);
    const staying = isChoosing && this.#isChosen(record, delivery.position) ? this.#handle(record) : record;
    this.#progress.seen++;
    this.#isRotating ||= staying !== undefined;
    if (!staying && this.#options.discard) delivery.ack();
    else delivery.moved();
    // Only now, or a queue at its bound would count the message twice, and drop another.
    if (staying) this.#parts.broker.setAside.putBack(this.#queue.name, staying);
    return record.message.size;
  }

  #isChosen(record: SetAsideRecord, { sequence }: Position): boolean {
    const { rule, group, position } = this.#options;
    return (
      (rule === undefined || ruleOf(record) === rule) &&
      (group === undefined || groupOf(record).id === group) &&
      (position === undefined || position.sequence === sequence)
    );
  }

  /** Returns the record as it is to stay, if it is. */
  #handle(record: SetAsideRecord): SetAsideRecord | undefined {
    const progress = this.#progress;
    const { discard, includeExpired } = this.#options;
    if (!discard && !includeExpired && record.expiresAt <= this.#parts.broker.monitor.clock.now()) {
      progress.expired++;
      return record;
    }
    this.#chosen++;
    if (!discard) return this.#resume(record);
    progress.discarded++;
    return undefined;
  }

  #resume(record: SetAsideRecord): SetAsideRecord | undefined {
    const { broker } = this.#parts;
    const passing: [Queue, Message][] = [];
    this.#step = {};
    broker.onEnqueue = (queues, message) => {
      for (const queue of queues) if (isForwarding(queue)) passing.push([queue, message]);
    };
    const result = resume(this.#parts, record);
    const { failure } = this.#step;
    this.#step = broker.onEnqueue = undefined;
    if (result !== undefined) {
      this.#progress.fail(result, this.#queue.name);
      return { ...record, reason: result };
    }
    if (failure) {
      this.#progress.fail(...failure);
      this.#isRotating = true;
      return undefined;
    }
    this.#progress.replayed++;
    const watched = { hasFailed: false };
    for (const [queue, message] of passing) {
      const digest = digestOf(message);
      const alike = this.#watched.get(digest) ?? [];
      if (alike.at(-1) !== watched) alike.push(watched);
      this.#watched.set(digest, alike);
      this.#watchedQueues.add(queue);
    }
    return undefined;
  }
}

/** Whether the gateway itself consumes the queue, so that a message in it can still fail. */
function isForwarding({ spec }: Queue): boolean {
  return spec.isDownlink || spec.isProxy || spec.name.startsWith(OUTBOX_PREFIX);
}

/** Recognizes a message when it is set aside again, after it has been through a queue. */
function digestOf({ routingKey, properties, body }: Message): number {
  return crc32(body, crc32(`${routingKey}\n${properties.messageId}`));
}
