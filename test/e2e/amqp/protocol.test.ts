import { once } from 'node:events';
import { connect } from 'node:net';
import { expect, test } from 'vitest';
import { PROTOCOL_HEADER } from '../../../src/amqp/frames.js';
import { Tagged } from '../../../src/message/field-value.js';
import { frame, frames, headerFrame, methodFrame, startOk, table, WireClient } from '../../support/amqp-wire.js';
import { amqpChannel, bodies, consume } from '../../support/clients.js';
import { manualClock } from '../../support/clock.js';
import { runGateway } from '../../support/gateway.js';

const publish = methodFrame(1, 'basic.publish');
const bytes = (...values) => Buffer.from(values);

const FAULTS = [
  ['a wrong end marker', 501, bytes(8, 0, 0, 0, 0, 0, 0, 0)],
  ['an unknown frame type', 501, frame(9, 0)],
  ['a frame size over frame_max, with none of its payload sent', 501, bytes(3, 0, 1, 0xff, 0xff, 0xff, 0xff)],
  ['an unknown method', 501, frame(1, 1, bytes(0, 60, 0, 99))],
  ['a truncated method', 501, frame(1, 1, bytes(0, 60, 0, 80, 0))],
  ['an unknown field type', 501, frame(1, 1, bytes(0, 50, 0, 10, 0, 0, 0, 0, 0, 0, 0, 3, 1, 97, 63))],
  ['a body longer than declared', 501, Buffer.concat([publish, headerFrame(1, 1), frame(3, 1, bytes(1, 2))])],
  ['a channel that is not open', 504, methodFrame(2, 'basic.qos')],
  ['a channel method on channel 0', 504, methodFrame(0, 'basic.qos')],
  ['a channel opened twice', 504, methodFrame(1, 'channel.open')],
  ['a header without a method', 505, headerFrame(1, 1)],
  ['a body without a header', 505, Buffer.concat([publish, frame(3, 1, bytes(1))])],
  ['a method inside content', 505, Buffer.concat([publish, publish])],
  ['a heartbeat on a channel', 505, frame(8, 1)],
  ['a channel over channel_max', 530, methodFrame(3000, 'channel.open')],
  ['an immediate publish', 540, methodFrame(1, 'basic.publish', { immediate: true })],
];

test('each malformed frame closes its own connection with the right code, and no other', async () => {
  const gateway = await runGateway('queues: { q: {} }');
  const bystander = await amqpChannel(gateway.url('amqp'));
  const inbox = await consume(bystander, 'q');
  for (const [fault, code, input] of FAULTS) {
    const client = await WireClient.open(gateway.port('amqp'));
    client.socket.write(input);
    expect(await client.next(0), fault).toMatchObject({ name: 'connection.close', replyCode: code });
    client.send(0, 'connection.close-ok');
    await client.closed;
    bystander.sendToQueue('q', Buffer.from(fault));
  }
  await expect.poll(() => bodies(inbox)).toEqual(FAULTS.map(([fault]) => fault));
});

test('a client of another protocol is told which one this is', async () => {
  const socket = connect((await runGateway()).port('amqp'), '127.0.0.1');
  socket.write('AMQP\x00\x01\x00\x00');
  expect((await once(socket, 'data'))[0]).toEqual(PROTOCOL_HEADER);
  await once(socket, 'close');
});

test('tuning beyond what was offered, and skipping the login, are refused', async () => {
  const port = (await runGateway()).port('amqp');
  for (const tuning of [{ frameMax: 4095 }, { frameMax: 131_073 }, { channelMax: 2048 }]) {
    const client = await WireClient.greeted(port);
    await client.call(0, 'connection.start-ok', startOk());
    expect((await client.call(0, 'connection.tune-ok', tuning)).replyCode).toBe(530);
  }
  expect((await (await WireClient.greeted(port)).call(0, 'connection.open', { virtualHost: '/' })).replyCode).toBe(503);
  expect((await (await WireClient.greeted(port)).call(1, 'channel.open')).replyCode).toBe(504);
});

test('a silent client gets heartbeats, is dropped after two intervals, and its messages come back', async () => {
  const clock = manualClock();
  const port = (await runGateway('queues: { q: {} }', { clock })).port('amqp');
  const client = await WireClient.open(port, { heartbeat: 1 });
  client.send(1, 'basic.publish', { routingKey: 'q', body: 'a' });
  await client.call(1, 'basic.get', { queue: 'q' });
  const other = await WireClient.open(port);
  await other.call(1, 'basic.consume', { queue: 'q' });
  for (let beat = 1; beat <= 4; beat++) {
    clock.advance(500);
    while (client.heartbeats < beat) await once(client, 'change');
  }
  expect([client.isClosed, other.inbox]).toEqual([false, []]);
  clock.advance(500);
  expect(await other.next(1)).toMatchObject({ body: 'a', redelivered: true });
  await client.closed;
});

