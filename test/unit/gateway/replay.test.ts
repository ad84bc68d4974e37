import { expect, test } from 'vitest';
import { replay } from '../../../src/gateway/replay.js';
import { listGroups } from '../../../src/gateway/set-aside-groups.js';
import { Message } from '../../../src/message/message.js';
import { manualClock } from '../../support/clock.js';
import { devicePublish, openUplink } from '../../support/uplink.js';

const REJECTED = 'causeway.rejected';
const UNROUTED = 'causeway.unrouted';
const ALL = 'queues: { all: { bindings: [{ exchange: amq.topic, key: "#" }] } }\n';

const bodies = (messages) => messages.map(({ body }) => body);

test('a rejected publish goes through its own rule again, and looks as it would have at first', async () => {
  const rules = (key) => `${ALL}rules:
  - { name: keyed, topic: a/+, routingKey: "${key}", headers: { qos: "\${qos}" } }
  - { name: copy, topic: "#", routingKey: copy }`;
  const parts = await openUplink(rules('${payload.absent}'));
  const sent = {
    qos: 2,
    retain: true,
    client: { id: 'c', username: 'u' },
    reply: { replyTo: 'back', correlationId: 'token' },
    properties: { contentType: 'a/b', messageExpiryInterval: 60, userProperties: { many: ['1', '2'] } },
  };
  parts.publish('a/b', '{}', sent);
  const [{ messageId, timestamp }] = parts.peek(REJECTED);
  await parts.durable();
  parts.reload(rules('fixed'));

  expect(await replay(parts, { queue: 'rejected' })).toMatchObject({ replayed: 1, failed: 0 });
  parts.publish('a/b', '{}', sent);
  const [copy, replayed, fresh] = parts.peek('all');
  expect([copy.routingKey, fresh.routingKey]).toEqual(['copy', 'fixed']);
  expect(replayed).toEqual({ ...fresh, messageId, timestamp });
  expect(parts.peek(REJECTED)).toEqual([]);
});

test('an unrouted publish goes through all rules, and what still reaches nothing stays', async () => {
  const parts = await openUplink('rules: []');
  for (const topic of ['a', 'b']) parts.publish(topic, topic);
  const [{ messageId }, other] = parts.peek(UNROUTED);
  parts.reload(`${ALL}rules: [{ topic: a }, { topic: a }]`);

  expect(await replay(parts, { queue: 'unrouted' })).toMatchObject({ replayed: 1, failed: 1 });
  expect(parts.peek('all').map((message) => message.messageId)).toEqual([messageId, `${messageId}.2`]);
  expect(parts.peek(UNROUTED)).toEqual([other]);
});

test('a refused copy goes back into its own queue only, as far as there is room', async () => {
  const parts = await openUplink(`queues:
  all: { bindings: [{ exchange: amq.topic, key: a }] }
  small: { maxLength: 1, overflow: reject, bindings: [{ exchange: amq.topic, key: a }] }`);
  for (const body of '123') parts.publish('a', body);
  parts.queue('small').purge();

  expect(await replay(parts, { queue: 'rejected' })).toMatchObject({ replayed: 1, failed: 1 });
  expect(parts.peek('small')).toEqual([parts.peek('all')[1]]);
  expect([parts.peek('all'), parts.peek(REJECTED)].map(bodies)).toEqual([['1', '2', '3'], ['3']]);

  parts.broker.topology.deleteQueue(parts.queue('small'));
  expect(await replay(parts, { queue: 'rejected' })).toMatchObject({ replayed: 0, failed: 1 });
  expect(parts.peek('all')).toHaveLength(3);
});

