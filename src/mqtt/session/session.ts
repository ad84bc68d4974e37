import type { Rights } from '../../auth/login.js';
import type { Broker } from '../../broker/broker.js';
import type { Table } from '../../broker/table.js';
import type { Device } from '../../message/device-publish.js';
import { type Command, LOSSES } from '../downlink/command.js';
import { type Publication, plainPublication, sizeOfPublication } from '../publication.js';
import type { FilterRequest } from '../wire/decode.js';
import { Reason } from '../wire/protocol.js';
import type { LostCopy } from './kept-copies.js';
import type { Mailbox, Mailboxes } from './mailbox.js';
import { SHARED_PAYLOAD_BYTES } from './message-rows.js';
import { type PackedSubscriptions, pack, unpack } from './packed-subscriptions.js';
import { type FeedOwner, type FeedStores, RetainedFeed } from './retained-feed.js';
import { SendQueue, type SendQueueOwner } from './send-queue.js';
import type { SessionQuota } from './session-quota.js';
import type { SessionRecord } from './session-record.js';
import { type Subscriber, Subscription, type Subscriptions } from './subscriptions.js';

/** A client that subscribes to exactly this topic is told there how many messages it has missed. */
const MISSED_TOPIC = '$SYS/causeway/missed';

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

/** Where sessions get messages from, and leave those that they cannot deliver. */
export interface MessageSource {
  /** Of the latest broadcast. */
  readonly serial: number;
  /** Offers a session its part of the broadcasts after this serial, and returns how many there are. */
  catchUp(session: Session, serial: number): number;
  lose(clientId: string, copies: Iterable<LostCopy>): void;
}

/** What all sessions share. */
export interface SessionStores extends FeedStores {
  readonly broker: Broker;
  readonly source: MessageSource;
  readonly index: Subscriptions<Session>;
  readonly subscriptions: Table;
  readonly mailboxes: Mailboxes;
  readonly quota: SessionQuota;
  /** Of a client that is away. */
  rightsOf(record: SessionRecord): Rights;
  /** Hears of each command that a session is offered. */
  onCommand?: ((session: Session, publication: Publication) => void) | undefined;
}

/** What a session has only while its client is connected. */
interface OnlineState {
  readonly connection: SessionConnection;
  readonly rights: Rights;
  readonly device: Device;
  sendQueue: SendQueue | undefined;
}

/**
 * One client's state: for as long as its connection lasts, or longer if it is persistent. There may be hundreds of
 * thousands whose clients are away, so every field counts.
 */
export class Session implements SendQueueOwner, FeedOwner, Subscriber {
  readonly mailbox: Mailbox | undefined;
  published = 0;
  /** The size of all its filters. */
  filterBytes = 0;
  /** Its record is in the store. */
  isRecorded = false;
  readonly #stores: SessionStores;
  #subscriptions: PackedSubscriptions<Session> = [];
  #online: OnlineState | undefined;
  /** The mailbox, or for a session that has none, the fields of one that it needs too. */
  readonly #state: Pick<Mailbox, 'receipts' | 'missed' | 'serial'>;
  #retainedFeed: RetainedFeed | undefined;

  constructor(
    stores: SessionStores,
    readonly record: SessionRecord,
  ) {
    this.#stores = stores;
    this.mailbox = record.isPersistent ? stores.mailboxes.open(record.key) : undefined;
    this.#state = this.mailbox ?? { receipts: undefined, missed: 0, serial: 0 };
    if (this.mailbox) this.mailbox.owner = this;
  }

  get id(): string {
    return this.record.id;
  }

  get isOnline(): boolean {
    return this.record.isOnline;
  }

  get connection(): SessionConnection | undefined {
    return this.#online?.connection;
  }

  get rights(): Rights {
    return this.#online?.rights ?? this.#stores.rightsOf(this.record);
  }

  get device(): Device {
    return this.#online?.device ?? { id: this.id, username: this.record.username, claims: this.record.claims };
  }

  /** Only a connected client has one. */
  get sendQueue(): SendQueue {
    return this.#online?.sendQueue as SendQueue;
  }

