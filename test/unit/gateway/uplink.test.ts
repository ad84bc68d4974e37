import { expect, test } from 'vitest';
import { MAX_TTL_MS } from '../../../src/message/properties.js';
import { manualClock } from '../../support/clock.js';
import { devicePublish, openUplink } from '../../support/uplink.js';

const REJECTED = 'causeway.rejected';
const UNROUTED = 'causeway.unrouted';
const ALL = 'queues: { all: { bindings: [{ exchange: amq.topic, key: "#" }] } }\n';

test('a consumer sees where a publish came from, and its MQTT 5 properties', async () => {
  const { publish, peek } = await openUplink(ALL, { clock: manualClock(1_700_000_000_999) });
  publish('a/b', 'body', {
    client: { id: 'c1', username: 'ann' },
    retain: true,
    reply: { replyTo: 'causeway.replies.x' },
    properties: {
      contentType: 'text/plain',
      messageExpiryInterval: 60,
      correlationData: Buffer.of(0xff, 0),
      userProperties: { one: '1', many: ['a', 'b'] },
    },
  });
  publish('a/b', '', { qos: 0, properties: { messageExpiryInterval: 2 ** 32 - 1 } });

  const [full, plain] = peek('all');
  expect(full).toEqual({
    exchange: 'amq.topic',
    routingKey: 'a.b',
    body: 'body',
    contentType: 'text/plain',
    deliveryMode: 2,
    correlationId: 'causeway-base64:/wA=',
    replyTo: 'causeway.replies.x',
    expiration: '60000',
    timestamp: 1_700_000_000,
    messageId: expect.any(String),
    headers: {
      'mqtt-topic': 'a/b',
      'mqtt-client-id': 'c1',
      'mqtt-username': 'ann',
      'mqtt-retain': true,
      one: '1',
      many: ['a', 'b'],
    },
  });
  expect(plain).toMatchObject({ deliveryMode: 1, expiration: String(MAX_TTL_MS) });
  expect(plain.headers).toEqual({ 'mqtt-topic': 'a/b', 'mqtt-client-id': 'fridge-1' });
  expect(plain.messageId).not.toBe(full.messageId);
});

test('a device cannot set a reserved header, or one of its rule even where that has no value', async () => {
  const { publish, peek } = await openUplink(
    `${ALL}rules: [{ topic: a, headers: { site: oslo, user: "\${client.username}" } }]`,
  );
  const names = ['mqtt-username', 'MQTT-Topic', 'causeway-rule', 'x-death', 'CC', 'BCC', 'site', 'user', 'own'];
  publish('a', '', { properties: { userProperties: Object.fromEntries(names.map((name) => [name, 'forged'])) } });
  expect(peek('all')[0].headers).toEqual({
    'mqtt-topic': 'a',
    'mqtt-client-id': 'fridge-1',
    site: 'oslo',
    own: 'forged',
  });
});

test('rules fire in order until one with stop has made a message, and a rejection stops none', async () => {
  const { publish, peek, uplink } = await openUplink(`${ALL}rules:
  - { name: first, topic: "#", routingKey: first }
  - { name: json, topic: a, when: payload.last, routingKey: json, stop: true }
  - { name: final, topic: +, routingKey: final }`);
  for (const payload of [{ last: true }, { last: false }, 'oops']) publish('a', payload);

  expect(peek('all').map(({ routingKey }) => routingKey)).toEqual([
    'first',
    'json',
    'first',
    'final',
    'first',
    'final',
  ]);
  expect(new Set(peek('all').map(({ messageId }) => messageId)).size).toBe(6);
  expect(peek(REJECTED)).toMatchObject([
    {
      body: 'oops',
      headers: { 'causeway-rule': 'json', 'causeway-reason': 'the payload is not JSON', 'mqtt-topic': 'a' },
    },
  ]);
  expect(uplink.counts.get('json')).toMatchObject({ matched: 2, rejected: 1 });
});

test('a number in a payload matches the same number in a headers binding, and not its text', async () => {
  const { publish, peek } = await openUplink(`
queues: { three: { bindings: [{ exchange: amq.headers, headers: { n: 3 } }] } }
rules: [{ topic: a, exchange: amq.headers, headers: { n: "\${payload}" } }]`);
  for (const payload of ['3', '3.0', '"3"', '4']) publish('a', payload);
  expect(peek('three').map(({ body }) => body)).toEqual(['3', '3.0']);
});

