import { randomBytes } from 'node:crypto';
import type { Authenticator, Login, Rights } from '../../auth/login.js';
import type { Broker } from '../../broker/broker.js';
import { Table } from '../../broker/table.js';
import { DepartedDevices } from '../devices.js';
import type { Dispatcher } from '../dispatcher.js';
import type { Connect, FilterRequest } from '../wire/decode.js';
import { NEVER_EXPIRES, Reason } from '../wire/protocol.js';
import { Mailboxes } from './mailbox.js';
import { MailboxSweeper } from './mailbox-sweeper.js';
import type { Progress } from './retained-feed.js';
import { Session, type SessionConnection, type SessionStores } from './session.js';
import { SessionQuota } from './session-quota.js';
import { fromWill, type SessionRecord, toWill, willAt } from './session-record.js';
import { SessionTimers } from './session-timers.js';

/** The rights of so many clients that are away are kept at hand. */
const MAX_CACHED_RIGHTS = 1024;

/** Where the comings and goings of sessions are announced. */
export interface SessionEvents {
  /** While set, every connection is recorded, so that it can be announced as offline after a crash. */
  isWatched(): boolean;
  changed(session: Session, reason: string): void;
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
  readonly #dispatcher: Dispatcher;
  readonly #events: SessionEvents;
  readonly #records: Table;
  readonly #timers: SessionTimers;
  readonly #sweeper: MailboxSweeper;
  readonly #rights = new Map<SessionRecord, Rights>();
  readonly #keyPrefix = randomBytes(6).toString('base64url');
  #lastKey = 0;
  /** The last session whose will became a broadcast. All wills wait as if they were its publishes. */
  #lastToBroadcast: Session | undefined;
  #isStopped = false;

