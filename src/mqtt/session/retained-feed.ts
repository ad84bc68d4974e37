import type { Rights } from '../../auth/login.js';
import { compareKeys, type Table } from '../../broker/table.js';
import type { Monitor } from '../../monitor/monitor.js';
import { costOf } from '../../monitor/scheduler.js';
import { addressed, NO_IDENTIFIERS, type Publication, sizeOfPublication } from '../publication.js';
import type { Retained, RetainedMessage } from '../retained.js';
import { readOrSkip } from '../stored/read-or-skip.js';
import type { FilterRequest } from '../wire/decode.js';
import type { Mailbox } from './mailbox.js';

/** Reading a row costs about as much as so many deliveries. */
const ROW_COST = 3;

/** Retained messages fill at most this share of a session's bounds, which leaves the rest to live messages. */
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
  readonly scans: Table;
  readonly scanProgress: Table;
}

interface Scan {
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

/** How far a scan has come, or one topic that it has sent out of turn. */
export type Progress = Pick<Scan, 'serial' | 'reached' | 'missed'> | string;

/**
 * Sends a session the retained messages of its new subscriptions, no faster than the client takes them. A persistent
 * session has a row for each unfinished scan, the JSON of `[client id, request]`, and once it has had to wait, rows of
 * `[client id, filter, progress]`. Those join the commit of the messages that they account for.
 */
export class RetainedFeed {
  readonly #session: FeedOwner;
  readonly #stores: FeedStores;
  readonly #monitor: Monitor;
  readonly #scans = new Map<string, Scan>();

  constructor(session: FeedOwner, stores: FeedStores) {
    this.#session = session;
    this.#stores = stores;
    this.#monitor = stores.monitor;
  }

  get isIdle(): boolean {
    return this.#scans.size === 0;
  }

  /** Call it as the subscription begins, so that both join one commit. `start` must follow that commit. */
  add(request: FilterRequest): void {
    const { id, mailbox } = this.#session;
    this.end(request.topic);
    this.#begin(request, false);
    if (mailbox) this.#stores.scans.put(this.#keyOf(request.topic), Buffer.from(JSON.stringify([id, request])));
  }

  start(requests: readonly FilterRequest[]): void {
    for (const request of requests) {
      const scan = this.#scans.get(request.topic);
      if (scan?.request === request) scan.isStarted = true;
    }
    this.resume();
    for (const { topic } of requests) this.#save(this.#scans.get(topic));
  }

  /** For a scan that is in the store already. */
  restore(request: FilterRequest): void {
    this.#begin(request, true);
  }

