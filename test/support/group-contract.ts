import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import mqtt from 'mqtt';
import { expect, onTestFinished, test } from 'vitest';
import { amqpChannel, amqpConnection, bodies, consume } from './clients.js';
import { CLI, runGateway } from './gateway.js';
import { faultyLink } from './proxy.js';
import { depthOf, expectDepth, take } from './upstream.js';

export const GROUP = `
presence: { exchange: events }
exchanges: { commands: { type: topic }, dead: { type: fanout }, events: { type: topic } }
queues:
  outgoing: { deadLetterExchange: dead, bindings: [{ exchange: commands, key: "cmd.#" }] }
  late: { bindings: [{ exchange: dead }] }
  events: { bindings: [{ exchange: events, key: "#" }] }
  readings: { bindings: [{ exchange: amq.topic, key: "site.#" }] }
rules: [{ topic: "site/#" }]
downlink: [{ name: commands, queue: outgoing }]
`;

const numbers = (from, to) => Array.from({ length: to - from }, (_, index) => String(from + index));

export const statusOf = async (gateway) => (await fetch(`${gateway.url('http')}/api/status`)).json();

/** A device with a persistent session, which notes its commands in `received`. */
export async function visit(url, clientId, received = [], options = {}) {
  const session = { clientId, clean: false, protocolVersion: 5, properties: { sessionExpiryInterval: 600 } };
  const client = mqtt.connect(url, { ...session, reconnectPeriod: 0, ...options });
  client.on('message', (_, payload) => received.push(`${payload}`));
  onTestFinished(() => void client.end(true));
  const closed = once(client, 'close').then(() => Promise.reject(new Error('closed')));
  const [{ sessionPresent }] = await Promise.race([once(client, 'connect'), closed]);
  client.on('error', () => {});
  if (!sessionPresent) await Promise.race([client.subscribeAsync(`cmd/${clientId}`, { qos: 1 }), closed]);
  return Object.assign(client, { sessionPresent });
}

/** Disconnects so that the device has acknowledged exactly what it has noted. */
export async function leave(client) {
  client.removeAllListeners('message');
  client.handleMessage = () => {};
  await new Promise((resolve) => setImmediate(resolve));
  const closed = once(client.stream, 'close');
  client.stream.unpipe().resume().end(Buffer.of(0xe0, 0));
  await closed;
}

