// AMQP messages as MQTT messages: see "Commands" in docs/reference/mqtt.md.

import { toCorrelationData } from '../../message/correlation-id.js';
import { type FieldTable, isList, NO_FIELDS, Tagged } from '../../message/field-value.js';
import type { Message } from '../../message/message.js';
import type { DeviceCommand, DownlinkRule } from '../../rules/downlink-rule.js';
import { isTopic } from '../../topic/filter.js';
import { keyToTopic } from '../../topic/translation.js';
import { NO_IDENTIFIERS, type Publication } from '../publication.js';
import { fitsString } from '../wire/fields.js';
import { encodeForwarded, type Pair } from '../wire/properties.js';
import type { QoS } from '../wire/protocol.js';
import type { Replies, ReturnAddress } from './replies.js';

/** Headers that belong to the gateway or to AMQP, and mean nothing to a device. */
const INTERNAL_HEADER = /^(?:mqtt-|causeway-|x-|B?CC$)/;

/** A message in a queue, or one that was. */
export interface Queued {
  readonly queue: { readonly name: string };
  readonly message: Message;
  readonly expiresAt: number;
}

type Address = { readonly [K in keyof ReturnAddress]: ReturnAddress[K] | undefined };

interface AddressBook {
  addressOf(replyTo: string, correlationId: string | Buffer | undefined): Address | undefined;
}

export type Translated = Publication | { readonly problem: string };

export function translateCommand(queued: Queued, rule: DownlinkRule, replies: AddressBook): Translated {
  const { message } = queued;
  const command = rule.apply(message);
  if ('problem' in command) return command;
  const { topic } = command;
  if (!isTopic(topic) || !fitsString(topic)) return { problem: 'the topic is not one that MQTT allows' };
  const { headers, replyTo, correlationId } = message.properties;
  const flag = headers?.get('mqtt-retain');
  // A device's own request, passed on to another device, gets its Response Topic back.
  const address = (replyTo !== undefined && replies.addressOf(replyTo, correlationId)) || {
    responseTopic: replyTo === undefined ? undefined : keyToTopic(replyTo),
    correlationData: correlationId === undefined ? undefined : toCorrelationData(correlationId),
  };
  return publicationOf(queued, command, rule.qos, rule.retain || flag === true || flag === 'true', address);
}

/** A reply is never retained, even if the server has copied the request's headers. */
export function translateReply(queued: Queued, replies: Replies): Translated {
  const { message } = queued;
  const address = replies.addressOf(message.routingKey, message.properties.correlationId);
  if (!address) return { problem: 'the reply names no request that this gateway knows' };
  const reply = { topic: address.responseTopic, payload: message.body, contentType: message.properties.contentType };
  return publicationOf(queued, reply, 1, false, { ...address, responseTopic: undefined });
}

function publicationOf(
  { queue, message, expiresAt }: Queued,
  { topic, payload, contentType }: DeviceCommand,
  qos: QoS,
  retain: boolean,
  { responseTopic, correlationData }: Address,
): Publication {
  const { headers } = message.properties;
  const type = contentType !== undefined && fitsString(contentType) ? contentType : undefined;
  const properties = encodeForwarded(
    { contentType: type, responseTopic, correlationData },
    pairsOf(headers ?? NO_FIELDS),
  );
  const origin = { queue: queue.name, message };
  return { topic, payload, qos, retain, properties, expiresAt, identifiers: NO_IDENTIFIERS, origin };
}

function pairsOf(headers: FieldTable): Pair[] {
  const pairs: Pair[] = [];
  for (const [name, values] of headers) {
    if (INTERNAL_HEADER.test(name) || !fitsString(name)) continue;
    for (const value of isList(values) ? values : [values]) {
      const plain = value instanceof Tagged ? value.value : value;
      // Tables, bytes and null have no text.
      if (typeof plain !== 'object' && fitsString(String(plain))) pairs.push([name, String(plain)]);
    }
  }
  return pairs;
}
