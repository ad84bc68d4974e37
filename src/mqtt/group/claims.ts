import type { Monitor } from '../../monitor/monitor.js';
import type { Session } from '../session/session.js';
import type { Sessions } from '../session/sessions.js';
import { Reason } from '../wire/protocol.js';
import type { Peers } from './peers.js';

/** A device waits for a gateway that is heard, up to the longer time. One that is slow is asked for a sign of life. */
const SILENCE_MS = 1750;
const MAX_WAIT_MS = 10_000;
const CHECK_MS = 250;

/** Client ids may be long, and RabbitMQ takes messages of 16 MiB. */
const MAX_BATCH_BYTES = 256 * 1024;

/** So many live connections of one client id, taken over within the time, look like two devices. */
const RIVALRY = { takeovers: 3, withinMs: 60_000, ids: 1000 };

/** A gateway's claim to a client id. Its times are the wall's, but always later than any claim that it has seen. */
export interface Claim {
  readonly id: string;
  readonly at: number;
  readonly principal: string;
  /** When this user first had the id. Between two users, the earlier wins. */
  ownedSince: number;
  /** Any other session of the id is to end, not to move. */
  readonly isClean: boolean;
}

/** A CONNECT that waits for the other gateways. */
export class PendingClaim {
  /** Unless there is no one to wait for. */
  ready: Promise<void> | undefined;
  /** The reason code, if it has lost. */
  refusal: number | undefined;
  /** The device goes on, though some of its session may be elsewhere. */
  isUnsettled = false;
  isAnswered = false;
  proceed = (): void => {};

  constructor(
    readonly claim: Claim,
    /** Call it when the connection is admitted, refused or lost. */
    readonly end: () => void,
  ) {}
}

/** This gateway's claims, and what they wait for. */
export class Claims {
  readonly #monitor: Monitor;
  readonly #sessions: Sessions;
  readonly #peers: Peers;
  readonly #pending = new Map<string, PendingClaim>();
  /** By client id: the gateways that a session is expected from, and who waits for the last of them. */
  readonly #pulls = new Map<string, { from: Set<string>; waiting: (() => void)[] }>();
  readonly #takeovers = new Map<string, number[]>();
  #batch: PendingClaim[] = [];
  #batchBytes = 0;
  #latest = 0;

  constructor(monitor: Monitor, sessions: Sessions, peers: Peers) {
    this.#monitor = monitor;
    this.#sessions = sessions;
    this.#peers = peers;
    for (const session of sessions.byId.values()) this.observe(this.of(session).at);
  }

  get hasPulls(): boolean {
    return this.#pulls.size > 0;
  }

  observe(at: number): void {
    this.#latest = Math.max(this.#latest, at);
  }

  /** A session from before the group has its last coming or going for a claim. */
  of({ record }: Session): Claim {
    const since = record.claim ? 0 : this.#monitor.clock.toWall(record.since);
    record.claim ??= { at: since, ownedSince: since };
    return { id: record.id, principal: record.principal, isClean: !record.isPersistent, ...record.claim };
  }

  current(id: string): Claim | undefined {
    const session = this.#sessions.byId.get(id);
    const pending = this.#pending.get(id);
    return pending && pending.refusal === undefined ? pending.claim : session && this.of(session);
  }

  isPending(id: string): boolean {
    return this.#pending.has(id);
  }

