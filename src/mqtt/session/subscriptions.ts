import { isFilter, isHiddenFrom } from '../../topic/filter.js';
import { WordTrie } from '../../topic/word-trie.js';
import { NO_IDENTIFIERS } from '../publication.js';
import type { FilterRequest, Publish } from '../wire/decode.js';
import type { QoS } from '../wire/protocol.js';
import type { Session } from './session.js';

const SHARE = '$share/';

/** The highest rank of a member of a shared subscription. */
const SENDS_AT_ONCE = 5;

export interface Subscription {
  readonly session: Session;
  readonly request: FilterRequest;
  /** Without its `$share/group/`. */
  readonly filter: string;
}

/** The members of one shared subscription, and whose turn it is. */
interface Group {
  readonly filter: string;
  readonly members: Subscription[];
  turn: number;
}

/** A session that gets one copy of a message, however many of its subscriptions match. */
export interface Recipient {
  readonly session: Session;
  qos: QoS;
  keepsRetain: boolean;
  identifiers: readonly number[];
}

const NO_ONE: readonly Recipient[] = [];

export function isShared(topic: string): boolean {
  return topic.startsWith(SHARE);
}

/** The filter of a subscription without its `$share/group/`, or `undefined` if it is invalid. [MQTT-4.8.2-2] */
export function filterOf(topic: string): string | undefined {
  const filter = isShared(topic) ? /^\$share\/[^/+#]+\/(.*)$/s.exec(topic)?.[1] : topic;
  return filter !== undefined && isFilter(filter) ? filter : undefined;
}

/** The subscriptions of all sessions, connected or not, by what they match. */
export class Subscriptions {
  readonly #trie = WordTrie.ofFilters<Subscription | Group>();
  readonly #groups = new Map<string, Group>();
  #count = 0;

  add(subscription: Subscription): void {
    const { filter, request } = subscription;
    this.#count++;
    if (!isShared(request.topic)) {
      this.#trie.add(filter, subscription);
      return;
    }
    const group = this.#groups.get(request.topic) ?? { filter, members: [], turn: 0 };
    group.members.push(subscription);
    this.#groups.set(request.topic, group);
    this.#trie.add(filter, group);
  }

  remove(subscription: Subscription): void {
    const { filter, request } = subscription;
    const group = this.#groups.get(request.topic);
    this.#count--;
    group?.members.splice(group.members.indexOf(subscription), 1);
    if (group?.members.length) return;
    this.#groups.delete(request.topic);
    this.#trie.remove(filter, group ?? subscription);
  }

  matching(topic: string): (Subscription | Group)[] {
    const found = this.#trie.match(topic);
    return topic[0] === '$' ? found.filter(({ filter }) => !isHiddenFrom(filter, topic)) : found;
  }

  /** Client ids, and the names of shared subscriptions. */
  namesFor(topic: string, qos: QoS): string[] {
    const names = this.matching(topic).flatMap((match) => {
      if (!('members' in match)) return takes(match, topic, qos) ? match.session.id : [];
      return match.members.find((member) => takes(member, topic, qos))?.request.topic ?? [];
    });
    return [...new Set(names)];
  }

  /** Who gets a message now. It readies their sessions, and moves each shared subscription on to its next member. */
  recipients(message: Omit<Publish, 'properties'>, publisher: Session | undefined): readonly Recipient[] {
    if (this.#count === 0) return NO_ONE;
    const { topic, qos, payload, retain } = message;
    const found = this.matching(topic);
    const recipients: Recipient[] = [];
    const bySession = found.length > 1 ? new Map<Session, Recipient>() : undefined;
    for (const match of found) {
      const subscription = 'members' in match ? nextMember(match, topic, qos, payload.length) : match;
      if (!subscription) continue;
      const { session, request } = subscription;
      if (!takes(subscription, topic, qos)) {
        if (retain && !session.isOnline) session.missRetained(request);
        continue;
      }
      if (request.nl && session === publisher) continue;
      if (!retain) session.prepareFor(request, topic);
      // A shared subscription gets a copy of its own.
      const merged = subscription === match ? bySession : undefined;
      let recipient = merged?.get(session);
      if (!recipient) {
        recipient = { session, qos: 0, keepsRetain: false, identifiers: NO_IDENTIFIERS };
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
}

/** QoS 0 messages are not kept for a client that is away. */
function takes({ session, request }: Subscription, topic: string, qos: QoS): boolean {
  return (session.isOnline || (qos > 0 && request.qos > 0)) && session.rights.mayReceive(topic);
}

/** A connected member comes before one that is away; then one with room; then the one with the least waiting. */
function rankOf({ sendQueue, isOnline }: Session, bytes: number): number {
  const hasRoom = sendQueue.hasRoomFor(bytes);
  if (!isOnline) return hasRoom ? 2 : 1;
  return hasRoom && sendQueue.isFlowing ? SENDS_AT_ONCE : (hasRoom ? 4 : 3) + 1 / (2 + sendQueue.count);
}

/** The next in turn among the members of the highest rank. */
function nextMember(group: Group, topic: string, qos: QoS, bytes: number): Subscription | undefined {
  const { members } = group;
  let best = -1;
  let bestRank = 0;
  for (let step = 1; step <= members.length && bestRank < SENDS_AT_ONCE; step++) {
    const index = (group.turn + step) % members.length;
    const member = members[index] as Subscription;
    const rank = rankOf(member.session, bytes);
    if (rank <= bestRank || !takes(member, topic, qos)) continue;
    best = index;
    bestRank = rank;
  }
  group.turn = Math.max(best, 0);
  return members[best];
}