test.each([{}, { 'causeway-queue': 'causeway.outbox.amq.topic' }])(
  'any other message of format 1 goes to its exchange: %j',
  async (headers) => {
    const parts = await openUplink(ALL);
    const message = Message.of('amq.topic', 'key', {}, Buffer.from('body'));
    parts.broker.enqueue([parts.queue(REJECTED)], message.withHeaders({ ...headers, 'causeway-reason': 'returned' }));
    expect(await replay(parts, { queue: 'rejected' })).toMatchObject({ replayed: 1, failed: 0 });
    expect(parts.peek('all')).toEqual([{ exchange: 'amq.topic', routingKey: 'key', headers: {}, body: 'body' }]);
  },
);

test('a trimmed message is not passed off as what the device sent', async () => {
  const parts = await openUplink(ALL);
  parts.publish('a', 'body', { properties: { contentType: 'x'.repeat(300) } });
  expect(await replay(parts, { queue: 'rejected' })).toMatchObject({ replayed: 0, failed: 1 });
  expect(bodies(parts.peek(REJECTED))).toEqual(['body']);
});

test('a publish that only a subscriber had no room for is not copied into the queues again', async () => {
  const parts = await openUplink(ALL);
  parts.publish('a', 'body');
  parts.uplink.setAside(devicePublish('a', 'body'), { kind: 'nowhere' }, 'the session is full');
  expect(await replay(parts, { queue: 'rejected' })).toMatchObject({ replayed: 0, failed: 1 });
  expect([parts.peek('all'), parts.peek(REJECTED)].map(bodies)).toEqual([['body'], ['body']]);
});

test('a rule and a limit choose what is replayed, and the rest keeps its order', async () => {
  const rules = (when) => `${ALL}rules: [{ name: a, topic: a, when: ${when} }, { name: b, topic: b, when: ${when} }]`;
  const parts = await openUplink(rules('payload.x'));
  for (const body of ['a1', 'b1', 'a2', 'b2', 'b3', 'a3']) parts.publish(body[0], body);
  parts.reload(rules(true));

  expect(await replay(parts, { queue: 'rejected', rule: 'b', limit: 2 })).toMatchObject({ replayed: 2, failed: 0 });
  expect(bodies(parts.peek('all'))).toEqual(['b1', 'b2']);
  expect(bodies(parts.peek(REJECTED))).toEqual(['a1', 'a2', 'b3', 'a3']);
});

test('a long replay goes in slices, and a crash between two finds each message in exactly one place', async () => {
  const parts = await openUplink(`${ALL}rules: []`);
  const sent = Array.from({ length: 1800 }, (_, index) => String(index));
  for (const body of sent) parts.publish('a', body);
  await parts.durable();
  parts.reload(ALL);

  // Asked for first, so that it is taken as soon as the first slice is stored.
  const image = parts.crashImage();
  const replaying = replay(parts, { queue: 'unrouted' });
  const restarted = await openUplink(ALL, { directory: await image });
  expect(restarted.peek('all').length).toBeGreaterThan(0);
  expect(restarted.peek(UNROUTED).length).toBeGreaterThan(0);
  expect(bodies([...restarted.peek('all'), ...restarted.peek(UNROUTED)])).toEqual(sent);
  expect(await replaying).toMatchObject({ replayed: 1800, failed: 0 });
});

test.each([3, 2500])(
  '%i expired messages among the others neither end a replay nor make it go round',
  async (count) => {
    const clock = manualClock();
    const parts = await openUplink('rules: []', { clock });
    for (const topic of ['stays', 'goes', 'stays too']) {
      parts.publish(topic, topic);
      for (let n = 0; n < count; n++) parts.publish('brief', '', { properties: { messageExpiryInterval: 1 } });
    }
    clock.advance(1000);
    parts.reload(`${ALL}rules: [{ topic: goes }]`);

    expect(await replay(parts, { queue: 'unrouted' })).toMatchObject({ replayed: 1, failed: 2 });
    expect([parts.peek('all'), parts.peek(UNROUTED)].map(bodies)).toEqual([['goes'], ['stays', 'stays too']]);
  },
);