  open(id: string, principal: string, isClean: boolean): PendingClaim {
    const earlier = this.current(id);
    this.#latest = Math.max(this.#monitor.clock.wall(), this.#latest + 0.001);
    const at = this.#latest;
    const ownedSince = earlier?.principal === principal ? earlier.ownedSince : at;
    const pending: PendingClaim = new PendingClaim({ id, at, principal, ownedSince, isClean }, () => {
      if (this.#pending.get(id) === pending) this.#pending.delete(id);
    });
    if (this.#peers.members.length < 2) return pending;
    const rival = this.#pending.get(id);
    if (rival && rival.claim.principal !== principal) return Object.assign(pending, { refusal: Reason.notAuthorized });
    if (rival) this.#refuse(rival, Reason.serverUnavailable);
    this.#pending.set(id, pending);
    pending.ready = new Promise((resolve) => {
      pending.proceed = resolve;
    });
    this.#batchBytes += id.length + principal.length + 100;
    if (this.#batch.push(pending) === 1) this.#monitor.scheduler.soon(() => this.#send());
    if (this.#batchBytes > MAX_BATCH_BYTES) this.#send();
    return pending;
  }

  /** The session that is on its way has been this user's for longer. */
  inherit(id: string, ownedSince: number): void {
    const claim = this.#pending.get(id)?.claim;
    if (claim) claim.ownedSince = Math.min(claim.ownedSince, ownedSince);
  }

  /** Ends the client's connection, whether it is admitted yet or not. `winner` is the gateway that took it over. */
  lose(id: string, code: number, winner?: string): void {
    const pending = this.#pending.get(id);
    if (pending) this.#refuse(pending, winner === undefined ? code : Reason.serverUnavailable);
    const connection = pending && winner === undefined ? undefined : this.#sessions.byId.get(id)?.connection;
    connection?.close(code, winner === undefined ? 'login revoked' : 'taken over');
    if (connection && winner !== undefined) this.#noteTakeover(id, winner);
  }

  isPulling(id: string): boolean {
    return this.#pulls.has(id);
  }

  pulling(id: string, from: string): void {
    const pull = this.#pulls.get(id) ?? { from: new Set(), waiting: [] };
    this.#pulls.set(id, pull);
    pull.from.add(from);
  }

  pulled(id: string, from: string): void {
    const pull = this.#pulls.get(id);
    if (!pull?.from.delete(from) || pull.from.size > 0) return;
    this.#pulls.delete(id);
    for (const resolve of pull.waiting) resolve();
    const pending = this.#pending.get(id);
    if (pending?.isAnswered) pending.proceed();
  }

  /** It does not wait for `asker`, which may be waiting for this gateway. */
  whenPulled(id: string, asker: string): Promise<void> {
    const pull = this.#pulls.get(id);
    return !pull || pull.from.has(asker) ? Promise.resolve() : new Promise((resolve) => pull.waiting.push(resolve));
  }

  forgetPullsFrom(peer: string): void {
    for (const id of [...this.#pulls.keys()]) this.pulled(id, peer);
  }

  #refuse(pending: PendingClaim, code: number): void {
    pending.refusal = code;
    pending.end();
    pending.proceed();
  }

  #send(): void {
    const batch = this.#batch;
    if (batch.length === 0) return;
    this.#batch = [];
    this.#batchBytes = 0;
    const { hasSilent, responsive } = this.#peers;
    const onAnswer = (): void => {
      if (question.awaited.size > 0) return;
      for (const pending of batch) {
        pending.isAnswered = true;
        pending.isUnsettled = hasSilent;
        if (!this.isPulling(pending.claim.id)) pending.proceed();
      }
      if (!batch.some(({ claim }) => this.isPulling(claim.id))) cancel();
    };
    const question = this.#peers.ask(
      'claim',
      batch.map(({ claim }) => claim),
      responsive,
      onAnswer,
    );
    const { clock } = this.#monitor;
    const sentAt = clock.now();
    const check = (): void => {
      const waiting = batch.filter((pending) => this.#pending.get(pending.claim.id) === pending);
      const isHeard = (peer: string): boolean =>
        clock.now() < Math.min(Math.max(this.#peers.heardAt(peer), sentAt) + SILENCE_MS, sentAt + MAX_WAIT_MS);
      const isAnswering = [...question.awaited].some(isHeard);
      if (!isAnswering) question.giveUp();
      for (const pending of waiting) {
        pending.isAnswered = !isAnswering;
        pending.isUnsettled ||= !isAnswering && question.awaited.size > 0;
        if (isAnswering || [...(this.#pulls.get(pending.claim.id)?.from ?? [])].some(isHeard)) continue;
        pending.isUnsettled = true;
        pending.proceed();
      }
      if (waiting.length === 0 && !isAnswering) return;
      this.#peers.ping();
      cancel = clock.after(CHECK_MS, check);
    };
    let cancel = clock.after(CHECK_MS, check);
    onAnswer();
  }

  #noteTakeover(id: string, gateway: string): void {
    const now = this.#monitor.clock.now();
    const times = [...(this.#takeovers.get(id) ?? []), now].slice(-RIVALRY.takeovers);
    this.#takeovers.delete(id);
    this.#takeovers.set(id, times);
    if (this.#takeovers.size > RIVALRY.ids) this.#takeovers.delete(this.#takeovers.keys().next().value as string);
    if (times.length < RIVALRY.takeovers || now - (times[0] as number) > RIVALRY.withinMs) return;
    const advice =
      'two gateways keep taking a client id from each other: if they serve separate sites, set upstream.group';
    this.#monitor.log('warn', advice, { client: id, gateway });
  }
}
