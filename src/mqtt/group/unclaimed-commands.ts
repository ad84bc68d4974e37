// Every gateway gets a copy of each command, and its digest picks one of them to watch over it. Those that have a
// device for it tell that one. The watcher holds a copy that it has no device for, until it is told so, or until all
// others have confirmed that they are past the command. Then it dead-letters its copy.

import type { Broker } from '../../broker/broker.js';
import { type Delivery, requeue } from '../../broker/delivery.js';
import { TO_ALL } from '../../broker/group-queues.js';
import type { Message } from '../../message/message.js';
import type { Cancel } from '../../monitor/clock.js';
import { digestOf } from './command-digest.js';
import type { Peers } from './peers.js';

/** The header of a command that a replay has put into this gateway's queue alone. */
export const REPLAYED = 'causeway-replayed';

const NOTICE_DELAY_MS = 20;
const MAX_PER_NOTICE = 10_000;
const ROUND_MS = 500;

/** Gateways hear of a new or retired one at different times, and disagree on watchers meanwhile. So all are told. */
const CHANGE_MS = 5000;

/** A question is lost if a gateway's queue is deleted. */
const ASK_AGAIN_MS = 60_000;

/** While a gateway is down, so many copies wait for it. Beyond that the oldest is dead-lettered. */
const MAX_HELD = 100_000;

interface Held {
  readonly delivery: Delivery;
  readonly digest: number;
  readonly detail: string;
  readonly since: number;
}

/** Dead-letters, once, a command that no gateway of the group has a device for. */
export class UnclaimedCommands {
  readonly #broker: Broker;
  readonly #peers: Peers;
  readonly #caughtUp: () => Promise<void>;
  /** Oldest first. */
  readonly #held = new Set<Held>();
  readonly #heldByDigest = new Map<number, Held[]>();
  /** Taken elsewhere before the copy came here. Each has the number of the notices that still stand for it. */
  readonly #taken = new Map<number, number>();
  readonly #notices = new Map<string, number[]>();
  /** A ring of the latest digests that this gateway took, for the watchers of a changed group. */
  readonly #latest: number[] = [];
  #tookCount = 0;
  #changingUntil = 0;
  #cancelNotices: Cancel | undefined;
  #cancelRound: Cancel | undefined;
  #sweep: Promise<void> | undefined;

