import { describe, expect, test, vi } from 'vitest';
import { KeySpace } from '../../../src/broker/storage.js';
import { Table } from '../../../src/broker/table.js';
import { encodePublication, plainPublication } from '../../../src/mqtt/publication.js';
import { manualClock } from '../../support/clock.js';
import { openCore } from '../../support/core.js';
import { listening, openServer, openSessions } from '../../support/mqtt-core.js';
import { device, lasting, numbered, subscriber } from '../../support/mqtt-wire.js';
import { SimulatedDisk } from '../../support/simulated-disk.js';

const NO_BYTES = Buffer.alloc(0);
const PUBACK = 0x40;

function publish(topic, payload, qos = 1) {
  return { client: { id: 'sender' }, topic, payload: Buffer.from(payload), qos, retain: false };
}

/** Connects a client without a socket. `sent` fills with what it is sent. */
function join({ sessions, login }, id, { filter = undefined, expirySeconds = 0xffff_ffff } = {}) {
  const { session } = sessions.connect(id, { expirySeconds, isCleanStart: false }, login, {});
  if (filter) session.subscribe({ topic: filter, qos: 1 });
  const sent = [];
  const send = ({ payload }, packetId) => sent.push({ text: payload.toString(), packetId }) > 0;
  session.sendQueue.connect({ window: 1024, isCongested: false, send });
  return { session, sent, leave: () => sessions.disconnect(session, 'disconnected') };
}

function stored({ mailbox }) {
  const messages = Array.from({ length: mailbox.end }, (_, sequence) => mailbox.get(sequence));
  return messages.flatMap((message) => message?.publication.payload.toString() ?? []);
}

test.each([
  ['clean', 0],
  ['persistent', 60],
])('a %s session goes on past an identifier that was never acknowledged', async (_, expirySeconds) => {
  const core = await openSessions({ disk: new SimulatedDisk() });
  const { session, sent } = join(core, 'slow', { filter: 't', expirySeconds });
  for (let n = 0; n <= 65_535; n++) {
    core.dispatcher.fromOperator(publish('t', String(n)));
    if (n > 0 && n < 65_535) session.sendQueue.acknowledged(PUBACK, sent.pop().packetId, 0);
  }
  await expect.poll(() => sent.map(({ text }) => text)).toEqual(['0', '65535']);
  expect(sent[1].packetId).not.toBe(sent[0].packetId);
  if (expirySeconds === 0) return;
  core.sessions.disconnect(session, 'connection lost');
  const again = join(core, 'slow');
  await expect.poll(() => again.sent).toEqual(sent);
});

