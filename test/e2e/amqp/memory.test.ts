import { expect, test } from 'vitest';
import { amqpChannel, amqpConnection } from '../../support/clients.js';
import { runGateway } from '../../support/gateway.js';

test('unfinished AMQP publishes draw on the memory budget, and only their sender pays', async () => {
  const gateway = await runGateway('limits: { memoryBytes: 1MiB }\nqueues: { q: {} }');
  const hoarder = await (await amqpConnection(gateway.url('amqp'))).createChannel();
  const healthy = await amqpChannel(gateway.url('amqp'));
  await new Promise((resolve) => hoarder._rpc(0x5a000a, {}, 0x5a000b, resolve)); // tx.select, which amqplib lacks
  for (let count = 0; count < 12; count++) hoarder.sendToQueue('q', Buffer.alloc(100_000));
  await new Promise((resolve) => hoarder.on('close', resolve));
  expect(gateway.logs.filter(({ msg }) => msg === 'limit memoryBytes reached')).toHaveLength(1);
  expect((await healthy.checkQueue('q')).messageCount).toBe(0);
});
