import { expect, test } from 'vitest';
import { amqpChannel, bodies, consume } from '../../support/clients.js';
import { manualClock } from '../../support/clock.js';
import { runGateway } from '../../support/gateway.js';
import { counting, device, lasting, queued, subscriber } from '../../support/mqtt-wire.js';

const config = (rule = '', queue = '', rest = '') => `
queues:
  out: { bindings: [{ exchange: amq.direct, key: unused }, { exchange: commands }], ${queue} }
  late: { bindings: [{ exchange: dead }] }
  all: { bindings: [{ exchange: amq.topic, key: "#" }] }
exchanges: { commands: { type: fanout }, dead: { type: fanout } }
downlink: [{ name: commands, queue: out, ${rule} }]
${rest}`;

async function backend(gateway) {
  const channel = await amqpChannel(gateway.url('amqp'));
  const parked = await consume(channel, 'causeway.rejected');
  return {
    channel,
    parked,
    send(key, text, options = {}) {
      channel.publish('commands', key, Buffer.from(text), options);
      return channel.waitForConfirms();
    },
    reasons: () => parked.map(({ content, properties }) => `${content}: ${properties.headers['causeway-reason']}`),
  };
}

test('a command reaches its device with its properties, and never enters the rules', async () => {
  const gateway = await runGateway(config(), { clock: manualClock() });
  const wire = await subscriber(gateway, 'cmd/#', { qos: 2 });
  const { send, channel } = await backend(gateway);
  const headers = {
    text: 'a',
    list: ['b', 'c'],
    number: 3,
    table: { a: 1 },
    nul: '\0',
    'x-own': 'no',
    'mqtt-topic': 'no',
  };
  await send('cmd.10%2E0', 'go', {
    contentType: 'text/plain',
    expiration: 30_000,
    correlationId: 'causeway-base64:AP8=',
    replyTo: 'answers.a',
    headers,
  });
  await wire.received('go');
  expect(wire.messages[0]).toMatchObject({ topic: 'cmd/10.0', qos: 1, retain: false });
  expect(wire.messages[0].properties).toEqual({
    contentType: 'text/plain',
    messageExpiryInterval: 30,
    correlationData: Buffer.of(0, 0xff),
    responseTopic: 'answers/a',
    userProperties: { text: 'a', list: ['b', 'c'], number: '3' },
  });
  expect((await channel.checkQueue('all')).messageCount).toBe(0);
});

test('a rule sets topic and QoS, and the header mqtt-retain keeps a command for later', async () => {
  const gateway = await runGateway(config('qos: 2, topic: "to/${headers.device}"'));
  const { send, reasons } = await backend(gateway);
  await send('k', 'kept', { headers: { device: 'a', 'mqtt-retain': true } });
  await send('k', 'nowhere');
  const wire = await subscriber(gateway, 'to/a', { qos: 2 });
  await wire.received('kept');
  expect(wire.messages[0]).toMatchObject({ qos: 2, retain: true });
  await expect.poll(reasons).toEqual([expect.stringMatching(/^nowhere: ./)]);
});

test('each way for a command to fail is parked with its reason', async () => {
  const gateway = await runGateway(config('', '', 'limits: { offlineMessages: 1 }'));
  const { send, reasons } = await backend(gateway);
  await subscriber(gateway, 'small', { properties: { maximumPacketSize: 12 } });
  await (await subscriber(gateway, 'full', lasting('full'))).leave();
  const refuses = await subscriber(gateway, 'refuses', lasting('refuses', 60, { acks: false }));
  const leaves = await subscriber(gateway, 'leaves', { acks: false });
  for (const key of ['nobody', 'small', 'full', 'full', 'refuses', 'leaves']) await send(key, key);
  await refuses.received('refuses');
  refuses.send({ cmd: 'puback', messageId: refuses.messages[0].messageId, reasonCode: 0x83 });
  await leaves.received('leaves');
  await leaves.leave();
  await expect.poll(() => reasons().length).toBe(5);
  await device(gateway, { clientId: 'full' });
  await expect
    .poll(reasons)
    .toEqual([
      'nobody: no device subscribes to the topic',
      'small: larger than the Maximum Packet Size of the device',
      'full: the session of a subscriber is full',
      'refuses: refused by the device',
      'leaves: no device subscribes to the topic',
      'full: the session ended before the device acknowledged',
    ]);
});

