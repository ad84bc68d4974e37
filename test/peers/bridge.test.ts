import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { describe, expect, test } from 'vitest';
import { amqpChannel, bodies, consume, drain, mqttClient } from '../support/clients.js';
import { tempDirectory } from '../support/directory.js';
import { runGateway, spawnGateway } from '../support/gateway.js';
import { startMosquitto } from '../support/mosquitto.js';
import { faultyLink } from '../support/proxy.js';

const TLS = fileURLToPath(new URL('../fixtures/tls', import.meta.url));

const config = (bridge, downlink = {}) =>
  JSON.stringify({
    listeners: ['mqtt://127.0.0.1:0', 'amqp://127.0.0.1:0', 'http://127.0.0.1:0'],
    bridges: { plant: { subscribe: ['f/#'], ...bridge } },
    queues: { in: { bindings: [{ exchange: 'amq.topic', key: '#' }] }, out: { maxPriority: 5 } },
    downlink: [{ queue: 'out', to: 'plant', topic: 'f/set', ...downlink }],
  })
    .slice(1, -1)
    .replace(/(^|,)"(listeners|bridges|queues|downlink)":/g, '\n$2: ');

const statusOf = async (gateway) => (await (await fetch(`${gateway.url('http')}/api/status`)).json()).bridges[0];

/** Starts a gateway, and waits until its bridge has had its subscriptions answered. */
async function connected(yaml, options = {}, start = runGateway) {
  const gateway = await start(yaml, options);
  await expect.poll(async () => (await statusOf(gateway)).isConnected).toBe(true);
  await sleep(100);
  const channel = await amqpChannel(gateway.url('amqp'));
  const command = async (body, properties = {}) => {
    channel.sendToQueue('out', Buffer.from(body), properties);
    await channel.waitForConfirms();
  };
  return { ...gateway, channel, command };
}

async function subscriber(url, filter, options = {}) {
  const client = await mqttClient(url, { protocolVersion: 5, ...options });
  const packets = [];
  client.on('message', (_topic, _payload, packet) => packets.push(packet));
  await client.subscribeAsync(filter, { qos: 1 });
  return { client, packets, texts: () => packets.map(({ payload }) => String(payload)) };
}

/** All that the bridge has taken in, up to a marker that is published now. */
async function takenIn(gateway, client, topic = 'f/marker') {
  await client.publishAsync(topic, 'marker', { qos: 1 });
  const taken = [];
  await expect
    .poll(async () => taken.push(...bodies(await drain(gateway.channel, 'in'))) && taken.at(-1))
    .toBe('marker');
  return taken.slice(0, -1);
}

