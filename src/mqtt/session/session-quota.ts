import type { Login } from '../../auth/login.js';
import type { Storage } from '../../broker/storage.js';
import type { Monitor } from '../../monitor/monitor.js';
import type { SessionRecord, Will } from './session-record.js';

/** The heap that a persistent session takes while its client is away, beside its subscriptions and its names. */
const SESSION_BYTES = 640;

/** The heap that a subscription takes, with its nodes in the index, beside twice its filter. */
const SUBSCRIPTION_BYTES = 320;

/** Sessions take less of the store than of the heap, so one estimate serves both. It may reach this share of the disk. */
const DISK_SHARE = 1 / 4;

/** The last of the room for sessions is kept for users that have less than `SMALL_SHARE` of it. */
const OPEN_SHARE = 0.9;
const SMALL_SHARE = 0.01;

/** A session with fewer subscriptions than this may still add one when others may not. */
const FEW_SUBSCRIPTIONS = 16;

/** Estimates the heap that persistent sessions take, and holds them to their part of the memory and of the disk. */
export class SessionQuota {
  readonly #storage: Storage;
  readonly #monitor: Monitor;
  /** How many persistent sessions each principal has. */
  readonly #owned = new Map<string, number>();
  /** The size of each will that waits for its delay. */
  readonly #willBytes = new Map<SessionRecord, number>();
  #heapBytes = 0;

  constructor(storage: Storage, monitor: Monitor) {
    this.#storage = storage;
    this.#monitor = monitor;
  }

  /** A refusal is counted. */
  hasRoomForSession(id: string, { principal, limits }: Login): boolean {
    const owned = this.#owned.get(principal) ?? 0;
    const maxBytes = this.#roomBytes * (owned * SESSION_BYTES < this.#roomBytes * SMALL_SHARE ? 1 : OPEN_SHARE);
    const limit = this.#heapBytes < maxBytes ? limits.sessions : Math.min(owned, limits.sessions);
    if (owned >= limit) this.#monitor.limitReached('sessions', id, owned + 1, limit);
    return owned < limit;
  }

  /** For a session that has `count` subscriptions. A refusal is counted. */
  hasRoomForSubscription(id: string, count: number): boolean {
    const limit = this.#roomBytes * (count < FEW_SUBSCRIPTIONS ? 1.1 : 0.8);
    if (this.#heapBytes < limit) return true;
    this.#monitor.limitReached('memoryBytes', id, this.#heapBytes, Math.floor(limit));
    return false;
  }

  chargeSession({ isPersistent, principal, id, username = '', claims }: SessionRecord, change: 1 | -1): void {
    if (!isPersistent) return;
    const owned = (this.#owned.get(principal) ?? 0) + change;
    if (owned > 0) this.#owned.set(principal, owned);
    else this.#owned.delete(principal);
    const claimBytes = claims ? 2 * JSON.stringify(claims).length : 0;
    this.#heapBytes += change * (SESSION_BYTES + claimBytes + Buffer.byteLength(id + principal + username));
  }

  chargeSubscription(filterBytes: number, change: 1 | -1): void {
    this.#heapBytes += change * (SUBSCRIPTION_BYTES + 2 * filterBytes);
  }

  /** `will` takes the place of any that the session was charged for. */
  chargeWill(record: SessionRecord, will: Will | undefined): void {
    const bytes = will ? will.topic.length + will.payload.length + will.forwarded.length : 0;
    this.#heapBytes += bytes - (this.#willBytes.get(record) ?? 0);
    if (will) this.#willBytes.set(record, bytes);
    else this.#willBytes.delete(record);
  }

  get #roomBytes(): number {
    return Math.min(this.#monitor.memory.sessionBytes, this.#storage.diskBytes * DISK_SHARE);
  }
}
