import type { Rights } from '../../auth/login.js';
import type { Table } from '../../broker/table.js';
import type { Device } from '../../message/device-publish.js';
import type { Cancel } from '../../monitor/clock.js';
import type { Retained } from '../retained.js';
import type { FilterRequest } from '../wire/decode.js';
import type { Mailbox, Mailboxes } from './mailbox.js';
import { RetainedFeed } from './retained-feed.js';
import { type Owner, SendQueue } from './send-queue.js';
import { filterOf, type Subscription, type Subscriptions } from './subscriptions.js';
import type { Will } from './will.js';

/** What is stored of a session when a connection begins or ends. */
export interface SessionRecord {
  readonly id: string;
  /** Names its rows in the store. A new session of the same client gets a new key. */
  readonly key: string;
  /** Whose it is: see `Login.principal`. */
  readonly principal: string;
  readonly username: string | undefined;
  /** Its subscriptions and messages are stored too. */
  readonly isPersistent: boolean;
  isOnline: boolean;
  /** When `isOnline` last changed. */
  since: number;
  expirySeconds: number;
  will: Will | undefined;
  /** How its last connection ended, and for how long it had been silent by then. */
  leftBecause: string | undefined;
  silentMs: number | undefined;
}

/** The connection that holds a session. */
export interface SessionConnection {
  readonly address: string;
  readonly version: number;
  /** When the client last sent anything. */
  readonly heardAt?: number;
  /** Resolves when another connection may take over. See `Connection.awaitTakeover`. */
  awaitTakeover(): Promise<boolean> | undefined;
  /** Lets go of the session at once. */
  close(code: number, reason: string): void;
}

/** What all sessions share. */
export interface SessionStores {
  readonly index: Subscriptions;
  readonly subscriptions: Table;
  readonly replays: Table;
  readonly replayProgress: Table;
  readonly mailboxes: Mailboxes;
  readonly retained: Retained;
}

/** One client's state: for as long as its connection lasts, or longer if it is persistent. */
export class Session implements Owner {
  readonly device: Device;
  /** By the filter as the client wrote it. */
  readonly subscriptions = new Map<string, Subscription>();
  readonly mailbox: Mailbox | undefined;
  readonly sendQueue: SendQueue;
  connection: SessionConnection | undefined;
  published = 0;
  /** Messages that it had no room for. */
  missed = 0;
  /** The size of all its filters. */
  filterBytes = 0;
  /** Its record is in the store. */
  isRecorded = false;
  cancelTimer: Cancel | undefined;
  readonly #stores: SessionStores;
  #receipts: Set<number> | undefined;
  #retainedFeed: RetainedFeed | undefined;

  constructor(
    stores: SessionStores,
    readonly record: SessionRecord,
    public rights: Rights,
  ) {
    this.#stores = stores;
    this.device = { id: record.id, username: record.username };
    this.mailbox = record.isPersistent ? stores.mailboxes.open(record.key) : undefined;
    this.sendQueue = new SendQueue(this, stores.mailboxes, this.mailbox);
    this.#receipts = this.mailbox?.receipts;
  }

  get id(): string {
    return this.record.id;
  }

  get isOnline(): boolean {
    return this.record.isOnline;
  }

  get receiptCount(): number {
    return this.#receipts?.size ?? 0;
  }

  get retainedFeed(): RetainedFeed {
    this.#retainedFeed ??= new RetainedFeed(this, this.#stores);
    return this.#retainedFeed;
  }

  /** Whether the QoS 2 publish with this identifier is taken in and not yet released. */
  hasReceipt(id: number): boolean {
    return this.#receipts?.has(id) ?? false;
  }

  addReceipt(id: number): void {
    this.#receipts ??= new Set();
    this.#receipts.add(id);
    this.mailbox?.changed();
  }

  deleteReceipt(id: number): boolean {
    if (!this.#receipts?.delete(id)) return false;
    this.mailbox?.changed();
    return true;
  }

  /** Adds or replaces a subscription whose filter is valid. */
  subscribe(request: FilterRequest): void {
    this.restore(request);
    if (!this.mailbox) return;
    const { key } = this.record;
    this.#stores.subscriptions.put(`${key}/${request.topic}`, Buffer.from(JSON.stringify([this.id, request])));
  }

  /** Like `subscribe`, for a subscription that is in the store already. */
  restore(request: FilterRequest): void {
    const old = this.subscriptions.get(request.topic);
    const subscription = { session: this, request, filter: filterOf(request.topic) as string };
    if (old) this.#stores.index.remove(old);
    else this.filterBytes += Buffer.byteLength(request.topic);
    this.subscriptions.set(request.topic, subscription);
    this.#stores.index.add(subscription);
  }

  unsubscribe(topic: string): void {
    const subscription = this.subscriptions.get(topic);
    if (!subscription) return;
    this.subscriptions.delete(topic);
    this.filterBytes -= Buffer.byteLength(topic);
    this.#stores.index.remove(subscription);
    this.#retainedFeed?.end(topic);
    if (this.mailbox) this.#stores.subscriptions.delete(`${this.record.key}/${topic}`);
  }

  unsubscribeAll(): void {
    for (const topic of this.subscriptions.keys()) this.unsubscribe(topic);
  }

  mayReceive(topic: string): boolean {
    return this.rights.mayReceive(topic);
  }

  /** A live message must not overtake the retained one of its topic, or the client would end on the older. */
  prepareFor(request: FilterRequest, topic: string): void {
    this.#retainedFeed?.bringForward(request, topic);
  }

  missRetained(request: FilterRequest): void {
    this.#retainedFeed?.miss(request);
  }

  drained(): void {
    this.#retainedFeed?.resume();
  }
}
