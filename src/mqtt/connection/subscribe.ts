// What a SUBSCRIBE or an UNSUBSCRIBE does to a session.

import type { ByteReader } from '../../message/byte-reader.js';
import type { Monitor } from '../../monitor/monitor.js';
import type { Session } from '../session/session.js';
import { filterOf, isShared } from '../session/subscriptions.js';
import { type FilterRequest, type Protocol, readSubscribe, readUnsubscribe } from '../wire/decode.js';
import { ProtocolError, Reason } from '../wire/protocol.js';

/** Long filters count as one subscription for each so many bytes, or one client could hold a gigabyte of them. */
const FILTER_BYTES = 1024;

/** Each level is a node in the index of subscriptions. */
const MAX_LEVELS = 100;

/** A packet that is a little over the limit still gets a code for each filter. One far over it is not read. */
const SPARE_FILTERS = 1000;

const OPTIONS = ['qos', 'nl', 'rap', 'subscriptionIdentifier'] as const;

export interface Outcome {
  /** One for each filter. */
  readonly codes: number[];
  readonly granted: FilterRequest[];
  /** Those of them that are owed their retained messages. */
  readonly replays: FilterRequest[];
  /** Whether there is anything new to store. */
  isChanged: boolean;
}

export function readRequests(
  input: ByteReader,
  protocol: Protocol,
  session: Session,
  monitor: Monitor,
): { id: number; requests: FilterRequest[] } {
  const { id, filters } = readSubscribe(input, protocol);
  const requests = bounded(filters, session, monitor);
  for (const { topic, nl } of requests) {
    if (protocol.version < 5 && filterOf(topic) === undefined) throw new ProtocolError('a topic filter is invalid');
    // [MQTT-3.8.3-4]
    if (protocol.version === 5 && nl && isShared(topic)) throw new ProtocolError('a shared subscription has No Local');
  }
  return { id, requests };
}

/** A request that a hook has denied is `undefined`. */
export function subscribe(
  requests: readonly (FilterRequest | undefined)[],
  session: Session,
  monitor: Monitor,
): Outcome {
  const outcome: Outcome = { codes: [], granted: [], replays: [], isChanged: false };
  for (const request of requests) {
    const code = request ? judge(session, request, monitor) : Reason.notAuthorized;
    outcome.codes.push(code);
    if (!request || code >= Reason.failure) continue;
    const { topic, rh } = request;
    const earlier = session.subscriptions.get(topic)?.request;
    outcome.isChanged ||= !earlier || OPTIONS.some((name) => earlier[name] !== request[name]);
    session.subscribe(request);
    outcome.granted.push(request);
    if (!isShared(topic) && (rh === 0 || (rh === 1 && !earlier))) outcome.replays.push(request);
  }
  return outcome;
}

export function unsubscribe(
  input: ByteReader,
  protocol: Protocol,
  session: Session,
  monitor: Monitor,
): Outcome & { id: number } {
  const { id, filters } = readUnsubscribe(input, protocol);
  const topics = bounded(filters, session, monitor);
  // [MQTT-4.7.1-1] [MQTT-4.8.0-1] MQTT 3.1 does not make it an error, and MQTT 5 has a code for it.
  if (protocol.version === 4 && topics.some((topic) => filterOf(topic) === undefined)) {
    throw new ProtocolError('a topic filter is invalid');
  }
  const codes = topics.map((topic): number => {
    if (filterOf(topic) === undefined) return Reason.filterInvalid;
    if (!session.subscriptions.has(topic)) return Reason.noSubscriptionExisted;
    session.unsubscribe(topic);
    return Reason.success;
  });
  return { id, codes, granted: [], replays: [], isChanged: codes.includes(Reason.success) };
}

/** The QoS granted, or why a session may not have this subscription. It also vets each restored one. */
export function judge(session: Session, { topic, qos }: FilterRequest, monitor: Monitor): number {
  const filter = filterOf(topic);
  if (filter === undefined || topic.split('/', MAX_LEVELS + 1).length > MAX_LEVELS) return Reason.filterInvalid;
  const { subscriptions, rights } = session;
  if (!rights.maySubscribe(filter)) {
    monitor.log('warn', 'a subscription was denied', { client: session.id, filter: topic });
    // Some clients, such as that of the Paho suite, know only the general code.
    return rights.denies(filter) ? Reason.failure : Reason.notAuthorized;
  }
  const count = Math.max(
    subscriptions.size + 1,
    Math.ceil((session.filterBytes + Buffer.byteLength(topic)) / FILTER_BYTES),
  );
  if (subscriptions.has(topic)) return qos;
  if (count <= rights.limits.subscriptions) return session.hasRoomToSubscribe() ? qos : Reason.quotaExceeded;
  monitor.limitReached('subscriptions', session.id, count, rights.limits.subscriptions);
  return Reason.quotaExceeded;
}

function bounded<T>(filters: Iterable<T>, session: Session, monitor: Monitor): T[] {
  const { subscriptions } = session.rights.limits;
  const list: T[] = [];
  for (const filter of filters) {
    if (list.push(filter) <= subscriptions + SPARE_FILTERS) continue;
    monitor.limitReached('subscriptions', session.id, list.length, subscriptions);
    throw new ProtocolError('a packet has too many topic filters', Reason.quotaExceeded);
  }
  return list;
}
