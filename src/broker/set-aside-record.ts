// What could not be handled is kept as a message that any AMQP consumer can read: the original, with `causeway-*`
// headers that explain it. One more header holds the record itself as JSON. It is all that replay goes by, no client
// can set it, and consumers do not see it.

import { toCorrelationData } from '../message/correlation-id.js';
import type { DevicePublish, RuleIdentity } from '../message/device-publish.js';
import { type FieldTable, type FieldValue, integerOf, NO_FIELDS } from '../message/field-value.js';
import type { Message } from '../message/message.js';
import { shortened } from '../message/properties.js';

const RECORD = 'causeway-record';
const MAX_REASON_BYTES = 1024;

/** Where a message was going: the one step that a replay resumes. */
export type Destination =
  /** Whichever rules match. */
  | { readonly kind: 'rules' }
  | ({ readonly kind: 'rule' } & RuleIdentity)
  /** Whichever queues its exchange selects, but for those that have had their copies. */
  | { readonly kind: 'exchange'; readonly served?: readonly string[] }
  /** An outbox is a queue too, and `served` are the local queues behind its exchange that have had their copies. */
  | { readonly kind: 'queue'; readonly name: string; readonly served?: readonly string[] }
  /** `name` is a client id, or a `$share/group/filter`. A command also has the `queue` that it came through. */
  | { readonly kind: 'session' | 'group'; readonly name: string; readonly queue?: string | undefined }
  /** What has a higher `serial` was retained later. */
  | { readonly kind: 'retained'; readonly serial: number }
  /** Too little is known of it to send it anywhere. */
  | { readonly kind: 'nowhere' };

export interface SetAsideRecord {
  /** What arrived. For a `publish`, it is the nearest AMQP message, and its body is the payload. */
  readonly message: Message;
  /** Set where it is kept as a device sent it. */
  readonly publish?: DevicePublish | undefined;
  readonly to: Destination;
  readonly reason: string;
  /** The rule that made the message, where it had passed one. */
  readonly rule?: string | undefined;
  /** When its time to live ends, or `Infinity`. */
  readonly expiresAt: number;
  /** The wall time at which it was set aside. */
  readonly keptAt?: number;
}

export function ruleOf({ to, rule }: Partial<SetAsideRecord>): string | undefined {
  return to?.kind === 'rule' ? to.name : rule;
}

/** Whose share of `causeway.rejected` it takes: that of the queue or session that failed, or else of its sender. */
export function shareOf({ to, publish, message }: SetAsideRecord): string {
  if (to.kind === 'queue' || to.kind === 'session' || to.kind === 'group') return shareName(to.kind, to.name);
  return publish ? shareName('client', publish.client.id) : shareName('exchange', message.exchange);
}

export function shareName(kind: 'client' | 'session' | 'group' | 'queue' | 'exchange', name: string): string {
  return `${kind} ${shortened(name, 1000)}`;
}

/** Sets or removes each header that explains a record. */
function explanation(record: Partial<SetAsideRecord>): Record<string, FieldValue | undefined> {
  const { to, reason, publish } = record;
  const isMqtt = to?.kind === 'session' || to?.kind === 'group';
  return {
    'causeway-qos': publish?.qos,
    'causeway-reason': reason,
    'causeway-rule': ruleOf(record),
    'causeway-queue': to?.kind === 'queue' ? to.name : isMqtt ? to.queue : undefined,
    'causeway-session': isMqtt ? shortened(to.name, MAX_REASON_BYTES) : undefined,
    [RECORD]: undefined,
  };
}

export function encodeRecord({ message, publish, ...rest }: SetAsideRecord): Message {
  const fields = { ...rest, reason: shortened(rest.reason, MAX_REASON_BYTES) };
  const { correlationData } = publish?.properties ?? {};
  const sent = publish && {
    ...publish,
    payload: undefined,
    properties: publish.properties && { ...publish.properties, correlationData: correlationData?.toString('base64') },
  };
  return message.withHeaders({ ...explanation({ ...fields, publish }), [RECORD]: JSON.stringify({ ...fields, sent }) });
}

/** The record of a message in `causeway.rejected` or `causeway.unrouted`, which entered it at `arrivedAt`. */
export function decodeRecord(stored: Message, arrivedAt: number): SetAsideRecord {
  const json = stored.properties.headers?.get(RECORD);
  const message = stored.withHeaders(explanation({}));
  if (typeof json !== 'string') return { message, ...fromHeaders(stored, arrivedAt) };
  const { sent, expiresAt, ...fields } = JSON.parse(json);
  const { correlationData, userProperties } = sent?.properties ?? {};
  if (correlationData !== undefined) sent.properties.correlationData = Buffer.from(correlationData, 'base64');
  if (userProperties) Object.setPrototypeOf(userProperties, null);
  return { ...fields, message, publish: sent && { ...sent, payload: message.body }, expiresAt: expiresAt ?? Infinity };
}

/** The message as consumers see it. */
export function withoutRecord(stored: Message): Message {
  return stored.properties.headers?.has(RECORD) ? stored.withHeaders({ [RECORD]: undefined }) : stored;
}

/** Format 1 stored only the headers. It named a queue, kept a publish with `causeway-qos`, or did neither. */
function fromHeaders(stored: Message, arrivedAt: number): Omit<SetAsideRecord, 'message'> {
  const headers = stored.properties.headers ?? NO_FIELDS;
  const [reason = 'no reason was recorded', rule, queue] = ['reason', 'rule', 'queue'].map((name) =>
    textIn(headers, `causeway-${name}`),
  );
  const known = { reason, expiresAt: reason.startsWith('expired') ? 0 : arrivedAt + stored.ttlMs };
  if (queue !== undefined) return { ...known, to: { kind: 'queue', name: queue }, rule };
  const publish = publishIn(stored, headers);
  if (!publish) return { ...known, to: { kind: 'exchange' } };
  // A trimmed one is not what the device sent.
  if (headers.has('causeway-trimmed')) return { ...known, to: { kind: 'nowhere' }, rule };
  if (rule !== undefined) return { ...known, publish, to: { kind: 'rule', name: rule } };
  // Any other reason is a session's or the retained store's, and does not say whose.
  return { ...known, publish, to: { kind: /^no (rule|binding) matched$/.test(reason) ? 'rules' : 'nowhere' } };
}

function publishIn({ properties, body, ttlMs }: Message, headers: FieldTable): DevicePublish | undefined {
  const { contentType, correlationId, replyTo } = properties;
  const qos = integerOf(headers.get('causeway-qos'));
  const topic = textIn(headers, 'mqtt-topic');
  if (topic === undefined || (qos !== 0 && qos !== 1 && qos !== 2)) return undefined;
  const pairs = [...headers].filter(([name]) => !/^(mqtt|causeway)-/.test(name));
  return {
    client: { id: textIn(headers, 'mqtt-client-id') ?? '', username: textIn(headers, 'mqtt-username') },
    topic,
    payload: body,
    qos,
    retain: headers.get('mqtt-retain') === true,
    properties: {
      userProperties: Object.setPrototypeOf(Object.fromEntries(pairs), null),
      ...(contentType !== undefined && { contentType }),
      ...(correlationId !== undefined && { correlationData: toCorrelationData(correlationId) }),
      ...(ttlMs !== Infinity && { messageExpiryInterval: Math.ceil(ttlMs / 1000) }),
    },
    reply: replyTo === undefined ? undefined : { replyTo, correlationId: undefined },
  };
}

function textIn(headers: FieldTable, name: string): string | undefined {
  const value = headers.get(name);
  return typeof value === 'string' ? value : undefined;
}
