import type { Rights } from '../../auth/login.js';
import { isFilter, isHiddenFrom, matchesFilter } from '../../topic/filter.js';
import { WordTrie } from '../../topic/word-trie.js';
import { NO_IDENTIFIERS } from '../publication.js';
import type { FilterRequest } from '../wire/decode.js';
import type { QoS } from '../wire/protocol.js';

const SHARE = '$share/';

/** The highest rank of a member of a shared subscription, and the highest of one that is away. */
const SENDS_AT_ONCE = 5;
const AWAY_WITH_ROOM = 2;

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
  prepareFor(filter: string, topic: string): void;
  missRetained(filter: string, serial: number): void;
}

type Options = Omit<FilterRequest, 'topic'>;

/** The few sets of options that have no subscription identifier, each kept once. */
const COMMON_OPTIONS = new Map<string, Options>();

export class Subscription<S> {
  /** The filter as the client wrote it. */
  readonly topic: string;
  /** Without its `$share/group/`. */
  readonly filter: string;
  readonly options: Options;

  /** The request's filter must be valid. */
  constructor(
    readonly session: S,
    { topic, ...options }: FilterRequest,
  ) {
    this.topic = topic;
    this.filter = filterOf(topic) as string;
    this.options = options;
    if (options.subscriptionIdentifier !== undefined) return;
    const key = [options.qos, options.nl, options.rap, options.rh].join();
    this.options = COMMON_OPTIONS.get(key) ?? options;
    COMMON_OPTIONS.set(key, this.options);
  }

  get request(): FilterRequest {
    return { topic: this.topic, ...this.options };
  }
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
    const { filter, topic } = subscription;
    this.count++;
    if (!isShared(topic)) {
      this.#trie.add(filter, subscription);
      return;
    }
    const group = this.groups.get(topic) ?? new SharedSubscription(topic, filter);
    group.members.push(subscription);
    this.groups.set(topic, group);
    this.#trie.add(filter, group);
  }

  remove(subscription: Subscription<S>): void {
    const { filter, topic } = subscription;
    const group = this.groups.get(topic);
    this.count--;
    group?.members.splice(group.members.indexOf(subscription), 1);
    if (group?.members.length) return;
    this.groups.delete(topic);
    this.#trie.remove(filter, group ?? subscription);
  }

  matching(topic: string): readonly Match<S>[] {
    if (this.count === 0) return NONE;
    const found = this.#trie.match(topic);
    return topic[0] === '$' ? found.filter(({ filter }) => !isHiddenFrom(filter, topic)) : found;
  }

  sharedAmong(matches: readonly Match<S>[]): readonly SharedSubscription<S>[] {
    return this.groups.size === 0 ? NONE : matches.filter((match) => match instanceof SharedSubscription);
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
  return takes(match, topic, qos) && !(match.options.nl && match.session === publisher);
}

/** Those of one session's own subscriptions that match. */
export function matchingAmong<S>(subscriptions: Iterable<Subscription<S>>, topic: string): Subscription<S>[] {
  return [...subscriptions].filter(({ topic: written, filter }) => !isShared(written) && matchesFilter(filter, topic));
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
    const { session, options } = subscription;
    session.catchUp();
    if (!takes(subscription, topic, qos)) {
      if (serial > 0 && !session.isOnline) session.missRetained(subscription.topic, serial);
      continue;
    }
    if (options.nl && session === publisher) continue;
    if (!retain) session.prepareFor(subscription.topic, topic);
    const merged = group === undefined ? bySession : undefined;
    let recipient = merged?.get(session);
    if (!recipient) {
      recipient = { session, group, qos: 0, keepsRetain: false, identifiers: NO_IDENTIFIERS };
      recipients.push(recipient);
      merged?.set(session, recipient);
    }
    // [MQTT-3.3.4-2] [MQTT-3.3.4-4]
    if (options.qos > recipient.qos) recipient.qos = options.qos;
    if (options.rap) recipient.keepsRetain = true;
    if (!options.subscriptionIdentifier) continue;
    if (recipient.identifiers === NO_IDENTIFIERS) recipient.identifiers = [options.subscriptionIdentifier];
    else (recipient.identifiers as number[]).push(options.subscriptionIdentifier);
  }
  return recipients;
}

/** QoS 0 messages are not kept for a client that is away. */
function takes({ session, options }: Subscription<Subscriber>, topic: string, qos: QoS): boolean {
  return (session.isOnline || (qos > 0 && options.qos > 0)) && session.rights.mayReceive(topic);
}

/** A connected member comes before one that is away; then one with room; then the one with the least waiting. */
function rankOf(session: Subscriber, bytes: number): number {
  const hasRoom = session.loadWith(bytes) <= 1;
  if (!session.isOnline) return hasRoom ? AWAY_WITH_ROOM : 1;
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
    // A worker that starts with a new client id each time leaves thousands of members behind.
    if (bestRank >= AWAY_WITH_ROOM && !member.session.isOnline) continue;
    const rank = rankOf(member.session, bytes);
    if (rank <= bestRank || !takes(member, topic, qos)) continue;
    best = index;
    bestRank = rank;
  }
  group.turn = Math.max(best, 0);
  return members[best];
}