test('a command that expires in the session of a 3.1.1 device is dead-lettered on time, after a restart too', async () => {
  const clock = manualClock();
  const yaml = config('', 'messageTtl: 1h, deadLetterExchange: dead');
  const before = await runGateway(yaml, { clock });
  const options = { protocolVersion: 4, clientId: 'a', clean: false };
  await (await subscriber(before, 't', options)).leave();
  const { send } = await backend(before);
  await send('t', 'fresh');
  const stale = 'large'.repeat(5000);
  await send('t', stale, { expiration: 5000, messageId: 'm' });
  await before.stop();
  const after = await runGateway(yaml, { clock, directory: before.directory });
  const late = await consume(await amqpChannel(after.url('amqp')), 'late');
  clock.advance(5000);
  await expect.poll(() => bodies(late)).toEqual([stale]);
  expect(late[0].properties).toMatchObject({
    messageId: 'm',
    headers: { 'x-first-death-reason': 'expired', 'x-first-death-queue': 'out' },
  });
  const wire = await device(after, options);
  await wire.settle();
  expect(wire.texts()).toEqual(['fresh']);
});

test('a command that expired after it was sent is not sent again, but its QoS 2 identifier is released', async () => {
  const clock = manualClock();
  const gateway = await runGateway(config('qos: 2'), { clock });
  const { send, reasons } = await backend(gateway);
  const first = await subscriber(gateway, 't', { ...lasting('a'), acks: false, qos: 2 });
  await send('t', 'stale', { expiration: 5000 });
  await first.received('stale');
  clock.advance(5000);
  const second = await device(gateway, lasting('a'));
  await second.next('pubrel', first.messages[0].messageId);
  expect(second.messages).toEqual([]);
  await expect.poll(reasons).toEqual(['stale: expired before the device received it']);
});

test('a command stays in its queue until a clean session acknowledges it', async () => {
  const gateway = await runGateway(config());
  const wire = await subscriber(gateway, 't', { acks: false });
  const { send } = await backend(gateway);
  for (const text of ['done', 'open']) await send('t', text);
  await wire.received('done', 'open');
  wire.send({ cmd: 'puback', messageId: wire.messages[0].messageId });
  await wire.settle();
  await gateway.stop();
  const after = await runGateway('', { directory: gateway.directory });
  expect(bodies(await queued(after, 'out'))).toEqual(['open']);
});

test('what one member of a shared subscription leaves unacknowledged goes to another', async () => {
  const gateway = await runGateway(config());
  const first = await subscriber(gateway, '$share/g/t', { acks: false });
  await (await backend(gateway)).send('t', 'job');
  await first.received('job');
  const second = await subscriber(gateway, '$share/g/t');
  await first.vanish();
  await second.received('job');
});

test("a silent device with more than a window of commands does not hold up another's", async () => {
  const gateway = await runGateway(config());
  await subscriber(gateway, 'silent', { acks: false, properties: { receiveMaximum: 1 } });
  const wire = await subscriber(gateway, 'lively');
  const { channel, parked } = await backend(gateway);
  for (let n = 0; n < 8500; n++)
    channel.publish('commands', n % 100 === 99 ? 'lively' : 'silent', Buffer.from(String(Math.floor(n / 100))));
  await wire.received(...counting(85));
  expect(parked).toEqual([]);
});

test('downlink goes on when its deleted queue is declared again', async () => {
  const clock = manualClock();
  const gateway = await runGateway(config('topic: t'), { clock });
  const wire = await subscriber(gateway, 't');
  const { channel } = await backend(gateway);
  await channel.deleteQueue('out');
  await channel.assertQueue('out');
  channel.sendToQueue('out', Buffer.from('again'));
  clock.advance(1000);
  await wire.received('again');
});

