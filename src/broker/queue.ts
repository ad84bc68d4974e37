import type { Message } from '../message/message.js';
import type { Cancel } from '../monitor/clock.js';
import type { Backlog } from './backlog/backlog.js';
import { isHeld, type Lane } from './backlog/lane.js';
import { isLoss, unlessDamaged } from './backlog/unless-damaged.js';
import { type Consumer, Consumers } from './consumers.js';
import { type Death, type DeathReason, Delivery, type Return, type Tally } from './delivery.js';
import type { Destination } from './exchanges/exchange.js';
import type { QueueHost } from './queue-host.js';
import { type QueueOptions, queueOptions } from './queue-options.js';
import { Reaper } from './reaper.js';
import { describe, Refusal } from './refusal.js';
import { Retries } from './retries.js';
import { type DeclaredQueue, REJECTED_QUEUE } from './specs.js';
import { DamagedError } from './storage.js';

/** What "at once" allows for opening a channel to the upstream. */
const FORWARD_AT_ONCE_MS = 1000;

/** Messages on their way to consumers: who gets each, and what becomes of it. The backlog keeps the messages. */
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
  /** Set by a consumer that knows which messages it could only set aside, where there is no room for that. */
  refuses: ((message: Message) => boolean) | undefined;
  /** Set for the queues of what was set aside. */
  readonly tally: Tally | undefined;
  readonly #host: QueueHost<Queue>;
  readonly #consumers = new Consumers();
  readonly #reaper: Reaper;
  /** Over their delivery limit, and waiting for the pace of expiry. They count as unacknowledged until then. */
  #spent: Delivery[] = [];
  /** Unset until a message comes back that has to be counted. */
  #retries: Retries | undefined;
  #isDispatching = false;
  #cancelLease: Cancel | undefined;

  constructor(
    host: QueueHost<Queue>,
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
    this.#reaper = new Reaper(
      this,
      host.monitor,
      (lane, reason) => this.#buryHead(lane, reason),
      () => this.#catchUp(),
    );
    this.#reaper.isTiming = backlog.depth > 0;
    backlog.onReleased = () => this.#offerReleased();
    this.#countLost(backlog.lanes.reduce((sum, lane) => sum + lane.lostAtStart, 0));
    const retries = backlog.lanes.length > 0 ? this.#newRetries() : undefined;
    if (retries?.recover()) this.#retries = retries;
    this.#reaper.lookAgainAt(0);
    this.renewLease();
  }

  /** Messages waiting for a consumer. */
  get depth(): number {
    return this.backlog.depth;
  }

  /** Requeued messages that wait out their retry delay. They are not in `depth`. */
  get delayed(): number {
    return this.#retries?.delayed ?? 0;
  }

  /** Each delayed message takes memory, so beyond a limit only those that are due again are delivered. */
  get hasTooManyDelayed(): boolean {
    return this.#retries !== undefined && this.#retries.delayed >= this.#host.monitor.limits.unacknowledged;
  }

  get consumerCount(): number {
    return this.#consumers.all.size;
  }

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
    this.renewLease();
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
    this.#reaper.isTiming ||= ttlMs !== Infinity;
    this.counts.published++;
    backlog.append(level, message, now + ttlMs, copies, held);
    // Even with a time to live of 0, a message goes to a consumer that is waiting for it.
    if (this.consumerCount > 0 || this.#reaper.isTiming) this.#dispatch(depth === 0 && now > 0 ? now - 1 : undefined);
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
    this.renewLease();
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
    this.renewLease();
    if (this.spec.autoDelete && this.consumerCount === 0) this.#host.abandoned(this);
    else this.#dispatch();
  }

  /** Takes the next message without a consumer. */
  get(): Delivery | undefined {
    this.renewLease();
    const lane = this.#front(this.#reaper.now());
    const delivery = lane && this.#handOut(lane);
    this.#reaper.lookAgainAt(0);
    return lane && !delivery ? this.get() : delivery;
  }

  /** Makes room as `drop-head` does, and says whether there was a message to drop. */
  dropOldest(): boolean {
    const lane = this.#front(this.#reaper.now());
    try {
      if (lane) this.#buryHead(lane, 'maxlen');
    } catch (error) {
      this.#meetDamage(error);
    }
    return lane !== undefined;
  }

  /** Drops the waiting messages and returns how many there were. */
  purge(): number {
    const depth = this.depth + this.delayed;
    this.#retries?.purge();
    this.backlog.purge();
    this.tally?.clear();
    this.counts.purged += depth;
    this.isDamaged = false;
    return depth;
  }

  /** Restarts the countdown of `x-expires`, which runs while there is no consumer. */
  renewLease(): void {
    this.#cancelLease?.();
    if (this.options.expiresMs === Infinity || this.consumerCount > 0 || this.isDeleted) return;
    const { clock } = this.#host.monitor;
    this.#cancelLease = clock.at(clock.now() + this.options.expiresMs, () => this.#host.abandoned(this));
  }

  /** For `Delivery`. */
  settle(delivery: Delivery, outcome: 'acked' | 'moved' | Death): void {
    if (this.isDeleted) return;
    this.unacked--;
    if (outcome === 'acked' || outcome === 'moved') {
      this.counts.acked++;
      this.#forget(delivery, outcome === 'moved');
    } else {
      this.#buryTaken(delivery, outcome);
    }
  }

  /** For `Delivery`. */
  returnsOf({ entry }: Delivery): number {
    return this.#retries?.countOf(entry) ?? 0;
  }

  /** For `requeue`. */
  restore(deliveries: readonly Delivery[], how: Return | undefined): void {
    if (this.isDeleted) return;
    const { depth, bytes } = this.backlog;
    for (const delivery of deliveries) {
      delivery.entry.redelivered = true;
      if (how && this.options.countsReturns) {
        this.#retry(delivery, how);
      } else {
        this.unacked--;
        this.#putBack(delivery);
      }
    }
    this.#burySpent();
    this.#trim(depth, bytes, true);
    this.#dispatch();
  }

  /** Stops its timers, and leaves its messages in the store. */
  stop(): void {
    this.#reaper.stop();
    this.#retries?.stop();
    this.#cancelLease?.();
  }

  destroy(): void {
    this.isDeleted = true;
    this.stop();
    this.#retries?.destroy();
    this.backlog.destroy();
    for (const consumer of [...this.#consumers.all]) {
      this.#consumers.remove(consumer);
      consumer.cancelled();
    }
  }

  #ttlFor(message: Message): number {
    if (this.name === REJECTED_QUEUE) return Infinity;
    const ttlMs = Math.min(this.options.messageTtlMs, message.ttlMs);
    return ttlMs === 0 && this.spec.isForwarded ? FORWARD_AT_ONCE_MS : ttlMs;
  }

  #newRetries(): Retries {
    const { monitor, storage } = this.#host;
    return new Retries(monitor, this.spec.durable ? storage : undefined, this.backlog, () => {
      const { depth, bytes } = this.backlog;
      this.#retries?.release();
      this.#trim(depth, bytes, true);
      this.#dispatch();
    });
  }

  #retry(delivery: Delivery, how: Return): void {
    const { deliveryLimit, retry } = this.options;
    const count = this.returnsOf(delivery) + 1;
    if (count > deliveryLimit) {
      this.#spent.push(delivery);
      return;
    }
    const delayMs = retry?.type === 'all' || retry?.type === how ? Math.min(retry.minMs * count, retry.maxMs) : 0;
    const dueAt = Math.min(this.#host.monitor.clock.now() + delayMs, delivery.expiresAt);
    this.unacked--;
    this.#retries ??= this.#newRetries();
    this.#retries.restore(delivery.lane, delivery.entry, count, dueAt);
  }

  #putBack({ lane, entry }: Delivery): void {
    this.#retries?.setOut(entry, false);
    this.backlog.restore(lane, entry);
  }

  #forget(delivery: Delivery, isMoved: boolean): void {
    const { tally } = this;
    this.#retries?.forget(delivery.entry);
    if (tally && this.depth + this.unacked === 0) tally.clear();
    else if (tally) unlessDamaged(() => tally.remove(delivery.stored));
    delivery.lane.settle(delivery.entry, isMoved);
  }

  #dispatch(now = this.#reaper.now()): void {
    // A dead letter or a requeue may lead back here. The loop below will see whatever that changed.
    if (this.#isDispatching) return;
    this.#isDispatching = true;
    try {
      for (let lane = this.#front(now); lane; lane = this.#front(now)) {
        const consumer = this.#consumers.next(this.options.singleActiveConsumer);
        if (!consumer) break;
        const delivery = this.#handOut(lane);
        if (delivery) consumer.deliver(delivery);
      }
    } finally {
      this.#isDispatching = false;
    }
  }

  #catchUp(): void {
    this.#burySpent();
    const owed = this.#reaper.takeOwed();
    if (owed) this.#trim(owed.maxDepth, owed.maxBytes, true);
    this.#dispatch();
  }

  #burySpent(): void {
    const spent = this.#spent.splice(0);
    for (const [index, delivery] of spent.entries()) {
      if (!this.#reaper.admitReturned(delivery.entry, true)) {
        this.#spent = spent.slice(index).concat(this.#spent);
        return;
      }
      const { deliveryLimit, deadLetterExchange } = this.options;
      const detail = `queue ${this.name} delivered it ${deliveryLimit + 1} times, which is over its delivery limit`;
      delivery.reject('delivery_limit', deadLetterExchange === undefined ? detail : undefined);
    }
  }

  #offerReleased(): void {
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
      this.#meetDamage(error);
      return undefined;
    }
    this.unacked++;
    this.counts.delivered++;
    const entry = this.backlog.take(lane);
    this.#retries?.setOut(entry, true);
    return new Delivery(this, lane, entry);
  }

  /** The lane whose head is to be delivered next. */
  #front(now: number): Lane | undefined {
    if (this.depth === 0 || this.isDamaged) return undefined;
    try {
      if (!this.#reaper.expire(now)) return undefined;
      for (const lane of this.backlog.lanes) {
        const head = lane.depth > 0 && lane.head();
        if (head && !isHeld(head) && (!this.hasTooManyDelayed || this.#retries?.countOf(head))) return lane;
      }
    } catch (error) {
      this.#meetDamage(error);
      return this.#front(now);
    }
    return undefined;
  }

  #trim(depthBefore: number, bytesBefore: number, isReturn = false): void {
    try {
      if (!this.isDamaged) this.#reaper.trim(depthBefore, bytesBefore, isReturn);
    } catch (error) {
      this.#meetDamage(error);
    }
  }

  /** A message over its delivery limit is kept even where the queue drops its other dead. */
  #goesOn({ reason }: Death): boolean {
    return this.passesDeadOn || reason === 'delivery_limit';
  }

  #bury(delivery: Delivery, death: Death): void {
    const goesOn = this.#goesOn(death);
    const message = goesOn ? delivery.message : undefined;
    this.counts[death.reason === 'delivery_limit' ? 'rejected' : death.reason]++;
    this.#forget(delivery, goesOn);
    if (message) this.#host.deadLetter(this, message, death);
  }

  /** @throws DamagedError, with the message still in its place. */
  #buryHead(lane: Lane, reason: DeathReason): void {
    if (this.passesDeadOn) lane.message(lane.head());
    const delivery = new Delivery(this, lane, this.backlog.take(lane));
    this.#bury(delivery, { reason, expiresAt: delivery.expiresAt });
  }

  /** A message that was out with a consumer may have to be read again. */
  #buryTaken(delivery: Delivery, death: Death): void {
    try {
      if (this.#goesOn(death)) delivery.lane.message(delivery.entry);
    } catch (error) {
      if (isLoss(error)) {
        this.#forget(delivery, false);
        this.#countLost(1);
      } else {
        this.#putBack(delivery);
        this.#meetDamage(error);
      }
      return;
    }
    this.#bury(delivery, death);
  }

  #countLost(messages: number): void {
    if (messages === 0) return;
    this.counts.damaged += messages;
    if (this.depth + this.unacked === 0) this.tally?.clear();
    this.#host.monitor.log('error', 'messages are lost to damage in the store', { queue: this.name, messages });
  }

  /** Gives up the messages that are lost, and goes on. If it cannot tell which they are, it stops. */
  #meetDamage(error: unknown): void {
    if (!(error instanceof DamagedError)) throw error;
    const { depth } = this;
    if (isLoss(error)) unlessDamaged(() => this.backlog.dropDamaged((entry) => this.#retries?.forget(entry)));
    this.#countLost(depth - this.depth);
    if (this.depth < depth) return;
    this.isDamaged = true;
    this.#host.monitor.log(
      'error',
      'a queue is damaged and has stopped delivering: restore a backup, run causeway repair, or purge it',
      {
        queue: this.name,
        cause: error.message,
      },
    );
  }
}
