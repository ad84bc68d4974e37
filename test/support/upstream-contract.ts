import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { amqpConnection, bodies, consume, mqttClient } from './clients.js';
import { manualClock } from './clock.js';
import { CLI, runGateway } from './gateway.js';
import { faultyLink } from './proxy.js';
import { depthOf, expectDepth, expectProblem, publishAll, take } from './upstream.js';

export const FLEET = `
exchanges:
  telemetry: { type: topic }
  alarms: { type: direct }
  commands: { type: topic }
  expired: { type: fanout }
queues:
  readings: { maxPriority: 9, bindings: [{ exchange: telemetry, filter: site/+/telemetry }] }
  urgent: { bindings: [{ exchange: alarms, key: alarm }] }
  outgoing: { deadLetterExchange: expired, bindings: [{ exchange: commands, key: "cmd.#" }] }
  late: { bindings: [{ exchange: expired }] }
rules:
  - { name: telemetry, topic: "site/#", exchange: telemetry }
  - { name: alarms, topic: alarm, exchange: alarms }
  - { name: other, topic: "other/#", exchange: amq.topic }
downlink:
  - { name: commands, queue: outgoing }
`;

const numbers = (count) => Array.from({ length: count }, (_, index) => String(index));

/** What must hold whichever broker is upstream. `emptyUpstream` resolves to the `port` and `path` of an empty one. */
export function upstreamContract(emptyUpstream) {
  /** A gateway that reaches its upstream over a link that can fail, and a connection to each of the two. */
  async function setUp(yaml = FLEET, { isDown = false, block = '', ...options } = {}) {
    const { port, path } = await emptyUpstream();
    const link = await faultyLink(port);
    if (isDown) link.cut();
    const upstream = `\nupstream: { urls: ["${link.url}${path}"], ${block} }\n`;
    const gateway = await runGateway(yaml + upstream, options);
    const url = `amqp://127.0.0.1:${port}${path}`;
    const [remote, local] = [await amqpConnection(url), await amqpConnection(gateway.url('amqp'))];
    const publish = (messages) => publishAll(gateway.url('amqp'), messages);
    /** Once a message has gone through, the whole topology is declared. */
    const declared = async () => {
      await publish([['alarms', 'alarm', 'probe']]);
      await take(remote, 'urgent', 1);
    };
    return { gateway, link, upstream, url, remote, local, publish, declared };
  }

  test("a device's message reaches the queue that the file declares upstream, with its properties", async () => {
    const { gateway, remote } = await setUp();
    const device = await mqttClient(gateway.url('mqtt'), { clientId: 'fridge' });
    await device.publishAsync('site/10.0.0.7/telemetry', 'cold', { qos: 1 });
    const [message] = await take(remote, 'readings', 1);
    expect(message.content.toString()).toBe('cold');
    expect(message.fields).toMatchObject({ exchange: 'telemetry', routingKey: 'site.10%2E0%2E0%2E7.telemetry' });
    expect(message.properties).toMatchObject({
      deliveryMode: 2,
      messageId: expect.any(String),
      headers: { 'mqtt-client-id': 'fridge', 'mqtt-topic': 'site/10.0.0.7/telemetry' },
    });
  });

  test('it starts while the upstream is down, and afterwards an alarm overtakes the backlog', async () => {
    const yaml = FLEET.replace('maxPriority: 9, ', '');
    const { link, remote, publish } = await setUp(yaml, { isDown: true });
    await publish(numbers(300).map((body) => ['telemetry', 'site.a.telemetry', body]));
    await publish([['telemetry', 'site.a.telemetry', 'alarm', { priority: 200 }]]);
    link.restore();
    expect(bodies(await take(remote, 'readings', 301))).toEqual(['alarm', ...numbers(300)]);
  });

  test('it forwards the remaining time to live, and nothing that has expired', async () => {
    const clock = manualClock();
    const { gateway, link, remote, publish } = await setUp(FLEET, { isDown: true, clock });
    await publish([
      ['alarms', 'alarm', 'stale', { expiration: 60_000 }],
      ['alarms', 'alarm', 'fresh', { expiration: 600_000 }],
    ]);
    await expectProblem(gateway, /^amqp:/);
    link.restore();
    clock.advance(100_000);
    const [message] = await take(remote, 'urgent', 1);
    expect([message.content.toString(), message.properties.expiration]).toEqual(['fresh', '500000']);
  });

  test('the first message with a time to live of 0 reaches a consumer that is waiting upstream', async () => {
    const { remote, publish, declared } = await setUp();
    await declared();
    const inbox = await consume(await remote.createChannel(), 'readings');
    await publish([['telemetry', 'site.a.telemetry', 'now', { expiration: 0 }]]);
    await expect.poll(() => inbox.map(({ properties }) => properties.expiration)).toEqual(['0']);
  });

  test('a replay of a message that is returned again fails', async () => {
    const { gateway, local, publish } = await setUp();
    await publish([['amq.topic', 'other', 'unbound']]);
    await expectDepth(local, 'causeway.rejected', 1);
    const replay = promisify(execFile)(process.execPath, [CLI, 'replay', '--json', '--url', gateway.url('http')]);
    const { code, stdout } = await replay.catch((error) => error);
    expect([code, JSON.parse(stdout)]).toMatchObject([1, { replayed: 0, failed: 1 }]);
    expect(await depthOf(local, 'causeway.rejected')).toBe(1);
  });

  test('it declares the topology again after a reconnect', async () => {
    const { link, remote, publish, declared } = await setUp();
    await declared();
    link.cut();
    const channel = await remote.createChannel();
    await channel.deleteQueue('readings');
    await channel.deleteExchange('telemetry');
    await publish([['telemetry', 'site.a.telemetry', 'kept']]);
    link.restore();
    expect(bodies(await take(remote, 'readings', 1))).toEqual(['kept']);
  });

  test('an exchange that is deleted under it is declared again, and no message is blamed', async () => {
    const { remote, publish, declared } = await setUp();
    await declared();
    await (await remote.createChannel()).deleteExchange('alarms');
    await publish([['alarms', 'alarm', 'kept']]);
    expect(bodies(await take(remote, 'urgent', 1))).toEqual(['kept']);
  });

  test('a queue that is deleted under it is declared again, and what it missed can be replayed', async () => {
    const { gateway, link, remote, local, publish, declared } = await setUp();
    await declared();
    await (await remote.createChannel()).deleteQueue('urgent');
    await publish([['alarms', 'alarm', 'missed']]);
    await expectDepth(local, 'causeway.rejected', 1);
    await expectDepth(remote, 'urgent', 0);
    await promisify(execFile)(process.execPath, [CLI, 'replay', 'rejected', '--url', gateway.url('http')]);
    expect([bodies(await take(remote, 'urgent', 1)), link.connections]).toEqual([['missed'], 2]);
  });

  test('a binding that is deleted under it is back within a minute, though another queue takes the messages', async () => {
    const clock = manualClock();
    const { remote, publish, declared } = await setUp(FLEET, { clock });
    await declared();
    const channel = await remote.createChannel();
    await channel.bindQueue('late', 'alarms', 'alarm');
    await channel.unbindQueue('urgent', 'alarms', 'alarm');
    clock.advance(60_000);
    const probe = () => publish([['alarms', 'alarm', 'probe']]).then(() => depthOf(remote, 'urgent'));
    await expect.poll(probe).toBeGreaterThan(0);
  });

  test('what a local alternate exchange took is not kept as returned too', async () => {
    const yaml = FLEET.replace(
      'direct }',
      'direct, alternateExchange: spare }\n  spare: { type: fanout, local: true }',
    ).replace('queues:', 'queues:\n  strays: { local: true, bindings: [{ exchange: spare }] }');
    const { local, publish, declared } = await setUp(yaml);
    await publish([['alarms', 'siren', 'stray']]);
    await declared();
    await expectDepth(local, 'strays', 1);
    await declared();
    expect([await depthOf(local, 'causeway.rejected'), await depthOf(local, 'causeway.unrouted')]).toEqual([0, 0]);
  });

  test('a command that waited out an outage reaches a connected device, and waits for no other beyond its time', async () => {
    const clock = manualClock();
    const { gateway, link, url, remote, declared } = await setUp(FLEET, { clock });
    const received = [];
    const away = await mqttClient(gateway.url('mqtt'), { clientId: 'away', clean: false });
    await away.subscribeAsync('cmd/away', { qos: 1 });
    await away.endAsync();
    const here = await mqttClient(gateway.url('mqtt'), { keepalive: 0 });
    here.on('message', (_, payload) => received.push(`${payload}`));
    await here.subscribeAsync('cmd/here', { qos: 1 });
    await declared();
    const channel = await remote.createChannel();
    await expect.poll(() => channel.checkQueue('outgoing')).toMatchObject({ consumerCount: 1 });
    link.cut();
    await expectProblem(gateway, /^amqp:/);
    await expect.poll(() => channel.checkQueue('outgoing')).toMatchObject({ consumerCount: 0 });
    await publishAll(url, [
      ['commands', 'cmd.away', 'too late', { expiration: 50_000 }],
      ['commands', 'cmd.here', 'at once', { expiration: 20_000 }],
    ]);
    link.restore();
    clock.advance(30_000);
    await expect.poll(() => received).toEqual(['at once']);
    clock.advance(21_000);
    expect(bodies(await take(remote, 'late', 1))).toEqual(['too late']);
  });

  test('a conflict is named, and holds up only the messages that could reach it', async () => {
    const { gateway, link, remote, local, publish, declared } = await setUp(FLEET, { isDown: true });
    const channel = await remote.createChannel();
    await channel.assertQueue('readings', { maxPriority: 3 });
    await publish([['telemetry', 'site.a.telemetry', 'waits']]);
    link.restore();
    await expectProblem(gateway, /^queue 'readings': .*x-max-priority.*9.*3/);
    await declared();
    expect(await depthOf(local, 'causeway.outbox.telemetry')).toBe(1);
    await channel.deleteQueue('readings');
    expect(bodies(await take(remote, 'readings', 1))).toEqual(['waits']);
  });

  test('a returned message is unrouted only if the file binds its exchange and wants none of it', async () => {
    const { remote, local, publish, declared } = await setUp();
    await declared();
    await (await remote.createChannel()).unbindQueue('urgent', 'alarms', 'alarm');
    await publish([
      ['alarms', 'alarm', 'binding is missing'],
      ['amq.topic', 'other', 'file binds nothing'],
      ['telemetry', 'site.a.noise', 'unwanted'],
    ]);
    const parked = await take(local, 'causeway.rejected', 2);
    expect(bodies(parked).sort()).toEqual(['binding is missing', 'file binds nothing']);
    expect(parked[0].properties.headers['causeway-reason']).toMatch(/returned/);
    expect(bodies(await take(local, 'causeway.unrouted', 1))).toEqual(['unwanted']);
  });

  test('returned messages keep to their share: those for a queue of the file wait, and the rest are unrouted', async () => {
    const { remote, local, publish, declared } = await setUp(`${FLEET}limits: { rejectedBytes: 100KiB }`);
    await declared();
    await (await remote.createChannel()).unbindQueue('urgent', 'alarms', 'alarm');
    const sent = numbers(50).map((text) => text.padEnd(1000));
    await publish(
      sent.flatMap((body) => [
        ['alarms', 'alarm', body],
        ['amq.topic', 'other', body],
      ]),
    );
    const depths = (...queues) => Promise.all(queues.map(([connection, name]) => depthOf(connection, name)));
    const places = [
      [local, 'causeway.rejected'],
      [local, 'causeway.unrouted'],
      [remote, 'urgent'],
    ];
    await expect.poll(async () => (await depths(...places)).reduce((a, b) => a + b), { timeout: 20_000 }).toBe(100);
    const [rejected, unrouted] = await depths(...places);
    expect(rejected).toBeLessThanOrEqual(20);
    const overflow = await take(local, 'causeway.unrouted', unrouted);
    expect(new Set(overflow.map(({ fields }) => fields.exchange))).toEqual(new Set(['amq.topic']));
  });

  test('returns are told apart where messages share an id, or have none', async () => {
    const yaml = `
exchanges: { sites: { type: headers } }
queues: { oslo: { bindings: [{ exchange: sites, match: all, headers: { site: oslo } }] } }`;
    const { link, remote, local, publish } = await setUp(yaml, { isDown: true });
    const sites = numbers(40).map((index) => (index % 3 ? 'oslo' : 'rome'));
    await publish(
      sites.map((site, at) => ['sites', '', 'same', { headers: { site }, ...(at < 20 && { messageId: 'a' }) }]),
    );
    link.restore();
    const sitesOf = (messages) => new Set(messages.map(({ properties }) => properties.headers.site));
    expect(sitesOf(await take(remote, 'oslo', 26))).toEqual(new Set(['oslo']));
    expect(sitesOf(await take(local, 'causeway.unrouted', 14))).toEqual(new Set(['rome']));
  });

  test('nacked messages are retried until there is room, while others flow past', async () => {
    const yaml = FLEET.replace('urgent: { ', 'urgent: { maxLength: 2, overflow: reject, ').replace(
      'late: { bindings: [',
      'late: { bindings: [{ exchange: alarms, key: other }, ',
    );
    const { gateway, remote, publish } = await setUp(yaml);
    await publish(numbers(2).map((body) => ['alarms', 'alarm', body]));
    await expectDepth(remote, 'urgent', 2);
    await publish([...['2', '3', '4'].map((body) => ['alarms', 'alarm', body]), ['alarms', 'other', 'past']]);
    await expectProblem(gateway, /nacks/);
    await expectDepth(remote, 'late', 1);
    const inbox = await consume(await remote.createChannel(), 'urgent');
    await expect.poll(() => bodies(inbox).sort(), { timeout: 20_000 }).toEqual(numbers(5));
  });

  test("a foreign user_id and MQTT's longest expiry do not close the channel", async () => {
    const auth = `
auth:
  users: { ann: { password: secret, role: all } }
  roles: { all: { publish: ["#"], amqp: { configure: ".*", write: ".*", read: ".*" } } }`;
    const { port, path } = await emptyUpstream();
    const url = `amqp://127.0.0.1:${port}${path}`;
    const gateway = await runGateway(`${FLEET}${auth}\nupstream: { urls: ["${url}"] }`);
    await publishAll(gateway.url('amqp').replace('//', '//ann:secret@'), [['alarms', 'alarm', '', { userId: 'ann' }]]);
    const device = await mqttClient(gateway.url('mqtt'), { protocolVersion: 5, username: 'ann', password: 'secret' });
    await device.publishAsync('alarm', '', { qos: 1, properties: { messageExpiryInterval: 2 ** 32 - 1 } });
    const [fromAnn, lasting] = await take(await amqpConnection(url), 'urgent', 2);
    expect(fromAnn.properties).toMatchObject({ userId: undefined, headers: { 'causeway-user-id': 'ann' } });
    expect(Number(lasting.properties.expiration)).toBeGreaterThan(9 * 365 * 86_400_000);
  });

  test('a header that is not a finite number goes as text, and leaves the connection open', async () => {
    const { link, remote, publish } = await setUp();
    const headers = { a: Number.NaN, b: Infinity, c: { '!': 'float', value: -Infinity } };
    await publish([['alarms', 'alarm', '', { headers }]]);
    const [{ properties }] = await take(remote, 'urgent', 1);
    expect([properties.headers, link.connections]).toEqual([{ a: 'NaN', b: 'Infinity', c: '-Infinity' }, 2]);
  });

  test('a replay sends what was returned once it has a binding, and no second copy to a local queue', async () => {
    const yaml = FLEET.replace(
      'queues:',
      'queues:\n  copy: { local: true, bindings: [{ exchange: amq.topic, key: "#" }] }',
    );
    const { gateway, remote, local } = await setUp(yaml);
    await (await mqttClient(gateway.url('mqtt'))).publishAsync('other/a', 'again', { qos: 1 });
    await expectDepth(local, 'causeway.rejected', 1);
    await (await remote.createChannel()).bindQueue('late', 'amq.topic', 'other.*');
    await promisify(execFile)(process.execPath, [CLI, 'replay', 'rejected', '--url', gateway.url('http')]);
    const [{ content, properties }] = await take(remote, 'late', 1);
    expect([`${content}`, properties.headers['causeway-reason']]).toEqual(['again', undefined]);
    expect([await depthOf(local, 'copy'), await depthOf(local, 'causeway.rejected')]).toEqual([1, 0]);
  });

  test('a replay sends what was unrouted once the file binds it, with its id', async () => {
    const { gateway, upstream, remote, local, publish } = await setUp();
    await publish([['alarms', 'siren', 'again', { messageId: 'first' }]]);
    await expectDepth(local, 'causeway.unrouted', 1);
    gateway.reload(FLEET.replace('key: alarm }', 'key: siren }') + upstream);
    await promisify(execFile)(process.execPath, [CLI, 'replay', 'unrouted', '--url', gateway.url('http')]);
    const [{ properties }] = await take(remote, 'urgent', 1);
    expect([properties.messageId, properties.headers]).toEqual(['first', {}]);
  });

  test('a replay brings what was returned to a local queue that has been bound for it since', async () => {
    const { gateway, upstream, local, publish } = await setUp();
    await publish([
      ['alarms', 'siren', 'unrouted'],
      ['amq.topic', 'other', 'rejected'],
    ]);
    for (const queue of ['unrouted', 'rejected']) await expectDepth(local, `causeway.${queue}`, 1);
    const bindings = '[{ exchange: alarms, key: siren }, { exchange: amq.topic, key: other }]';
    gateway.reload(FLEET.replace('queues:', `queues:\n  here: { local: true, bindings: ${bindings} }`) + upstream);
    const replay = (queue) =>
      promisify(execFile)(process.execPath, [CLI, 'replay', queue, '--url', gateway.url('http')]);
    await replay('unrouted');
    // The file binds nothing to amq.topic upstream, so a queue may be missing there.
    for (const _ of [1, 2]) await expect(replay('rejected')).rejects.toMatchObject({ code: 1 });
    expect(bodies(await take(local, 'here', 2))).toEqual(['unrouted', 'rejected']);
  });

  test('what a queue holds when it moves goes to its twin alone, with its routing key', async () => {
    const before = await runGateway(FLEET);
    const channel = await (await amqpConnection(before.url('amqp'))).createChannel();
    await channel.bindQueue('readings', 'telemetry', 'site.#');
    await publishAll(before.url('amqp'), [['telemetry', 'site.a.telemetry', 'old']]);
    await before.stop();
    const yaml = FLEET.replace('late: { bindings: [', 'late: { bindings: [{ exchange: telemetry, key: "#" }, ');
    const { remote, local, publish } = await setUp(yaml, { directory: before.directory });
    const [old] = await take(remote, 'readings', 1);
    expect([old.content.toString(), old.fields.routingKey]).toEqual(['old', 'site.a.telemetry']);

    await publish([
      ['telemetry', 'site.a.telemetry', 'new'],
      ['', 'readings', 'by name'],
    ]);
    expect(bodies(await take(remote, 'readings', 2)).sort()).toEqual(['by name', 'new']);
    expect(bodies(await take(remote, 'late', 1))).toEqual(['new']);
    expect(await depthOf(local, 'readings')).toBe(0);
  });

  test('a reload binds and unbinds upstream, over the same connections', async () => {
    const { gateway, link, upstream, remote, local, publish, declared } = await setUp();
    await declared();
    gateway.reload(FLEET.replace('key: alarm }', 'key: siren }') + upstream);
    await publish([
      ['alarms', 'alarm', 'old key'],
      ['alarms', 'siren', 'new key'],
    ]);
    expect(bodies(await take(local, 'causeway.unrouted', 1))).toEqual(['old key']);
    expect(bodies(await take(remote, 'urgent', 1))).toEqual(['new key']);
    expect(link.connections).toBe(2);
  });

  test('what waited for a queue that has left the file is parked where nothing drops it, after a restart too', async () => {
    const clock = manualClock();
    const yaml = FLEET.replace('queues:', 'queues:\n  sirens: { bindings: [{ exchange: alarms, key: siren }] }');
    const { gateway, link, upstream, publish } = await setUp(yaml, { isDown: true, clock });
    await publish([['alarms', 'siren', 'was wanted']]);
    clock.advance(1);
    gateway.reload(FLEET + upstream);
    await publish([['alarms', 'siren', 'never wanted']]);
    await gateway.stop();
    clock.advance(1);
    link.restore();
    const restarted = await runGateway(FLEET + upstream, { directory: gateway.directory, clock });
    const local = await amqpConnection(restarted.url('amqp'));
    expect(bodies(await take(local, 'causeway.rejected', 1))).toEqual(['was wanted']);
    expect(bodies(await take(local, 'causeway.unrouted', 1))).toEqual(['never wanted']);
  });

  test('dead commands and local exchanges reach an internal exchange upstream', async () => {
    const exchanges = `
  front: { type: fanout, local: true }
  inner: { type: fanout, internal: true, bindings: [{ exchange: front }] }`;
    const yaml = FLEET.replace('\n  expired: { type: fanout }', exchanges).replaceAll('expired', 'inner');
    const { url, remote, publish, declared } = await setUp(yaml);
    await declared();
    await publish([['front', 'some.key', 'passed on']]);
    await expectDepth(remote, 'late', 1);
    await publishAll(url, [['commands', 'cmd.nobody', 'dead']]);
    const late = await take(remote, 'late', 2);
    expect(late.map(({ content, fields }) => `${fields.routingKey} ${content}`)).toEqual([
      'some.key passed on',
      'cmd.nobody dead',
    ]);
  });

  test('a queue with the longest name is forwarded too', async () => {
    const name = 'q'.repeat(255);
    const { remote, publish } = await setUp(`queues: { ${name}: {} }`);
    await publish([['', name, 'up']]);
    expect(bodies(await take(remote, name, 1))).toEqual(['up']);
  });

  test('a command comes down to its device, and one that reaches no one is dead-lettered upstream', async () => {
    const { gateway, url, remote, declared } = await setUp();
    const device = await mqttClient(gateway.url('mqtt'));
    const received = [];
    device.on('message', (topic, payload) => received.push(`${topic} ${payload}`));
    await device.subscribeAsync('cmd/fridge', { qos: 1 });
    await declared();
    await publishAll(url, [
      ['commands', 'cmd.fridge', 'defrost'],
      ['commands', 'cmd.nobody', 'lost'],
    ]);
    await expect.poll(() => received).toEqual(['cmd/fridge defrost']);
    expect(bodies(await take(remote, 'late', 1))).toEqual(['lost']);
  });

  test('a downlink queue that is deleted under it is declared and consumed again', async () => {
    const { url, remote, declared } = await setUp();
    await declared();
    const channel = await remote.createChannel();
    const consumers = async () => (await depthOf(remote, 'outgoing')) >= 0 && (await channel.checkQueue('outgoing'));
    await expect.poll(consumers).toMatchObject({ consumerCount: 1 });
    await channel.deleteQueue('outgoing');
    await expect.poll(consumers).toMatchObject({ consumerCount: 1 });
    await declared();
    await publishAll(url, [['commands', 'cmd.nobody', 'seen']]);
    await expectDepth(remote, 'late', 1);
  });

  test('with gatewayId a command reaches its device on either gateway, and the other drops its copy', async () => {
    const { gateway, url, remote, local, declared } = await setUp(FLEET, { block: 'gatewayId: a' });
    const other = await runGateway(`${FLEET}upstream: { urls: ["${url}"], gatewayId: b }`);
    const received = [];
    for (const [name, { url }] of Object.entries({ a: gateway, b: other })) {
      const device = await mqttClient(url('mqtt'));
      device.on('message', (topic, payload) => received.push(`${topic} ${payload}`));
      await device.subscribeAsync([`cmd/${name}`, 'cmd/all'], { qos: 1 });
    }
    await declared();
    await publishAll(other.url('amqp'), [['alarms', 'alarm', 'probe']]);
    await take(remote, 'urgent', 1);
    await publishAll(
      url,
      ['a', 'b', 'all'].map((name) => ['commands', `cmd.${name}`, 'go']),
    );
    await expect.poll(() => received.sort()).toEqual(['cmd/a go', 'cmd/all go', 'cmd/all go', 'cmd/b go']);
    await declared();
    const depths = ['outgoing', 'outgoing.a', 'outgoing.b', 'late'].map((queue) => depthOf(remote, queue));
    expect(await Promise.all([...depths, depthOf(local, 'causeway.rejected')])).toEqual([-1, 0, 0, 0, 0]);
  });

  test("a stock RPC server's reply reaches the device with its binary correlation data", async () => {
    const { gateway, remote, declared } = await setUp(FLEET, { block: 'gatewayId: a' });
    await declared();
    const server = await remote.createChannel();
    const replyQueues = [];
    await server.consume('readings', ({ content, properties: { replyTo, correlationId } }) => {
      replyQueues.push(replyTo);
      server.sendToQueue(replyTo, Buffer.from(`re: ${content}`), { correlationId });
    });
    const device = await mqttClient(gateway.url('mqtt'), { protocolVersion: 5 });
    const replies = [];
    device.on('message', (_, payload, { properties }) => replies.push([`${payload}`, properties.correlationData]));
    await device.subscribeAsync('answers/fridge', { qos: 1 });
    const correlationData = Buffer.of(0xff, 0, 0xfe);
    const properties = { responseTopic: 'answers/fridge', correlationData };
    await device.publishAsync('site/a/telemetry', 'time?', { qos: 1, properties });
    await expect.poll(() => replies).toEqual([['re: time?', correlationData]]);
    expect(replyQueues).toEqual(['causeway.replies.a']);
  });

  test('presence events go upstream', async () => {
    const yaml = `
presence: { exchange: amq.topic }
queues: { events: { bindings: [{ exchange: amq.topic, key: "fridge.*" }] } }`;
    const { gateway, remote } = await setUp(yaml);
    await (await mqttClient(gateway.url('mqtt'), { clientId: 'fridge' })).endAsync();
    const events = await take(remote, 'events', 2);
    expect(events.map(({ fields }) => fields.routingKey)).toEqual(['fridge.online', 'fridge.offline']);
  });
}