test('a reply reaches the device with its Correlation Data, whatever that is, after a restart too', async () => {
  const before = await runGateway(config());
  const data = [
    undefined,
    Buffer.alloc(0),
    Buffer.from('text'),
    Buffer.of(0, 0xff, 0xfe),
    Buffer.alloc(200, 'a'),
    Buffer.alloc(60_000, 0xc3),
  ];
  const asker = await subscriber(before, 'back', lasting('a'));
  for (const correlationData of data)
    await asker.publish('ask', 'q', { properties: { responseTopic: 'back', correlationData } });
  await before.stop();

  const after = await runGateway(config(), { directory: before.directory });
  const { channel, reasons } = await backend(after);
  const requests = await queued(after, 'all');
  expect(requests[2].properties.correlationId).toBe('text');
  for (const copies of [true, false]) {
    for (const { properties } of requests) {
      channel.sendToQueue(
        properties.replyTo,
        Buffer.from('a'),
        copies ? { correlationId: properties.correlationId } : {},
      );
    }
  }
  const wire = await device(after, lasting('a'));
  await expect
    .poll(() => wire.messages.map(({ properties }) => properties?.correlationData?.toString('hex')))
    .toEqual([...data, ...data].map((bytes) => bytes?.toString('hex')));

  const token = Buffer.from(requests[0].properties.replyTo.split('.').at(-1), 'base64url');
  token.write('hack', token.length - 4);
  channel.sendToQueue(`causeway.replies.${token.toString('base64url')}`, Buffer.from('forged'));
  await expect.poll(reasons).toEqual(['forged: the reply names no request that this gateway knows']);
});

test.each([
  ['clean', {}],
  ['persistent', lasting('a', 60, { properties: { sessionExpiryInterval: 60, receiveMaximum: 5 } })],
])('a burst far past the bound of a %s session is paced to its device', async (_, options) => {
  const gateway = await runGateway(config('', '', 'limits: { offlineMessages: 100, outputBytes: 32KiB }'));
  const wire = await subscriber(gateway, 't', { properties: { receiveMaximum: 5 }, ...options });
  const { channel, parked } = await backend(gateway);
  for (const text of counting(500)) channel.publish('commands', 't', Buffer.from(text));
  await expect.poll(() => wire.messages.length + parked.length).toBe(500);
  expect(wire.texts()).toEqual(counting(500));
});

test('a connected device that is stuck at its bound has its commands dead-lettered, and the queue goes on', async () => {
  const gateway = await runGateway(config('', '', 'limits: { offlineMessages: 10 }'));
  await subscriber(gateway, 'stuck', lasting('a', 60, { acks: false }));
  const wire = await subscriber(gateway, 'lively');
  const { channel, parked, send } = await backend(gateway);
  for (const text of counting(50)) channel.publish('commands', 'stuck', Buffer.from(text));
  await send('lively', 'through');
  await expect.poll(wire.texts, { timeout: 5000 }).toEqual(['through']);
  await expect.poll(() => bodies(parked)).toEqual(counting(50).slice(10));
});

test('when every member of a shared subscription is busy, the one with the least waiting is next', async () => {
  const gateway = await runGateway(config());
  const one = { acks: false, properties: { receiveMaximum: 1 } };
  await subscriber(gateway, ['$share/g/t', 'own'], one);
  const wire = await subscriber(gateway, '$share/g/t', one);
  const { channel, send } = await backend(gateway);
  for (const key of ['own', 't']) for (const text of counting(4)) channel.publish('commands', key, Buffer.from(text));
  await send('own', 'last');
  for (let n = 0; n < 3; n++) {
    await wire.settle();
    wire.send({ cmd: 'puback', messageId: wire.messages.at(-1).messageId });
  }
  await wire.received(...counting(4));
});

test('a QoS 2 command is delivered once a clean session has sent its PUBREC', async () => {
  const gateway = await runGateway(config('qos: 2'));
  const wire = await subscriber(gateway, 't', { qos: 2, acks: false });
  const { send, reasons } = await backend(gateway);
  await send('t', 'taken');
  await wire.received('taken');
  wire.send({ cmd: 'pubrec', messageId: wire.messages[0].messageId });
  await wire.vanish();
  await send('t', 'later');
  await expect.poll(reasons).toEqual(['later: no device subscribes to the topic']);
});

test.each([true, false])('a repeated PUBREC gets PUBREL again (clean session: %s)', async (clean) => {
  const gateway = await runGateway(config('qos: 2'));
  const wire = await subscriber(gateway, 't', { qos: 2, acks: false, ...(!clean && lasting('repeater')) });
  await (await backend(gateway)).send('t', 'taken');
  await wire.received('taken');
  const { messageId } = wire.messages[0];
  for (let round = 0; round < 3; round++) {
    wire.send({ cmd: 'pubrec', messageId });
    expect((await wire.next('pubrel', messageId)).reasonCode ?? 0).toBe(0);
  }
});
