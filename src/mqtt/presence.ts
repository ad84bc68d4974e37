import { randomUUID } from 'node:crypto';
import type { Broker } from '../broker/broker.js';
import { Message } from '../message/message.js';
import { escapeWord } from '../topic/translation.js';
import type { Session } from './session/session.js';

const MAX_KEY_BYTES = 255;

const KEEPING = { held: true, mayOverflow: true };

/**
 * Publishes that a client has just come or gone. The event joins the commit that records it, and no consumer gets it
 * sooner: after a crash, an `online` that was not recorded would never be followed by its `offline`.
 */
export function announce(broker: Broker, exchangeName: string, { record }: Session, reason: string): void {
  const { id: clientId, username = null } = record;
  const since = broker.monitor.clock.toWall(record.since);
  const event = record.isOnline ? 'online' : 'offline';
  const key = `${escapeWord(clientId)}.${event}`;
  const fits = Buffer.byteLength(key) <= MAX_KEY_BYTES;
  const body = JSON.stringify({ event, clientId, username, reason, time: new Date(since).toISOString() });
  const properties = {
    contentType: 'application/json',
    deliveryMode: 2,
    messageId: randomUUID(),
    timestamp: Math.floor(since / 1000),
  };
  const message = Message.of(exchangeName, fits ? key : event, properties, Buffer.from(body));
  const exchange = broker.router.exchanges.get(exchangeName);
  if (fits && exchange) {
    const { refused } = broker.publish(exchange, message, KEEPING);
    for (const queue of refused) broker.setAsideRefused(queue, message, undefined, KEEPING);
    return;
  }
  const cause = fits
    ? 'the presence exchange does not exist'
    : 'the client id is too long for the routing key of a presence event';
  const to = { kind: fits ? 'exchange' : 'nowhere' } as const;
  broker.setAside.keep({ message, to, reason: cause, expiresAt: Infinity }, KEEPING);
}