describe.each(['5', '3.1.1'])('at MQTT %s', (version) => {
  test('a command does not come back in, but the same message from someone else does', async () => {
    const { url } = await startMosquitto();
    const gateway = await connected(config({ url, version }));
    const { client, texts } = await subscriber(url, 'f/set');
    for (const body of 'aab') await gateway.command(body);
    await expect.poll(texts).toEqual(['a', 'a', 'b']);
    await client.publishAsync('f/set', 'a', { qos: 1 });
    expect(await takenIn(gateway, client)).toEqual(['a']);
  });

  test('retained messages come once, through a restart, a cut link and a session that is lost', async () => {
    const mosquitto = await startMosquitto();
    const link = await faultyLink(mosquitto.port);
    const yaml = config({ url: `mqtt://127.0.0.1:${link.port}`, version, clientId: 'edge' });
    const client = await mqttClient(mosquitto.url);
    await client.publishAsync('f/state', 'old', { qos: 1, retain: true });
    const first = await connected(yaml);
    expect(await takenIn(first, client)).toEqual(['old']);
    await first.stop();
    await client.publishAsync('f/1', 'away', { qos: 1 });
    const gateway = await connected(yaml, { directory: first.directory });
    expect(await takenIn(gateway, client)).toEqual(['away']);

    await sleep(100);
    link.cut();
    await (await mqttClient(mosquitto.url, { clientId: 'edge', clean: true })).endAsync();
    link.restore();
    await expect
      .poll(async () => (await statusOf(gateway)).problems)
      .toEqual([expect.stringContaining('lost the session')]);
    await sleep(100);
    expect(await takenIn(gateway, client)).toEqual([]);
    expect(await (await fetch(`${gateway.url('http')}/metrics`)).text()).toContain(
      'bridge_sessions_lost_total{bridge="plant"} 1',
    );
  });

  test('a filter that leaves the file is unsubscribed, by a reload or while the gateway is down', async () => {
    const { url } = await startMosquitto();
    const client = await mqttClient(url);
    const first = await connected(config({ url, version, subscribe: ['a', 'b', 'f/#'] }));
    first.reload(config({ url, version, subscribe: ['b', 'c', 'f/#'] }));
    await sleep(200);
    for (const topic of 'abc') await client.publishAsync(topic, topic, { qos: 1 });
    expect(await takenIn(first, client)).toEqual(['b', 'c']);
    expect((await statusOf(first)).counts.reconnects).toBe(0);
    await first.stop();
    const second = await connected(config({ url, version }), { directory: first.directory });
    for (const topic of 'abc') await client.publishAsync(topic, topic, { qos: 1 });
    expect(await takenIn(second, client)).toEqual([]);
  });

  test('two gateways split a shared filter', async () => {
    const { url } = await startMosquitto();
    const yaml = config({ url, version, subscribe: ['$share/g/f/#'] });
    const gateways = [await connected(yaml), await connected(yaml)];
    const inboxes = await Promise.all(gateways.map(({ channel }) => consume(channel, 'in')));
    const { client, texts } = await subscriber(url, 'f/set');
    if (version === '5') {
      for (const body of 'xy') await gateways[0].command(body);
      await expect.poll(texts).toEqual(['x', 'y']);
    }
    for (const body of 'abcd') await client.publishAsync('f/1', body, { qos: 1 });
    await expect.poll(() => bodies(inboxes.flat()).sort().join('')).toBe('abcd');
    expect(inboxes.map(({ length }) => length)).toEqual([2, 2]);
  });

  test.each([0, 2])('it subscribes at QoS %i', async (qos) => {
    const { url } = await startMosquitto();
    const gateway = await connected(config({ url, version, qos }));
    const client = await mqttClient(url);
    await Promise.all([...'abcde'].map((body) => client.publishAsync('f/1', body, { qos: 2 })));
    const inbox = await consume(gateway.channel, 'in');
    await expect.poll(() => bodies(inbox).join('')).toBe('abcde');
    expect(inbox[0].properties.deliveryMode).toBe(qos === 0 ? 1 : 2);
  });

  test('a command that is too large for the broker is set aside, and those behind it go on', async () => {
    const { url } = await startMosquitto(() => 'max_packet_size 500');
    const gateway = await connected(config({ url, version, subscribe: [] }));
    const { texts } = await subscriber(url, 'f/set');
    for (const body of ['a', 'x'.repeat(1000), 'b']) await gateway.command(body);
    await expect.poll(texts, { timeout: 30_000 }).toEqual(['a', 'b']);
    const [kept] = await drain(gateway.channel, 'causeway.rejected');
    expect(kept.properties.headers['causeway-reason']).toMatch(
      /^the broker of bridge plant refused it: .*(Packet Size|closes)/,
    );
  });

  test('100,000 messages each way arrive in order, but for repeats, through kills and cuts', async () => {
    const total = 100_000;
    const mosquitto = await startMosquitto(() => 'max_inflight_messages 1000');
    const link = await faultyLink(mosquitto.port);
    const yaml = config({ url: `mqtt://127.0.0.1:${link.port}`, version }, { topic: 'commands' });
    let gateway = await connected(yaml, {}, spawnGateway);
    const { client, packets } = await subscriber(mosquitto.url, 'commands', { properties: { receiveMaximum: 1000 } });
    link.cut();
    for (let first = 0; first < total; first += 1000) {
      const numbers = Array.from({ length: 1000 }, (_, n) => String(first + n));
      for (const body of numbers) gateway.channel.sendToQueue('out', Buffer.from(body));
      await Promise.all([
        gateway.channel.waitForConfirms(),
        ...numbers.map((body) => client.publishAsync('f/1', body, { qos: 1 })),
      ]);
    }
    link.restore();
    const progress = async () => (await gateway.channel.checkQueue('in')).messageCount + packets.length;
    const reached = [];
    for (let round = 1; round <= 8; round++) {
      await expect.poll(progress, { timeout: 60_000, interval: 5 }).toBeGreaterThan(round * 12_000);
      reached.push(await progress());
      if (round % 2 === 0) link.cut();
      else await gateway.kill();
      link.restore();
      if (round % 2 === 1) gateway = await connected(yaml, { directory: gateway.directory }, spawnGateway);
    }
    expect(reached.at(-1)).toBeLessThan(2 * total);
    const inbox = await consume(gateway.channel, 'in');
    const firsts = (buffers) => [...new Set(buffers.map(Number))];
    for (const read of [() => inbox.map(({ content }) => content), () => packets.map(({ payload }) => payload)]) {
      await expect.poll(() => firsts(read()).length, { timeout: 90_000, interval: 500 }).toBe(total);
      expect(firsts(read()).findIndex((number, index) => number !== index)).toBe(-1);
    }
  });
});

