import type { DeviceProperties } from '../../message/device-publish.js';
import type { Publish } from '../wire/decode.js';
import { decodeForwarded } from '../wire/properties.js';
import type { QoS } from '../wire/protocol.js';

/** A will as JSON can hold it: its bytes are in base64. */
export interface Will {
  readonly topic: string;
  readonly payload: string;
  readonly qos: QoS;
  readonly retain: boolean;
  readonly forwarded: string;
  readonly expirySeconds: number | undefined;
  readonly delaySeconds: number;
}

export function toWill({ topic, payload, qos, retain, properties }: Publish): Will {
  return {
    topic,
    payload: payload.toString('base64'),
    qos,
    retain,
    forwarded: properties.forwarded.toString('base64'),
    expirySeconds: properties.message?.messageExpiryInterval,
    delaySeconds: properties.willDelayInterval ?? 0,
  };
}

/** The will as a publish. Its delay is no part of that. */
export function fromWill({ topic, payload, qos, retain, expirySeconds, ...will }: Will): Publish {
  const forwarded = Buffer.from(will.forwarded, 'base64');
  let message: DeviceProperties | undefined = decodeForwarded(forwarded);
  if (expirySeconds !== undefined) message = { ...message, messageExpiryInterval: expirySeconds };
  return { topic, payload: Buffer.from(payload, 'base64'), qos, retain, properties: { message, forwarded } };
}