describe('a publish to a crowd', () => {
  const CROWD = 2500;
  const gather = (core) => {
    for (let n = 0; n < CROWD; n++) join(core, `d${n}`, { filter: 'all' }).leave();
  };
  const served = ({ sessions }) => [...sessions.byId.values()].filter(({ queued }) => queued > 0).length;

  test('takes many turns, keeps its order with other messages, and misses later subscribers', async () => {
    const core = await openSessions({ disk: new SimulatedDisk() });
    gather(core);
    join(core, 'd7', { filter: 'one' }).leave();
    core.dispatcher.fromOperator(publish('all', 'first'));
    expect(served(core)).toBe(0);
    core.dispatcher.fromOperator(publish('one', 'second'));
    const late = join(core, 'late', { filter: 'all' });
    await expect.poll(() => served(core)).toBe(CROWD);
    expect([stored(core.sessions.byId.get('d7')), late.sent]).toEqual([['first', 'second'], []]);
  });

  test('is not sent once it has expired', async () => {
    const clock = manualClock();
    const core = await openSessions({ clock, disk: new SimulatedDisk() });
    gather(core);
    const online = join(core, 'online', { filter: 'all' });
    core.dispatcher.fromOperator({ ...publish('all', 'unlock'), properties: { messageExpiryInterval: 1 } });
    clock.advance(1000);
    await expect.poll(() => core.dispatcher.fanOut.broadcasts.pending).toEqual([]);
    expect(online.sent).toEqual([]);
    expect(core.broker.monitor.drops.get('expired before the device received it')).toBe(CROWD + 1);
  });

  test('that is large holds its publisher back before one has to be finished in a single turn', async () => {
    const core = await openSessions({ disk: new SimulatedDisk() });
    gather(core);
    const { session } = join(core, 'sender');
    const packet = { ...publish('all', Buffer.alloc(9e6)), properties: { forwarded: NO_BYTES } };
    const isHeldBack = [1, 2].map(() => {
      core.dispatcher.fromDevice(session, packet);
      return core.dispatcher.fanOut.broadcasts.isCrowdedBy(session);
    });
    expect(isHeldBack).toEqual([false, true]);
  });

  test('that no one takes still uses up the turn', async () => {
    const core = await openSessions({ disk: new SimulatedDisk() });
    gather(core);
    for (let n = 0; n < 20; n++) core.dispatcher.fromOperator(publish('all', 'unheard', 0));
    expect(core.broker.monitor.scheduler.pauseReason('ingest')).toBe('turn spent');
  });

  test('reaches each session once, though a crash cuts it short', async () => {
    const disk = new SimulatedDisk();
    const core = await openSessions({ disk });
    gather(core);
    const firmware = 'firmware'.repeat(1000);
    core.dispatcher.fromOperator(publish('all', firmware));
    while (served(core) === 0) await core.durable();
    await core.durable();
    const copy = disk.copy();
    const next = await openSessions({ disk: copy });
    next.sessions.recover();
    expect(served(next)).toBeGreaterThan(0);
    expect(served(next)).toBeLessThan(CROWD);
    await expect.poll(() => next.dispatcher.fanOut.broadcasts.pending).toEqual([]);
    expect([...next.sessions.byId.values()].filter((session) => stored(session).join() === firmware)).toHaveLength(
      CROWD,
    );
  });
});

test('what a stalled subscriber leaves is freed at once, and counted over several turns', async () => {
  const core = await openSessions({ disk: new SimulatedDisk() });
  const { memory, drops } = core.broker.monitor;
  const dropped = () => [...drops.values()].reduce((sum, count) => sum + count, 0);
  const { leave } = join(core, 'stalled', { filter: 't', expirySeconds: 0 });
  for (let n = 0; n < 21_024; n++) core.dispatcher.fromOperator(publish('t', Buffer.alloc(n % 100 ? 10 : 5000)));
  expect(memory.usedBytes).toBeGreaterThan(5e6);
  leave();
  expect([memory.usedBytes, dropped() < 10_000]).toEqual([0, true]);
  await expect.poll(dropped).toBe(20_000);
});

test('a shared subscription does not weigh each of its members that are away', async () => {
  const core = await openSessions({ disk: new SimulatedDisk() });
  const away = Array.from({ length: 50 }, (_, n) => join(core, `d${n}`, { filter: '$share/g/t' }));
  for (const { leave } of away) leave();
  const worker = join(core, 'worker', { filter: '$share/g/t' });
  const looks = away.map(({ session }) => vi.spyOn(session, 'loadWith').mock.calls);
  core.dispatcher.fromOperator(publish('t', 'job'));
  expect([worker.sent.length, looks.flat().length]).toEqual([1, 1]);
});

test('sessions share a quarter of the disk, and the fullest is refused first', async () => {
  const core = await openSessions({ disk: new SimulatedDisk({ bytes: 40e6 }) });
  join(core, 'laptop', { filter: 'noise' }).leave();
  join(core, 'door', { filter: 'cmd' }).leave();
  for (let n = 0; n < 200; n++) core.dispatcher.fromOperator(publish('noise', Buffer.alloc(100_000)));
  core.dispatcher.fromOperator(publish('cmd', 'open'));
  const laptop = core.sessions.byId.get('laptop');
  expect(core.sessions.stores.mailboxes.diskBytes).toBeLessThan(10e6);
  expect([laptop.queued > 40, laptop.queued + laptop.missed]).toEqual([true, 200]);
  expect(stored(core.sessions.byId.get('door'))).toEqual(['open']);
  core.sessions.forget('laptop');
  core.sessions.forget('door');
  await expect.poll(() => core.sessions.stores.mailboxes.diskBytes).toBe(0);
});