  /** By the filter as the client wrote it. */
  get subscriptions(): ReadonlyMap<string, Subscription<Session>> {
    return unpack(this.#subscriptions);
  }

  /** Messages that the client has not acknowledged. */
  get queued(): number {
    return (this.mailbox?.count ?? 0) + (this.#online?.sendQueue?.count ?? 0);
  }

  get queuedBytes(): number {
    return (this.mailbox?.bytes ?? 0) + (this.#online?.sendQueue?.memory.bytes ?? 0);
  }

  /** Messages that it had no room for. */
  get missed(): number {
    return this.#state.missed;
  }

  get isFlowing(): boolean {
    return this.#online?.sendQueue?.isFlowing ?? false;
  }

  get receiptCount(): number {
    return this.#state.receipts?.size ?? 0;
  }

  get retainedFeed(): RetainedFeed {
    this.#retainedFeed ??= new RetainedFeed(this, this.#stores);
    return this.#retainedFeed;
  }

  attach(connection: SessionConnection, rights: Rights): void {
    const online: OnlineState = { connection, rights, device: this.device, sendQueue: undefined };
    this.#online = online;
    this.#setSubscriptions(unpack(this.#subscriptions));
    online.sendQueue = new SendQueue(this, this.#stores.broker);
  }

  /** Forgets what is only in memory. */
  detach(): void {
    const { lost = [], slots = [] } = this.#online?.sendQueue?.close() ?? {};
    const now = this.#stores.monitor.clock.now();
    this.#online = undefined;
    this.#setSubscriptions(unpack(this.#subscriptions));
    if (this.#state.receipts?.size === 0) this.#state.receipts = undefined;
    if (this.#retainedFeed?.isIdle) this.#retainedFeed = undefined;
    for (const { sequence, expiresAt } of slots) if (expiresAt <= now) this.expire(sequence);
    this.lose(lost);
  }

  /** Whether the QoS 2 publish with this identifier is taken in and not yet released. */
  hasReceipt(id: number): boolean {
    return this.#state.receipts?.has(id) ?? false;
  }

  addReceipt(id: number): void {
    this.#state.receipts = (this.#state.receipts ?? new Set()).add(id);
    this.mailbox?.changed();
  }

  deleteReceipt(id: number): boolean {
    if (!this.#state.receipts?.delete(id)) return false;
    this.mailbox?.changed();
    return true;
  }

  hasRoomToSubscribe(): boolean {
    return !this.mailbox || this.#stores.quota.hasRoomForSubscription(this.id, this.subscriptions.size);
  }

  /** Adds or replaces a subscription whose filter is valid. */
  subscribe(request: FilterRequest): void {
    this.catchUp();
    this.restore(request);
    if (!this.mailbox) return;
    const { key } = this.record;
    this.#stores.subscriptions.put(`${key}/${request.topic}`, Buffer.from(JSON.stringify([this.id, request])));
    // Or after a crash it would get broadcasts from before it subscribed.
    if (this.mailbox.serial > 0) this.mailbox.changed();
    if (request.topic === MISSED_TOPIC) this.#stores.monitor.scheduler.soon(() => this.#online?.sendQueue?.pump());
  }

  /** Like `subscribe`, for a subscription that is in the store already. */
  restore(request: FilterRequest): void {
    const all = unpack(this.#subscriptions);
    const old = all.get(request.topic);
    const subscription = new Subscription<Session>(this, request);
    if (old) this.#stores.index.remove(old);
    else this.#charge(request.topic, 1);
    all.set(request.topic, subscription);
    this.#stores.index.add(subscription);
    this.#setSubscriptions(all);
  }

  unsubscribe(topic: string): void {
    const all = unpack(this.#subscriptions);
    const subscription = all.get(topic);
    if (!subscription) return;
    this.catchUp();
    all.delete(topic);
    this.#setSubscriptions(all);
    this.#charge(topic, -1);
    this.#stores.index.remove(subscription);
    this.#retainedFeed?.end(topic);
    if (this.mailbox) this.#stores.subscriptions.delete(`${this.record.key}/${topic}`);
  }

  unsubscribeAll(): void {
    for (const topic of this.subscriptions.keys()) this.unsubscribe(topic);
  }

  /** Takes its copies of the broadcasts under way. Returns how many it had to look at. */
  catchUp(): number {
    const { source } = this.#stores;
    const { serial } = this.#state;
    if (serial >= source.serial) return 0;
    this.#state.serial = source.serial;
    return source.catchUp(this, serial);
  }

  /** The share of its bound that one more message would fill. It is 0 for one that holds nothing. */
  loadWith(bytes: number): number {
    const { mailbox } = this;
    const inMemory = this.#online?.sendQueue?.memory.loadWith(bytes) ?? 0;
    if (!mailbox?.count) return inMemory;
    const { offlineMessages, offlineBytes } = this.rights.limits;
    const maxBytes = Math.min(offlineBytes, Math.max(mailbox.allowedBytes, 1));
    return Math.max(inMemory, (mailbox.count + 1) / offlineMessages, (mailbox.bytes + bytes) / maxBytes);
  }

  /**
   * Returns `false` if it is full. Otherwise it tells `command` how the message fares. A copy of a publish that
   * `isExactlyOnce` waits for the commit even at a lower QoS, or a crash and the publisher's resend would repeat it.
   * `copies` is how many sessions get the same payload.
   */
  offer(publication: Publication, isExactlyOnce = false, command?: Command, copies = 1): boolean {
    const { mailbox } = this;
    const sendQueue = this.#online?.sendQueue;
    const isHeld = isExactlyOnce || publication.qos === 2;
    if (command) this.#stores.onCommand?.(this, publication);
    if (!mailbox || publication.qos === 0) return sendQueue?.offer(publication, isHeld, command) ?? false;
    if (!this.#fits(mailbox, sizeOfPublication(publication), copies)) return false;
    command?.stored();
    if (sendQueue) sendQueue.store(mailbox, publication, isHeld, copies);
    else mailbox.put(mailbox.end, publication, copies);
    return true;
  }

  /** Counts a message that it had no room for. */
  miss(): void {
    this.#state.missed++;
    if (this.mailbox) this.mailbox.untold++;
    this.mailbox?.changed();
  }

  /** For the CONNACK: how many messages the client has missed since it was last told. */
  takeUntold(): number {
    const { mailbox } = this;
    const untold = mailbox?.untold ?? 0;
    if (mailbox && untold > 0 && !this.subscriptions.has(MISSED_TOPIC)) {
      mailbox.untold = 0;
      mailbox.changed();
    }
    return untold;
  }

  expire(sequence: number): void {
    const stored = this.mailbox?.get(sequence);
    if (!stored || stored.slot.expiresAt > this.#stores.monitor.clock.now()) return;
    if (this.#online?.sendQueue?.isInFlight(stored.slot)) {
      this.mailbox?.expireLater(sequence);
      return;
    }
    this.mailbox?.withdraw(stored);
    this.lose([{ publication: stored.publication, command: undefined, loss: LOSSES.expired }]);
  }

  lose(copies: Iterable<LostCopy>): void {
    this.#stores.source.lose(this.id, copies);
  }

  disconnectAsSlow(): void {
    this.connection?.close(Reason.quotaExceeded, 'does not keep up');
  }

  prepareFor(filter: string, topic: string): void {
    this.#retainedFeed?.bringForward(filter, topic);
  }

  missRetained(filter: string, serial: number): void {
    this.#retainedFeed?.miss(filter, serial);
  }

  drained(): void {
    const { mailbox } = this;
    if (mailbox?.untold && this.subscriptions.has(MISSED_TOPIC) && this.offer(missedNotice(mailbox.untold))) {
      mailbox.untold = 0;
      mailbox.changed();
    }
    this.#retainedFeed?.resume();
  }

  #fits({ count, bytes, allowedBytes }: Mailbox, size: number, copies: number): boolean {
    const { monitor } = this.#stores;
    const { offlineMessages, offlineBytes } = this.rights.limits;
    // A large payload is stored once for all who get it.
    const maxBytes = Math.min(
      offlineBytes,
      allowedBytes + size - Math.max(size / copies, Math.min(size, SHARED_PAYLOAD_BYTES)),
    );
    if (count >= offlineMessages) monitor.limitReached('offlineMessages', this.id, count + 1, offlineMessages);
    else if (bytes + size > maxBytes) monitor.limitReached('offlineBytes', this.id, bytes + size, Math.floor(maxBytes));
    else return true;
    return false;
  }

  #charge(topic: string, sign: 1 | -1): void {
    const bytes = Buffer.byteLength(topic);
    this.filterBytes += sign * bytes;
    if (this.mailbox) this.#stores.quota.chargeSubscription(bytes, sign);
  }

  #setSubscriptions(all: Map<string, Subscription<Session>>): void {
    this.#subscriptions = this.#online ? all : pack(all);
  }
}

function missedNotice(missed: number): Publication {
  return plainPublication(MISSED_TOPIC, Buffer.from(JSON.stringify({ missed })));
}
