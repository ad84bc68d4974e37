// Between the packets of the mqtt package and the gateway's own shapes.

import type { IClientPublishOptions, IPublishPacket } from 'mqtt';
import type { Delivery } from '../broker/delivery.js';
import { REPLIES_QUEUE } from '../broker/specs.js';
import type { Device, DeviceProperties, DevicePublish } from '../message/device-publish.js';
import { translateCommand } from '../mqtt/downlink/translate.js';
import { decodeForwarded } from '../mqtt/wire/properties.js';
import type { DownlinkRule } from '../rules/downlink-rule.js';

/** A command as the remote broker gets it. */
export interface Outgoing {
  /** The name of its downlink rule. */
  readonly rule: string;
  readonly topic: string;
  readonly payload: Buffer;
  readonly options: IClientPublishOptions;
}

/** A request that came through the gateway's own listener cannot be answered on another broker. */
const NO_REPLIES = {
  addressOf: (replyTo: string) =>
    replyTo.startsWith(REPLIES_QUEUE) ? { responseTopic: undefined, correlationData: undefined } : undefined,
};

const PROPERTY_TYPES = Object.entries({
  payloadFormatIndicator: (value: unknown) => typeof value === 'boolean',
  messageExpiryInterval: (value: unknown) => typeof value === 'number' && value >= 0,
  contentType: (value: unknown) => typeof value === 'string',
  responseTopic: (value: unknown) => typeof value === 'string',
  correlationData: Buffer.isBuffer,
  userProperties: (value: unknown) => typeof value === 'object',
});

export function toDevicePublish(client: Device, packet: IPublishPacket): DevicePublish {
  const { topic, payload, qos, retain } = packet;
  const properties = packet.properties && propertiesOf(packet.properties);
  return { client, topic, payload: payload as Buffer, qos, retain, properties, reply: undefined };
}

/** The parser lets a repeated or truncated property through, as a value of another type. */
function propertiesOf(given: Readonly<Record<string, unknown>>): DeviceProperties {
  return Object.fromEntries(
    PROPERTY_TYPES.filter(([name, fits]) => fits(given[name])).map(([name]) => [name, given[name]]),
  );
}

/** The same publish that a device would get. */
export function toOutgoing(
  delivery: Delivery,
  rule: DownlinkRule,
  maxQos: 0 | 1,
  now: number,
): Outgoing | { readonly problem: string } {
  const publication = translateCommand(delivery, rule, NO_REPLIES);
  if ('problem' in publication) return publication;
  const { topic, payload, qos, retain, expiresAt } = publication;
  const properties = {
    ...(publication.properties.length > 0 && decodeForwarded(publication.properties)),
    ...(expiresAt !== Infinity && { messageExpiryInterval: Math.max(Math.ceil((expiresAt - now) / 1000), 1) }),
  };
  return { rule: rule.name, topic, payload, options: { qos: qos === 0 ? 0 : maxQos, retain, properties } };
}