test('commands wait out an outage with their priority and time to live, and the gateway starts during it', async () => {
  const mosquitto = await startMosquitto();
  const link = await faultyLink(mosquitto.port);
  link.cut();
  const gateway = await runGateway(config({ url: `mqtt://127.0.0.1:${link.port}` }));
  const { packets, texts } = await subscriber(mosquitto.url, 'f/set');
  const channel = await amqpChannel(gateway.url('amqp'));
  channel.sendToQueue('out', Buffer.from('stale'), { expiration: '1' });
  channel.sendToQueue('out', Buffer.from('low'), {
    expiration: '60000',
    headers: { a: 'b' },
    contentType: 'text/plain',
  });
  channel.sendToQueue('out', Buffer.from('high'), { priority: 5 });
  await expect.poll(async () => (await channel.checkQueue('out')).messageCount).toBe(2);
  await expect.poll(async () => (await statusOf(gateway)).problems).toEqual([expect.stringMatching(/^cannot connect/)]);
  link.restore();
  await expect.poll(texts).toEqual(['high', 'low']);
  expect(packets[1].properties).toEqual({
    contentType: 'text/plain',
    userProperties: { a: 'b' },
    messageExpiryInterval: expect.toSatisfy((left) => left > 40 && left <= 60),
  });
  expect(await statusOf(gateway)).toMatchObject({ version: '5', problems: [] });
});

test('a publish over messageBytes is set aside whole, and those behind it flow', async () => {
  const { url } = await startMosquitto();
  const gateway = await connected(`${config({ url })}\nlimits: { messageBytes: 4096 }`);
  const client = await mqttClient(url);
  await client.publishAsync('f/large', 'x'.repeat(5000), { qos: 1 });
  expect(await takenIn(gateway, client)).toEqual([]);
  const [{ content, properties }] = await drain(gateway.channel, 'causeway.rejected');
  expect([content.length, properties.headers['causeway-reason']]).toEqual([
    5000,
    expect.stringContaining('messageBytes'),
  ]);
});

test("the broker's limits on QoS and messages in flight are kept", async () => {
  const { url } = await startMosquitto(() => 'max_qos 0\nmax_inflight_messages 1');
  const gateway = await connected(config({ url }));
  const { texts } = await subscriber(url, 'f/set');
  await Promise.all([...'abc'].map((body) => gateway.command(body)));
  await expect.poll(texts).toEqual(['a', 'b', 'c']);
});

test('a refused login is shown plainly, and a reload mends it', async () => {
  const directory = tempDirectory();
  execFileSync('mosquitto_passwd', ['-c', '-b', join(directory, 'passwd'), 'gateway', 'right']);
  writeFileSync(join(directory, 'acl'), 'user gateway\ntopic read f/#\n');
  const { url } = await startMosquitto(
    () => `allow_anonymous false\npassword_file ${directory}/passwd\nacl_file ${directory}/acl`,
  );
  const gateway = await runGateway(config({ url, username: 'gateway', password: 'wrong-secret' }));
  await expect
    .poll(async () => (await statusOf(gateway)).problems)
    .toEqual(['cannot connect: the broker refused the login: Not authorized']);
  gateway.reload(config({ url: url.replace('//', '//gateway:right@') }));
  await expect.poll(() => statusOf(gateway)).toMatchObject({ isConnected: true, problems: [], url });
  const channel = await amqpChannel(gateway.url('amqp'));
  channel.sendToQueue('out', Buffer.from('denied'));
  const kept = await consume(channel, 'causeway.rejected');
  await expect.poll(() => kept[0]?.properties.headers['causeway-reason']).toContain('Not authorized');
  expect(JSON.stringify(gateway.logs)).not.toMatch(/wrong-secret|right/);
});

test.each([
  ['mqtts', 'mqtt'],
  ['wss', 'websockets'],
  ['ws', 'websockets'],
])('it connects over %s', async (scheme, protocol) => {
  const isTls = scheme !== 'ws';
  const files = `cafile ${TLS}/ca.pem\ncertfile ${TLS}/server.pem\nkeyfile ${TLS}/server.key\nrequire_certificate true`;
  const mosquitto = await startMosquitto(
    (port) => `listener ${port} 127.0.0.1\nsocket_domain ipv4\nprotocol ${protocol}\n${isTls ? files : ''}`,
  );
  const tls = isTls && { ca: `${TLS}/ca.pem`, cert: `${TLS}/dev1.pem`, key: `${TLS}/dev1.key` };
  const url = `${scheme}://127.0.0.1:${mosquitto.otherPort}`;
  const gateway = await connected(config({ url, ...tls }));
  const { client, texts } = await subscriber(mosquitto.url, 'f/set');
  await gateway.command('a');
  await expect.poll(texts).toEqual(['a']);
  expect(await takenIn(gateway, client)).toEqual([]);
  if (!isTls) return;
  gateway.reload(config({ url, ...tls, ca: `${TLS}/other-ca.pem` }));
  await expect
    .poll(async () => (await statusOf(gateway)).problems)
    .toEqual([expect.stringMatching(/^cannot connect: .*certificate/)]);
});