test('what nothing wants is kept once in causeway.unrouted', async () => {
  const { publish, peek, uplink } = await openUplink('rules: [{ topic: a/+ }, { topic: "a/#" }, { topic: +/x }]');
  expect(['a/b', 'other', '$SYS/x'].map((topic) => publish(topic))).toEqual([
    'no binding matched',
    'no rule matched',
    'no rule matched',
  ]);
  expect(uplink.accept(devicePublish('a/subscribed'), true)).toBe('no binding matched');
  expect(peek(UNROUTED).map(({ routingKey, headers }) => [routingKey, headers['causeway-reason']])).toEqual([
    ['a.b', 'no binding matched'],
    ['other', 'no rule matched'],
    ['$SYS.x', 'no rule matched'],
  ]);
});

test('the copy that a full queue refuses is parked, unless the queue dead-letters it', async () => {
  const { publish, peek, uplink } = await openUplink(`
queues:
  all: { bindings: [{ exchange: amq.topic, key: a }] }
  small: { maxLength: 1, overflow: reject, bindings: [{ exchange: amq.topic, key: a }] }
  passing: { maxLength: 1, overflow: reject-publish-dlx, deadLetterExchange: amq.fanout, bindings: [{ exchange: amq.topic, key: a }] }
  dead: { bindings: [{ exchange: amq.fanout }] }`);
  publish('a', '1');
  const routes = [];
  uplink.onPublish = (_, heard) => routes.push(...heard.map(({ queues, reason }) => [queues, reason]));
  expect(publish('a', '2')).toBe('rejected');

  expect(['all', 'small', 'dead'].map((queue) => peek(queue).length)).toEqual([2, 1, 1]);
  expect(peek(REJECTED)).toMatchObject([{ body: '2', headers: { 'causeway-queue': 'small' } }]);
  expect(routes).toEqual([
    [['all'], undefined],
    [[REJECTED], 'queue small is full'],
  ]);
});

test('a rule whose exchange a client has deleted rejects', async () => {
  const { publish, peek, broker } = await openUplink(
    'exchanges: { x: { type: fanout } }\nrules: [{ topic: a, exchange: x }]',
  );
  broker.topology.deleteExchange(broker.router.exchange('x'));
  publish('a');
  expect(peek(REJECTED)[0].headers['causeway-reason']).toBe('exchange x does not exist');
});

test.each([
  ['all', 'a'],
  [UNROUTED, '$unrouted'],
  [REJECTED, 'long'.repeat(100)],
])('a QoS 2 publish cannot be taken from %s before its commit', async (name, topic) => {
  const { publish, queue, durable } = await openUplink(ALL);
  publish(topic, '', { qos: 2 });
  expect(queue(name).get()).toBeUndefined();
  await durable();
  expect(queue(name).get()).toBeDefined();
});

test.each([
  { properties: { contentType: '€'.repeat(100) } },
  { properties: { correlationData: Buffer.alloc(256) } },
  { properties: { correlationData: Buffer.alloc(178, 0xff) } },
  { properties: { correlationData: Buffer.from('é'.repeat(200)) } },
  { properties: { userProperties: { ['n'.repeat(256)]: 'v' } } },
  { properties: { userProperties: { big: 'v'.repeat(65_535), many: Array(50_000).fill('') } } },
  { client: { id: 'c'.repeat(65_535), username: 'u'.repeat(65_535) } },
  { topic: '😀'.repeat(16_000) },
])('properties that do not fit AMQP are trimmed, and the body is parked whole: %#', async (others) => {
  const { publish, peek, queue } = await openUplink(ALL);
  publish('a', 'body', others);
  expect(peek(REJECTED)).toMatchObject([{ body: 'body', headers: { 'causeway-trimmed': true } }]);
  expect(queue(REJECTED).get().message.size).toBeLessThan(32 * 1024);
  expect([...peek('all'), ...peek(UNROUTED)]).toEqual([]);
});

test('an unrouted publish whose properties do not fit AMQP is trimmed too', async () => {
  const { publish, peek } = await openUplink(ALL);
  publish('$unrouted', 'body', { properties: { contentType: 'x'.repeat(256) } });
  expect(peek(UNROUTED)).toMatchObject([{ body: 'body', headers: { 'causeway-trimmed': true } }]);
});

test('a payload nested too deeply counts against the limit', async () => {
  const { publish, broker } = await openUplink('rules: [{ topic: a, when: payload.x }]');
  publish('a', '['.repeat(1000));
  expect(broker.monitor.limitHits.get('nesting')).toBe(1);
});

test('a reload keeps the counts of the rules that stay', async () => {
  const { publish, reload, uplink } = await openUplink('rules: [{ name: stays, topic: a }, { name: goes, topic: a }]');
  publish('a');
  reload('rules: [{ name: new, topic: a }, { name: stays, topic: a }]');
  expect([...uplink.counts].map(([name, { matched }]) => `${name} ${matched}`)).toEqual(['new 0', 'stays 1']);
});