  constructor(broker: Broker, peers: Peers, caughtUp: () => Promise<void>) {
    this.#broker = broker;
    this.#peers = peers;
    this.#caughtUp = caughtUp;
    peers.watch(() => {
      this.#changingUntil = broker.monitor.clock.now() + CHANGE_MS;
      if (this.#latest.length > 0) peers.send(TO_ALL, 'took', this.#latest);
    });
    peers.on<number[]>('took', ({ data }) => this.#onNotice(data));
    peers.on('catch up', async ({ answer }) => {
      await caughtUp();
      this.#sendNotices();
      answer('caught up', null);
    });
  }

  get count(): number {
    return this.#held.size;
  }

  countHeldBefore(time: number): number {
    let count = 0;
    for (const { since } of this.#held) count += Number(since < time);
    return count;
  }

  /** This gateway has a session or a retained slot for the command. */
  took(message: Message): void {
    const digest = digestOf(message);
    this.#latest[this.#tookCount++ % MAX_PER_NOTICE] = digest;
    const isChanging = this.#broker.monitor.clock.now() < this.#changingUntil;
    const watcher = isChanging ? TO_ALL : this.#watcherOf(digest);
    if (watcher === undefined || watcher === this.#peers.self) return;
    const digests = this.#notices.get(watcher) ?? [];
    this.#notices.set(watcher, digests);
    if (digests.push(digest) >= MAX_PER_NOTICE) this.#sendNotices();
    else this.#cancelNotices ??= this.#broker.monitor.clock.after(NOTICE_DELAY_MS, () => this.#sendNotices());
  }

  /** It has none, for the reason in `detail`. The delivery is settled now or later. */
  missed(delivery: Delivery, detail: string): void {
    const { message } = delivery;
    // Sent to this gateway's queue by name, or replayed here, it has no other copy.
    if (message.exchange === '' || message.properties.headers?.has(REPLAYED)) {
      delivery.reject('rejected', detail);
      return;
    }
    const digest = digestOf(message);
    if (this.#watcherOf(digest) !== this.#peers.self || this.#taken.has(digest)) {
      this.#drop(delivery);
      return;
    }
    const held = { delivery, digest, detail, since: this.#broker.monitor.clock.now() };
    this.#held.add(held);
    if (!this.#heldByDigest.get(digest)?.push(held)) this.#heldByDigest.set(digest, [held]);
    if (this.#held.size > MAX_HELD) this.#deadLetter(this.#held.values().next().value as Held);
    this.#askSoon();
  }

  stop(): void {
    this.#sendNotices();
    this.#cancelRound?.();
    const deliveries = Array.from(this.#held, ({ delivery }) => delivery);
    this.#held.clear();
    requeue(deliveries);
  }

  #watcherOf(digest: number): string | undefined {
    const { members } = this.#peers;
    return members[digest % members.length];
  }

  #sendNotices(): void {
    this.#cancelNotices?.();
    this.#cancelNotices = undefined;
    for (const [watcher, digests] of this.#notices) this.#peers.send(watcher, 'took', digests);
    this.#notices.clear();
  }

  /** A notice stays in the inbox until the copies that it is ahead of have come, or never will. */
  #onNotice(digests: readonly number[]): Promise<void> | undefined {
    const early = digests.filter((digest) => {
      const held = this.#heldByDigest.get(digest)?.at(-1);
      if (held && this.#release(held)) this.#drop(held.delivery);
      return !held;
    });
    if (early.length === 0) return undefined;
    for (const digest of early) this.#taken.set(digest, (this.#taken.get(digest) ?? 0) + 1);
    this.#sweep ??= this.#broker.monitor.clock.sleep(ROUND_MS).then(() => {
      this.#sweep = undefined;
      return this.#caughtUp();
    });
    return this.#sweep.then(() => {
      for (const digest of early) {
        const left = (this.#taken.get(digest) as number) - 1;
        if (left > 0) this.#taken.set(digest, left);
        else this.#taken.delete(digest);
      }
    });
  }

  #askSoon(): void {
    if (this.#held.size > 0) this.#cancelRound ??= this.#broker.monitor.clock.after(ROUND_MS, () => this.#ask());
  }

  #ask(): void {
    const asked = [...this.#held];
    const { others } = this.#peers;
    const finish = (): void => {
      this.#cancelRound?.();
      this.#cancelRound = undefined;
      this.#askSoon();
    };
    const conclude = (): void => {
      this.#broker.monitor.scheduler.run('move', this.#deadLetterAll(asked)).then(finish);
    };
    if (asked.length === 0 || others.length === 0) {
      conclude();
      return;
    }
    const question = this.#peers.ask('catch up', null, others, () => question.awaited.size === 0 && conclude());
    this.#cancelRound = this.#broker.monitor.clock.after(ASK_AGAIN_MS, () => {
      question.giveUp();
      finish();
    });
  }

  *#deadLetterAll(asked: readonly Held[]): Generator<undefined> {
    for (const held of asked) {
      this.#deadLetter(held);
      yield;
    }
  }

  #deadLetter(held: Held): void {
    if (this.#release(held)) held.delivery.reject('rejected', held.detail);
  }

  #drop(delivery: Delivery): void {
    this.#broker.monitor.dropped('command for a device on another gateway');
    delivery.ack();
  }

  /** Returns whether it was still held. */
  #release(held: Held): boolean {
    if (!this.#held.delete(held)) return false;
    const alike = this.#heldByDigest.get(held.digest) as Held[];
    if (alike.length === 1) this.#heldByDigest.delete(held.digest);
    else if (alike[0] === held) alike.shift();
    else alike.splice(alike.lastIndexOf(held), 1);
    return true;
  }
}
