// A session follows its device from gateway A to gateway B in four messages:
//
//   claim    B to all   The device is connecting here. The newest claim to a client id wins.
//   offer    A to B     A has closed its connection, and sends the subscriptions. Its session goes on collecting.
//   pull     B to A     B is past every command that the device can have had from A, and now collects too.
//   session  A to B     A is past every command that B can have missed, and sends the whole session.
//
// So no command falls between the two, and B, once it is past them too, removes those that both
// collected. Each step is one commit, and its message is repeated after a crash.
// The device waits for its CONNACK meanwhile, but not for long.

import type { Authenticator, Login } from '../../auth/login.js';
import type { Broker } from '../../broker/broker.js';
import { TO_ALL } from '../../broker/group-queues.js';
import type { Session } from '../session/session.js';
import type { Sessions } from '../session/sessions.js';
import type { Connect } from '../wire/decode.js';
import { Reason } from '../wire/protocol.js';
import { type Claim, Claims, MAX_LIST_BYTES, type PendingClaim } from './claims.js';
import type { Peers, Received } from './peers.js';
import type { PresenceOrder } from './presence-order.js';
import { type Offer, SessionTransfer } from './session-transfer.js';

/** One step of a hand-over costs about as much as so many publishes, and so many are taken together. */
const SESSION_COST = 4;
const SLICE_LENGTH = 100;

type ClaimName = Pick<Claim, 'id' | 'at'>;

interface Answer {
  /** Those that do not fit go ahead of it, in messages of the kind `offers`. */
  readonly offers: readonly Offer[];
  /** Their client ids belong to other users. */
  readonly denied: readonly ClaimName[];
  /** The client ids whose `offline` this gateway has published. */
  readonly left: readonly string[];
}

export interface HandOverServices {
  readonly broker: Broker;
  readonly auth: Authenticator;
  readonly sessions: Sessions;
  /** Resolves once downlink has handed out every command that RabbitMQ has now. */
  caughtUp(): Promise<void>;
}

export class HandOver {
  readonly transfer: SessionTransfer;
  readonly #services: HandOverServices;
  readonly #peers: Peers;
  readonly #presence: PresenceOrder;
  readonly #claims: Claims;
  /** The claim that a session is offered for, and its first message that the claimant may collect too. */
  readonly #offered = new WeakMap<Session, { at: number; overlapFrom: number }>();

