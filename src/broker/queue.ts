import type { Message } from '../message/message.js';
import type { Cancel } from '../monitor/clock.js';
import type { Monitor } from '../monitor/monitor.js';
import type { Backlog } from './backlog/backlog.js';
import { isHeld, type Lane } from './backlog/lane.js';
import { unlessDamaged } from './backlog/unless-damaged.js';
import { type Consumer, ConsumerSet } from './consumers.js';
import { type Death, Delivery, type Return, type Tally } from './delivery.js';
import type { Destination } from './exchanges/exchange.js';
import { type QueueOptions, queueOptions, retryDelayMs } from './queue-options.js';
import { Reaper } from './reaper.js';
import { describe, Refusal } from './refusal.js';
import { Removals } from './removals.js';
import { Retries } from './retries.js';
import { type DeclaredQueue, REJECTED_QUEUE } from './specs.js';
import type { Storage } from './storage.js';

/** On its way to the upstream, a message with a time to live of 0 gets this long, since a channel may have to open. */
const MIN_FORWARD_TTL_MS = 1000;

/** What a queue needs from the broker around it. */
export interface QueueHost {
  readonly monitor: Monitor;
  readonly storage: Storage;
  deadLetter(queue: Queue, message: Message, death: Death): void;
  tallyFor(queue: string): Tally | undefined;
  /** The queue is auto-delete and its last consumer has gone, or its `x-expires` has run out. */
  abandoned(queue: Queue): void;
}

/**
 * Takes messages in and hands them to consumers. `Backlog` stores them, `Reaper` decides when a waiting one must go,
 * `Retries` delays those that come back, and `Removals` deals with those that leave unacknowledged.
 */
export class Queue implements Destination {
  readonly name: string;
  readonly counts = {
    published: 0,
    delivered: 0,
    acked: 0,
    refused: 0,
    rejected: 0,
    expired: 0,
    maxlen: 0,
    purged: 0,
    damaged: 0,
  };
  visit = 0;
  named = 0;
  spec: DeclaredQueue;
  options: QueueOptions;
  /** Messages out with consumers. */
  unacked = 0;
  isDeleted = false;
  /** The store's index does not lead to its next message. It delivers nothing until it is purged. */
  isDamaged = false;
  /** Lets a consumer have the queue refuse a message that it could neither deliver nor find room to set aside. */
  refuses: ((message: Message) => boolean) | undefined;
  /** Set for `causeway.rejected` and `causeway.unrouted`. */
  readonly tally: Tally | undefined;
  /** Unset until a message comes back that has to be counted. */
  retries: Retries | undefined;
  readonly #host: QueueHost;
  readonly #consumers = new ConsumerSet();
  readonly #reaper: Reaper;
  readonly #removals: Removals;
  #isDispatching = false;
  #cancelExpiry: Cancel | undefined;

