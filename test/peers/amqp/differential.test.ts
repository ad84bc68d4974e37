// DIFFERENTIAL_SEEDS, DIFFERENTIAL_FIRST_SEED and DIFFERENTIAL_STEPS widen the search.
// RABBITMQ4_PORT names a RabbitMQ 4 that already runs on loopback.

import { randomUUID } from 'node:crypto';
import { beforeAll, test } from 'vitest';
import { runGateway } from '../../support/gateway.js';
import { RABBITMQ4_START_MS, startRabbitmq4 } from '../../support/rabbitmq4.js';
import { edgeCases } from './edge-cases.js';
import { randomSteps } from './random-steps.js';
import { Twin } from './twin.js';

const { DIFFERENTIAL_SEEDS = 25, DIFFERENTIAL_FIRST_SEED = 1, DIFFERENTIAL_STEPS = 200, RABBITMQ4_PORT } = process.env;
const seeds = Array.from({ length: Number(DIFFERENTIAL_SEEDS) }, (_, index) => Number(DIFFERENTIAL_FIRST_SEED) + index);
let rabbitmqPort = Number(RABBITMQ4_PORT);

beforeAll(async () => {
  if (RABBITMQ4_PORT) return undefined;
  const rabbitmq = await startRabbitmq4();
  rabbitmqPort = rabbitmq.amqpPort;
  return rabbitmq.stop;
}, RABBITMQ4_START_MS);

const uniquePrefix = () => randomUUID().slice(0, 4);
const twinOf = async (queues) => new Twin((await runGateway()).port('amqp'), rabbitmqPort, queues);

test.each(Object.keys(edgeCases('q', 'r', 'x')).map((title, index) => [title, index]))(
  'as RabbitMQ: %s',
  async (_title, index) => {
    const prefix = `${uniquePrefix()}-${index}`;
    const [q, r, x] = ['q', 'r', 'x'].map((name) => `${prefix}-${name}`);
    const twin = await twinOf([q, r]);
    for (const step of Object.values(edgeCases(q, r, x))[index]) await twin.play(step);
    await twin.close();
  },
);

test.each(seeds)('random operations have the same outcome as on RabbitMQ: seed %i', async (seed) => {
  const steps = randomSteps(seed, `${uniquePrefix()}-${seed}`);
  const twin = await twinOf(steps.queues);
  let events = [];
  for (let count = 0; count < Number(DIFFERENTIAL_STEPS); count++) events = await twin.play(steps.next(events));
  await twin.close();
});
