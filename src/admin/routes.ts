// The API. The commands and the dashboard do everything through it, so each action is written once.

import { z } from 'zod';
import type { Queue } from '../broker/queue.js';
import type { LogFields } from '../monitor/monitor.js';
import type { SnapshotAnswer } from './answers.js';
import { findConsumer, listConsumers, longestHeld } from './consumers.js';
import { findDevices } from './devices.js';
import { describeExchange } from './exchanges.js';
import type { GatewayAccess } from './gateway-access.js';
import { browseQueue, messageAt } from './messages.js';
import { explainStored, publishAsDevice, sendToExchange, toPublish } from './publishing.js';
import { describeQueue, detailQueue, purgeQueue } from './queues.js';
import { ReplayRuns } from './replay-runs.js';
import {
  BODY_QUERY,
  CONSUMERS_QUERY,
  check,
  DEVICES_QUERY,
  HttpError,
  MESSAGES_QUERY,
  NO_BODY,
  notFound,
  PATHS_QUERY,
  PUBLISH_BODY,
  REPLAY_BODY,
  RETAINED_QUERY,
  RETIRE_BODY,
  SEND_BODY,
  SET_ASIDE_QUEUE,
} from './requests.js';
import { deleteRetained, listRetained, retainedAt, showRetained } from './retained.js';
import { describeStatus } from './status.js';

/** One request, from someone who is allowed to make it. `query` and `body` throw an `HttpError` for a bad one. */
export interface Call {
  /** What stands for `NAME` in the path. */
  readonly name: string;
  query<T>(schema: z.ZodType<T>): T;
  body<T>(schema: z.ZodType<T>): Promise<T>;
  /** Who asks, for the log. */
  readonly by: LogFields;
  /** Logs what was done, and by whom. */
  audit(message: string, fields: LogFields): void;
}

/** Its answer is sent as JSON, or as a download if it is a buffer. */
type Handler = (call: Call) => object | Promise<object>;

interface Route {
  readonly get?: Handler;
  /** Its `get` reads the disk at length, and the dashboard does not poll it. */
  readonly isScan?: boolean;
  /** A POST that changes nothing. */
  readonly post?: Handler;
  /** A POST that needs the right to act. */
  readonly act?: Handler;
}

/** By their paths under `/api/`. */
export type Routes = ReadonlyMap<string, Route>;

