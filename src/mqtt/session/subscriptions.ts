import type { Rights } from '../../auth/login.js';
import { isFilter, isHiddenFrom, matchesFilter } from '../../topic/filter.js';
import { WordTrie } from '../../topic/word-trie.js';
import { NO_IDENTIFIERS } from '../publication.js';
import type { FilterRequest } from '../wire/decode.js';
import type { QoS } from '../wire/protocol.js';

const SHARE = '$share/';

/** The highest rank of a member of a shared subscription. */
const SENDS_AT_ONCE = 5;

/** What the index needs from a session. */
export interface Subscriber {
  readonly id: string;
  readonly isOnline: boolean;
  readonly rights: Rights;
  readonly queued: number;
  readonly isFlowing: boolean;
  loadWith(bytes: number): number;
  /** Takes its part of the broadcasts under way, which are older than any new message. */
  catchUp(): void;
  /** A live message must not overtake the retained one of its topic, or the client would end on the older. */
  prepareFor(request: FilterRequest, topic: string): void;
  missRetained(request: FilterRequest, serial: number): void;
}

export interface Subscription<S> {
  readonly session: S;
  readonly request: FilterRequest;
  /** Without its `$share/group/`. */
  readonly filter: string;
}

/** The members of one shared subscription, and whose turn it is. */
export class SharedSubscription<S> {
  readonly members: Subscription<S>[] = [];
  turn = 0;

  constructor(
    readonly name: string,
    readonly filter: string,
  ) {}
}

export type Match<S> = Subscription<S> | SharedSubscription<S>;

/** What decides who gets a message. */
export interface Addressing {
  readonly topic: string;
  readonly payload: Buffer;
  readonly qos: QoS;
  readonly retain: boolean;
}

/** A session that gets one copy of a message, however many of its subscriptions match. */
export interface Recipient<S> {
  readonly session: S;
  /** The shared subscription that it gets it for. That has a copy of its own. */
  readonly group: string | undefined;
  qos: QoS;
  keepsRetain: boolean;
  identifiers: readonly number[];
}

const NONE: readonly never[] = [];

export function isShared(topic: string): boolean {
  return topic.startsWith(SHARE);
}