  constructor(
    host: QueueHost,
    spec: DeclaredQueue,
    readonly backlog: Backlog,
    /** The connection that an exclusive queue belongs to. */
    public owner: object | undefined,
  ) {
    this.name = spec.name;
    this.spec = spec;
    this.options = queueOptions(spec);
    this.#host = host;
    this.tally = host.tallyFor(spec.name);
    this.#removals = new Removals(this, host.monitor, (message, death) => host.deadLetter(this, message, death));
    this.#reaper = new Reaper(
      this,
      host.monitor,
      (lane, reason) => this.#removals.removeHead(lane, reason),
      () => this.#onReaperDue(),
    );
    this.#reaper.hasDeadlines = backlog.depth > 0;
    backlog.onReleased = () => this.#dispatchReleased();
    this.#removals.countLost(backlog.lanes.reduce((sum, lane) => sum + lane.lostAtStart, 0));
    const retries = backlog.lanes.length > 0 ? this.#newRetries() : undefined;
    if (retries?.recover()) this.retries = retries;
    this.#reaper.wakeAt(0);
    this.restartExpiry();
  }

  /** Messages waiting for a consumer. */
  get depth(): number {
    return this.backlog.depth;
  }

  /** Requeued messages that wait out their retry delay. They are not in `depth`. */
  get delayed(): number {
    return this.retries?.delayed ?? 0;
  }

  /** Each delayed message takes memory, so beyond a limit only those that are due again are delivered. */
  get hasTooManyDelayed(): boolean {
    return this.retries !== undefined && this.retries.delayed >= this.#host.monitor.limits.unacknowledged;
  }

  get consumerCount(): number {
    return this.#consumers.all.size;
  }

  /** What dies in it is dead-lettered or set aside, rather than dropped. */
  get passesDeadOn(): boolean {
    return this.options.deadLetterExchange !== undefined || this.spec.isDownlink === true;
  }

  /** How many messages have left it since the start. */
  get settled(): number {
    const { acked, rejected, expired, maxlen, purged, damaged } = this.counts;
    return acked + rejected + expired + maxlen + purged + damaged;
  }

  /** What it refuses goes to its dead-letter exchange, so the sender need not keep it. */
  get deadLettersRefused(): boolean {
    return this.options.overflow === 'reject-publish-dlx' && this.passesDeadOn;
  }

  get fullReason(): string {
    return `queue ${this.name} is full`;
  }

  isFullFor(message: Message): boolean {
    const { options, backlog } = this;
    if (this.refuses?.(message)) return true;
    if (options.overflow === 'drop-head') return false;
    return backlog.depth >= options.maxLength || backlog.bytes + message.bodySize > options.maxBytes;
  }

  /** When a message that arrives now expires here, or `Infinity`. */
  deadlineFor(message: Message): number {
    return this.#host.monitor.clock.now() + this.#ttlFor(message);
  }

  /** New options apply to new messages: those already here keep their places and their deadlines. */
  redefine(spec: DeclaredQueue): void {
    this.options = queueOptions(spec);
    this.spec = spec;
    this.restartExpiry();
  }

  /** Returns `false` if the queue is full and refuses. See `Lane.append` for `copies` and `held`. */
  enqueue(message: Message, copies = 1, held = false): boolean {
    const { options, backlog } = this;
    const { depth, bytes } = backlog;
    if (this.isFullFor(message)) {
      this.counts.refused++;
      if (this.deadLettersRefused) {
        this.#host.deadLetter(this, message, { reason: 'maxlen', expiresAt: this.deadlineFor(message) });
      }
      return false;
    }
    const ttlMs = this.#ttlFor(message);
    const now = ttlMs === Infinity ? 0 : this.#host.monitor.clock.now();
    const level = options.maxPriority === 0 ? 0 : Math.min(message.priority, options.maxPriority);
    this.#reaper.hasDeadlines ||= ttlMs !== Infinity;
    this.counts.published++;
    backlog.append(level, message, now + ttlMs, copies, held);
    // Even with a time to live of 0, a message goes to a consumer that is waiting for it.
    if (this.consumerCount > 0 || this.#reaper.hasDeadlines)
      this.#dispatch(depth === 0 && now > 0 ? now - 1 : undefined);
    this.#trim(depth, bytes);
    return true;
  }

  /** @throws Refusal */
  subscribe(consumer: Consumer): void {
    const isShared = this.consumerCount > 0 || this.options.singleActiveConsumer;
    if (this.#consumers.first?.exclusive || (consumer.exclusive && isShared)) {
      throw new Refusal('ACCESS_REFUSED', `${describe('queue', this.name)} in exclusive use`);
    }
    this.#consumers.add(consumer);
    this.restartExpiry();
  }

  /** Starts deliveries to a new consumer, or to one that has become ready again. */
  resume(consumer: Consumer): void {
    this.rejoin(consumer);
    this.#dispatch();
  }

  /** Gives a consumer its place in line again, ahead of a `resume`. */
  rejoin(consumer: Consumer): void {
    this.#consumers.unblock(consumer);
  }

  /** What the consumer has not settled stays with it. */
  unsubscribe(consumer: Consumer): void {
    if (!this.#consumers.remove(consumer)) return;
    this.restartExpiry();
    if (this.spec.autoDelete && this.consumerCount === 0) this.#host.abandoned(this);
    else this.#dispatch();
  }

  /** Takes the next message without a consumer. */
  get(): Delivery | undefined {
    this.restartExpiry();
    const lane = this.#nextLane(this.#reaper.now());
    const delivery = lane && this.#handOut(lane);
    this.#reaper.wakeAt(0);
    return lane && !delivery ? this.get() : delivery;
  }

  /** Makes room as `drop-head` does, and says whether there was a message to drop. */
  dropOldest(): boolean {
    const lane = this.#nextLane(this.#reaper.now());
    try {
      if (lane) this.#removals.removeHead(lane, 'maxlen');
    } catch (error) {
      this.#removals.handleDamage(error);
    }
    return lane !== undefined;
  }

  /** Drops the waiting messages and returns how many there were. */
  purge(): number {
    const depth = this.depth + this.delayed;
    this.retries?.purge();
    this.backlog.purge();
    this.tally?.clear();
    this.counts.purged += depth;
    this.isDamaged = false;
    return depth;
  }

  /** Restarts the countdown of `x-expires`, which runs while there is no consumer. */
  restartExpiry(): void {
    this.#cancelExpiry?.();
    if (this.options.expiresMs === Infinity || this.consumerCount > 0 || this.isDeleted) return;
    const { clock } = this.#host.monitor;
    this.#cancelExpiry = clock.at(clock.now() + this.options.expiresMs, () => this.#host.abandoned(this));
  }

  /** Called by `Delivery`. */
  settle(delivery: Delivery, outcome: 'acked' | 'moved' | Death): void {
    if (this.isDeleted) return;
    this.unacked--;
    if (outcome === 'acked' || outcome === 'moved') {
      this.counts.acked++;
      this.remove(delivery, outcome === 'moved');
    } else {
      this.#removals.removeDelivered(delivery, outcome);
    }
  }

  returnsOf({ lane, entry }: Delivery): number {
    return this.retries?.countOf(lane, entry) ?? 0;
  }

  /** Called by `requeue`. */
  restore(deliveries: readonly Delivery[], how: Return | undefined): void {
    if (this.isDeleted) return;
    const { depth, bytes } = this.backlog;
    const now = this.#host.monitor.clock.now();
    for (const delivery of deliveries) {
      delivery.entry.redelivered = true;
      if (how && this.options.countsReturns) {
        this.#retry(delivery, how, now);
      } else {
        this.unacked--;
        this.putBack(delivery);
      }
    }
    this.#removals.rejectOverLimit(this.#reaper);
    this.#trim(depth, bytes, true);
    this.#dispatch();
  }

  /** Forgets a message that was taken from the backlog. With `isMoved`, this commit stores it somewhere else. */
  remove(delivery: Delivery, isMoved: boolean): void {
    const { tally } = this;
    this.retries?.forget(delivery.lane, delivery.entry);
    if (tally && this.depth + this.unacked === 0) tally.clear();
    else if (tally) unlessDamaged(() => tally.remove(delivery.stored));
    delivery.lane.settle(delivery.entry, isMoved);
  }

  /** Returns a message that was taken from the backlog to its place. */
  putBack({ lane, entry }: Delivery): void {
    this.retries?.setOut(lane, entry, false);
    this.backlog.restore(lane, entry);
  }

  /** Stops its timers, and leaves its messages in the store. */
  stop(): void {
    this.#reaper.stop();
    this.retries?.stop();
    this.#cancelExpiry?.();
  }

  /** `cancelConsumers` must follow. */
  destroy(): void {
    this.isDeleted = true;
    this.stop();
    this.retries?.destroy();
    this.backlog.destroy();
  }

  cancelConsumers(): void {
    for (const consumer of [...this.#consumers.all]) {
      this.#consumers.remove(consumer);
      consumer.cancelled();
    }
  }

  #ttlFor(message: Message): number {
    if (this.name === REJECTED_QUEUE) return Infinity;
    const ttlMs = Math.min(this.options.messageTtlMs, message.ttlMs);
    return ttlMs === 0 && this.spec.isForwarded ? MIN_FORWARD_TTL_MS : ttlMs;
  }

  #newRetries(): Retries {
    const { monitor, storage } = this.#host;
    return new Retries(monitor, this.spec.durable ? storage : undefined, this.backlog, () => {
      const { depth, bytes } = this.backlog;
      this.retries?.release();
      this.#trim(depth, bytes, true);
      this.#dispatch();
    });
  }

  /** Counts a return, and puts the message back after its delay, unless that takes it over the delivery limit. */
  #retry(delivery: Delivery, how: Return, now: number): void {
    const count = this.returnsOf(delivery) + 1;
    if (count > this.options.deliveryLimit) {
      this.#removals.addOverLimit(delivery);
      return;
    }
    const delayMs = retryDelayMs(this.options, how, count);
    const dueAt = Math.min(now + delayMs, delivery.expiresAt);
    this.unacked--;
    this.retries ??= this.#newRetries();
    this.retries.restore(delivery.lane, delivery.entry, count, dueAt, now);
  }

  #dispatch(now = this.#reaper.now()): void {
    // A dead letter or a requeue may lead back here. The loop below will see whatever that changed.
    if (this.#isDispatching) return;
    this.#isDispatching = true;
    try {
      for (let lane = this.#nextLane(now); lane; lane = this.#nextLane(now)) {
        const consumer = this.#consumers.next(this.options.singleActiveConsumer);
        if (!consumer) break;
        const delivery = this.#handOut(lane);
        if (delivery) consumer.deliver(delivery);
      }
    } finally {
      this.#isDispatching = false;
    }
  }

  #onReaperDue(): void {
    this.#removals.rejectOverLimit(this.#reaper);
    const unfinished = this.#reaper.takeUnfinishedTrim();
    if (unfinished) this.#trim(unfinished.maxDepth, unfinished.maxBytes, true);
    this.#dispatch();
  }

  /** Messages that were held until their commit get one offer to consumers before their deadlines count. */
  #dispatchReleased(): void {
    const since = this.#reaper.takeHeldSince();
    if (since !== Infinity) this.#dispatch(since - 1);
    this.#dispatch();
    this.#trim(this.backlog.depth, this.backlog.bytes);
  }

  /** The message may have to be read first, which must fail here and not in a consumer. */
  #handOut(lane: Lane): Delivery | undefined {
    try {
      lane.message(lane.head());
    } catch (error) {
      this.#removals.handleDamage(error);
      return undefined;
    }
    this.unacked++;
    this.counts.delivered++;
    const entry = this.backlog.take(lane);
    this.retries?.setOut(lane, entry, true);
    return new Delivery(this, lane, entry);
  }

  /** The lane whose head is to be delivered next. */
  #nextLane(now: number): Lane | undefined {
    if (this.depth === 0 || this.isDamaged) return undefined;
    try {
      if (!this.#reaper.expire(now)) return undefined;
      for (const lane of this.backlog.lanes) {
        const head = lane.depth > 0 && lane.head();
        if (head && !isHeld(head) && (!this.hasTooManyDelayed || this.retries?.countOf(lane, head))) return lane;
      }
    } catch (error) {
      this.#removals.handleDamage(error);
      return this.#nextLane(now);
    }
    return undefined;
  }

  #trim(depthBefore: number, bytesBefore: number, isReturn = false): void {
    try {
      if (!this.isDamaged) this.#reaper.trim(depthBefore, bytesBefore, isReturn);
    } catch (error) {
      this.#removals.handleDamage(error);
    }
  }
}
