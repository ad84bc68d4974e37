import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { expect, test } from 'vitest';
import { frames, WireClient } from '../../support/amqp-wire.js';
import { amqpChannel, amqpConnection, bodies, consume, drain } from '../../support/clients.js';
import { runGateway } from '../../support/gateway.js';

async function fill(channel, queue, all, options = {}) {
  for (const body of all) channel.sendToQueue(queue, Buffer.from(body), options);
  await channel.waitForConfirms();
}

test.each([false, true])('6,000 confirmed messages arrive once and in order (multiple acks: %s)', async (multiple) => {
  const url = (await runGateway('queues: { q: {} }')).url('amqp');
  const [publisher, consumer] = [await amqpChannel(url), await amqpChannel(url)];
  const sent = Array.from({ length: 6000 }, (_, index) => String(index));
  const got = [];
  await consumer.prefetch(100);
  await consumer.consume('q', (message) => {
    if (got.push(message.content.toString()) % 50 === 0 || !multiple) consumer.ack(message, multiple);
  });
  for (let at = 0; at < sent.length; at += 2000) await fill(publisher, 'q', sent.slice(at, at + 2000));
  await expect.poll(() => got.length).toBe(sent.length);
  await consumer.close();
  expect(got).toEqual(sent);
  expect((await publisher.checkQueue('q')).messageCount).toBe(0);
});

test('consumers that share the prefetch of a channel take turns', async () => {
  const channel = await amqpChannel((await runGateway('queues: { a: {}, b: {} }')).url('amqp'));
  for (const queue of 'ab') await fill(channel, queue, queue.repeat(5));
  await channel.prefetch(1, true);
  const got = [];
  for (const queue of 'ab') await channel.consume(queue, (message) => got.push(message) > 1 && channel.ack(message));
  channel.ack(got[0]);
  await expect.poll(() => bodies(got).join('')).toBe('aababababb');
});

test('channel.flow holds deliveries back', async () => {
  const client = await WireClient.open((await runGateway('queues: { q: {} }')).port('amqp'));
  await client.call(1, 'basic.consume', { queue: 'q' });
  await client.call(1, 'channel.flow', { active: false });
  client.send(1, 'basic.publish', { routingKey: 'q', body: 'a' });
  expect((await client.call(1, 'channel.flow', { active: true })).name).toBe('channel.flow-ok');
  expect((await client.next(1)).body).toBe('a');
});

test("properties too large for a consumer's frames are parked, and delivered from there with fewer headers", async () => {
  const gateway = await runGateway('queues: { q: {} }');
  const publisher = await amqpChannel(`${gateway.url('amqp')}?frameMax=131072`);
  const small = await WireClient.open(gateway.port('amqp'), { frameMax: 4096 });
  const headers = { big: 'x'.repeat(5000), small: 'kept' };
  for (const body of 'aAbB') await fill(publisher, 'q', body, /[ab]/.test(body) ? { headers } : {});
  expect((await small.call(1, 'basic.get', { queue: 'q' })).body).toBe('A');
  await small.call(1, 'basic.consume', { queue: 'q' });
  expect((await small.next(1)).body).toBe('B');

  const parked = await small.call(1, 'basic.get', { queue: 'causeway.rejected' });
  expect(Object.fromEntries(parked.properties.headers)).toEqual({
    'causeway-trimmed': true,
    'causeway-queue': 'q',
    'causeway-reason': expect.stringContaining('frame_max of 4096'),
    small: 'kept',
  });
  expect((await publisher.get('causeway.rejected')).properties.headers).toMatchObject(headers);
});

test('a direct reply reaches its requester, and is returned once that has gone', async () => {
  const url = (await runGateway('queues: { rpc: {} }')).url('amqp');
  const [client, server] = [await amqpChannel(url), await amqpChannel(url)];
  const replies = await consume(client, 'amq.rabbitmq.reply-to');
  await fill(client, 'rpc', ['ping'], { replyTo: 'amq.rabbitmq.reply-to' });
  const { replyTo } = (await server.get('rpc')).properties;
  expect((await server.checkQueue(replyTo)).consumerCount).toBe(1);
  await fill(server, replyTo, ['pong']);
  await expect.poll(() => bodies(replies)).toEqual(['pong']);
  await client.close();
  server.sendToQueue(replyTo, Buffer.from('late'), { mandatory: true });
  expect(bodies(await once(server, 'return'))).toEqual(['late']);
});