/** The filter of a subscription without its `$share/group/`, or `undefined` if it is invalid. [MQTT-4.8.2-2] */
export function filterOf(topic: string): string | undefined {
  const filter = isShared(topic) ? /^\$share\/[^/+#]+\/(.*)$/s.exec(topic)?.[1] : topic;
  return filter !== undefined && isFilter(filter) ? filter : undefined;
}

/** The subscriptions of all sessions, connected or not, by what they match. */
export class Subscriptions<S extends Subscriber> {
  /** By `$share/group/filter`. */
  readonly groups = new Map<string, SharedSubscription<S>>();
  readonly #trie = WordTrie.ofFilters<Match<S>>();
  /** Subscriptions of all sessions. */
  count = 0;

  add(subscription: Subscription<S>): void {
    const { filter, request } = subscription;
    this.count++;
    if (!isShared(request.topic)) {
      this.#trie.add(filter, subscription);
      return;
    }
    const group = this.groups.get(request.topic) ?? new SharedSubscription(request.topic, filter);
    group.members.push(subscription);
    this.groups.set(request.topic, group);
    this.#trie.add(filter, group);
  }

  remove(subscription: Subscription<S>): void {
    const { filter, request } = subscription;
    const group = this.groups.get(request.topic);
    this.count--;
    group?.members.splice(group.members.indexOf(subscription), 1);
    if (group?.members.length) return;
    this.groups.delete(request.topic);
    this.#trie.remove(filter, group ?? subscription);
  }

  matching(topic: string): readonly Match<S>[] {
    if (this.count === 0) return NONE;
    const found = this.#trie.match(topic);
    return topic[0] === '$' ? found.filter(({ filter }) => !isHiddenFrom(filter, topic)) : found;
  }

  /** Client ids, and the names of shared subscriptions. */
  namesFor(topic: string, qos: QoS): string[] {
    const wanted = this.matching(topic).filter((match) => wants(match, topic, qos, undefined));
    return [...new Set(wanted.map((match) => (match instanceof SharedSubscription ? match.name : match.session.id)))];
  }
}

/** Whether it would be offered a message. It changes nothing. */
export function wants<S extends Subscriber>(
  match: Match<S>,
  topic: string,
  qos: QoS,
  publisher: S | undefined,
): boolean {
  if (match instanceof SharedSubscription) return match.members.some((member) => takes(member, topic, qos));
  return takes(match, topic, qos) && !(match.request.nl && match.session === publisher);
}

/** Those of one session's own subscriptions that match. */
export function matchingAmong<S>(subscriptions: Iterable<Subscription<S>>, topic: string): Subscription<S>[] {
  return [...subscriptions].filter(({ request, filter }) => !isShared(request.topic) && matchesFilter(filter, topic));
}

/**
 * Who gets a message now. It readies their sessions, and moves each shared subscription on to its next member.
 * `serial` is that of the retained message which this one has become, if it has.
 */
export function recipientsOf<S extends Subscriber>(
  matches: readonly Match<S>[],
  { topic, qos, payload, retain }: Addressing,
  publisher: S | undefined,
  serial = 0,
): Recipient<S>[] {
  const recipients: Recipient<S>[] = [];
  const bySession = matches.length > 1 ? new Map<S, Recipient<S>>() : undefined;
  for (const match of matches) {
    const group = match instanceof SharedSubscription ? match.name : undefined;
    const subscription = match instanceof SharedSubscription ? nextMember(match, topic, qos, payload.length) : match;
    if (!subscription) continue;
    const { session, request } = subscription;
    session.catchUp();
    if (!takes(subscription, topic, qos)) {
      if (serial > 0 && !session.isOnline) session.missRetained(request, serial);
      continue;
    }
    if (request.nl && session === publisher) continue;
    if (!retain) session.prepareFor(request, topic);
    const merged = group === undefined ? bySession : undefined;
    let recipient = merged?.get(session);
    if (!recipient) {
      recipient = { session, group, qos: 0, keepsRetain: false, identifiers: NO_IDENTIFIERS };
      recipients.push(recipient);
      merged?.set(session, recipient);
    }
    // [MQTT-3.3.4-2] [MQTT-3.3.4-4]
    if (request.qos > recipient.qos) recipient.qos = request.qos;
    if (request.rap) recipient.keepsRetain = true;
    if (!request.subscriptionIdentifier) continue;
    if (recipient.identifiers === NO_IDENTIFIERS) recipient.identifiers = [request.subscriptionIdentifier];
    else (recipient.identifiers as number[]).push(request.subscriptionIdentifier);
  }
  return recipients;
}

/** QoS 0 messages are not kept for a client that is away. */
function takes({ session, request }: Subscription<Subscriber>, topic: string, qos: QoS): boolean {
  return (session.isOnline || (qos > 0 && request.qos > 0)) && session.rights.mayReceive(topic);
}

/** A connected member comes before one that is away; then one with room; then the one with the least waiting. */
function rankOf(session: Subscriber, bytes: number): number {
  const hasRoom = session.loadWith(bytes) <= 1;
  if (!session.isOnline) return hasRoom ? 2 : 1;
  return hasRoom && session.isFlowing ? SENDS_AT_ONCE : (hasRoom ? 4 : 3) + 1 / (2 + session.queued);
}

/** The next in turn among the members of the highest rank. */
function nextMember<S extends Subscriber>(
  group: SharedSubscription<S>,
  topic: string,
  qos: QoS,
  bytes: number,
): Subscription<S> | undefined {
  const { members } = group;
  let best = -1;
  let bestRank = 0;
  for (let step = 1; step <= members.length && bestRank < SENDS_AT_ONCE; step++) {
    const index = (group.turn + step) % members.length;
    const member = members[index] as Subscription<S>;
    const rank = rankOf(member.session, bytes);
    if (rank <= bestRank || !takes(member, topic, qos)) continue;
    best = index;
    bestRank = rank;
  }
  group.turn = Math.max(best, 0);
  return members[best];
}