test('bodies of many frames, interleaved on two channels, arrive whole in frames of the agreed size', async () => {
  const client = await WireClient.open((await runGateway('queues: { q: {} }')).port('amqp'), { frameMax: 4096 });
  await client.call(2, 'channel.open');
  for (const channel of [1, 2]) {
    client.socket.write(
      Buffer.concat([methodFrame(channel, 'basic.publish', { routingKey: 'q' }), headerFrame(channel, 300_000)]),
    );
  }
  const parts = Array.from({ length: 100 }, (_, index) => String(index % 10).repeat(3000));
  for (const part of parts) for (const channel of [1, 2]) client.socket.write(frame(3, channel, Buffer.from(part)));
  for (const channel of [1, 2])
    expect((await client.call(channel, 'basic.get', { queue: 'q' })).body).toBe(parts.join(''));
  expect(client.largestFrame).toBe(4096);
});

test('every field type keeps its tag and bytes, through dead-lettering too', async () => {
  const client = await WireClient.open((await runGateway('queues: { dead: {} }')).port('amqp'));
  const sizes = { b: 1, B: 1, s: 2, u: 2, I: 4, i: 4, f: 4, D: 5, T: 8, l: 8, d: 8, S: 3 };
  const tagged = Object.entries(sizes).map(([tag, size]) => [
    tag,
    new Tagged(tag, Buffer.alloc(size, tag === 'l' ? 0x7f : 0xff)),
  ]);
  const headers = { all: { ...Object.fromEntries(tagged), t: true, V: null, x: bytes(0), A: [1, 0.5, 'é', []] } };
  await client.call(1, 'queue.declare', {
    queue: 'q',
    arguments: { 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': 'dead' },
  });
  client.send(1, 'basic.publish', { routingKey: 'q', properties: { headers } });
  expect((await client.call(1, 'basic.get', { queue: 'q' })).properties.headers).toEqual(table(headers));
  client.send(1, 'basic.reject', { deliveryTag: 1 });
  expect((await client.call(1, 'basic.get', { queue: 'dead' })).properties.headers.get('all')).toEqual(
    table(headers.all),
  );
});

test('pipelined requests are answered in order, and confirms come before a refusal', async () => {
  const client = await WireClient.open((await runGateway()).port('amqp'));
  const full = { 'x-max-length': 1, 'x-overflow': 'reject-publish' };
  const requests = [
    ['queue.declare', { queue: 'q', durable: true, arguments: full }],
    ['confirm.select'],
    ['queue.bind', { queue: 'q', exchange: 'amq.direct' }],
    ['basic.qos'],
    ...['none', 'q', 'q', 'q', 'none'].map((routingKey) => ['basic.publish', { routingKey }]),
    ['basic.publish', { exchange: 'missing' }],
    ['basic.qos'],
  ];
  client.socket.write(Buffer.concat(requests.map((request) => frames(1, ...request))));
  await expect
    .poll(() => client.inbox)
    .toMatchObject([
      ...['queue.declare-ok', 'confirm.select-ok', 'queue.bind-ok', 'basic.qos-ok'].map((name) => ({ name })),
      { name: 'basic.ack', deliveryTag: 2, multiple: true },
      { name: 'basic.nack', deliveryTag: 4, multiple: true },
      { name: 'basic.ack', deliveryTag: 5, multiple: false },
      { name: 'channel.close', replyCode: 404, classId: 60, methodId: 40 },
    ]);
});

test('a channel that both sides close at once can be opened again', async () => {
  const client = await WireClient.open((await runGateway()).port('amqp'));
  client.send(1, 'basic.ack', { deliveryTag: 1 });
  expect((await client.call(1, 'channel.close')).name).toBe('channel.close');
  expect((await client.call(1, 'channel.close-ok')).name).toBe('channel.close-ok');
  expect((await client.call(1, 'channel.open')).name).toBe('channel.open-ok');
});

test('the publishes of a client that hangs up at once all arrive', async () => {
  const port = (await runGateway('queues: { q: {} }')).port('amqp');
  const [hasty, other] = [await WireClient.open(port), await WireClient.open(port)];
  hasty.socket.end(Buffer.concat(Array(5000).fill(frames(1, 'basic.publish', { routingKey: 'q' }))));
  await expect
    .poll(async () => (await other.call(1, 'queue.declare', { queue: 'q', passive: true })).messageCount)
    .toBe(5000);
});
