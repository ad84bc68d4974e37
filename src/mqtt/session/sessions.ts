import { randomBytes } from 'node:crypto';
import type { Authenticator, Login } from '../../auth/login.js';
import type { Broker } from '../../broker/broker.js';
import { Table } from '../../broker/table.js';
import { DepartedDevices } from '../devices.js';
import { LOSSES } from '../downlink/command.js';
import type { Retained } from '../retained.js';
import type { Connect, Publish } from '../wire/decode.js';
import { NEVER_EXPIRES, Reason } from '../wire/protocol.js';
import { type Mailbox, Mailboxes } from './mailbox.js';
import { RELEASED } from './send-queue.js';
import { Session, type SessionConnection, type SessionRecord, type SessionStores } from './session.js';
import type { Subscriptions } from './subscriptions.js';
import { fromWill, toWill } from './will.js';

const SWEPT_PER_TURN = 500;

/** Where the comings and goings of sessions are announced. */
export interface SessionEvents {
  /** While set, every connection is recorded, so that it can be announced as offline after a crash. */
  isWatched(): boolean;
  changed(session: Session, reason: string): void;
  will(session: Session, will: Publish): void;
}

export interface Admission {
  readonly session: Session;
  readonly isResumed: boolean;
  /** The session, or the end of an earlier one, has yet to reach the disk. */
  readonly mustCommit: boolean;
}

/** The life of sessions: beginning, takeover, wills, expiry, and recovery after a restart. */
export class Sessions {
  readonly byId = new Map<string, Session>();
  readonly departed: DepartedDevices;
  readonly stores: SessionStores;
  readonly #broker: Broker;
  readonly #auth: Authenticator;
  readonly #events: SessionEvents;
  readonly #records: Table;
  /** How many persistent sessions each principal has. */
  readonly #owned = new Map<string, number>();
  readonly #keyPrefix = randomBytes(6).toString('base64url');
  #lastKey = 0;
  #isStopped = false;

  constructor(broker: Broker, auth: Authenticator, index: Subscriptions, retained: Retained, events: SessionEvents) {
    this.#broker = broker;
    this.#auth = auth;
    this.#events = events;
    this.departed = new DepartedDevices(broker.monitor.clock);
    this.#records = new Table(broker.storage, 'mqtt.sessions');
    const subscriptions = new Table(broker.storage, 'mqtt.subscriptions');
    const replays = new Table(broker.storage, 'mqtt.replays');
    const replayProgress = new Table(broker.storage, 'mqtt.replays.progress');
    this.stores = { index, retained, subscriptions, replays, replayProgress, mailboxes: new Mailboxes(broker) };
  }

  /** Loads the stored sessions. Those that were connected when the last run ended are disconnected now. */
  recover(): void {
    const { subscriptions, replays, replayProgress, mailboxes } = this.stores;
    const ownerless = new Set(mailboxes.byKey.values());
    for (const { value } of this.#records.rows()) {
      const session = this.#add(JSON.parse(value.toString()));
      session.isRecorded = true;
      if (session.mailbox) ownerless.delete(session.mailbox);
    }
    for (const { value } of subscriptions.rows()) {
      const [id, request] = JSON.parse(value.toString());
      this.byId.get(id)?.restore(request);
    }
    for (const { value } of replays.rows()) {
      const [id, request] = JSON.parse(value.toString());
      this.byId.get(id)?.retainedFeed.restore(request);
    }
    for (const { value } of replayProgress.rows()) {
      const [id, filter, progress] = JSON.parse(value.toString());
      this.byId.get(id)?.retainedFeed.restoreProgress(filter, progress);
    }
    for (const mailbox of ownerless) this.#sweep(mailbox);
    const all = [...this.byId.values()];
    const online = new Set(all.filter((session) => session.isOnline));
    for (const { record, mailbox } of online) {
      record.isOnline = false;
      if (mailbox) mailbox.sent = mailbox.end;
    }
    for (const session of all) {
      if (online.has(session)) this.disconnect(session, 'gateway crashed');
      else this.#schedule(session);
    }
  }

  /** Another user's session cannot be taken, resumed or discarded. That of a user who is gone makes way. */
  isOpenTo(id: string, login: Login): boolean {
    const owner = this.byId.get(id)?.record.principal;
    return owner === undefined || owner === login.principal || !this.#auth.isCurrent(owner);
  }

  /** A client may always resume or replace its own persistent session. */
  hasRoomFor(id: string, { expirySeconds }: Connect, { principal }: Login): boolean {
    const { monitor } = this.#broker;
    const earlier = this.byId.get(id)?.record;
    const owned = this.#owned.get(principal) ?? 0;
    if (expirySeconds === 0 || owned < monitor.limits.sessions) return true;
    if (earlier?.isPersistent && earlier.principal === principal) return true;
    monitor.limitReached('sessions', id, owned + 1);
    return false;
  }