  constructor(services: HandOverServices, peers: Peers, presence: PresenceOrder) {
    const { broker, sessions } = services;
    this.#services = services;
    this.#peers = peers;
    this.#presence = presence;
    this.#claims = new Claims(broker.monitor, sessions, peers, services.caughtUp);
    this.transfer = new SessionTransfer(broker, sessions, peers, services.caughtUp, (from, id, orphan) => {
      this.#claims.pulled(id, from);
      // No device here waits for it. A gateway with a newer claim answers with that, and so gets the session.
      const stray = orphan ?? sessions.byId.get(id);
      const isStray = orphan || (stray?.record.awaited?.gateway === from && !this.#claims.isPending(id));
      if (stray && isStray) this.#announce([this.#claims.of(stray)]);
    });
    peers.watch((peer, hasJoined) => {
      if (hasJoined) this.#inSlices([...sessions.byId.values()], (slice) => this.#announceOwn(slice, peer));
      else this.#claims.forgetPullsFrom(peer);
    });
    peers.on<Claim[]>('claim', (received) => this.#onClaims(received));
    peers.on<Answer>('answer', ({ from, data }) => this.#onAnswer(from, data));
    peers.on<Offer[]>('offers', ({ from, data }) => this.#pull(from, data, false));
    peers.on<Offer[]>('adopt', ({ from, data }) => this.#pull(from, data, true));
    peers.on<ClaimName[]>('pull', ({ from, data }) => this.#onPull(from, data));
  }

  get isPulling(): boolean {
    return this.#claims.hasPulls;
  }

  /** For a CONNECT that this gateway would accept. */
  claim(request: Connect, login: Login): PendingClaim {
    return this.#claims.open(request.clientId, login.principal, request.isCleanStart);
  }

  /** The claim's connection has the session now. Returns whether that is only a placeholder for one that has not come. */
  admitted(session: Session, { claim, isUnsettled }: PendingClaim): boolean {
    const { record } = session;
    const isPlaceholder = record.awaited !== undefined;
    this.#offered.delete(session);
    if (isPlaceholder || isUnsettled) this.transfer.startRecording(session);
    else this.transfer.recorded.stop(session);
    record.claimedAt = claim.at;
    record.ownedSince = Math.min(claim.ownedSince, record.ownedSince ?? Infinity);
    record.awaited = undefined;
    this.#services.sessions.save(session);
    return isPlaceholder;
  }

  /** Asks the responsive peers, in turn, to take these sessions. */
  giveAway(sessions: readonly Session[]): void {
    const { responsive } = this.#peers;
    const { byId } = this.#services.sessions;
    const offerOf = (session: Session): Offer =>
      this.#offer(session, Math.max(this.#claims.of(session).at, this.#offered.get(session)?.at ?? 0) + 1);
    for (const [turn, peer] of responsive.entries()) {
      const share = sessions.filter((_, index) => index % responsive.length === turn);
      this.#inSlices(share, (slice) => {
        const offers = slice.filter((session) => byId.get(session.id) === session && !session.isOnline).map(offerOf);
        for (const part of bySize(offers)) this.#peers.send(peer, 'adopt', part);
      });
    }
  }

  #announce(claims: readonly Claim[], to = TO_ALL): void {
    for (const part of bySize(claims)) this.#peers.sendStored(to, 'claim', part);
  }

  /** It leaves out the sessions that have ended or moved since the list was made. */
  #announceOwn(sessions: readonly Session[], to: string): void {
    const own = sessions.filter((session) => this.#services.sessions.byId.get(session.id) === session);
    const claims = own.map((session) => this.#claims.of(session));
    this.#announce(claims, to);
  }

  #onClaims({ from, data: claims, answer }: Received<Claim[]>): Promise<void> | undefined {
    const { auth, sessions } = this.#services;
    const offers: Offer[] = [];
    const denied: ClaimName[] = [];
    const newer: Claim[] = [];
    for (const theirs of claims) {
      const { id, at } = theirs;
      this.#claims.observe(at);
      const mine = this.#claims.current(id);
      if (!mine) continue;
      const session = sessions.byId.get(id);
      const isAnothers = mine.principal !== theirs.principal;
      const isEarlier = (a: number, b: number): boolean => a < b || (a === b && this.#peers.self < from);
      if (isAnothers && auth.isCurrent(mine.principal) && isEarlier(mine.ownedSince, theirs.ownedSince)) {
        denied.push({ id, at });
      } else if (!isAnothers && !isEarlier(mine.at, at)) {
        if (!this.#isYielded(mine)) newer.push(mine);
      } else {
        this.#claims.lose(id, Reason.sessionTakenOver, from);
        if (theirs.isClean || isAnothers) sessions.forget(id);
        else if (session && sessions.byId.has(id)) offers.push(this.#offer(session, at));
      }
    }
    this.#announce(newer, from);
    const lost = claims.filter(({ id }) => !sessions.byId.get(id)?.isOnline).map(({ id }) => id);
    return this.#presence.inOrder(from, lost, (left) => {
      const parts = bySize(offers);
      const last = parts.pop() ?? [];
      for (const part of parts) this.#peers.send(from, 'offers', part);
      answer('answer', { offers: last, denied, left } satisfies Answer);
    });
  }

  /** Whether this gateway has offered the session for a later claim than its own. */
  #isYielded({ id, at }: Claim): boolean {
    const session = this.#services.sessions.byId.get(id);
    return at <= ((session && this.#offered.get(session)?.at) ?? -Infinity);
  }

  #offer(session: Session, at: number): Offer {
    const earlier = this.#offered.get(session);
    session.catchUp();
    const overlapFrom = earlier?.overlapFrom ?? session.mailbox?.end ?? 0;
    this.#offered.set(session, { at: Math.max(at, earlier?.at ?? 0), overlapFrom });
    return this.transfer.offerOf(session, at, this.#claims.of(session).ownedSince, overlapFrom);
  }

  #onAnswer(from: string, { offers, denied, left }: Answer): Promise<void> | undefined {
    const { broker, sessions } = this.#services;
    for (const { id, at } of denied) {
      if (this.#claims.current(id)?.at !== at) continue;
      broker.monitor.log('warn', 'a client id belongs to the session of another user', { client: id, gateway: from });
      const isAdmitted = !this.#claims.isPending(id);
      this.#claims.lose(id, Reason.notAuthorized);
      if (isAdmitted) sessions.forget(id);
    }
    this.#presence.repeatOnline(left.filter((id) => !this.#claims.isPending(id)));
    return offers.length > 0 ? this.#pull(from, offers, false) : undefined;
  }

  async #pull(from: string, offers: readonly Offer[], isUnasked: boolean): Promise<void> {
    const { broker } = this.#services;
    for (const { id } of offers) this.#claims.pulling(id, from);
    await this.#services.caughtUp();
    const pulls: ClaimName[] = [];
    await this.#each(offers, (offer) => {
      const { id, principal } = offer;
      const mine = this.#claims.current(id);
      const isWanted = mine ? mine.principal === principal && !this.#isYielded(mine) : isUnasked;
      if (!isWanted) return this.#claims.pulled(id, from);
      const at = Math.max(mine?.at ?? 0, offer.at);
      this.#claims.observe(at);
      this.#claims.inherit(id, offer.ownedSince);
      this.transfer.collect({ ...offer, at }, from);
      pulls.push({ id, at });
    });
    if (pulls.length > 0) this.#peers.sendStored(from, 'pull', pulls);
    broker.monitor.log('debug', 'sessions are pulled from another gateway', { gateway: from, count: pulls.length });
  }

  async #onPull(from: string, pulls: readonly ClaimName[]): Promise<void> {
    const { sessions, caughtUp } = this.#services;
    const give = ({ id, at }: ClaimName): void => {
      const session = sessions.byId.get(id);
      const offered = session && this.#offered.get(session);
      const isTheirs =
        session && !session.connection && at >= Math.max(this.#claims.current(id)?.at ?? 0, offered?.at ?? 0);
      if (isTheirs) this.transfer.give(session, from, offered?.overlapFrom ?? 0);
      else this.transfer.giveNothing(id, from);
    };
    // A session that is still on its way here goes on once it is whole.
    const later = pulls.filter(({ id }) => this.#claims.isPulling(id));
    const now = pulls.filter(({ id }) => !this.#claims.isPulling(id));
    await caughtUp();
    await this.#each(now, give);
    await Promise.all(later.map((pull) => this.#claims.whenPulled(pull.id, from).then(() => give(pull))));
  }

  #each<T>(items: readonly T[], action: (item: T) => void): Promise<void> {
    return this.#inSlices(items, (slice) => {
      for (const item of slice) action(item);
    });
  }

  /** Works through any number of sessions over many turns. */
  #inSlices<T>(items: readonly T[], action: (slice: T[]) => void): Promise<void> {
    const peers = this.#peers;
    function* steps(): Generator<number> {
      for (let start = 0; start < items.length && !peers.isStopped; start += SLICE_LENGTH) {
        const slice = items.slice(start, start + SLICE_LENGTH);
        action(slice);
        yield slice.length * SESSION_COST;
      }
    }
    const { scheduler } = this.#services.broker.monitor;
    // After a stop, nothing that was waiting goes on.
    return scheduler.run('move', steps()).then(() => (peers.isStopped ? new Promise(() => {}) : undefined));
  }
}

/** Splits a list into those for one message each. */
function bySize<T>(items: readonly T[]): T[][] {
  const parts: T[][] = [];
  let bytes = Infinity;
  for (const item of items) {
    const size = JSON.stringify(item).length;
    if (bytes + size > MAX_LIST_BYTES) bytes = 0;
    if (bytes === 0) parts.push([]);
    parts.at(-1)?.push(item);
    bytes += size;
  }
  return parts;
}