test('one payload for many sessions counts once against their share of the disk', async () => {
  const core = await openSessions({ disk: new SimulatedDisk({ bytes: 40e6 }) });
  for (let n = 0; n < 50; n++) join(core, `d${n}`, { filter: 'firmware' }).leave();
  core.dispatcher.fromOperator(publish('firmware', Buffer.alloc(8e6)));
  expect([...core.sessions.byId.values()].filter(({ queued }) => queued === 1)).toHaveLength(50);
});

test('past the heap for sessions, new ones are refused, last of all to a user that has few', async () => {
  const core = await openSessions({ disk: new SimulatedDisk() });
  const { sessions, login, broker } = core;
  Object.assign(broker.monitor.memory, { sessionBytes: 200_000 });
  const mayJoin = (id, who = login) => sessions.hasRoomFor(id, { expirySeconds: 60 }, who);
  let count = 0;
  while (mayJoin(`d${count}`) && count < 1000) join(core, `d${count++}`, { filter: 't' }).leave();
  expect(count).toBeGreaterThan(150);
  expect(count).toBeLessThan(200);
  expect([mayJoin('d0'), mayJoin('new', { principal: 'other', limits: login.limits })]).toEqual([true, true]);
  expect(broker.monitor.limitHits.get('sessions')).toBe(1);
  sessions.forget('d0');
  expect(mayJoin('new')).toBe(true);
});

test('sessions with ever new client ids cannot fill a small disk', async () => {
  const core = await openSessions({ disk: new SimulatedDisk({ bytes: 4e6 }) });
  const mayJoin = (id) => core.sessions.hasRoomFor(id, { expirySeconds: 60 }, core.login);
  let count = 0;
  while (mayJoin(`d${count}`) && count < 2000) join(core, `d${count++}`, { filter: 't' }).leave();
  expect(count).toBeGreaterThan(800);
  expect(count).toBeLessThan(1000);
});

test('nor can the return addresses of requests, of which the oldest go', async () => {
  const { replies } = (await openSessions({ disk: new SimulatedDisk({ bytes: 4e6 }) })).dispatcher;
  const addresses = Array.from({ length: 5 }, () => replies.addressFor('answers', Buffer.alloc(50_000)));
  const topics = addresses.map(({ replyTo }) => replies.addressOf(replyTo, undefined)?.responseTopic);
  expect(topics).toEqual([undefined, undefined, undefined, 'answers', 'answers']);
});

test('nor can retained messages on ever new topics, and other clients still retain theirs', async () => {
  const { retained } = await openSessions({ disk: new SimulatedDisk({ bytes: 4e6 }) });
  const retain = (owner, topic, size = 10_000) => retained.set(plainPublication(topic, Buffer.alloc(size)), owner);
  const taken = (count, action) => Array.from({ length: count }, (_, index) => action(index)).filter(Boolean).length;
  expect(taken(100, (index) => retain('broken', `at/${index}`))).toBe(39);
  expect([retain('healthy', 'state'), retain('broken', 'at/0', 10_001)]).toEqual([true, true]);
  expect(taken(100, (index) => retain(`stranger-${index}`, `id/${index}`))).toBe(9);
  expect(retain('healthy', 'state')).toBe(true);
  retained.delete('at/1');
  expect(retain('late', 'late')).toBe(true);
});

