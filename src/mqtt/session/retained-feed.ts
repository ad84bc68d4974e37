import { compareKeys } from '../../broker/table.js';
import type { Monitor } from '../../monitor/monitor.js';
import { addressed, NO_IDENTIFIERS } from '../publication.js';
import type { RetainedMessage } from '../retained.js';
import { guarded } from '../stored/guarded.js';
import type { FilterRequest } from '../wire/decode.js';
import type { Session, SessionStores } from './session.js';

/** A row counts once, and once more for each `BYTES_PER_WORK` of a message that matches. */
const WORK_PER_TURN = 256;
const BYTES_PER_WORK = 4096;

/** A replay fills at most this share of a session's bounds, which leaves the rest to live messages. */
const MAX_LOAD = 0.5;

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
  readonly #session: Session;
  readonly #stores: SessionStores;
  readonly #monitor: Monitor;
  readonly #walks = new Map<string, Walk>();
  #work = 0;

  constructor(session: Session, stores: SessionStores) {
    this.#session = session;
    this.#stores = stores;
    this.#monitor = stores.mailboxes.broker.monitor;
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

  /** The message that is about to be retained is not kept for the client, so the walk owes it in place of the old. */
  miss(request: FilterRequest): void {
    const walk = this.#walks.get(request.topic);
    if (!walk) return;
    const last = this.#stores.retained.serial + 1;
    const first = walk.missed?.first ?? last;
    walk.missed = { first, last };
    if (first === last) this.#save(walk);
  }

  resume(): void {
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
  }

  #begin(request: FilterRequest, isStarted: boolean): void {
    const { retained } = this.#stores;
    const messages = retained.matching(request.topic);
    const progress = { isStarted, missed: undefined, reached: '', ahead: undefined, postponed: undefined };
    this.#walks.set(request.topic, { request, messages, serial: retained.serial, ...progress });
  }

  #mayGoOn({ postponed }: Walk): boolean {
    const { sendQueue } = this.#session;
    return this.#work < WORK_PER_TURN && sendQueue.isFlowing && (!postponed || this.#hasRoomFor(postponed.bytes));
  }

  /** Returns `false` at the end. */
  #step(walk: Walk): boolean {
    const { postponed } = walk;
    walk.postponed = undefined;
    this.#spend(1);
    const next = postponed
      ? { done: false, value: this.#stores.retained.get(postponed.topic) }
      : guarded(this.#monitor, () => walk.messages.next());
    if (!next || next.done) return false;
    const message: RetainedMessage | undefined = next.value;
    if (!message) return true;
    const { topic, payload, properties } = message;
    const bytes = topic.length + payload.length + properties.length;
    this.#spend(bytes / BYTES_PER_WORK);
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
    return expiresAt > this.#monitor.clock.now() && this.#session.mayReceive(topic);
  }

  #send({ request: { qos, subscriptionIdentifier } }: Walk, message: RetainedMessage): boolean {
    const identifiers = subscriptionIdentifier ? [subscriptionIdentifier] : NO_IDENTIFIERS;
    return this.#session.sendQueue.offer(addressed(message, qos, true, identifiers), false);
  }

  #hasRoomFor(bytes: number): boolean {
    return this.#session.sendQueue.loadWith(bytes) <= MAX_LOAD;
  }

  #spend(work: number): void {
    if (this.#work === 0) {
      setImmediate(() => {
        this.#work = 0;
        this.resume();
      });
    }
    this.#work += work;
  }

  #save(walk: Walk | undefined, topic?: string): void {
    const { id, mailbox } = this.#session;
    if (!walk || !mailbox) return;
    const { request, serial, reached, missed } = walk;
    const row = [id, request.topic, (topic ?? { serial, reached, missed }) satisfies Progress];
    this.#stores.replayProgress.put(this.#keyOf(request.topic, topic), Buffer.from(JSON.stringify(row)));
  }

  #keyOf(filter: string, topic?: string): string {
    return `${this.#session.record.key}/${filter}${topic === undefined ? '' : `\0${topic}`}`;
  }
}

function hasPassed(walk: Walk, topic: string): boolean {
  return compareKeys(placeOf(walk, topic), walk.reached) <= 0;
}

/** `a/#` yields `a` first. If `a` is so long that its key is hashed, that need not be the order of the keys. */
function placeOf({ request }: Walk, topic: string): string {
  return request.topic === `${topic}/#` ? '\0' : topic;
}