export function apiRoutes(gateway: GatewayAccess, startedAt: number): Routes {
  const { broker } = gateway;
  const { router, monitor } = broker;
  const replays = new ReplayRuns(gateway);
  const queueOf = (name: string): Queue => router.queues.get(name) ?? notFound(`there is no queue '${name}'`);
  const deviceOf = (id: string) => gateway.mqtt.device(id) ?? notFound(`there is no device '${id}'`);

  const status = () => ({ ...describeStatus(gateway, startedAt), replay: replays.latest });
  const queues = () => {
    const held = longestHeld(gateway);
    return Array.from(router.queues.values(), (queue) => describeQueue(queue, held.get(queue.name)));
  };
  const exchanges = () => Array.from(router.exchanges.values(), (exchange) => describeExchange(gateway, exchange));
  const snapshot = (): SnapshotAnswer => ({
    status: status(),
    queues: queues(),
    exchanges: exchanges(),
    rules: gateway.rules(),
    downlink: gateway.downlink(),
  });

  /** An action with no parameters but its name, which is answered once its change is on disk. */
  const action = (message: string, act: (name: string) => object | Promise<object>): Route => ({
    async act({ name, body, audit }) {
      await body(NO_BODY);
      const answer = await act(name);
      audit(message, { ...answer });
      await stored();
      return answer;
    },
  });
  const stored = async (): Promise<void> => {
    if (await new Promise((resolve) => broker.storage.whenDurable(resolve))) return;
    throw new HttpError(503, 'it is done, but the store cannot be written yet: a restart now could undo it');
  };

  return new Map<string, Route>(
    Object.entries({
      status: { get: status },
      snapshot: { get: snapshot },
      exchanges: { get: exchanges },
      rules: { get: () => gateway.rules() },
      paths: { get: ({ query }) => gateway.paths(query(PATHS_QUERY).topic) },
      downlink: { get: () => gateway.downlink() },

      queues: { get: queues },
      'queues/NAME': { get: ({ name }) => detailQueue(broker, queueOf(name), longestHeld(gateway).get(name)) },
      'queues/NAME/messages': {
        get: ({ name, query }) => browseQueue(queueOf(name), query(MESSAGES_QUERY), monitor.clock),
      },
      'queues/NAME/body': { get: ({ name, query }) => messageAt(queueOf(name), query(BODY_QUERY).position).body },
      'queues/NAME/explain': {
        get: ({ name, query }) => explainStored(gateway, queueOf(name), query(BODY_QUERY).position),
      },
      'queues/NAME/purge': action('queue purged', (name) => purgeQueue(queueOf(name))),

      consumers: {
        get({ query }) {
          const { queue } = query(CONSUMERS_QUERY);
          return listConsumers(gateway, queue === undefined ? undefined : queueOf(queue).name);
        },
      },
      'consumers/NAME': { get: ({ name }) => findConsumer(gateway, name) },
      'consumers/NAME/close': action('consumer closed', (id) => {
        const consumer = findConsumer(gateway, id);
        gateway.amqp.closeConsumer(consumer.id);
        return { consumer };
      }),

      devices: { get: ({ query }) => monitor.scheduler.run('send', findDevices(gateway, query(DEVICES_QUERY))) },
      'devices/NAME': { get: ({ name }) => deviceOf(name) },
      'devices/NAME/kick': action('device kicked', (id) => {
        if (!gateway.mqtt.kick(deviceOf(id).clientId)) throw new HttpError(409, `device '${id}' is not connected`);
        return { clientId: id };
      }),
      'devices/NAME/forget': action('device forgotten', (id) => {
        const { clientId, subscriptions, queued } = deviceOf(id);
        gateway.mqtt.forget(id);
        return { clientId, subscriptions, queued };
      }),

      retained: { isScan: true, get: ({ query }) => listRetained(gateway, query(RETAINED_QUERY)) },
      'retained/NAME': { get: ({ name, query }) => showRetained(gateway, name, query(RETAINED_QUERY).bodyBytes) },
      'retained/NAME/body': { get: ({ name }) => retainedAt(gateway, name).payload },
      'retained/NAME/delete': action('retained messages deleted', (filter) =>
        deleteRetained(gateway, check(RETAINED_QUERY, { filter }).filter),
      ),

      explain: { post: async ({ body }) => gateway.explain(toPublish(await body(PUBLISH_BODY), 'explain'))[1] },
      publish: {
        async act({ body, audit }) {
          const given = await body(z.looseObject({}));
          const { payload: _payload, properties: _properties, headers: _headers, ...address } = given;
          const answer =
            'exchange' in given
              ? sendToExchange(gateway, check(SEND_BODY, given))
              : publishAsDevice(gateway, toPublish(check(PUBLISH_BODY, given), 'causeway-publish'));
          audit('message published', { ...address, queues: answer.queues });
          await stored();
          return answer;
        },
      },

      replay: {
        get: () => ({ latest: replays.latest }),
        async act({ body, audit }) {
          const request = await body(REPLAY_BODY);
          if (request.position) messageAt(queueOf(`causeway.${request.queue}`), request.position);
          return replays.run(request, audit);
        },
      },
      'replay/NAME': {
        isScan: true,
        get: ({ name }) => gateway.groups(SET_ASIDE_QUEUE.safeParse(name).data ?? notFound()),
      },

      retire: {
        async act({ body, audit }) {
          const { gatewayId } = await body(RETIRE_BODY);
          const answer = await gateway.retire(gatewayId).catch((error: Error) => {
            throw new HttpError(409, error.message);
          });
          audit('gateway retired', { gateway: answer.gatewayId, sessions: answer.sessions });
          return answer;
        },
      },
      reload: {
        async act({ body, by }) {
          await body(NO_BODY);
          const { changes, error } = gateway.reloader.reload(by);
          if (error !== undefined) throw new HttpError(422, error);
          return { changes };
        },
      },
    } satisfies Record<string, Route>),
  );
}
