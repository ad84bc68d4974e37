import { expect, test } from 'vitest';
import { frame, frames, headerFrame, methodFrame, WireClient } from '../../support/amqp-wire.js';
import { manualClock } from '../../support/clock.js';
import { runGateway } from '../../support/gateway.js';

async function limited(name, value, options = {}) {
  const gateway = await runGateway(`queues: { q: {} }\nlimits: { ${name}: ${value} }`, options);
  const port = gateway.port('amqp');
  const bystander = await WireClient.open(port);
  const depth = async () => (await bystander.call(1, 'queue.declare', { queue: 'q', passive: true })).messageCount;
  return {
    port,
    bystander,
    depth,
    /** The limit is logged with its client, and the bystander is still served. */
    async expectReached() {
      await expect
        .poll(() => gateway.logs.find(({ msg }) => msg === `limit ${name} reached`))
        .toMatchObject({
          client: expect.stringContaining('127.0.0.1'),
          limit: value,
        });
      expect(await depth()).toBeTypeOf('number');
    },
  };
}

test('a body over messageBytes is read to its end and then refused, and the connection goes on', async () => {
  const { port, depth, expectReached } = await limited('messageBytes', 2000);
  const client = await WireClient.open(port);
  client.send(1, 'basic.publish', { routingKey: 'q', body: 'x'.repeat(2000) });
  client.socket.write(Buffer.concat([methodFrame(1, 'basic.publish'), headerFrame(1, 2001)]));
  client.socket.write(frame(3, 1, Buffer.alloc(2000)));
  expect((await client.call(2, 'channel.open')).name).toBe('channel.open-ok');
  await client.call(2, 'channel.close');
  expect(client.inbox).toEqual([]);
  client.socket.write(frame(3, 1, Buffer.alloc(1)));
  expect(await client.next(1)).toMatchObject({ name: 'channel.close', replyCode: 406 });
  expect(await depth()).toBe(1);
  await expectReached();
});

test('more than loginBytes before a login ends the connection', async () => {
  const { port, expectReached } = await limited('loginBytes', 2000);
  const client = await WireClient.greeted(port);
  client.socket.write(frame(1, 0, Buffer.alloc(9000)).subarray(0, 3000));
  await client.closed;
  await expectReached();
});

test('a handshake that takes longer than loginMs is ended', async () => {
  const clock = manualClock();
  const { port, expectReached } = await limited('loginMs', 5000, { clock });
  const client = await WireClient.greeted(port);
  clock.advance(5000);
  await client.closed;
  await expectReached();
});

test('channels bounds the channel numbers', async () => {
  const { port, expectReached } = await limited('channels', 2);
  const client = await WireClient.open(port);
  expect((await client.call(2, 'channel.open')).name).toBe('channel.open-ok');
  expect((await client.call(3, 'channel.open')).replyCode).toBe(530);
  await expectReached();
});

test('subscriptions bounds the consumers of a channel', async () => {
  const { port, expectReached } = await limited('subscriptions', 1);
  const client = await WireClient.open(port);
  expect((await client.call(1, 'basic.consume', { queue: 'q' })).name).toBe('basic.consume-ok');
  expect((await client.call(1, 'basic.consume', { queue: 'q' })).replyCode).toBe(530);
  await expectReached();
});

test('nesting bounds the depth of headers', async () => {
  const { port, depth, expectReached } = await limited('nesting', 3);
  const client = await WireClient.open(port);
  client.send(1, 'basic.publish', { routingKey: 'q', properties: { headers: { a: [[1]] } } });
  expect((await client.call(1, 'basic.publish', { properties: { headers: { a: [[[1]]] } } })).replyCode).toBe(501);
  expect(await depth()).toBe(1);
  await expectReached();
});

test('unacknowledged acts as a prefetch count, and refuses a get', async () => {
  const { port, depth, expectReached } = await limited('unacknowledged', 2);
  const client = await WireClient.open(port);
  for (const body of 'abcde') client.send(1, 'basic.publish', { routingKey: 'q', body });
  await client.call(1, 'basic.consume', { queue: 'q' });
  expect(await depth()).toBe(3);
  client.send(1, 'basic.ack', { deliveryTag: 1 });
  await expect.poll(depth).toBe(2);
  client.send(1, 'basic.get', { queue: 'q' });
  expect((await client.take(({ name }) => name === 'channel.close')).replyCode).toBe(406);
  await expectReached();
});

test('pendingBytes bounds an open transaction, and a commit makes room again', async () => {
  const { port, depth, expectReached } = await limited('pendingBytes', 17_000_000);
  const client = await WireClient.open(port);
  const large = frames(1, 'basic.publish', { routingKey: 'q', body: Buffer.alloc(9_000_000) });
  await client.call(1, 'tx.select');
  client.socket.write(large);
  expect((await client.call(1, 'tx.commit')).name).toBe('tx.commit-ok');
  client.socket.write(Buffer.concat([large, large]));
  expect((await client.next(1)).replyCode).toBe(406);
  expect(await depth()).toBe(1);
  await expectReached();
});

test('pendingBytes counts each copy that a transaction would store, and a shared message once', async () => {
  const { port, bystander, expectReached } = await limited('pendingBytes', 17_000_000);
  const fanOut = (queue) => [
    frames(1, 'queue.declare', { queue, noWait: true }),
    frames(1, 'queue.bind', { queue, exchange: 'amq.fanout', noWait: true }),
  ];
  bystander.socket.write(Buffer.concat(Array.from({ length: 100 }, (_, n) => fanOut(`copy-${n}`)).flat()));
  await bystander.call(1, 'basic.qos');
  const client = await WireClient.open(port);
  await client.call(1, 'tx.select');
  const commit = (count, size) => {
    const publish = frames(1, 'basic.publish', { exchange: 'amq.fanout', body: Buffer.alloc(size) });
    client.socket.write(Buffer.concat(Array(count).fill(publish)));
    return client.call(1, 'tx.commit');
  };
  expect((await commit(2, 200_000)).name).toBe('tx.commit-ok');
  expect((await commit(200, 1000)).replyCode).toBe(406);
  await expectReached();
});

test.each([
  ['consumes', [['basic.consume', { queue: 'q', noAck: true }]]],
  ['gets', Array(300).fill(['basic.get', { queue: 'q', noAck: true }])],
])(
  'a client that %s without reading leaves the backlog in the queue, and gets it all once it reads',
  async (_, requests) => {
    const { port, bystander, depth } = await limited('outputBytes', 1_000_000);
    bystander.socket.write(
      Buffer.concat(Array(300).fill(frames(1, 'basic.publish', { routingKey: 'q', body: Buffer.alloc(100_000) }))),
    );
    expect(await depth()).toBe(300);
    const client = await WireClient.open(port);
    client.socket.pause().write(Buffer.concat(requests.map((request) => frames(1, ...request))));
    const depths = [];
    const hasSettled = async () => depths.unshift(await depth()) && depths[0] < 300 && depths[0] === depths[1];
    await expect.poll(hasSettled, { interval: 50 }).toBe(true);
    expect(depths[0]).toBeGreaterThan(100);
    client.socket.resume();
    await expect.poll(() => client.inbox.filter(({ body }) => body).length).toBe(300);
  },
);
