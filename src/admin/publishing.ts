// Test messages, which take the same paths as those of clients.

import type { Position } from '../broker/backlog/lane.js';
import type { Queue } from '../broker/queue.js';
import { decodeRecord } from '../broker/set-aside-record.js';
import { REJECTED_QUEUE, UNROUTED_QUEUE } from '../broker/specs.js';
import type { DevicePublish } from '../message/device-publish.js';
import { Message } from '../message/message.js';
import type { ExplainAnswer, SendAnswer, StoredExplainAnswer } from './answers.js';
import type { GatewayAccess } from './gateway-access.js';
import { messageAt } from './messages.js';
import { HttpError, notFound, type PublishRequest, type SendRequest } from './requests.js';

export function toPublish(request: PublishRequest, defaultClientId: string): DevicePublish {
  const { topic, payload, encoding, qos, retain, clientId = defaultClientId, username, properties } = request;
  const client = { id: clientId, username };
  return { client, topic, payload: Buffer.from(payload, encoding), qos, retain, properties, reply: undefined };
}

/**
 * Publishes as a device would, with the rights of the user that it names.
 * @throws HttpError
 */
export function publishAsDevice(gateway: GatewayAccess, asked: DevicePublish): ExplainAnswer {
  checkRoom(gateway);
  const [publish, answer] = gateway.explain(asked);
  if (answer.refusal !== undefined) throw new HttpError(422, answer.refusal);
  gateway.mqtt.publishAs(publish);
  return { ...answer, assumptions: [] };
}

/** @throws HttpError */
export function sendToExchange(gateway: GatewayAccess, request: SendRequest): SendAnswer {
  const { broker } = gateway;
  const { exchange: name, routingKey, payload, encoding, headers, contentType, priority, ttlMs } = request;
  const exchange = broker.router.exchanges.get(name) ?? notFound(`there is no exchange '${name}'`);
  if (exchange.spec.internal) throw new HttpError(422, `exchange '${name}' is internal`);
  const body = Buffer.from(payload, encoding);
  const { messageBytes } = broker.monitor.limits;
  if (body.length > messageBytes)
    throw new HttpError(422, `it is larger than limits.messageBytes (${messageBytes} bytes)`);
  checkRoom(gateway);
  const properties = {
    contentType,
    headers: headers && new Map(Object.entries(headers)),
    deliveryMode: 2,
    priority,
    expiration: ttlMs?.toString(),
    timestamp: Math.floor(broker.monitor.clock.wall() / 1000),
  };
  const { queues, refused } = broker.publish(exchange, Message.of(name, routingKey, properties, body));
  const namesOf = (list: readonly Queue[]) => list.map((queue) => queue.name);
  return { queues: namesOf(queues.filter((queue) => !refused.includes(queue))), refused: namesOf(refused) };
}

/**
 * What would become now of a publish that was set aside, with its whole payload and every property.
 * @throws HttpError
 */
export function explainStored(gateway: GatewayAccess, queue: Queue, position: Position): StoredExplainAnswer {
  const isSetAside = queue.name === REJECTED_QUEUE || queue.name === UNROUTED_QUEUE;
  const { publish } = isSetAside ? decodeRecord(messageAt(queue, position), 0) : { publish: undefined };
  if (!publish) throw new HttpError(422, 'this message is not kept as a device sent it');
  const { topic, client, qos, retain } = publish;
  const [, answer] = gateway.explain(publish, true);
  return { ...answer, publish: { topic, clientId: client.id, username: client.username, qos, retain } };
}

function checkRoom({ store }: GatewayAccess): void {
  if (store.pressure === 'full') throw new HttpError(503, 'the store is full or cannot be written');
}
