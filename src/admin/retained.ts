// The retained store is on disk and may be large, so a walk over it takes as many turns as it needs.

import { costOf } from '../monitor/scheduler.js';
import type { RetainedAnswer, RetainedDeleteAnswer, RetainedPage } from './answers.js';
import type { GatewayAccess, RetainedMessage } from './gateway-access.js';
import { preview } from './preview.js';
import { notFound, type RetainedQuery } from './requests.js';

export function listRetained(gateway: GatewayAccess, query: RetainedQuery): Promise<RetainedPage> {
  const { filter, offset, limit, bodyBytes } = query;
  function* scan(): Generator<number, RetainedPage> {
    const items: RetainedAnswer[] = [];
    let [total, bytes] = [0, 0];
    for (const message of gateway.mqtt.retained.matching(filter)) {
      const size = message?.payload.length ?? 0;
      if (message && total++ >= offset && items.length < limit) items.push(describe(gateway, message, bodyBytes));
      bytes += size;
      yield costOf(size);
    }
    return { total, offset, items, bytes };
  }
  return gateway.broker.monitor.scheduler.run('send', scan());
}

/** @throws HttpError */
export function retainedAt({ mqtt }: GatewayAccess, topic: string): RetainedMessage {
  return mqtt.retained.get(topic) ?? notFound(`nothing is retained on '${topic}'`);
}

/** @throws HttpError */
export function showRetained(gateway: GatewayAccess, topic: string, bodyBytes: number): RetainedAnswer {
  return describe(gateway, retainedAt(gateway, topic), bodyBytes);
}

export function deleteRetained({ mqtt, broker }: GatewayAccess, filter: string): Promise<RetainedDeleteAnswer> {
  function* sweep(): Generator<number, RetainedDeleteAnswer> {
    let deleted = 0;
    for (const message of mqtt.retained.matching(filter)) {
      if (message && mqtt.retained.delete(message.topic)) deleted++;
      yield costOf(message?.payload.length ?? 0);
    }
    return { filter, deleted };
  }
  return broker.monitor.scheduler.run('move', sweep());
}

function describe({ broker }: GatewayAccess, message: RetainedMessage, bodyBytes: number): RetainedAnswer {
  const { topic, qos, payload, expiresAt, note } = message;
  return {
    topic,
    qos,
    clientId: note?.owner,
    expiresAt: expiresAt === Infinity ? undefined : broker.monitor.clock.toWall(expiresAt),
    body: preview(payload, bodyBytes),
  };
}
