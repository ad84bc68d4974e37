import { expect, test } from 'vitest';
import { parseConfig } from '../../../src/config/load.js';
import { amqpChannel, bodies, consume, drain } from '../../support/clients.js';
import { manualClock } from '../../support/clock.js';
import { runCommand } from '../../support/command.js';
import { runGateway } from '../../support/gateway.js';

async function open(yaml, options = {}) {
  const clock = options.clock ?? manualClock();
  const gateway = await runGateway(yaml, { ...options, clock });
  const channel = await amqpChannel(gateway.url('amqp'));
  const send = async (text, properties = {}) => {
    for (const body of text) channel.sendToQueue('q', Buffer.from(body), properties);
    await channel.waitForConfirms();
  };
  /** The depth of `q` once the server has handled all that was sent, and `ms` have passed. */
  const depthAfter = async (ms) => {
    await channel.checkQueue('q');
    clock.advance(ms);
    await channel.checkQueue('q');
    return (await channel.checkQueue('q')).messageCount;
  };
  const fail = async () => {
    const message = await channel.get('q');
    channel.reject(message, true);
    return message.properties.headers['x-delivery-count'];
  };
  const restart = async () => {
    await channel.close();
    await gateway.stop();
    return open(yaml, { directory: gateway.directory, clock });
  };
  return { gateway, channel, send, depthAfter, fail, restart };
}

test('a quorum queue counts deliveries through a restart, and sets a message aside after the 21st', async () => {
  let { channel, send, fail, restart } = await open('');
  await channel.assertQueue('q', { arguments: { 'x-queue-type': 'quorum' } });
  await send('a');
  const counts = [];
  for (let n = 0; n < 21; n++) {
    if (n === 10) ({ channel, fail } = await restart());
    counts.push(await fail());
  }
  expect(counts).toEqual([undefined, ...Array.from({ length: 20 }, (_, n) => n + 1)]);
  expect(await channel.get('q')).toBe(false);
  const [kept] = await drain(channel, 'causeway.rejected');
  expect(kept.properties.headers).toEqual({
    'causeway-queue': 'q',
    'causeway-reason': 'queue q delivered it 21 times, which is over its delivery limit',
  });
});

test('deliveryLimit: 2 is three deliveries, and a replay starts the count anew', async () => {
  const { gateway, channel, send, fail } = await open('queues: { q: { deliveryLimit: 2 } }');
  await channel.assertQueue('q');
  await send('a');
  expect([await fail(), await fail(), await fail(), await channel.get('q')]).toEqual([undefined, 1, 2, false]);
  expect((await runCommand(['replay', '--url', gateway.url('http')])).code).toBe(0);
  expect([await fail(), await fail()]).toEqual([undefined, 1]);
});

test('a requeued message waits longer each time, up to maxDelay, while those behind it flow', async () => {
  const { channel, send, fail, depthAfter } = await open('queues: { q: { retry: { delay: 1s, maxDelay: 2500ms } } }');
  await send('abc');
  for (const [index, delay] of [1000, 2000, 2500, 2500].entries()) {
    await fail();
    if (index === 0) expect(bodies(await drain(channel, 'q'))).toEqual(['b', 'c']);
    expect([await depthAfter(delay - 1), await depthAfter(1)]).toEqual([0, 1]);
  }
  await fail();
  const inbox = await consume(channel, 'q');
  await depthAfter(2500);
  expect(inbox).toMatchObject([{ fields: { redelivered: true }, properties: { headers: { 'x-delivery-count': 5 } } }]);
});

test('the wait survives a restart, at every priority, and the message keeps its place', async () => {
  const first = await open('queues: { q: { maxPriority: 5, retry: { delay: 1m } } }');
  await first.send('a', { priority: 5 });
  await first.send('bc');
  await first.fail();
  await first.fail();
  await first.depthAfter(20_000);
  const { channel, depthAfter } = await first.restart();
  expect([await depthAfter(39_000), await depthAfter(1000)]).toEqual([1, 3]);
  expect(bodies(await drain(channel, 'q'))).toEqual(['a', 'b', 'c']);
});

