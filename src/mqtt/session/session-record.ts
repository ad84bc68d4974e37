import type { Claims, DeviceProperties } from '../../message/device-publish.js';
import type { Publish } from '../wire/decode.js';
import { decodeForwarded } from '../wire/properties.js';
import type { QoS } from '../wire/protocol.js';

/** What is stored of a session when a connection begins or ends. */
export interface SessionRecord {
  readonly id: string;
  /** Names its rows in the store. A new session of the same client gets a new key. */
  readonly key: string;
  /** Whose it is: see `Login.principal`. */
  readonly principal: string;
  readonly username: string | undefined;
  /** Of its latest login. */
  claims?: Claims | undefined;
  /** Its subscriptions and messages are stored too. */
  readonly isPersistent: boolean;
  isOnline: boolean;
  /** When `isOnline` last changed. */
  since: number;
  expirySeconds: number;
  will: Will | undefined;
  /** How its last connection ended, and for how long it had been silent by then. */
  leftBecause: string | undefined;
  silentMs: number | undefined;
  /** In a group of gateways: when this one claimed the client id, and when its user first had it. */
  claimedAt?: number | undefined;
  ownedSince?: number | undefined;
  /** It is a placeholder, and only collects commands for this session. */
  awaited?: AwaitedSession | undefined;
}

/** A session that is still on another gateway. */
export interface AwaitedSession {
  readonly gateway: string;
  readonly key: string;
  /** From this sequence number on, it may hold the same commands as its placeholder. */
  readonly overlapFrom: number;
}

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

/** When the will of a client that is away is due. */
export function willAt({ will, since }: SessionRecord): number {
  return will ? since + will.delaySeconds * 1000 : Infinity;
}
