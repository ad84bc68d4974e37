import type { Rights } from '../../auth/login.js';
import { compareKeys, type Table } from '../../broker/table.js';
import type { Monitor } from '../../monitor/monitor.js';
import { costOf } from '../../monitor/scheduler.js';
import { addressed, NO_IDENTIFIERS, type Publication, sizeOfPublication } from '../publication.js';
import type { Retained, RetainedMessage } from '../retained.js';
import { guarded } from '../stored/guarded.js';
import type { FilterRequest } from '../wire/decode.js';
import type { Mailbox } from './mailbox.js';

/** Reading a row costs about as much as so many deliveries. */
const ROW_COST = 3;

/** A replay fills at most this share of a session's bounds, which leaves the rest to live messages. */
const MAX_LOAD = 0.5;

/** What a feed needs from its session. */
export interface FeedOwner {
  readonly id: string;
  readonly mailbox: Mailbox | undefined;
  readonly rights: Rights;
  readonly isFlowing: boolean;
  loadWith(bytes: number): number;
  catchUp(): void;
  offer(publication: Publication): boolean;
}

/** What all feeds share. */
export interface FeedStores {
  readonly monitor: Monitor;
  readonly retained: Retained;
  readonly replays: Table;
  readonly replayProgress: Table;
}

interface Walk {
  readonly request: FilterRequest;
  readonly messages: Iterator<RetainedMessage | undefined>;
  /** What was retained after this reached the subscriber as it was published. */
  serial: number;
  /** Except at QoS 0 while the client was away, which lies within this range of serials. */
  missed: { readonly first: number; readonly last: number } | undefined;
  isStarted: boolean;
  /** It is done with the topics up to this place (see `placeOf`), and with these later ones. */
  reached: string;
  ahead: Set<string> | undefined;
  /** The message that waits for room. It is read again then, since it may have been replaced or cleared. */
  postponed: { readonly topic: string; readonly bytes: number } | undefined;
}

/** How far a walk has come, or one topic that it has sent out of turn. */
type Progress = Pick<Walk, 'serial' | 'reached' | 'missed'> | string;

/**
 * Sends a session the retained messages of its new subscriptions, no faster than the client takes them. A persistent
 * session has a row for each unfinished walk, the JSON of `[client id, request]`, and once it has had to wait, rows of
 * `[client id, filter, progress]`. Those join the commit of the messages that they account for.
 */
export class RetainedFeed {
  readonly #session: FeedOwner;
  readonly #stores: FeedStores;
  readonly #monitor: Monitor;
  readonly #walks = new Map<string, Walk>();

  constructor(session: FeedOwner, stores: FeedStores) {
    this.#session = session;
    this.#stores = stores;
    this.#monitor = stores.monitor;
  }

  get isIdle(): boolean {
    return this.#walks.size === 0;
  }

  /** Call it as the subscription begins, so that both join one commit. `start` must follow that commit. */
  add(request: FilterRequest): void {
    const { id, mailbox } = this.#session;
    this.end(request.topic);
    this.#begin(request, false);
    if (mailbox) this.#stores.replays.put(this.#keyOf(request.topic), Buffer.from(JSON.stringify([id, request])));
  }

  start(requests: readonly FilterRequest[]): void {
    for (const request of requests) {
      const walk = this.#walks.get(request.topic);
      if (walk?.request === request) walk.isStarted = true;
    }
    this.resume();
    for (const { topic } of requests) this.#save(this.#walks.get(topic));
  }

  /** For a walk that is in the store already. */
  restore(request: FilterRequest): void {
    this.#begin(request, true);
  }

