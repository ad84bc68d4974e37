import type { Message } from '../message/message.js';
import type { Monitor } from '../monitor/monitor.js';
import type { Backlog } from './backlog/backlog.js';
import type { Lane } from './backlog/lane.js';
import { isLoss, unlessDamaged } from './backlog/unless-damaged.js';
import { type Death, type DeathReason, Delivery, type Source } from './delivery.js';
import type { Reaper } from './reaper.js';
import type { Retries } from './retries.js';
import { DamagedError } from './storage.js';

/** The part of `Queue` that removals need. */
interface Queue extends Source {
  readonly backlog: Backlog;
  readonly retries: Retries | undefined;
  readonly counts: Record<'rejected' | 'expired' | 'maxlen' | 'damaged', number>;
  readonly unacked: number;
  isDamaged: boolean;
  remove(delivery: Delivery, isMoved: boolean): void;
  putBack(delivery: Delivery): void;
}

/** Takes messages out of a queue that no consumer has acknowledged: those that die, and those lost to damage. */
export class Removals {
  readonly #queue: Queue;
  readonly #monitor: Monitor;
  readonly #deadLetter: (message: Message, death: Death) => void;
  /** Over their delivery limit, and waiting for `rejectOverLimit`. They count as unacknowledged until then. */
  #overLimit: Delivery[] = [];

  constructor(queue: Queue, monitor: Monitor, deadLetter: (message: Message, death: Death) => void) {
    this.#queue = queue;
    this.#monitor = monitor;
    this.#deadLetter = deadLetter;
  }

  /** @throws DamagedError, with the message still in its place. */
  removeHead(lane: Lane, reason: DeathReason): void {
    const queue = this.#queue;
    if (queue.passesDeadOn) lane.message(lane.head());
    const delivery = new Delivery(queue, lane, queue.backlog.take(lane));
    this.#remove(delivery, { reason, expiresAt: delivery.expiresAt });
  }

  /** A message that was out with a consumer may have to be read from the store again, which may find damage. */
  removeDelivered(delivery: Delivery, death: Death): void {
    try {
      if (this.#isPassedOn(death)) delivery.lane.message(delivery.entry);
    } catch (error) {
      if (isLoss(error)) {
        this.#queue.remove(delivery, false);
        this.countLost(1);
      } else {
        this.#queue.putBack(delivery);
        this.handleDamage(error);
      }
      return;
    }
    this.#remove(delivery, death);
  }

  addOverLimit(delivery: Delivery): void {
    this.#overLimit.push(delivery);
  }

  /** Rejects as many as the reaper admits. It calls the queue back for the rest. */
  rejectOverLimit(reaper: Reaper): void {
    const waiting = this.#overLimit.splice(0);
    for (const [index, delivery] of waiting.entries()) {
      if (!reaper.admitDeadLetter(delivery.entry, index)) {
        this.#overLimit = waiting.slice(index).concat(this.#overLimit);
        return;
      }
      const { name, options } = this.#queue;
      const detail = `queue ${name} delivered it ${options.deliveryLimit + 1} times, which is over its delivery limit`;
      delivery.reject('delivery_limit', options.deadLetterExchange === undefined ? detail : undefined);
    }
  }

  /** Drops the messages that damage has cost. If it cannot tell which they are, it stops the queue. */
  handleDamage(error: unknown): void {
    if (!(error instanceof DamagedError)) throw error;
    const queue = this.#queue;
    const { backlog } = queue;
    const { depth } = backlog;
    if (isLoss(error)) unlessDamaged(() => backlog.dropDamaged((lane, entry) => queue.retries?.forget(lane, entry)));
    this.countLost(depth - backlog.depth);
    if (backlog.depth < depth) return;
    queue.isDamaged = true;
    const problem = 'a queue is damaged and has stopped delivering: restore a backup, run causeway repair, or purge it';
    this.#monitor.log('error', problem, { queue: queue.name, cause: error.message });
  }

  countLost(messages: number): void {
    if (messages === 0) return;
    const { name, counts, backlog, unacked, tally } = this.#queue;
    counts.damaged += messages;
    if (backlog.depth + unacked === 0) tally?.clear();
    this.#monitor.log('error', 'messages are lost to damage in the store', { queue: name, messages });
  }

  /** A message over its delivery limit is set aside even where the queue drops its other dead messages. */
  #isPassedOn({ reason }: Death): boolean {
    return this.#queue.passesDeadOn || reason === 'delivery_limit';
  }

  #remove(delivery: Delivery, death: Death): void {
    const isPassedOn = this.#isPassedOn(death);
    const message = isPassedOn ? delivery.message : undefined;
    this.#queue.counts[death.reason === 'delivery_limit' ? 'rejected' : death.reason]++;
    this.#queue.remove(delivery, isPassedOn);
    if (message) this.#deadLetter(message, death);
  }
}
