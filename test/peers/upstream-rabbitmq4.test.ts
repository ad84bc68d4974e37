import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { PREFETCH } from '../../src/upstream/fetcher.js';
import { planFor } from '../../src/upstream/plan.js';
import { Upstream } from '../../src/upstream/upstream.js';
import { amqpChannel, amqpConnection } from '../support/clients.js';
import { openCore, takeAll } from '../support/core.js';
import { groupContract } from '../support/group-contract.js';
import { faultyLink } from '../support/proxy.js';
import { RABBITMQ4_START_MS, startRabbitmq4 } from '../support/rabbitmq4.js';
import { expectDepth, publishAll } from '../support/upstream.js';
import { upstreamContract } from '../support/upstream-contract.js';

/** All that the contract declares and reads. This RabbitMQ has one vhost, so each test starts by deleting them. */
const QUEUES = ['readings', 'urgent', 'outgoing', 'late', 'oslo', 'events'].concat(
  [...'abcd'].flatMap((id) => [`outgoing.${id}`, `causeway.group.default.${id}`]),
);

describe('with RabbitMQ 4 as the upstream', () => {
  let rabbit: Awaited<ReturnType<typeof startRabbitmq4>>;
  beforeAll(async () => {
    rabbit = await startRabbitmq4();
  }, RABBITMQ4_START_MS);
  afterAll(() => rabbit?.stop());

  async function emptied() {
    const channel = await amqpChannel(rabbit.url);
    for (const queue of QUEUES) await channel.deleteQueue(queue);
    return { port: rabbit.amqpPort, path: '' };
  }

  upstreamContract(emptied);
  groupContract(emptied, { isThorough: true });

  test.each([
    ['the gateway', false],
    ['an earlier release', true],
  ])('25 cut links lose no command of a quorum queue that %s declared', async (_, isOld) => {
    await emptied();
    const channel = await amqpChannel(rabbit.url);
    if (isOld) await channel.assertQueue('outgoing', { arguments: { 'x-queue-type': 'quorum' } });
    const link = await faultyLink(rabbit.amqpPort);
    // With no downlink to empty it, the embedded queue fills, and a window of commands stays unacknowledged.
    const { broker } = await openCore({ 'causeway.replies': {} });
    const queue = {
      name: 'outgoing',
      durable: true,
      autoDelete: false,
      arguments: new Map([['x-queue-type', 'quorum']]),
    };
    const options = { urls: [link.url], heartbeatMs: 9000 };
    const plan = planFor({ exchanges: [], queues: [queue], bindings: [] }, ['outgoing'], options, 'store');
    broker.topology.apply(plan.local);
    const upstream = new Upstream(broker);
    onTestFinished(() => upstream.close());
    const sent = Array.from({ length: PREFETCH + 200 }, (_, index) => String(index));
    const remote = await amqpConnection(rabbit.url);
    for (let cuts = 0; cuts < 25; cuts++) {
      link.restore();
      upstream.configure(plan);
      if (cuts === 0) await expectDepth(remote, 'outgoing', 0);
      if (cuts === 0)
        await publishAll(
          rabbit.url,
          sent.map((body) => ['', 'outgoing', body]),
        );
      await expect.poll(() => channel.checkQueue('outgoing')).toMatchObject({ consumerCount: 1, messageCount: 0 });
      link.cut();
      await expect.poll(() => channel.checkQueue('outgoing')).toMatchObject({ consumerCount: 0 });
      // A new link does not back off.
      await upstream.close();
    }
    link.restore();
    upstream.configure(plan);
    const taken = new Set();
    const takeMore = () => takeAll(broker.router.queue('outgoing')).reduce((all, body) => all.add(body), taken).size;
    await expect.poll(takeMore).toBe(sent.length);
  });
});