  restoreProgress(filter: string, progress: Progress): void {
    const scan = this.#scans.get(filter);
    if (!scan) return;
    if (typeof progress === 'string') scan.ahead = (scan.ahead ?? new Set()).add(progress);
    else Object.assign(scan, progress);
    // The end of the range changes too often to be stored.
    if (scan.missed) scan.missed = { first: scan.missed.first, last: this.#stores.retained.serial };
  }

  end(filter: string): void {
    const scan = this.#scans.get(filter);
    if (!this.#scans.delete(filter) || !this.#session.mailbox) return;
    const { scans, scanProgress } = this.#stores;
    scans.delete(this.#keyOf(filter));
    scanProgress.delete(this.#keyOf(filter));
    for (const topic of scan?.ahead ?? []) scanProgress.delete(this.#keyOf(filter, topic));
  }

  /** Sends a topic's retained message out of turn, if the subscription is still owed it. */
  bringForward(filter: string, topic: string): void {
    const scan = this.#scans.get(filter);
    if (!scan || hasPassed(scan, topic) || scan.ahead?.has(topic)) return;
    const message = this.#stores.retained.get(topic);
    if (message && this.#isOwed(scan, message) && this.#send(scan, message)) {
      scan.ahead = (scan.ahead ?? new Set()).add(topic);
      this.#save(scan, topic);
    }
  }

  /** The retained message with the serial `last` is not kept for the client, so the scan owes it in place of the old. */
  miss(filter: string, last: number): void {
    const scan = this.#scans.get(filter);
    if (!scan) return;
    const first = scan.missed?.first ?? last;
    scan.missed = { first, last };
    if (first === last) this.#save(scan);
  }

  readonly resume = (): void => {
    this.#session.catchUp();
    for (const [topic, scan] of this.#scans) {
      if (!scan.isStarted) return;
      const { reached } = scan;
      let hasMore = true;
      while (hasMore && this.#mayGoOn(scan)) hasMore = this.#step(scan);
      if (hasMore) {
        if (scan.reached !== reached) this.#save(scan);
        return;
      }
      this.end(topic);
    }
  };

  #begin(request: FilterRequest, isStarted: boolean): void {
    const { retained } = this.#stores;
    const messages = retained.matching(request.topic);
    const progress = { isStarted, missed: undefined, reached: '', ahead: undefined, postponed: undefined };
    this.#scans.set(request.topic, { request, messages, serial: retained.serial, ...progress });
  }

  #mayGoOn({ postponed }: Scan): boolean {
    const hasRoom = this.#session.isFlowing && (!postponed || this.#hasRoomFor(postponed.bytes));
    return hasRoom && this.#monitor.scheduler.admit('send', this.resume, ROW_COST);
  }

  /** Returns `false` at the end. */
  #step(scan: Scan): boolean {
    const { postponed } = scan;
    scan.postponed = undefined;
    const next = postponed
      ? { done: false, value: this.#stores.retained.get(postponed.topic) }
      : readOrSkip(this.#monitor, () => scan.messages.next());
    if (!next || next.done) return false;
    const message: RetainedMessage | undefined = next.value;
    if (!message) return true;
    const { topic } = message;
    const bytes = sizeOfPublication(message);
    this.#monitor.scheduler.charge('send', costOf(bytes));
    // After a restart, it passes again over what it has done.
    if (hasPassed(scan, topic)) return true;
    if (scan.ahead?.delete(topic)) {
      if (this.#session.mailbox) this.#stores.scanProgress.delete(this.#keyOf(scan.request.topic, topic));
    } else if (this.#isOwed(scan, message)) {
      if (!this.#hasRoomFor(bytes)) {
        scan.postponed = { topic, bytes };
        return true;
      }
      if (!this.#send(scan, message)) this.#monitor.dropped('retained message for a full session');
    }
    scan.reached = placeOf(scan, topic);
    return true;
  }

  #isOwed(scan: Scan, { topic, qos, note, expiresAt }: RetainedMessage): boolean {
    const { request, missed } = scan;
    const serial = note?.serial ?? 0;
    const isMissed = missed && serial >= missed.first && serial <= missed.last && (qos === 0 || request.qos === 0);
    if (serial > scan.serial && !isMissed) return false;
    return expiresAt > this.#monitor.clock.now() && this.#session.rights.mayReceive(topic);
  }

  #send({ request: { qos, subscriptionIdentifier } }: Scan, message: RetainedMessage): boolean {
    const identifiers = subscriptionIdentifier ? [subscriptionIdentifier] : NO_IDENTIFIERS;
    return this.#session.offer(addressed(message, qos, true, identifiers));
  }

  #hasRoomFor(bytes: number): boolean {
    return this.#session.loadWith(bytes) <= MAX_LOAD;
  }

  #save(scan: Scan | undefined, topic?: string): void {
    const { id, mailbox } = this.#session;
    if (!scan || !mailbox) return;
    const { request, serial, reached, missed } = scan;
    const row = [id, request.topic, (topic ?? { serial, reached, missed }) satisfies Progress];
    this.#stores.scanProgress.put(this.#keyOf(request.topic, topic), Buffer.from(JSON.stringify(row)));
  }

  #keyOf(filter: string, topic?: string): string {
    return `${this.#session.mailbox?.key}/${filter}${topic === undefined ? '' : `\0${topic}`}`;
  }
}

function hasPassed(scan: Scan, topic: string): boolean {
  return compareKeys(placeOf(scan, topic), scan.reached) <= 0;
}

/** `a/#` yields `a` first. If `a` is so long that its key is hashed, that need not be the order of the keys. */
function placeOf({ request }: Scan, topic: string): string {
  return request.topic === `${topic}/#` ? '\0' : topic;
}
