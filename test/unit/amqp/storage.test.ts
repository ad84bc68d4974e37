import { expect, test, vi } from 'vitest';
import { DamagedError } from '../../../src/broker/storage.js';
import { openAmqpCore } from '../../support/amqp-core.js';
import { frames } from '../../support/amqp-wire.js';
import { manualClock } from '../../support/clock.js';
import { message } from '../../support/core.js';
import { SimulatedDisk } from '../../support/simulated-disk.js';

const PUBLISH = ['basic.publish', { routingKey: 'q', body: 'm' }];

async function openOnDisk(options = {}) {
  const disk = new SimulatedDisk();
  return { ...(await openAmqpCore({ q: {} }, { disk, ...options })), disk };
}

test.for([
  ['basic.ack', [['confirm.select']], PUBLISH],
  ['tx.commit-ok', [['tx.select']], PUBLISH, ['tx.commit']],
  ['queue.declare-ok', [], ['queue.declare', { queue: 'new', durable: true }]],
  ['exchange.declare-ok', [], ['exchange.declare', { exchange: 'new', type: 'topic', durable: true }]],
  ['queue.bind-ok', [], ['queue.bind', { queue: 'q', exchange: 'amq.topic' }]],
  ['queue.purge-ok', [], ['queue.purge', { queue: 'q' }]],
  ['queue.delete-ok', [], ['queue.delete', { queue: 'q' }]],
  ['channel.close-ok', [['basic.get', { queue: 'q' }]], ['basic.ack', { deliveryTag: 1 }], ['channel.close']],
])('%s waits for the commit, while other channels go on', async ([answer, setUp, ...requests]) => {
  const { open, queue, durable, disk } = await openOnDisk();
  const client = await open();
  queue('q').enqueue(message('first'));
  for (const request of setUp) await client.call(1, ...request);
  await durable();
  const release = disk.hold();
  for (const request of requests) client.send(1, ...request);
  await expect.poll(() => disk.isFlushing).toBe(true);
  await client.call(2, 'channel.open');
  expect(client.inbox).toEqual([]);
  release();
  expect((await client.next(1)).name).toBe(answer);
});

test('a publish whose commit fails is nacked, and a transaction or a new queue gets 506', async () => {
  const { open, disk } = await openOnDisk();
  const [confirming, transacting, declaring] = [await open(), await open(), await open()];
  await confirming.call(1, 'confirm.select');
  await transacting.call(1, 'tx.select');
  disk.isFailing = true;
  confirming.send(1, ...PUBLISH);
  transacting.send(1, ...PUBLISH);
  transacting.send(1, 'tx.commit');
  declaring.send(1, 'queue.declare', { queue: 'new', durable: true });
  expect((await confirming.next(1)).name).toBe('basic.nack');
  expect([(await transacting.next(1)).replyCode, (await declaring.next(1)).replyCode]).toEqual([506, 506]);
});

test.for([
  ['queue.declare', { queue: 'new', durable: true }],
  ['exchange.declare', { exchange: 'new', type: 'topic', durable: true }],
  ['queue.bind', { queue: 'q', exchange: 'amq.topic' }],
])('a %s that could not be stored is refused again, until it is stored', async (request) => {
  const { open, durable, disk } = await openOnDisk();
  const attempt = async () => (await (await open()).call(1, ...request)).name;
  await durable();
  disk.isFailing = true;
  expect([await attempt(), await attempt()]).toEqual(['connection.close', 'connection.close']);
  disk.isFailing = false;
  await expect.poll(durable).toBe(true);
  expect(await attempt()).toBe(`${request[0]}-ok`);
});

test('while commits fail, a consumer can connect, redeclare, consume and commit its acks', async () => {
  const { open, queue, durable, disk } = await openOnDisk();
  disk.isFailing = true;
  queue('q').enqueue(message('m'));
  expect(await durable()).toBe(false);
  const client = await open();
  expect((await client.call(1, 'queue.declare', { queue: 'q', durable: true })).messageCount).toBe(1);
  await client.call(1, 'tx.select');
  await client.call(1, 'basic.consume', { queue: 'q' });
  client.send(1, 'basic.ack', await client.next(1));
  expect((await client.call(1, 'tx.commit')).name).toBe('tx.commit-ok');
});

test('a full disk blocks only publishers, whose heartbeats are excused, until there is room', async () => {
  const clock = manualClock();
  const { open, store, disk } = await openOnDisk({ clock });
  const [publisher, consumer] = [await open({ heartbeat: 1 }), await open()];
  disk.fill();
  await expect.poll(() => store.pressure).toBe('full');
  publisher.send(1, ...PUBLISH);
  expect((await publisher.next(0)).name).toBe('connection.blocked');
  for (let beat = 0; beat < 20; beat++) clock.advance(500);
  await consumer.call(1, 'basic.consume', { queue: 'q' });
  expect(consumer.inbox).toEqual([]);
  disk.free();
  expect((await publisher.next(0)).name).toBe('connection.unblocked');
  expect((await consumer.next(1)).body).toBe('m');
});