const TWO = `queues:
  first: { bindings: [{ exchange: amq.topic, key: first }] }
  second: { bindings: [{ exchange: amq.topic, key: second }] }
`;
const BROKEN = '{ topic: a, routingKey: first, when: payload.x }';
const MENDED = '{ topic: a, routingKey: first }';
const OTHER = '{ topic: a, routingKey: second }';

test.each([
  ['mended and moved', [OTHER, MENDED], ['text']],
  ['mended and named', [OTHER, '{ name: now, topic: a, routingKey: first }'], ['text']],
  ['deleted', [OTHER], []],
  ['mended beside another that was changed', ['{ topic: a, routingKey: second, priority: 1 }', MENDED], []],
  ['mended beside a new one', ['{ topic: "#", routingKey: second }', OTHER, MENDED], []],
])('an unnamed rule is never guessed by its position: %s', async (_, rules, arrives) => {
  const parts = await openUplink(`${TWO}rules: [${BROKEN}, ${OTHER}]`);
  parts.publish('a', 'text');
  parts.reload(`${TWO}rules: [${rules}]`);

  expect(await replay(parts, { queue: 'rejected' })).toMatchObject({ replayed: arrives.length });
  expect([parts.peek('first'), parts.peek('second')].map(bodies)).toEqual([arrives, ['text']]);
  expect(parts.peek(REJECTED)).toHaveLength(1 - arrives.length);
});

test('a publish is replayed with every property', async () => {
  const parts = await openUplink('rules: []');
  const userProperties = { 'x-own': 'kept', 'mqtt-topic': 'mine' };
  const correlationData = Buffer.of(0, 255);
  const properties = { responseTopic: 'answers/1', payloadFormatIndicator: true, correlationData, userProperties };
  parts.publish('a', 'text', { properties });
  const when = `properties.responseTopic == 'answers/1' && properties.payloadFormatIndicator
    && properties.userProperties['x-own'] == 'kept' && size(properties.correlationData) == 2`;
  parts.reload(`${ALL}rules: [{ topic: a, when: ${JSON.stringify(when)} }]`);

  expect(await replay(parts, { queue: 'unrouted' })).toMatchObject({ replayed: 1, failed: 0 });
});

test.each([
  ['{ name: r, topic: a, routingKey: "${payload.other}" }', /other/],
  ['{ name: renamed, topic: a }', /known to be r:/],
  ['{ name: r, topic: a, exchange: amq.direct }', /^no binding matched$/],
  ['{ name: r, topic: a, when: "false" }', /^no rule matched$/],
])('what fails again carries the present cause: %s', async (rule, cause) => {
  const parts = await openUplink(`${ALL}rules: [{ name: r, topic: a, routingKey: "\${payload.key}" }]`);
  parts.publish('a', '{}');
  parts.reload(`${ALL}rules: [${rule}]`);

  const { failures } = await replay(parts, { queue: 'rejected' });
  expect(failures).toEqual([{ reason: expect.stringMatching(cause), queue: REJECTED, count: 1 }]);
  expect(parts.peek(REJECTED).map(({ headers }) => headers['causeway-reason'])).toEqual([failures[0].reason]);
});

test('a message keeps the time that it has left, and once expired it stays unless it is asked for', async () => {
  const clock = manualClock();
  const parts = await openUplink(`${ALL}rules: [{ name: r, topic: a, when: payload.x }]`, { clock });
  for (const seconds of [5, 60]) parts.publish('a', `${seconds}s`, { properties: { messageExpiryInterval: seconds } });
  clock.advance(10_000);
  parts.reload(`${ALL}rules: [{ name: r, topic: a }]`);

  expect(await replay(parts, { queue: 'rejected' })).toMatchObject({ replayed: 1, failed: 0, expired: 1 });
  expect(await replay(parts, { queue: 'rejected', includeExpired: true })).toMatchObject({ replayed: 1, expired: 0 });
  expect(parts.peek('all').map(({ body, expiration }) => [body, expiration])).toEqual([
    ['60s', '50000'],
    ['5s', '5000'],
  ]);
});