/** What must hold for a group whichever broker is upstream. Those that wait for time to pass need `isThorough`. */
export function groupContract(emptyUpstream, { isThorough = false } = {}) {
  const slowTest = test.runIf(isThorough);

  async function setUp(names = ['a', 'b'], yaml = GROUP) {
    const { port, path } = await emptyUpstream();
    const url = `amqp://127.0.0.1:${port}${path}`;
    const start = async (name, options = {}, more = '') => {
      const link = await faultyLink(port);
      const block = `\nupstream: { urls: ["${link.url}${path}"], gatewayId: ${name}, ${more} }`;
      return Object.assign(await runGateway(yaml + block, options), { link });
    };
    const gateways = await Promise.all(names.map((name) => start(name)));
    const joined = ({ logs }) => logs.filter(({ gateway }) => gateway).length;
    for (const gateway of gateways) await expect.poll(() => joined(gateway), { interval: 10 }).toBe(names.length - 1);
    const channel = await amqpChannel(url);
    const command = async (id, texts) => {
      for (const text of texts) channel.publish('commands', `cmd.${id}`, Buffer.from(text), { persistent: true });
      await channel.waitForConfirms();
    };
    const [a, b, c] = gateways;
    return { a, b, c, start, command, url, remote: await amqpConnection(url) };
  }

  const at = (gateway, ...rest) => visit(gateway.url('mqtt'), ...rest);
  const eventsIn = (inbox) => inbox.map(({ content }) => JSON.parse(content).event);

  test('a session follows its device there and back, and each command comes once and in order', async () => {
    const { a, b, command, remote } = await setUp();
    const received = [];
    await (await at(a, 'fridge')).endAsync();
    for (const [round, gateway] of [b, a].entries()) {
      await command('fridge', numbers(round * 6, round * 6 + 3));
      const device = await at(gateway, 'fridge', received);
      expect(device.sessionPresent).toBe(true);
      await command('fridge', numbers(round * 6 + 3, round * 6 + 6));
      await expect.poll(() => received).toEqual(numbers(0, round * 6 + 6));
      await device.endAsync();
    }
    expect([(await statusOf(a)).mqtt.sessions, (await statusOf(b)).mqtt.sessions]).toEqual([1, 0]);
    expect(await depthOf(remote, 'late')).toBe(0);
  });

  test('the older connection of a client id is taken over, and presence ends on online', async () => {
    const { a, b, remote } = await setUp();
    const events = await consume(await remote.createChannel(), 'events');
    const older = await at(a, 'fridge', [], { clean: true });
    const told = once(older, 'disconnect');
    await at(b, 'fridge', [], { clean: true });
    expect((await told)[0].reasonCode).toBe(0x8e);
    await expect.poll(() => eventsIn(events)).toEqual(['online', 'offline', 'online']);
  });

  test('a command for no device is dead-lettered once, and no other is', async () => {
    const { a, b, command, remote } = await setUp();
    const received = [];
    await Promise.all([at(a, 'left', received), at(b, 'right', received)]);
    for (const id of ['left', 'right']) await command(id, numbers(0, 20));
    await command('nobody', [...numbers(20, 30), '29']);
    expect(bodies(await take(remote, 'late', 11)).sort()).toEqual([...numbers(20, 30), '29']);
    for (const gateway of [a, b]) await expect.poll(async () => (await statusOf(gateway)).group.unclaimed).toBe(0);
    expect([received.length, await depthOf(remote, 'late')]).toEqual([40, 0]);
    expect(await (await fetch(`${a.url('http')}/metrics`)).text()).toContain('command for a device on another gateway');
  });

  test("one user cannot take another's session from another gateway", async () => {
    const auth = `auth:
  users: { ann: { password: a, role: device }, bob: { password: b, role: device } }
  roles: { device: { subscribe: ["cmd/#"] } }`;
    const { a, b } = await setUp(['a', 'b'], GROUP + auth);
    const ann = await at(a, 'fridge', [], { username: 'ann', password: 'a' });
    await expect(at(b, 'fridge', [], { username: 'bob', password: 'b', clean: true })).rejects.toThrow(/authorized/);
    expect(ann.connected).toBe(true);
  });

  test('a gateway retires: its sessions move with their delayed wills, and its queues go', async () => {
    const { a, b, command, remote } = await setUp();
    const will = { topic: 'site/gone', payload: 'will', qos: 1, properties: { willDelayInterval: 500 } };
    await at(a, 'heater', [], { will });
    await (await at(a, 'fridge')).endAsync();
    await command('fridge', ['waits']);
    const { stdout } = await promisify(execFile)(process.execPath, [CLI, 'retire', '--yes', '--url', a.url('http')]);
    expect(stdout).toContain('handed over 2 sessions');
    for (const queue of ['outgoing.a', 'causeway.replies.a', 'causeway.group.default.a'])
      await expectDepth(remote, queue, -1);
    expect((await fetch(`${a.url('http')}/readyz`)).status).toBe(503);
    await expect.poll(async () => (await statusOf(b)).group.peers).toEqual([]);
    const received = [];
    await at(b, 'fridge', received);
    await expect.poll(() => received).toEqual(['waits']);
    expect(await depthOf(remote, 'readings')).toBe(0);
    // The end of its session cuts the delay short.
    await at(b, 'heater', [], { clean: true });
    expect(bodies(await take(remote, 'readings', 1))).toEqual(['will']);
  });

  /** Sends numbered commands to a device, some 2,000 a second, until the function that it returns is called. */
  function stream(command, id) {
    let sent = 0;
    let isSending = true;
    const sending = (async () => {
      for (; isSending && sent < 100_000; sent += 10)
        await Promise.all([command(id, numbers(sent, sent + 10)), sleep(5)]);
    })();
    return async () => {
      isSending = false;
      await sending;
      return numbers(0, sent);
    };
  }

  slowTest('under a stream of commands a gateway joins and retires, and none is dead-lettered', async () => {
    const { a, b, start, command, remote } = await setUp();
    const received = [];
    await at(b, 'fridge', received);
    const stop = stream(command, 'fridge');
    const c = await start('c');
    await expect.poll(async () => (await statusOf(c)).group.peers.length).toBe(2);
    await promisify(execFile)(process.execPath, [CLI, 'retire', '--yes', '--url', a.url('http')]);
    const sent = await stop();
    await expect.poll(() => received.length).toBe(sent.length);
    for (const gateway of [b, c]) await expect.poll(async () => (await statusOf(gateway)).group.unclaimed).toBe(0);
    await sleep(200);
    expect([received, await depthOf(remote, 'late')]).toEqual([sent, 0]);
  });

  slowTest.each([
    ['alone', ['a']],
    ['beside another', ['a', 'b']],
  ])('a new gateway that starts %s while the old one is down repeats no command', async (_, names) => {
    const { a, start, command, remote } = await setUp(names);
    const first = await at(a, 'fridge');
    // Once a publish has gone up, the whole topology is declared.
    await first.publishAsync('site/a', 'probe', { qos: 1 });
    await take(remote, 'readings', 1);
    await first.endAsync();
    await command('fridge', ['while away']);
    await a.stop();
    const c = await start('c');
    await expect.poll(async () => (await statusOf(c)).upstream.state).toBe('connected');
    await sleep(500);
    const received = [];
    await at(c, 'fridge', received);
    await command('fridge', ['on c']);
    await expect.poll(() => received).toEqual(['on c']);
    await start('a', { directory: a.directory });
    await expect.poll(() => received).toContain('while away');
    await command('fridge', ['last']);
    await expect.poll(() => received).toEqual(['on c', 'while away', 'last']);
  });

  slowTest('a gateway that restarts with a backlog does not repeat it to a device with a clean session', async () => {
    const { a, b, start, command } = await setUp();
    await b.stop();
    const received = [];
    const clean = { clean: true, properties: {} };
    const first = await at(a, 'fridge', received, clean);
    await command('fridge', numbers(0, 10_000));
    await expect.poll(() => received.length, { timeout: 20_000 }).toBe(10_000);
    await first.endAsync();
    await at(await start('b', { directory: b.directory }), 'fridge', received, clean);
    await command('fridge', ['last']);
    await expect.poll(() => received.at(-1), { timeout: 20_000 }).toBe('last');
    expect(received.length).toBe(10_001);
  });

  slowTest.each(['old', 'new'])('commands still on a slow link to the %s gateway come once', async (slow) => {
    const { a, b, command } = await setUp();
    const received = [];
    const first = await at(a, 'fridge', received);
    if (slow === 'old') await leave(first);
    (slow === 'old' ? a : b).link.slowDown(3);
    const sent = numbers(0, 100).map((text) => text.padEnd(250_000));
    await command('fridge', sent);
    if (slow === 'new') await expect.poll(() => received.length, { interval: 5 }).toBe(100);
    if (slow === 'new') await leave(first);
    await at(b, 'fridge', received);
    await command('fridge', ['100']);
    await expect.poll(() => received.at(-1), { timeout: 20_000 }).toBe('100');
    expect(received.map((text) => text.trim())).toEqual(numbers(0, 101));
  });

  slowTest('devices that connect while a claim is unanswered share the next message', async () => {
    const { a, b, remote } = await setUp();
    const channel = await remote.createChannel();
    const { queue } = await channel.assertQueue('', { exclusive: true });
    await channel.bindQueue(queue, 'causeway.group.default', '*');
    const toAll = await consume(channel, queue);
    b.link.slowDown(100);
    const connecting = [];
    for (const name of numbers(0, 100)) await sleep(1, connecting.push(at(a, `d${name}`)));
    await Promise.all(connecting);
    const batches = toAll.map(({ content }) => JSON.parse(content)).filter(({ kind }) => kind === 'claim');
    expect(batches.flatMap(({ data }) => data)).toHaveLength(100);
    expect(batches.length).toBeLessThan(50);
  });

  slowTest('a device that connects again in the middle of a hand-over still gets its session', async () => {
    const { a, b, command } = await setUp();
    await (await at(a, 'fridge')).endAsync();
    await command('fridge', ['waits']);
    b.link.slowDown(60);
    const abandoned = at(b, 'fridge').catch(() => 'refused');
    await sleep(20);
    const received = [];
    expect([(await at(b, 'fridge', received)).sessionPresent, await abandoned]).toEqual([true, 'refused']);
    await command('fridge', ['last']);
    await expect.poll(() => received).toEqual(['waits', 'last']);
  });

  slowTest('a session of many parts moves whole', async () => {
    const { a, b, command } = await setUp();
    await (await at(a, 'fridge')).endAsync();
    const sent = numbers(0, 30).map((text) => text.padEnd(100_000));
    await command('fridge', sent);
    const received = [];
    await at(b, 'fridge', received);
    await expect.poll(() => received.length).toBe(30);
    expect(received.map(Number)).toEqual(sent.map(Number));
  });

  slowTest('QoS 2 state moves: a publish that is sent again on the new gateway is not repeated', async () => {
    const { a, b, remote } = await setUp();
    const outgoingStore = new mqtt.Store({ clean: false });
    const first = await at(a, 'fridge', [], { outgoingStore });
    // It never hears the PUBREC.
    first.stream.unpipe();
    first.publish('site/a', 'once', { qos: 2 });
    await expectDepth(remote, 'readings', 1);
    const second = await at(b, 'fridge', [], { outgoingStore });
    await second.publishAsync('site/a', 'next', { qos: 2 });
    expect([bodies(await take(remote, 'readings', 2)), (await statusOf(b)).mqtt.received]).toEqual([
      ['once', 'next'],
      2,
    ]);
  });

  slowTest('while the old gateway is down the device connects, and the rest is settled when it returns', async () => {
    const { a, b, start, command, remote } = await setUp();
    const events = await consume(await remote.createChannel(), 'events');
    await at(a, 'fridge');
    await (await at(a, 'heater')).endAsync();
    a.link.cut();
    await a.stop();
    await command('fridge', ['while away']);
    await command('heater', numbers(0, 8));
    await command('nobody', numbers(10, 18));
    const received = [];
    expect((await at(b, 'fridge', received)).sessionPresent).toBe(false);
    await command('fridge', ['on b']);
    await expect.poll(() => received).toEqual(['on b']);
    expect(await depthOf(remote, 'late')).toBe(0);
    const back = await start('a', { directory: a.directory });
    await expect.poll(() => received).toEqual(['on b', 'while away']);
    expect(bodies(await take(remote, 'late', 8)).sort()).toEqual(numbers(10, 18));
    expect((await statusOf(back)).mqtt.sessions).toBe(1);
    const ofFridge = () => eventsIn(events.filter(({ fields }) => fields.routingKey.startsWith('fridge')));
    await expect.poll(() => ofFridge().slice(-2)).toEqual(['offline', 'online']);
  });

  slowTest(
    'a gateway that is gone for good is removed, and the commands that waited for its word are dead-lettered',
    async () => {
      const { a, b, command, remote } = await setUp();
      const retire = (id) =>
        promisify(execFile)(process.execPath, [CLI, 'retire', id, '--yes', '--url', b.url('http')]);
      await expect(retire('a')).rejects.toThrow(/a is running/);
      await a.stop();
      await command('nobody', numbers(0, 30));
      await retire('a');
      await expectDepth(remote, 'outgoing.a', -1);
      await expect.poll(() => depthOf(remote, 'late')).toBeGreaterThan(0);
    },
  );

  slowTest('gateways that keep taking an id from each other name upstream.group, which parts them', async () => {
    const { a, b, start } = await setUp();
    for (const gateway of [a, b, a, b, a, b]) await at(gateway, 'plc-1');
    expect(JSON.stringify(a.logs)).toContain('set upstream.group');
    const [north, south] = [await start('c', {}, 'group: north'), await start('d', {}, 'group: south')];
    for (const site of [north, south])
      await expect.poll(async () => (await statusOf(site)).upstream.state).toBe('connected');
    const devices = [await at(north, 'plc-2'), await at(south, 'plc-2')];
    await at(a, 'plc-2');
    expect(devices.map(({ connected }) => connected)).toEqual([true, true]);
    expect((await statusOf(north)).group.peers).toEqual([]);
  });

  slowTest('devices that hop among three gateways under a stream of commands get each once, in order', async () => {
    const { a, b, c, command, remote } = await setUp(['a', 'b', 'c']);
    const gateways = [a, b, c];
    const devices = numbers(0, 8).map((name) => ({ id: `d${name}`, received: [], client: undefined }));
    for (const device of devices) device.client = await at(a, device.id, device.received);
    let sent = 0;
    let isHopping = true;
    const sending = (async () => {
      for (; isHopping && sent < 5000; sent++) await Promise.all(devices.map(({ id }) => command(id, [String(sent)])));
    })();
    await Promise.all(
      devices.map(async (device, index) => {
        for (let hop = 1; hop <= 12; hop++) {
          await leave(device.client);
          device.client = await at(gateways[(index + hop * (1 + (index % 2))) % 3], device.id, device.received);
          expect(device.client.sessionPresent).toBe(true);
          await new Promise((resolve) => setTimeout(resolve, 10 * index));
        }
      }),
    );
    isHopping = false;
    await sending;
    for (const { received } of devices) await expect.poll(() => received).toEqual(numbers(0, sent));
    expect(await depthOf(remote, 'late')).toBe(0);
  });
}