  constructor(broker: Broker, auth: Authenticator, dispatcher: Dispatcher, events: SessionEvents) {
    const { storage, monitor } = broker;
    this.#broker = broker;
    this.#auth = auth;
    this.#dispatcher = dispatcher;
    this.#events = events;
    this.#records = new Table(storage, 'mqtt.sessions');
    this.#sweeper = new MailboxSweeper(broker, dispatcher.fanOut);
    this.#timers = new SessionTimers(monitor, {
      dueAt: (session) => Math.min(this.#endsAt(session), willAt(session.record)),
      doWhatIsDue: (session) => this.#doWhatIsDue(session),
      holdsBack: (resume) =>
        this.#lastToBroadcast !== undefined && dispatcher.fanOut.broadcasts.holdsBack(this.#lastToBroadcast, resume),
      scan: () => this.review(),
    });
    this.departed = new DepartedDevices(monitor.clock);
    this.stores = {
      broker,
      monitor,
      source: dispatcher.fanOut,
      index: dispatcher.fanOut.index,
      retained: dispatcher.retained,
      subscriptions: new Table(storage, 'mqtt.subscriptions'),
      scans: new Table(storage, 'mqtt.replays'),
      scanProgress: new Table(storage, 'mqtt.replays.progress'),
      mailboxes: new Mailboxes(broker),
      quota: new SessionQuota(storage, monitor),
      rightsOf: (record) => this.#rightsOf(record),
    };
  }

  /** Loads the stored sessions. Those that were connected when the last run ended are disconnected now. */
  recover(): void {
    const { subscriptions, scans, scanProgress, mailboxes } = this.stores;
    const reasons = new Map<string | undefined, string | undefined>();
    for (const { value } of this.#records.rows()) {
      const record = JSON.parse(value.toString());
      // Each string that is parsed is a copy, which a session need not keep.
      record.key = mailboxes.byKey.get(record.key)?.key ?? record.key;
      record.leftBecause = reasons.get(record.leftBecause) ?? record.leftBecause;
      reasons.set(record.leftBecause, record.leftBecause);
      this.#add(record).isRecorded = true;
    }
    for (const [session, request] of this.#rowsOf<[FilterRequest]>(subscriptions)) session.restore(request);
    for (const [session, request] of this.#rowsOf<[FilterRequest]>(scans)) session.retainedFeed.restore(request);
    for (const [session, filter, progress] of this.#rowsOf<[string, Progress]>(scanProgress)) {
      session.retainedFeed.restoreProgress(filter, progress);
    }
    const online = [...this.byId.values()].filter((session) => session.isOnline);
    for (const { record, mailbox } of online) {
      record.isOnline = false;
      if (mailbox) mailbox.sent = mailbox.end;
    }
    const all = [...mailboxes.byKey.values()];
    this.#dispatcher.fanOut.broadcasts.recover(all.reduce((most, { serial }) => Math.max(most, serial), 0));
    for (const mailbox of all) if (!mailbox.owner) this.#sweeper.sweep(mailbox);
    for (const session of online) this.disconnect(session, 'gateway crashed');
    for (const session of this.byId.values()) this.schedule(session);
  }

  /** Call it after a reload, which may have changed when sessions end, or whether connections are recorded. */
  review(): void {
    this.#broker.monitor.scheduler.run('send', this.#reviewAll());
  }

  /** Another user's session cannot be taken, resumed or discarded. That of a user who no longer exists can. */
  isOpenTo(id: string, login: Login): boolean {
    const owner = this.byId.get(id)?.record.principal;
    return owner === undefined || owner === login.principal || !this.#auth.isCurrent(owner);
  }

  /** A client may always resume or replace its own persistent session. */
  hasRoomFor(id: string, { expirySeconds }: Connect, login: Login): boolean {
    const earlier = this.byId.get(id)?.record;
    if (expirySeconds === 0 || (earlier?.isPersistent && earlier.principal === login.principal)) return true;
    return this.stores.quota.hasRoomForSession(id, login);
  }

  /** Gives `connection` the client's session, or a new one. */
  connect(id: string, request: Connect, login: Login, connection: SessionConnection): Admission {
    const before = this.byId.get(id);
    // [MQTT-3.1.4-3]
    before?.connection?.close(Reason.sessionTakenOver, 'taken over');
    if (before && this.byId.has(id)) this.#doWhatIsDue(before);
    const earlier = this.byId.get(id);
    if (earlier && (request.isCleanStart || earlier.record.principal !== login.principal)) this.end(earlier);
    const resumed = this.byId.get(id);
    const session = resumed ?? this.create(id, login, request.expirySeconds > 0);
    const { record } = session;
    session.catchUp();
    // [MQTT-3.1.3-9] A will that is still waiting for its delay is not sent.
    this.#unschedule(session);
    if (login.claims || record.claims) {
      this.stores.quota.chargeSession(record, -1);
      record.claims = login.claims;
      this.stores.quota.chargeSession(record, 1);
    }
    record.will = request.will && toWill(request.will);
    record.expirySeconds = request.expirySeconds;
    record.leftBecause = (before?.record ?? this.departed.byId.get(id))?.leftBecause;
    record.isOnline = true;
    record.since = this.#now();
    this.departed.byId.delete(id);
    this.#rights.delete(record);
    session.attach(connection, login);
    this.save(session);
    this.#events.changed(session, resumed ? 'resumed' : 'connected');
    return { session, isResumed: resumed !== undefined, mustCommit: session.isRecorded || before?.isRecorded === true };
  }

  create(id: string, { principal, username }: Pick<Login, 'principal' | 'username'>, isPersistent: boolean): Session {
    return this.#add({
      id,
      key: this.#keyPrefix + (++this.#lastKey).toString(36),
      principal,
      username,
      isPersistent,
      isOnline: false,
      since: this.#now(),
      expirySeconds: 0,
      will: undefined,
      leftBecause: undefined,
      silentMs: 0,
    });
  }

  disconnect(session: Session, reason: string): void {
    const { record } = session;
    session.catchUp();
    record.isOnline = false;
    record.since = this.#now();
    record.leftBecause = reason;
    // A whole number takes no memory of its own.
    record.silentMs = (record.since - (session.connection?.heardAt ?? record.since)) | 0;
    // Or its undelivered commands would be offered to it again.
    if (record.expirySeconds === 0) session.unsubscribeAll();
    session.detach();
    this.#events.changed(session, reason);
    if (record.expirySeconds === 0) this.departed.add(session);
    if (record.expirySeconds > 0 || session.isRecorded) this.save(session);
    this.schedule(session);
  }

  /** Ends the session of a client that is away. Returns whether anything was known of it. */
  forget(id: string): boolean {
    const session = this.byId.get(id);
    if (session) this.end(session);
    return this.departed.byId.delete(id) || session !== undefined;
  }

  /** For a client that is away. What waits for it is accounted for, and its will is sent. */
  end(session: Session): void {
    this.#unschedule(session);
    session.unsubscribeAll();
    this.byId.delete(session.id);
    this.stores.quota.chargeSession(session.record, -1);
    if (session.isRecorded) this.#records.delete(session.id);
    if (session.mailbox) this.#sweeper.sweep(session.mailbox, session.id);
    // [MQTT-3.1.2-8] The end of the session cuts a will's delay short.
    this.#publishWill(session);
    this.#rights.delete(session.record);
  }

  /** A session is recorded if anything about it matters after a crash. */
  save(session: Session): void {
    const { record } = session;
    session.isRecorded ||= record.isPersistent || record.will !== undefined || this.#events.isWatched();
    if (session.isRecorded) this.#records.put(record.id, Buffer.from(JSON.stringify(record)));
  }

  /** Arranges for the will or the end of a session whose client is away. */
  schedule(session: Session): void {
    this.stores.quota.chargeWill(session.record, session.record.will);
    this.#timers.set(session);
  }

  /** Call it once every connection has closed. */
  stop(): void {
    this.#timers.stop();
    this.#isStopped = true;
    this.#sweeper.stop();
    this.stores.mailboxes.deadlines.stop();
  }

  #add(record: SessionRecord): Session {
    const session = new Session(this.stores, record);
    this.byId.set(record.id, session);
    this.stores.quota.chargeSession(record, 1);
    return session;
  }

  /** The rows of a table of `[client id, ...fields]`. Those of a session that was lost to damage are deleted. */
  *#rowsOf<Fields extends unknown[]>(table: Table): Generator<[Session, ...Fields]> {
    for (const { key, value } of table.rows()) {
      const [id, ...fields] = JSON.parse(value.toString()) as [string, ...Fields];
      const session = this.byId.get(id);
      if (session && key.startsWith(`${session.record.key}/`)) yield [session, ...fields];
      else table.delete(key);
    }
  }

  #rightsOf(record: SessionRecord): Rights {
    let rights = this.#rights.get(record);
    if (!rights) {
      if (this.#rights.size >= MAX_CACHED_RIGHTS) this.#rights.clear();
      rights = this.#auth.rightsOf(record.principal, record.id, record.claims);
      this.#rights.set(record, rights);
    }
    return rights;
  }

  #unschedule(session: Session): void {
    this.#timers.clear(session);
    this.stores.quota.chargeWill(session.record, undefined);
  }

  #doWhatIsDue(session: Session): void {
    if (this.#endsAt(session) <= this.#now()) {
      this.end(session);
      return;
    }
    if (willAt(session.record) <= this.#now()) {
      this.#publishWill(session);
      this.save(session);
    }
    this.schedule(session);
  }

  *#reviewAll(): Generator<number> {
    this.#timers.beginScan();
    for (const session of this.byId.values()) {
      if (this.#isStopped) return;
      if (!session.isOnline) this.schedule(session);
      else if (!session.isRecorded) this.save(session);
      yield 0.5;
    }
  }

  #endsAt({ record }: Session): number {
    if (record.expirySeconds === 0) return -Infinity;
    const isOpenEnded = record.expirySeconds === NEVER_EXPIRES;
    return record.since + (isOpenEnded ? this.#rightsOf(record).limits.sessionExpiry : record.expirySeconds * 1000);
  }

  #publishWill(session: Session): void {
    const { will } = session.record;
    session.record.will = undefined;
    if (!will) return;
    const { index, broadcasts } = this.#dispatcher.fanOut;
    const { serial } = broadcasts;
    this.#broker.monitor.scheduler.charge('send', index.matching(will.topic).length);
    this.#dispatcher.fromDevice(session, fromWill(will));
    if (broadcasts.serial > serial) this.#lastToBroadcast = session;
  }

  #now(): number {
    return this.#broker.monitor.clock.now();
  }
}