test('a group or one message can be replayed or discarded', async () => {
  const rules = (when) => `${ALL}rules: [{ name: a, topic: a, when: ${when} }, { name: b, topic: b, when: ${when} }]`;
  const parts = await openUplink(rules('payload.x'));
  for (const body of ['a', 'b', 'a', 'b', 'b']) parts.publish(body, '');
  parts.reload(rules(true));
  const list = async () => (await listGroups(parts.broker.monitor, parts.queue(REJECTED))).groups;

  const [b, a] = await list();
  expect([b, a]).toMatchObject([
    { rule: 'b', count: 3 },
    { rule: 'a', count: 2 },
  ]);
  expect(b.first).toBe('0-1');
  const position = { level: 0, sequence: 1 };
  expect(await replay(parts, { queue: 'rejected', position })).toMatchObject({ replayed: 1 });
  expect(await replay(parts, { queue: 'rejected', position })).toMatchObject({ replayed: 0 });
  expect(await replay(parts, { queue: 'rejected', group: a.id, discard: true })).toMatchObject({ discarded: 2 });
  expect(await list()).toMatchObject([{ id: b.id, count: 2 }]);
  expect(parts.peek('all')).toHaveLength(1);
});

test('a record that a client wrote itself is not believed', async () => {
  const parts = await openUplink(ALL);
  const record = JSON.stringify({ to: { kind: 'queue', name: 'all' }, reason: '' });
  const message = Message.of('', 'elsewhere', {}, Buffer.from('body')).withHeaders({ 'causeway-record': record });
  parts.broker.enqueue([parts.queue(REJECTED)], message);
  expect(await replay(parts, { queue: 'rejected' })).toMatchObject({ replayed: 0, failed: 1 });
});

test('a publish whose messages fail after they have left the rules counts as failed, once', async () => {
  const parts = await openUplink('rules: []');
  parts.publish('a', 'body');
  parts.reload(`${ALL}rules: [{ topic: a, routingKey: x }, { topic: a, routingKey: y }]`);
  const queue = parts.queue('all');
  queue.redefine({ ...queue.spec, isDownlink: true });
  queue.subscribe({ ready: () => true, deliver: (delivery) => setImmediate(() => delivery.reject()), cancelled() {} });

  expect(await replay(parts, { queue: 'unrouted' })).toMatchObject({ replayed: 0, failed: 1 });
  expect(parts.peek(REJECTED)).toHaveLength(2);
});

test('what an outbox that is gone had set aside reaches only the queues that lack it', async () => {
  const parts = await openUplink(`${TWO}  also: { bindings: [{ exchange: amq.topic, key: first }] }`);
  const message = Message.of('amq.fanout', 'first', {}, Buffer.from('body'));
  const to = { kind: 'queue', name: 'causeway.outbox.amq.topic', served: ['also'] };
  parts.broker.setAside.keep({ message, to, reason: 'refused', expiresAt: Infinity });

  expect(await replay(parts, { queue: 'rejected' })).toMatchObject({ replayed: 1, failed: 0 });
  expect([parts.peek('first'), parts.peek('also')].map(bodies)).toEqual([['body'], []]);
});

test('a replay drops nothing from causeway.unrouted when that is at its bound', async () => {
  const parts = await openUplink('rules: []');
  Object.defineProperty(parts.store, 'diskBytes', { value: 16 * 250_000 });
  for (const letter of 'abc') parts.publish(letter, letter.repeat(100_000));
  const topics = () => parts.peek(UNROUTED).map(({ routingKey }) => routingKey);
  expect(topics()).toEqual(['b', 'c']);

  expect(await replay(parts, { queue: 'unrouted' })).toMatchObject({ failed: 2 });
  expect(topics()).toEqual(['b', 'c']);
});
