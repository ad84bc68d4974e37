import { expect, test } from 'vitest';
import { Tagged } from '../../../src/message/field-value.js';
import { openAmqpCore } from '../../support/amqp-core.js';
import { startOk, WireClient } from '../../support/amqp-wire.js';
import { amqpChannel } from '../../support/clients.js';
import { manualClock } from '../../support/clock.js';
import { message } from '../../support/core.js';
import { runGateway } from '../../support/gateway.js';

/** The bodies that have come once the server has handled all that was sent. */
async function delivered(client) {
  for (let round = 0; round < 2; round++) {
    client.send(1, 'basic.cancel', { consumerTag: 'none' });
    await client.take(({ name }) => name === 'basic.cancel-ok');
  }
  return client.inbox.flatMap(({ body }) => body ?? []).join('');
}

test.each([
  ['py-amqp', 'abc', 'abc'],
  ['pika', 'a', 'abc'],
])('a later basic.qos from %s leaves its running consumer with %s', async (product, raised, drained) => {
  const gateway = await runGateway('queues: { q: {} }');
  const client = await WireClient.open(gateway.port('amqp'), { login: { ...startOk(), properties: { product } } });
  for (const body of 'abcd') client.send(1, 'basic.publish', { routingKey: 'q', body });
  client.send(1, 'basic.qos', { prefetchCount: 1 });
  client.send(1, 'basic.consume', { queue: 'q' });
  client.send(1, 'basic.qos', { prefetchCount: 3 });
  expect(await delivered(client)).toBe(raised);
  client.send(1, 'basic.qos', { prefetchCount: 1 });
  for (const deliveryTag of [1, 2]) {
    client.send(1, 'basic.ack', { deliveryTag });
    await delivered(client);
  }
  expect(await delivered(client)).toBe(drained);
  client.send(1, 'basic.ack', { deliveryTag: 3 });
  expect(await delivered(client)).toBe('abcd');
});

test('an integer with the tag L, as py-amqp writes those over 32 bits, is read as any other', async () => {
  const client = await WireClient.open((await runGateway()).port('amqp'));
  const declare = (ttl) => client.call(1, 'queue.declare', { queue: 'q', arguments: { 'x-message-ttl': ttl } });
  expect((await declare(new Tagged('L', Buffer.from('0000000100000000', 'hex')))).name).toBe('queue.declare-ok');
  expect((await declare(2 ** 32)).name).toBe('queue.declare-ok');
  expect((await declare(2 ** 32 + 1)).replyCode).toBe(406);
});

test('update-secret changes nothing for a password login', async () => {
  const client = await WireClient.open((await runGateway()).port('amqp'));
  expect((await client.call(0, 'connection.update-secret', { secret: 'other' })).name).toBe(
    'connection.update-secret-ok',
  );
  expect((await client.call(1, 'basic.qos')).name).toBe('basic.qos-ok');
});

test('vhost names the one virtual host, in refusals too, and a reload renames it', async () => {
  const gateway = await runGateway('vhost: prod');
  const channel = await amqpChannel(`${gateway.url('amqp')}/prod`);
  await expect(channel.checkQueue('none')).rejects.toThrow("no queue 'none' in vhost 'prod'");
  await expect(amqpChannel(gateway.url('amqp'))).rejects.toThrow();
  expect(gateway.logs.at(-1).reason).toContain('the only one is prod');
  gateway.reload('vhost: /fleet');
  await (await amqpChannel(`${gateway.url('amqp')}/%2Ffleet`)).checkExchange('amq.topic');
});

test.each([
  ['consumerTimeout', '{ consumerTimeout: 5s }', ['basic.consume', {}]],
  ['consumerTimeout, after a get', '{ consumerTimeout: 5s }', ['basic.get', {}]],
  ["the consumer's own", '{ consumerTimeout: 1s }', ['basic.consume', { arguments: { 'x-consumer-timeout': 5000 } }]],
])('a message is taken back from a consumer that hangs: %s', async (_, options, [method, fields]) => {
  const clock = manualClock();
  const port = (await runGateway(`queues: { q: ${options} }`, { clock })).port('amqp');
  const [hanging, other] = [await WireClient.open(port), await WireClient.open(port)];
  for (const body of 'ab') {
    hanging.send(1, 'basic.publish', { routingKey: 'q', body });
    if (body === 'a' || method === 'basic.get') hanging.send(1, method, { queue: 'q', ...fields });
    await delivered(hanging);
    clock.advance(2000);
  }
  hanging.send(1, 'basic.ack', { deliveryTag: 1 });
  await delivered(hanging);
  clock.advance(2999);
  expect(await delivered(hanging)).toBe('ab');
  clock.advance(100);
  expect(await hanging.take(({ name }) => name === 'channel.close')).toMatchObject({
    replyCode: 406,
    replyText: expect.stringContaining('timed out after 5000 ms'),
  });
  expect(await other.call(1, 'basic.get', { queue: 'q' })).toMatchObject({ body: 'b', redelivered: true });
});

test('consumers are listed with what they hold, and closing one requeues that', async () => {
  const { server, open, queue } = await openAmqpCore({ q: {} });
  for (const body of 'abcd') queue('q').enqueue(message(body));
  const [consuming, getting] = [await open(), await open()];
  await consuming.call(1, 'basic.qos', { prefetchCount: 2 });
  await consuming.call(1, 'basic.consume', { queue: 'q', consumerTag: 'worker' });
  await getting.call(1, 'basic.get', { queue: 'q' });
  const listed = [...server.consumers()];
  expect(listed).toMatchObject([
    { queue: 'q', tag: 'worker', username: 'guest', prefetch: 2, unacked: 2, heldSince: expect.any(Number) },
    { queue: 'q', tag: '', unacked: 1 },
  ]);
  expect(server.closeConsumer(listed[0].id)).toBe(true);
  expect((await consuming.next(0)).replyCode).toBe(320);
  expect(queue('q').depth).toBe(3);
  expect(server.closeConsumer(listed[0].id)).toBe(false);
});