test('of many given back at once, each keeps its own count through a restart, and a settled one has none', async () => {
  const first = await open('queues: { q: { maxPriority: 1, deliveryLimit: 9 } }');
  const names = Array.from({ length: 300 }, (_, index) => String(index));
  await first.send(names.slice(0, 150), { priority: 1 });
  await first.send(names.slice(150));
  const take = async (count) => Promise.all(names.slice(0, count).map(() => first.channel.get('q')));
  for (const count of [290, 100]) {
    await take(count);
    first.channel.nackAll();
  }
  // The first 70 go, and every third of the others.
  const isSettled = (name) => name < 70 || name % 3 === 0;
  for (const message of await take(300)) if (isSettled(String(message.content))) first.channel.ack(message);
  const { channel } = await first.restart();
  const left = await drain(channel, 'q');
  expect(left.map(({ content, properties }) => [String(content), properties.headers['x-delivery-count']])).toEqual(
    names.filter((name) => !isSettled(name)).map((name) => [name, name < 100 ? 3 : name < 290 ? 2 : 1]),
  );
});

test('a delayed message is purged, keeps its queue from being empty, and expires on time', async () => {
  const yaml = `queues: { dead: {}, q: { retry: { delay: 1h }, deadLetterExchange: "", deadLetterRoutingKey: dead } }`;
  const first = await open(yaml);
  await first.send('ab');
  await first.fail();
  expect(await first.channel.purgeQueue('q')).toEqual({ messageCount: 2 });
  const { gateway, channel, send, fail, depthAfter } = await first.restart();
  await send('c', { expiration: '5000' });
  await fail();
  await depthAfter(4999);
  await expect((await amqpChannel(gateway.url('amqp'))).deleteQueue('q', { ifEmpty: true })).rejects.toThrow(
    'not empty',
  );
  await depthAfter(1);
  expect(bodies(await drain(channel, 'dead'))).toEqual(['c']);
  expect(await depthAfter(3_600_000)).toBe(0);
});

test('with too many delayed, new messages wait until some are due', async () => {
  const { channel, send, fail, depthAfter } = await open(
    'limits: { unacknowledged: 2 }\nqueues: { q: { retry: { delay: 1s } } }',
  );
  await send('abc');
  await fail();
  await fail();
  expect(await channel.get('q')).toBe(false);
  await depthAfter(1000);
  expect(bodies(await drain(channel, 'q'))).toEqual(['a', 'b', 'c']);
});

test.each([
  ['all', [0, 0]],
  ['failed', [1, 0]],
  ['returned', [0, 1]],
  ['disabled', [1, 1]],
])('x-delayed-retry-type %s leaves %j ready after a nack and a reject', async (type, expected) => {
  const { channel, send, depthAfter } = await open('');
  const given = { 'x-queue-type': 'quorum', 'x-delayed-retry-type': type, 'x-delayed-retry-min': 100 };
  await channel.assertQueue('q', { arguments: given });
  await send('a');
  channel.nack(await channel.get('q'));
  const afterNack = await depthAfter(0);
  await depthAfter(100);
  channel.reject(await channel.get('q'), true);
  expect([afterNack, await depthAfter(0)]).toEqual(expected);
});

test.each([
  [{ 'x-delayed-retry-type': 'always', 'x-delayed-retry-min': 1 }, 'expected one of'],
  [{ 'x-delayed-retry-type': 'all' }, 'x-delayed-retry-min is not set'],
  [{ 'x-delayed-retry-type': 'all', 'x-delayed-retry-min': 5, 'x-delayed-retry-max': 4 }, 'from 5'],
  [{ 'x-delivery-limit': 1 }, 'only a quorum queue'],
])('%j is refused', async (given, problem) => {
  await expect((await open('')).channel.assertQueue('q', { arguments: given })).rejects.toThrow(problem);
});

test('maxDelay cannot be less than delay', () => {
  expect(() => parseConfig('queues: { q: { retry: { delay: 2s, maxDelay: 1s } } }')).toThrow('less than delay');
});

test('a redeclaration is compared in all but what byPolicy names', async () => {
  const { channel } = await open('queues: { q: { messageTtl: 1m, maxLength: 5, byPolicy: [messageTtl] } }');
  await channel.assertQueue('q', { maxLength: 5 });
  await expect(channel.assertQueue('q', { messageTtl: 60_000 })).rejects.toThrow('x-max-length');
});