test('a queue from the configuration may be redeclared with its defaults spelled out, but not changed', async () => {
  const url = (await runGateway('queues: { q: { maxLength: 5, messageTtl: 1h } }')).url('amqp');
  const same = { 'x-max-length': 5, 'x-message-ttl': 3_600_000 };
  const channel = await amqpChannel(url);
  await channel.assertQueue('q', { arguments: same });
  await channel.assertQueue('q', { arguments: { ...same, 'x-overflow': 'drop-head', 'x-queue-type': 'quorum' } });
  await expect(channel.assertQueue('q', { arguments: { ...same, 'x-max-length': 6 } })).rejects.toThrow(
    "inequivalent arg 'x-max-length' for queue 'q' in vhost '/': received '6' but current is '5'",
  );
});

test("Causeway's own queues can be redeclared and purged but not deleted, and their prefix is free to use", async () => {
  const channel = await amqpChannel((await runGateway()).url('amqp'));
  await channel.assertQueue('causeway.replies.other');
  await channel.deleteQueue('causeway.replies.other');
  await channel.assertQueue('causeway.unrouted', { durable: false });
  await fill(channel, 'causeway.unrouted', 'ab');
  expect((await channel.purgeQueue('causeway.unrouted')).messageCount).toBe(2);
  await expect(channel.deleteQueue('causeway.unrouted')).rejects.toMatchObject({ code: 403 });
});

test('a stop tells clients why, and keeps an auto-delete queue with what was unacknowledged', async () => {
  const gateway = await runGateway();
  const connection = await amqpConnection(gateway.url('amqp'));
  const channel = await connection.createConfirmChannel();
  await channel.assertQueue('q', { durable: true, autoDelete: true });
  await consume(channel, 'q', {});
  await fill(channel, 'q', 'a');
  const closed = new Promise((resolve) => connection.once('close', resolve));
  await gateway.stop();
  expect(await closed).toMatchObject({ code: 320 });
  const again = await runGateway('', { directory: gateway.directory });
  expect(await drain(await amqpChannel(again.url('amqp')), 'q')).toMatchObject([{ fields: { redelivered: true } }]);
});

test('large bodies arrive byte for byte, from memory and from the store', async () => {
  const gateway = await runGateway('queues: { q: {} }');
  const sent = [16_384, 131_064, 131_065, 3_000_000].map((size) => randomBytes(size));
  const expectAll = async (url) => {
    const inbox = await consume(await amqpChannel(`${url}?frameMax=131072`), 'q', {});
    await expect.poll(() => inbox.length).toBe(sent.length);
    expect(inbox.map(({ content }, index) => content.equals(sent[index]))).not.toContain(false);
  };
  await Promise.all([expectAll(gateway.url('amqp')), fill(await amqpChannel(gateway.url('amqp')), 'q', sent)]);
  await gateway.stop();
  await expectAll((await runGateway('', { directory: gateway.directory })).url('amqp'));
});

test.each(['x-message-ttl', 'x-max-length'])(
  'a dead-letter queue with %s: 0 serves a waiting consumer',
  async (name) => {
    const channel = await amqpChannel((await runGateway()).url('amqp'));
    await channel.assertQueue('dead', { arguments: { [name]: 0 } });
    await channel.assertQueue('q', { maxLength: 0, deadLetterExchange: '', deadLetterRoutingKey: 'dead' });
    const got = [];
    await channel.consume('dead', (message) => got.push(message), { noAck: true });
    const sent = Array.from({ length: 1500 }, (_, index) => String(index));
    await fill(channel, 'q', sent);
    await expect.poll(() => bodies(got)).toEqual(sent);
  },
);

test.each([true, false])('a deleted queue cancels its consumer after delete-ok (durable: %s)', async (durable) => {
  const client = await WireClient.open((await runGateway()).port('amqp'));
  await client.call(1, 'queue.declare', { queue: 'q', durable });
  await client.call(1, 'basic.consume', { queue: 'q', consumerTag: 'c' });
  client.socket.write(Buffer.concat([frames(1, 'queue.delete', { queue: 'q' }), frames(1, 'basic.qos')]));
  for (const name of ['queue.delete-ok', 'basic.cancel', 'basic.qos-ok'])
    expect((await client.next(1)).name).toBe(name);
});

test('a consumer is cancelled though the connection that deleted its queue ends before the answer', async () => {
  const port = (await runGateway('queues: { q: {} }')).port('amqp');
  const [consumer, deleter] = [await WireClient.open(port), await WireClient.open(port)];
  await consumer.call(1, 'basic.consume', { queue: 'q', consumerTag: 'c' });
  // Channel 2 is not open, so this closes the connection.
  deleter.socket.write(Buffer.concat([frames(1, 'queue.delete', { queue: 'q' }), frames(2, 'basic.qos')]));
  expect((await deleter.next(1)).name).toBe('connection.close');
  expect(await consumer.next(1)).toMatchObject({ name: 'basic.cancel', consumerTag: 'c' });
});