test('an error in the core closes only the connection that met it, with 541', async () => {
  const { open, queue, logs } = await openAmqpCore({ q: {} });
  const [unlucky, other] = [await open(), await open()];
  vi.spyOn(queue('q'), 'get').mockImplementationOnce(() => {
    throw new DamagedError('a page of messages is missing');
  });
  expect((await unlucky.call(1, 'basic.get', { queue: 'q' })).replyCode).toBe(541);
  expect((await other.call(1, 'basic.get', { queue: 'q' })).name).toBe('basic.get-empty');
  expect(JSON.stringify(logs)).toContain('a page of messages is missing');
});

/** A client that holds 24 MiB of deliveries from `q`, whose dead letters go to `dead`. */
async function holdingLargeMessages(options = {}) {
  const core = await openAmqpCore({
    q: { 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': 'dead', ...options },
    dead: {},
  });
  const client = await core.open();
  for (let n = 0; n < 24; n++) core.queue('q').enqueue(message(Buffer.alloc(1 << 20, n)));
  for (let n = 0; n < 24; n++) await client.call(1, 'basic.get', { queue: 'q' });
  await core.durable();
  return { ...core, client };
}

test.for([
  ['one by one', Array.from({ length: 24 }, (_, n) => ({ deliveryTag: n + 1 }))],
  ['all at once', [{ deliveryTag: 24, multiple: true }]],
])('large messages that are rejected %s become dead letters a few to a commit, in order', async ([, nacks]) => {
  const { client, queue, store } = await holdingLargeMessages();
  const depths = [0];
  store.onCommit = () => depths.push(queue('dead').depth);
  client.socket.write(Buffer.concat(nacks.map((fields) => frames(1, 'basic.nack', fields))));
  expect((await client.call(1, 'queue.declare', { queue: 'dead', passive: true })).messageCount).toBe(24);
  await client.call(1, 'channel.close');
  // What the store takes before it says that it is busy, and one turn's budget.
  expect(Math.max(...depths.slice(1).map((depth, n) => depth - depths[n]))).toBeLessThanOrEqual(12);
  expect([...queue('dead').backlog.browse()].map(({ body }) => body[0])).toEqual([...Array(24).keys()]);
});

test('a client that hangs up in the middle of a large rejection leaves no message unacknowledged', async () => {
  const { client, queue } = await holdingLargeMessages();
  client.socket.end(frames(1, 'basic.nack', { deliveryTag: 24, multiple: true }));
  await expect.poll(() => queue('q').depth + queue('dead').depth).toBe(24);
  expect(queue('q').unacked).toBe(0);
});

test('a large rejection is carried out in full when the connection is closed right behind it', async () => {
  const { client, queue } = await holdingLargeMessages();
  const nack = frames(1, 'basic.nack', { deliveryTag: 24, multiple: true });
  client.socket.write(Buffer.concat([nack, frames(0, 'connection.close')]));
  expect((await client.next(0)).name).toBe('connection.close-ok');
  expect([queue('q').depth, queue('dead').depth]).toEqual([0, 24]);
});

test('large messages that pass their delivery limit together become dead letters a few to a commit, in order', async () => {
  const { client, queue, store } = await holdingLargeMessages({ 'x-queue-type': 'quorum', 'x-delivery-limit': 0 });
  const depths = [0];
  store.onCommit = () => depths.push(queue('dead').depth);
  client.socket.end();
  await expect.poll(() => depths.at(-1)).toBe(24);
  expect(depths[1]).toBeLessThan(24);
  expect([queue('q').depth, queue('q').unacked]).toEqual([0, 0]);
  expect([...queue('dead').backlog.browse()].map(({ body }) => body[0])).toEqual([...Array(24).keys()]);
});

test('the dead letters of a transaction count towards its limit, and a refusal puts their messages back', async () => {
  const { client, queue, broker } = await holdingLargeMessages();
  broker.monitor.limits = { ...broker.monitor.limits, pendingBytes: 8 << 20, messageBytes: 1 << 20 };
  await client.call(1, 'tx.select');
  for (const deliveryTag of [6, 12]) {
    client.send(1, 'basic.nack', { deliveryTag, multiple: true });
    expect((await client.call(1, 'tx.commit')).name).toBe('tx.commit-ok');
  }
  client.send(1, 'basic.nack', { deliveryTag: 24, multiple: true });
  expect((await client.call(1, 'tx.commit')).replyCode).toBe(406);
  expect([queue('q').depth, queue('dead').depth]).toEqual([12, 12]);
});
