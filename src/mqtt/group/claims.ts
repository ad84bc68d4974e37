import type { Cancel } from '../../monitor/clock.js';
import type { Monitor } from '../../monitor/monitor.js';
import type { Session } from '../session/session.js';
import type { Sessions } from '../session/sessions.js';
import { Reason } from '../wire/protocol.js';
import type { Peers, Question } from './peers.js';

/** A device waits for a gateway until that has been silent for the first time, or the second is over. It is pinged meanwhile. */
const SILENCE_MS = 1750;
const MAX_WAIT_MS = 10_000;
const CHECK_MS = 250;
const MAX_GATHER_MS = 50;

/** Of the claims or offers in one message. Client ids may be long, and RabbitMQ takes messages of 16 MiB. */
export const MAX_LIST_BYTES = 256 * 1024;

/** A device that is new here gets in once every command older than this has been handed out. */
const MAX_LAG_MS = 1000;

/** So many live connections of one client id, taken over within the time, look like two devices. */
const CONFLICT = { takeovers: 3, withinMs: 60_000, ids: 1000 };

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
  readonly #caughtUp: () => Promise<void>;
  readonly #pending = new Map<string, PendingClaim>();
  /** By client id: the gateways that a session is expected from, and who waits for the last of them. */
  readonly #pulls = new Map<string, { from: string[]; waiting: (() => void)[] }>();
  readonly #takeovers = new Map<string, number[]>();
  #batch: PendingClaim[] = [];
  #batchBytes = 0;
  #lastQuestion: Question | undefined;
  #cancelGathering: Cancel | undefined;
  #latest = 0;
  /** Downlink has handed out every command that RabbitMQ had at this time. */
  #caughtUpAt = -Infinity;

  constructor(monitor: Monitor, sessions: Sessions, peers: Peers, caughtUp: () => Promise<void>) {
    this.#monitor = monitor;
    this.#sessions = sessions;
    this.#peers = peers;
    this.#caughtUp = caughtUp;
    for (const { record } of sessions.byId.values()) this.observe(record.claimedAt ?? 0);
  }

  get hasPulls(): boolean {
    return this.#pulls.size > 0;
  }

  observe(at: number): void {
    this.#latest = Math.max(this.#latest, at);
  }

  /** For a session that is older than the group, its last connect or disconnect counts as its claim. */
  of({ record }: Session): Claim {
    record.claimedAt ??= this.#monitor.clock.toWall(record.since);
    record.ownedSince ??= record.claimedAt;
    const { id, principal, isPersistent, claimedAt, ownedSince } = record;
    return { id, principal, isClean: !isPersistent, at: claimedAt, ownedSince };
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
    // There may be a gateway that has been down since before this one first started.
    if (this.#peers.members.length < 2) return Object.assign(pending, { isUnsettled: true });
    const rival = this.#pending.get(id);
    if (rival && rival.claim.principal !== principal) return Object.assign(pending, { refusal: Reason.notAuthorized });
    if (rival) this.#refuse(rival, Reason.serverUnavailable);
    this.#pending.set(id, pending);
    pending.ready = new Promise((resolve) => {
      pending.proceed = resolve;
    });
    this.#batchBytes += id.length + principal.length + 100;
    if (this.#batch.push(pending) === 1) this.#sendSoon();
    if (this.#batchBytes > MAX_LIST_BYTES) this.#send();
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

  /** One `pulled` follows each. A device that tries again causes a second pull, and only one gets its session. */
  pulling(id: string, from: string): void {
    const pull = this.#pulls.get(id) ?? { from: [], waiting: [] };
    this.#pulls.set(id, pull);
    pull.from.push(from);
  }

  pulled(id: string, from: string): void {
    const pull = this.#pulls.get(id);
    if (!pull?.from.includes(from)) return;
    pull.from.splice(pull.from.indexOf(from), 1);
    if (pull.from.length > 0) return;
    this.#pulls.delete(id);
    for (const resolve of pull.waiting) resolve();
    const pending = this.#pending.get(id);
    if (pending?.isAnswered) pending.proceed();
  }

  /** It does not wait for `asker`, which may be waiting for this gateway. */
  whenPulled(id: string, asker: string): Promise<void> {
    const pull = this.#pulls.get(id);
    return !pull || pull.from.includes(asker)
      ? Promise.resolve()
      : new Promise((resolve) => pull.waiting.push(resolve));
  }

  forgetPullsFrom(peer: string): void {
    for (const [id, { from }] of [...this.#pulls]) while (from.includes(peer)) this.pulled(id, peer);
  }

  #refuse(pending: PendingClaim, code: number): void {
    pending.refusal = code;
    pending.end();
    pending.proceed();
  }

  /** A message for each connect would cost more than the connect, so claims gather while the last batch is unanswered. */
  #sendSoon(): void {
    const { clock, scheduler } = this.#monitor;
    if (this.#lastQuestion?.awaited.size) this.#cancelGathering = clock.after(MAX_GATHER_MS, () => this.#send());
    else scheduler.soon(() => this.#send());
  }

  #send(): void {
    const batch = this.#batch;
    this.#cancelGathering?.();
    if (batch.length === 0) return;
    this.#batch = [];
    this.#batchBytes = 0;
    const { clock } = this.#monitor;
    const { hasSilent, responsive } = this.#peers;
    const sentAt = clock.now();
    let isBehind = responsive.length > 0 && sentAt - this.#caughtUpAt > MAX_LAG_MS;
    // A device that is new here may have run, on another gateway, commands that this one has yet to hand out.
    const awaitsCommands = (id: string): boolean => isBehind && !this.#sessions.byId.has(id);
    const onProgress = (): void => {
      if (question.awaited.size > 0) return;
      let isDone = true;
      for (const pending of batch) {
        pending.isAnswered = true;
        pending.isUnsettled = hasSilent;
        if (this.isPulling(pending.claim.id) || awaitsCommands(pending.claim.id)) isDone = false;
        else pending.proceed();
      }
      if (isDone) cancel();
      if (question === this.#lastQuestion && this.#batch.length > 0) this.#monitor.scheduler.soon(() => this.#send());
    };
    const claims = batch.map(({ claim }) => claim);
    const question = this.#peers.ask('claim', claims, responsive, onProgress);
    this.#lastQuestion = question;
    const isHeard = (peer: string): boolean =>
      clock.now() < Math.min(Math.max(this.#peers.heardAt(peer), sentAt) + SILENCE_MS, sentAt + MAX_WAIT_MS);
    const check = (): void => {
      const waiting = batch.filter((pending) => this.#pending.get(pending.claim.id) === pending);
      const isAnswering = [...question.awaited].some(isHeard);
      if (!isAnswering) question.giveUp();
      for (const pending of waiting) {
        const { id } = pending.claim;
        const awaited = awaitsCommands(id) ? responsive : (this.#pulls.get(id)?.from ?? []);
        pending.isAnswered = !isAnswering;
        pending.isUnsettled ||= !isAnswering && question.awaited.size > 0;
        if (isAnswering || awaited.some(isHeard)) continue;
        pending.isUnsettled = true;
        pending.proceed();
      }
      if (waiting.length === 0 && !isAnswering) return;
      this.#peers.ping();
      cancel = clock.after(CHECK_MS, check);
    };
    let cancel = clock.after(CHECK_MS, check);
    // It is renewed early, so that a stream of connects does not wait.
    if (responsive.length > 0 && sentAt - this.#caughtUpAt > MAX_LAG_MS / 2) {
      this.#caughtUp().then(() => {
        this.#caughtUpAt = Math.max(this.#caughtUpAt, sentAt);
        if (!isBehind) return;
        isBehind = false;
        onProgress();
      });
    }
    onProgress();
  }

  #noteTakeover(id: string, gateway: string): void {
    const now = this.#monitor.clock.now();
    const times = [...(this.#takeovers.get(id) ?? []), now].slice(-CONFLICT.takeovers);
    this.#takeovers.delete(id);
    this.#takeovers.set(id, times);
    if (this.#takeovers.size > CONFLICT.ids) this.#takeovers.delete(this.#takeovers.keys().next().value as string);
    if (times.length < CONFLICT.takeovers || now - (times[0] as number) > CONFLICT.withinMs) return;
    const advice =
      'two gateways keep taking a client id from each other: if they serve separate sites, set upstream.group';
    this.#monitor.log('warn', advice, { client: id, gateway });
  }
}