test('a wave of wills and ends takes many turns, and a stop completes it', async () => {
  const clock = manualClock();
  const core = await openSessions({ clock, disk: new SimulatedDisk() });
  const clients = Array.from({ length: 1000 }, (_, n) => join(core, `d${n}`, { expirySeconds: 0 }));
  for (const { leave } of clients) leave();
  expect(core.sessions.byId.size).toBeGreaterThan(500);
  core.sessions.stop();
  expect(core.sessions.byId.size).toBe(0);
});

test('a large payload that format 1 stored for two sessions is read, and goes with the last of them', async () => {
  const disk = new SimulatedDisk();
  const old = await openCore({}, { disk });
  const put = (table, key, value) => new Table(old.store, `mqtt.${table}`).put(key, Buffer.from(value));
  const pointer = '0b7e7f0e-5a0c-4a0f-9d55-0d9a1c1f6a10';
  const head = { topic: 't', payload: NO_BYTES, qos: 1, properties: NO_BYTES, expiresAt: Infinity, identifiers: [] };
  const row = Buffer.concat([Buffer.of(pointer.length), Buffer.from(pointer), encodePublication(head, undefined)]);
  const marks = Buffer.alloc(40);
  for (const [at, mark] of [0, 0, 1, 1, row.length + 5000].entries()) marks.writeUInt32BE(mark, 8 * at + 4);
  put('payloads', pointer, 'x'.repeat(5000));
  put('payloads.holders', pointer, '2');
  for (const key of ['a', 'b']) put('messages', `${key}/0`, row);
  for (const key of ['a', 'b']) put('marks', key, marks);
  await old.close();

  const { sessions, keys, durable } = await openSessions({ disk });
  for (const mailbox of sessions.stores.mailboxes.byKey.values()) {
    expect(stored({ mailbox })).toEqual(['x'.repeat(5000)]);
    mailbox.remove(mailbox.get(0).slot);
  }
  await durable();
  await expect.poll(() => keys().filter((key) => /mqtt\.(payloads|messages)/.test(key))).toEqual([]);
  expect(sessions.stores.mailboxes.byKey.size).toBe(2);
});

test.each([100, 20_000])('on a full disk, a subscriber returns and frees its messages of %i bytes', async (bytes) => {
  const roomy = new SimulatedDisk();
  const earlier = await listening(await openServer({}, { disk: roomy }));
  await (await subscriber(earlier, 't', lasting('returning'))).leave();
  const sender = await device(earlier);
  sender.send(...numbered(20, 't', { payload: Buffer.alloc(bytes) }));
  await sender.next('puback', 20);

  const disk = roomy.copy();
  const gateway = await listening(await openServer({}, { disk }));
  await gateway.durable();
  const held = () => disk.records.filter(([key]) => key[0] === KeySpace.blob || key.includes('mqtt.messages')).length;
  disk.fill();
  await expect.poll(() => held() >= 20 && gateway.store.pressure).toBe('full');
  disk.refuses = (changes) => changes.some(({ key, reclaims }) => key[0] !== KeySpace.meta && !reclaims);
  const wire = await subscriber(gateway, 't', lasting('returning'));
  await expect.poll(() => wire.messages).toHaveLength(20);
  await expect.poll(held, { timeout: 3000 }).toBe(0);
  disk.refuses = () => false;
  disk.free();
});

test('no consumer hears that a client is online before that is on the disk', async () => {
  const disk = new SimulatedDisk();
  const core = await openServer({ fleet: {} }, { disk, presence: { exchange: 'amq.fanout' } });
  core.broker.topology.bind({
    source: 'amq.fanout',
    destination: 'fleet',
    destinationKind: 'queue',
    key: '',
    arguments: new Map(),
  });
  const gateway = await listening(core);
  await core.durable();
  const release = disk.hold();
  const connected = device(gateway);
  await expect.poll(() => core.queue('fleet').depth).toBe(1);
  expect(core.queue('fleet').get()).toBeUndefined();
  release();
  await connected;
  expect(core.queue('fleet').get().message.routingKey).toMatch(/\.online$/);
});