  /** Gives `connection` the client's session, or a new one. */
  connect(id: string, request: Connect, login: Login, connection: SessionConnection): Admission {
    const wasRecorded = this.byId.get(id)?.isRecorded ?? false;
    // [MQTT-3.1.4-3]
    this.byId.get(id)?.connection?.close(Reason.sessionTakenOver, 'taken over');
    const earlier = this.byId.get(id);
    const isAnothers = earlier?.record.principal !== login.principal;
    if (earlier && (request.isCleanStart || isAnothers || this.#endsAt(earlier) <= this.#now())) this.#end(earlier);
    const resumed = this.byId.get(id);
    const session = resumed ?? this.create(id, login, request.expirySeconds > 0);
    const { record } = session;
    // [MQTT-3.1.3-9] A will that is still waiting for its delay is not sent.
    session.cancelTimer?.();
    session.connection = connection;
    session.rights = login;
    record.will = request.will && toWill(request.will);
    record.expirySeconds = request.expirySeconds;
    record.leftBecause = (earlier?.record ?? this.departed.byId.get(id))?.leftBecause;
    this.departed.byId.delete(id);
    record.isOnline = true;
    record.since = this.#now();
    this.save(session);
    this.#events.changed(session, resumed ? 'resumed' : 'connected');
    return { session, isResumed: resumed !== undefined, mustCommit: session.isRecorded || wasRecorded };
  }

  create(id: string, { principal, username }: Pick<Login, 'principal' | 'username'>, isPersistent: boolean): Session {
    const key = this.#keyPrefix + (++this.#lastKey).toString(36);
    const state = { isOnline: false, since: this.#now(), expirySeconds: 0, will: undefined };
    return this.#add({ id, key, principal, username, isPersistent, ...state, leftBecause: undefined, silentMs: 0 });
  }

  disconnect(session: Session, reason: string): void {
    const { record } = session;
    record.isOnline = false;
    record.since = this.#now();
    record.leftBecause = reason;
    record.silentMs = record.since - (session.connection?.heardAt ?? record.since);
    session.connection = undefined;
    session.rights = this.#auth.rightsOf(record.principal, record.id);
    // The commands that this gives back to their queues must not find the session again.
    if (record.expirySeconds === 0) session.unsubscribeAll();
    session.sendQueue.disconnect();
    this.#events.changed(session, reason);
    if (record.expirySeconds > 0) this.save(session);
    else this.departed.add(session);
    this.#schedule(session);
  }

  /** Ends the session of a client that is away. Returns whether anything was known of it. */
  forget(id: string): boolean {
    const session = this.byId.get(id);
    if (session) this.#end(session);
    return this.departed.byId.delete(id) || session !== undefined;
  }

  /** A session is recorded if anything about it matters after a crash. */
  save(session: Session): void {
    const { record } = session;
    session.isRecorded ||= record.isPersistent || record.will !== undefined || this.#events.isWatched();
    if (session.isRecorded) this.#records.put(record.id, Buffer.from(JSON.stringify(record)));
  }

  /** Call it once every connection has closed. */
  stop(): void {
    this.#isStopped = true;
    this.stores.mailboxes.deadlines.stop();
    for (const session of this.byId.values()) session.cancelTimer?.();
  }

  #add(record: SessionRecord): Session {
    const session = new Session(this.stores, record, this.#auth.rightsOf(record.principal, record.id));
    this.byId.set(record.id, session);
    this.#charge(record, 1);
    return session;
  }

  #charge({ isPersistent, principal }: SessionRecord, change: number): void {
    if (!isPersistent) return;
    const owned = (this.#owned.get(principal) ?? 0) + change;
    if (owned > 0) this.#owned.set(principal, owned);
    else this.#owned.delete(principal);
  }

  /** Does what is due for a session that is offline, and waits for the rest. */
  #schedule(session: Session): void {
    const { record } = session;
    const endsAt = this.#endsAt(session);
    if (endsAt <= this.#now()) {
      this.#end(session);
      return;
    }
    let willAt = record.will ? record.since + record.will.delaySeconds * 1000 : Infinity;
    if (willAt <= this.#now()) {
      this.#publishWill(session);
      this.save(session);
      willAt = Infinity;
    }
    const time = Math.min(endsAt, willAt);
    if (time !== Infinity) session.cancelTimer = this.#broker.monitor.clock.at(time, () => this.#schedule(session));
  }

  #endsAt({ record }: Session): number {
    if (record.expirySeconds === 0) return -Infinity;
    return record.expirySeconds === NEVER_EXPIRES ? Infinity : record.since + record.expirySeconds * 1000;
  }

  #publishWill(session: Session): void {
    const { will } = session.record;
    session.record.will = undefined;
    if (will) this.#events.will(session, fromWill(will));
  }

  #end(session: Session): void {
    session.cancelTimer?.();
    session.unsubscribeAll();
    this.byId.delete(session.id);
    this.#charge(session.record, -1);
    if (session.isRecorded) this.#records.delete(session.id);
    if (session.mailbox) this.#sweep(session.mailbox);
    // [MQTT-3.1.2-8] The end of the session cuts a will's delay short.
    this.#publishWill(session);
  }

  /** Empties the mailbox of a session that has ended, in slices. After a crash, `recover` goes on with it. */
  #sweep(mailbox: Mailbox): void {
    mailbox.onExpiry = undefined;
    for (let budget = SWEPT_PER_TURN; mailbox.count > 0 && mailbox.first < mailbox.end; budget--) {
      if (budget === 0) {
        this.#broker.storage.whenDurable(() => this.#isStopped || this.#sweep(mailbox));
        return;
      }
      const letter = mailbox.get(mailbox.first);
      if (!letter) continue;
      mailbox.remove(letter.slot);
      if (letter.publication.note !== RELEASED)
        this.stores.mailboxes.deadLetter(letter.publication, LOSSES.sessionEnded);
    }
    mailbox.close();
  }

  #now(): number {
    return this.#broker.monitor.clock.now();
  }
}
