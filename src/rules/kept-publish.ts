// How a publish that was set aside looks to an AMQP consumer: as a rule with no settings would have sent it.

import { MAX_BINARY_CORRELATION_BYTES } from '../message/correlation-id.js';
import type { DevicePublish } from '../message/device-publish.js';
import type { Message } from '../message/message.js';
import { shortened } from '../message/properties.js';
import { topicToKey } from '../topic/translation.js';
import type { Arrival } from './arrival.js';
import { toMessage } from './envelope.js';
import { RuleError } from './rule-error.js';

const TRIMMED_BYTES = { topic: 8192, name: 1024, value: 1024, userProperties: 16_384 };

/** Properties that do not fit AMQP are cut short, and `causeway-trimmed` says so. The body is always whole. */
export function keptMessage(arrival: Arrival, exchange = ''): Message {
  const { publish } = arrival;
  const address = (isTrimmed?: true) => ({
    exchange,
    routingKey: shortened(topicToKey(publish.topic), 255),
    priority: undefined,
    contentType: undefined,
    headerNames: ['causeway-trimmed'],
    headerValues: [isTrimmed],
  });
  try {
    return toMessage(arrival, address());
  } catch (error) {
    if (!(error instanceof RuleError)) throw error;
    return toMessage(arrival, address(true), trim(publish));
  }
}

function trim(publish: DevicePublish): DevicePublish {
  const { client, properties: { contentType, correlationData, userProperties = {}, ...others } = {}, reply } = publish;
  return {
    ...publish,
    topic: shortened(publish.topic, TRIMMED_BYTES.topic),
    client: {
      id: shortened(client.id, TRIMMED_BYTES.name),
      username: client.username && shortened(client.username, TRIMMED_BYTES.name),
    },
    properties: {
      ...others,
      ...(contentType !== undefined && { contentType: shortened(contentType, 255) }),
      ...(correlationData && { correlationData: correlationData.subarray(0, MAX_BINARY_CORRELATION_BYTES) }),
      userProperties: trimUserProperties(userProperties),
    },
    reply: reply && {
      replyTo: shortened(reply.replyTo, 255),
      correlationId: reply.correlationId && shortened(reply.correlationId, 255),
    },
  };
}

function trimUserProperties(all: Readonly<Record<string, string | string[]>>): Record<string, string | string[]> {
  const kept: Record<string, string | string[]> = Object.create(null);
  let room = TRIMMED_BYTES.userProperties;
  for (const [name, value] of Object.entries(all)) {
    const values: string[] = [];
    for (const text of [value].flat()) {
      const short = shortened(text, TRIMMED_BYTES.value);
      // Sixteen bytes cover the lengths and type tags of a field.
      room -= Math.min(Buffer.byteLength(name), 255) + Buffer.byteLength(short) + 16;
      if (room < 0) return kept;
      values.push(short);
      kept[shortened(name, 255)] = typeof value === 'string' ? short : values;
    }
  }
  return kept;
}