  restoreProgress(filter: string, progress: Progress): void {
    const walk = this.#walks.get(filter);
    if (!walk) return;
    if (typeof progress === 'string') walk.ahead = (walk.ahead ?? new Set()).add(progress);
    else Object.assign(walk, progress);
    // The end of the range changes too often to be stored.
    if (walk.missed) walk.missed = { first: walk.missed.first, last: this.#stores.retained.serial };
  }

  end(filter: string): void {
    const walk = this.#walks.get(filter);
    if (!this.#walks.delete(filter) || !this.#session.mailbox) return;
    const { replays, replayProgress } = this.#stores;
    replays.delete(this.#keyOf(filter));
    replayProgress.delete(this.#keyOf(filter));
    for (const topic of walk?.ahead ?? []) replayProgress.delete(this.#keyOf(filter, topic));
  }

  /** Sends a topic's retained message out of turn, if the subscription is still owed it. */
  bringForward(request: FilterRequest, topic: string): void {
    const walk = this.#walks.get(request.topic);
    if (!walk || hasPassed(walk, topic) || walk.ahead?.has(topic)) return;
    const message = this.#stores.retained.get(topic);
    if (message && this.#isOwed(walk, message) && this.#send(walk, message)) {
      walk.ahead = (walk.ahead ?? new Set()).add(topic);
      this.#save(walk, topic);
    }
  }

  /** The retained message with the serial `last` is not kept for the client, so the walk owes it in place of the old. */
  miss(request: FilterRequest, last: number): void {
    const walk = this.#walks.get(request.topic);
    if (!walk) return;
    const first = walk.missed?.first ?? last;
    walk.missed = { first, last };
    if (first === last) this.#save(walk);
  }

  readonly resume = (): void => {
    this.#session.catchUp();
    for (const [topic, walk] of this.#walks) {
      if (!walk.isStarted) return;
      const { reached } = walk;
      let hasMore = true;
      while (hasMore && this.#mayGoOn(walk)) hasMore = this.#step(walk);
      if (hasMore) {
        if (walk.reached !== reached) this.#save(walk);
        return;
      }
      this.end(topic);
    }
  };

  #begin(request: FilterRequest, isStarted: boolean): void {
    const { retained } = this.#stores;
    const messages = retained.matching(request.topic);
    const progress = { isStarted, missed: undefined, reached: '', ahead: undefined, postponed: undefined };
    this.#walks.set(request.topic, { request, messages, serial: retained.serial, ...progress });
  }

  #mayGoOn({ postponed }: Walk): boolean {
    const hasRoom = this.#session.isFlowing && (!postponed || this.#hasRoomFor(postponed.bytes));
    return hasRoom && this.#monitor.scheduler.admit('send', this.resume, ROW_COST);
  }

  /** Returns `false` at the end. */
  #step(walk: Walk): boolean {
    const { postponed } = walk;
    walk.postponed = undefined;
    const next = postponed
      ? { done: false, value: this.#stores.retained.get(postponed.topic) }
      : guarded(this.#monitor, () => walk.messages.next());
    if (!next || next.done) return false;
    const message: RetainedMessage | undefined = next.value;
    if (!message) return true;
    const { topic } = message;
    const bytes = sizeOfPublication(message);
    this.#monitor.scheduler.charge('send', costOf(bytes));
    // After a restart, it passes again over what it has done.
    if (hasPassed(walk, topic)) return true;
    if (walk.ahead?.delete(topic)) {
      if (this.#session.mailbox) this.#stores.replayProgress.delete(this.#keyOf(walk.request.topic, topic));
    } else if (this.#isOwed(walk, message)) {
      if (!this.#hasRoomFor(bytes)) {
        walk.postponed = { topic, bytes };
        return true;
      }
      if (!this.#send(walk, message)) this.#monitor.dropped('retained message for a full session');
    }
    walk.reached = placeOf(walk, topic);
    return true;
  }

  #isOwed(walk: Walk, { topic, qos, note, expiresAt }: RetainedMessage): boolean {
    const { request, missed } = walk;
    const serial = note?.serial ?? 0;
    const isMissed = missed && serial >= missed.first && serial <= missed.last && (qos === 0 || request.qos === 0);
    if (serial > walk.serial && !isMissed) return false;
    return expiresAt > this.#monitor.clock.now() && this.#session.rights.mayReceive(topic);
  }

  #send({ request: { qos, subscriptionIdentifier } }: Walk, message: RetainedMessage): boolean {
    const identifiers = subscriptionIdentifier ? [subscriptionIdentifier] : NO_IDENTIFIERS;
    return this.#session.offer(addressed(message, qos, true, identifiers));
  }

  #hasRoomFor(bytes: number): boolean {
    return this.#session.loadWith(bytes) <= MAX_LOAD;
  }

  #save(walk: Walk | undefined, topic?: string): void {
    const { id, mailbox } = this.#session;
    if (!walk || !mailbox) return;
    const { request, serial, reached, missed } = walk;
    const row = [id, request.topic, (topic ?? { serial, reached, missed }) satisfies Progress];
    this.#stores.replayProgress.put(this.#keyOf(request.topic, topic), Buffer.from(JSON.stringify(row)));
  }

  #keyOf(filter: string, topic?: string): string {
    return `${this.#session.mailbox?.key}/${filter}${topic === undefined ? '' : `\0${topic}`}`;
  }
}

function hasPassed(walk: Walk, topic: string): boolean {
  return compareKeys(placeOf(walk, topic), walk.reached) <= 0;
}

/** `a/#` yields `a` first. If `a` is so long that its key is hashed, that need not be the order of the keys. */
function placeOf({ request }: Walk, topic: string): string {
  return request.topic === `${topic}/#` ? '\0' : topic;
}
