import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import amqplib from 'amqplib';
import { expect, test } from 'vitest';
import { loadListeners } from '../../../src/config/load.js';
import { ALARMS, api, request } from '../../support/admin.js';
import { amqpChannel, bodies, drain, mqttClient } from '../../support/clients.js';
import { runCommand } from '../../support/command.js';
import { basic } from '../../support/credentials.js';
import { tempDirectory } from '../../support/directory.js';
import { runGateway, writeConfig } from '../../support/gateway.js';

const ROLES = `
queues: { orders: {} }
auth:
  users:
    root: { password: a, role: operator }
    viewer: { password: b, role: viewer }
    prometheus: { password: c, role: scraper }
    sensor: { password: d, role: device }
  roles:
    operator: { admin: true }
    viewer: { admin: read }
    scraper: { admin: metrics }
    device: { publish: ["own/#"] }
`;

async function operate(yaml = '') {
  const gateway = await runGateway(yaml);
  const run = (...args) => runCommand([...args, '--url', gateway.url('http')]);
  const json = async (...args) => JSON.parse((await run(...args, '--json')).stdout);
  const logged = (msg) => gateway.logs.filter((line) => line.msg === msg);
  return { gateway, run, json, logged };
}

test('purge says how much it destroys, needs --yes in a script, and is logged with who took it', async () => {
  const { run, json, logged } = await operate(ROLES);
  const root = ['-u', 'root', '--password', 'a'];
  for (const body of ['one', 'two']) await run('publish', '-e', '', 'orders', '-p', body, ...root);
  await expect(run('purge', 'orders', ...root)).rejects.toThrow(/deletes 2 messages \(6 B\).*\n.*--yes/);
  await expect(run('purge', 'absent', '--yes', ...root)).rejects.toThrow("no queue 'absent'");
  expect(await json('purge', 'orders', '--yes', ...root)).toEqual({ queue: 'orders', purged: 2 });
  expect(logged('queue purged')).toMatchObject([{ by: 'root', address: '127.0.0.1', queue: 'orders', purged: 2 }]);
});

test('messages in a retry delay are shown by status, and counted before a purge', async () => {
  const { gateway, run, json } = await operate('queues: { orders: { retry: { delay: 1h } } }');
  for (const body of 'abc') await run('publish', '-e', '', 'orders', '-p', body);
  const channel = await amqpChannel(gateway.url('amqp'));
  for (let n = 0; n < 2; n++) channel.nack(await channel.get('orders'));
  await channel.checkQueue('orders');
  expect((await run('status')).stdout).toMatch(/orders +1 \+ 2 delayed/);
  await expect(run('purge', 'orders')).rejects.toThrow('deletes 3 messages (2 delayed for a retry)');
  expect(await json('purge', 'orders', '-y')).toMatchObject({ purged: 3 });
});

test('purge does not claim to have emptied a queue that lives on the upstream', async () => {
  const upstream = await runGateway();
  const { run } = await operate(`queues: { orders: {} }\nupstream: { urls: ["${upstream.url('amqp')}"] }`);
  await expect(run('purge', 'orders')).rejects.toThrow('what is there will stay');
  await expect(run('purge', 'orders', '-y')).rejects.toThrow('purge it there');
});

test('a role may act, only look, or only read the metrics', async () => {
  const gateway = await runGateway(ROLES);
  const actions = [
    'queues/orders/purge',
    'consumers/1/close',
    'devices/a/kick',
    'devices/a/forget',
    'retained/a/delete',
  ];
  const statuses = async (login, paths, body) =>
    new Set(await Promise.all(paths.map(async (path) => (await request(gateway, path, body, login)).status)));
  const posts = [...actions, 'publish', 'replay', 'reload'].map((path) => `/api/${path}`);
  const looks = ['/api/snapshot', '/api/retained', '/api/replay/rejected', '/api/queues/orders/messages'];
  const [viewer, scraper] = [basic('viewer', 'b'), basic('prometheus', 'c')];
  expect(await statuses(viewer, [...looks, '/metrics'])).toEqual(new Set([200]));
  expect(await statuses(viewer, ['/api/explain'], { topic: 'a' })).toEqual(new Set([200]));
  expect(await statuses(viewer, posts, {})).toEqual(new Set([403]));
  expect(await statuses(scraper, ['/metrics'])).toEqual(new Set([200]));
  expect(await statuses(scraper, [...looks, '/api/tail'])).toEqual(new Set([403]));
  // A form on another site could post this with the login that a browser remembers.
  expect(await statuses({ ...basic('root', 'a'), 'content-type': 'text/plain' }, posts, {})).toEqual(new Set([415]));
});

test('a dashboard session ends at sign-out, and a user has only so many', async () => {
  const gateway = await runGateway(ROLES);
  const signIn = async () => ({
    'causeway-session': (await api(gateway, 'sign-in', { username: 'root', password: 'a' })).token,
  });
  const status = async (session) => (await request(gateway, '/api/session', undefined, session)).status;
  const sessions = [];
  while (sessions.length < 33) sessions.push(await signIn());
  await request(gateway, '/api/sign-out', {}, sessions[2]);
  expect(await Promise.all(sessions.slice(0, 4).map(status))).toEqual([401, 200, 401, 200]);
});

test('consumers names who holds what, and closing one requeues it', async () => {
  const { gateway, run, json } = await operate('queues: { orders: {} }');
  const connection = await amqplib.connect(gateway.url('amqp'), { clientProperties: { connection_name: 'billing' } });
  const closed = new Promise((resolve) => connection.on('close', resolve).on('error', () => {}));
  const channel = await connection.createChannel();
  await channel.prefetch(2);
  await channel.consume('orders', () => {});
  for (const body of 'abc') await run('publish', '-e', '', 'orders', '-p', body);
  expect((await run('consumers')).stdout).toMatch(/orders +billing +guest +127\.0\.0\.1:\d+ +2 +2 +\d+s/);
  const [{ id }] = await json('consumers', 'orders');
  await expect(run('consumers', '--close', `${id}`)).rejects.toThrow('requeues the 2 messages');
  await run('consumers', '--close', `${id}`, '--yes');
  await closed;
  await expect.poll(() => api(gateway, 'queues/orders')).toMatchObject({ depth: 3, consumers: 0 });
});

test('a device is listed by backlog, shown, kicked and forgotten', async () => {
  const { gateway, run, json } = await operate();
  const away = await mqttClient(gateway.url('mqtt'), { clientId: 'meter/10', clean: false });
  await away.subscribeAsync('set/#', { qos: 1 });
  await away.endAsync();
  const online = await mqttClient(gateway.url('mqtt'), { clientId: 'meter/9' });
  await run('publish', 'set/limit', '-p', '42');
  const ids = async (...args) => (await json('devices', 'list', ...args)).items.map(({ clientId }) => clientId);
  expect([await ids(), await ids('--sort', 'backlog')]).toEqual([
    ['meter/9', 'meter/10'],
    ['meter/10', 'meter/9'],
  ]);
  expect((await run('devices', 'show', 'meter/10')).stdout).toMatch(/last left.*backlog +1 message.*set\/# \(QoS 1\)/s);

  await Promise.all([once(online, 'close'), run('devices', 'kick', 'meter/9')]);
  expect((await run('devices')).stdout).toMatch(/meter\/9 +offline.*kicked/);
  await expect(run('devices', 'kick', 'meter/9')).rejects.toThrow('not connected');
  await expect(run('devices', 'forget', 'meter/10')).rejects.toThrow('1 subscription and 1 waiting message');
  await run('devices', 'forget', 'meter/10', '-y');
  expect(await ids()).toEqual(['meter/9']);
});

test('retained messages are listed, shown and deleted by filter', async () => {
  const { run, json } = await operate();
  for (const topic of ['a/1', 'a/2', 'b/1']) await run('publish', topic, '-p', `on ${topic}`, '--retain');
  expect((await run('retained', 'list', '+/1')).stdout).toMatch(/a\/1 +1 +6 B +on a\/1\nb\/1/);
  expect(await json('retained', 'show', 'a/2')).toMatchObject({ body: { data: 'on a/2' } });
  await expect(run('retained', 'delete', 'a/#')).rejects.toThrow('deletes 2 retained messages (12 B)');
  await expect(run('retained', 'delete', 'a#', '-y')).rejects.toThrow('not an MQTT filter');
  expect(await json('retained', 'delete', 'a/#', '-y')).toMatchObject({ deleted: 2 });
  expect(await json('retained', 'list')).toMatchObject({ total: 1, items: [{ topic: 'b/1' }] });
});

test('publish takes the path of a device or of a backend, and exits with 1 if it gets nowhere', async () => {
  const { gateway, run } = await operate(ALARMS);
  const file = join(gateway.directory, 'body');
  writeFileSync(file, Buffer.of(0, 255));
  expect(await run('publish', 'site/oslo/alarm', '-p', '{"severity":5}')).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('1 queue: urgent'),
  });
  expect((await run('publish', '-e', 'alarms', 'alarm', '--payload-file', file, '--priority', '9')).code).toBe(0);
  expect((await run('publish', 'site/oslo/alarm', '-p', '{"severity":6}', '--dry-run')).code).toBe(0);
  expect(await run('publish', 'site/oslo/alarm', '-p', 'oops')).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('not JSON'),
  });
  expect(await run('publish', '-e', 'alarms', 'other')).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('No binding'),
  });
  const delivered = await drain(await amqpChannel(gateway.url('amqp')), 'urgent');
  expect(delivered.map(({ content }) => content)).toEqual([Buffer.of(0, 255), Buffer.from('{"severity":5}')]);
});

test('explain agrees with a real publish for subscribers, retained messages, full queues and user names', async () => {
  const bound = (key) => `bindings: [{ exchange: amq.topic, key: ${key} }]`;
  const gateway = await runGateway(`
exchanges: { dead: { type: fanout } }
queues:
  full: { maxLength: 0, overflow: reject-publish, ${bound('full')} }
  spills: { maxLength: 0, overflow: reject-publish-dlx, deadLetterExchange: dead, ${bound('spills')} }
  spilt: { bindings: [{ exchange: dead }] }
  named: { ${bound('named')} }
rules:
  - { name: plain, topic: "q/+name", routingKey: "\${name}" }
  - { name: named, topic: who, when: 'client.username == "ann"', routingKey: named }
`);
  await (await mqttClient(gateway.url('mqtt'), { clientId: 'screen' })).subscribeAsync('heard');
  const device = await mqttClient(gateway.url('mqtt'), { username: 'ann' });
  const counts = async () => new Map((await api(gateway, 'queues')).map(({ name, depth }) => [name, depth]));
  for (const [topic, retain, expected] of [
    ['heard', false, { queues: [], subscribers: ['screen'] }],
    ['kept', true, { queues: [], retained: 'stored' }],
    ['q/full', false, { queues: ['causeway.rejected'] }],
    ['q/spills', false, { queues: ['spilt'] }],
    ['who', false, { assumptions: expect.arrayContaining([expect.stringContaining('user name is ignored')]) }],
  ]) {
    const [before, answer] = [
      await counts(),
      await api(gateway, 'explain', { topic, retain, payload: 'x', username: 'ann' }),
    ];
    await device.publishAsync(topic, 'x', { qos: 1, retain });
    const grown = [...(await counts())].filter(([name, depth]) => depth > before.get(name)).map(([name]) => name);
    expect(answer).toMatchObject({ topic, ...expected });
    expect([topic, answer.queues]).toEqual([topic, grown]);
  }
});

test("explain and publish apply the user's rights", async () => {
  const gateway = await runGateway(ROLES);
  const ask = async (path, topic, username) =>
    (await request(gateway, path, { topic, username }, basic('root', 'a'))).json();
  expect(await ask('/api/explain', 'other', 'sensor')).toMatchObject({
    refusal: expect.stringContaining('may not publish'),
    queues: [],
  });
  expect(await ask('/api/explain', 'own/a', 'nobody')).toMatchObject({ refusal: expect.stringContaining('no user') });
  expect(await ask('/api/publish', 'other', 'sensor')).toEqual({ error: 'user sensor may not publish to other' });
  expect(await ask('/api/publish', 'own/a', 'sensor')).toMatchObject({ queues: ['causeway.unrouted'] });
});

test('replay lists causes, and replays or discards a group or one message', async () => {
  const { gateway, run, json, logged } = await operate(ALARMS);
  for (const body of ['a', 'b', 'c', '{"severity":"high"}']) await run('publish', 'site/oslo/alarm', '-p', body);
  expect((await run('replay', '--list')).stdout).toMatch(/ 3 +0 +\d+s +0-0 +rule alarms +.*not JSON\n\w+ +1 /);
  const [notJson, other] = (await json('replay', '--list')).groups;
  await expect(run('replay', '--group', other.id, '--discard')).rejects.toThrow('deletes 1 message');
  expect(await json('replay', '--group', other.id, '--discard', '-y')).toMatchObject({ discarded: 1 });
  await expect(run('replay', '--message', notJson.first)).rejects.toThrow('no longer waiting');

  gateway.reload(ALARMS.replace(/ +(when|priority):.*\n/g, ''));
  const { items } = await api(gateway, 'queues/causeway.rejected/messages');
  expect((await run('replay', '--message', items[1].position)).stdout).toBe('Replayed 1 message.\n');
  expect(await json('replay', '--group', notJson.id)).toMatchObject({ replayed: 2 });
  expect(bodies(await drain(await amqpChannel(gateway.url('amqp')), 'urgent'))).toEqual(['b', 'a', 'c']);
  expect(logged('messages discarded')).toMatchObject([{ by: 'anonymous', discarded: 1 }]);
});

test('replay fails for a rule or a group that is unknown, and not for a rule with nothing set aside', async () => {
  const { gateway, run } = await operate(ALARMS);
  expect(await run('replay', '--rule', 'alarms')).toMatchObject({ code: 0, stdout: 'Replayed 0 messages.\n' });
  await run('publish', 'site/oslo/alarm', '-p', 'oops');
  await expect(run('replay', '--rule', 'alrams')).rejects.toThrow("there is no rule 'alrams'");
  await expect(run('replay', '--group', 'beef')).rejects.toThrow("matches group 'beef'");
  gateway.reload('rules: []');
  expect((await run('replay', '--rule', 'alarms', '--discard', '-y')).stdout).toBe('Discarded 1 message.\n');
});

test("explain and publish refuse what is over messageBytes, the role's included, as a real publish is", async () => {
  const gateway = await runGateway(`limits: { messageBytes: 120B }
auth:
  anonymous: { role: small }
  users: { big: { password: a, role: big } }
  roles: { small: { publish: ["#"], admin: true, limits: { messageBytes: 100B } }, big: { publish: ["#"] } }`);
  const status = async (size, fields) =>
    (await request(gateway, '/api/publish', { ...fields, payload: 'x'.repeat(size) })).status;
  const device = await mqttClient(gateway.url('mqtt'), { protocolVersion: 4 });
  await device.publishAsync('t', 'x'.repeat(93), { qos: 1 });
  await once(device.publish('t', 'x'.repeat(94), { qos: 1 }), 'close');
  expect([await status(93, { topic: 't' }), await status(94, { topic: 't' })]).toEqual([200, 422]);
  expect(await status(94, { topic: 't', username: 'big' })).toBe(200);
  expect([await status(120, { exchange: '' }), await status(121, { exchange: '' })]).toEqual([200, 422]);
});

test('reload prints what changed, or exits with the errors and is then shown as a trouble', async () => {
  const { gateway, run } = await operate('queues: { orders: {} }');
  writeConfig(gateway.directory, 'queues: { orders: {}, refunds: {} }');
  expect((await run('reload')).stdout).toBe('Reloaded:\n  added queues.refunds\n');
  writeConfig(gateway.directory, 'queues: { orders: { maxLenght: 1 } }');
  await expect(run('reload')).rejects.toThrow(/old configuration still applies.*maxLenght/s);
  expect((await api(gateway, 'status')).refusedReload).toContain('maxLenght');
});

test('messages are paged by position, whatever has been consumed meanwhile', async () => {
  const gateway = await runGateway('queues: { orders: { maxPriority: 1 } }');
  const channel = await amqpChannel(gateway.url('amqp'));
  for (let n = 0; n < 10; n++) channel.sendToQueue('orders', Buffer.from(`${n}`), { priority: n < 5 ? 1 : 0 });
  const page = (query) => api(gateway, `queues/orders/messages?limit=3&${query}`);
  const shown = async (query) => (await page(query)).items.map(({ body }) => body.data).join('');
  await expect.poll(() => shown('last=true')).toBe('789');
  const [first, , third] = (await page('')).items.map(({ position }) => position);
  for (let n = 0; n < 2; n++) await channel.get('orders', { noAck: true });
  expect(await Promise.all([`after=${third}`, `from=${first}`, `before=${third}`].map(shown))).toEqual([
    '345',
    '234',
    '',
  ]);
  expect(await (await request(gateway, `/api/queues/orders/body?position=${third}`)).text()).toBe('2');
  expect((await request(gateway, `/api/queues/orders/body?position=${first}`)).status).toBe(404);
});

test('a user whom the login service decides can be explained', async () => {
  const gateway = await runGateway(`${ROLES}  http: { url: "http://127.0.0.1:1/", role: device }`);
  const ask = async (topic) =>
    (await request(gateway, '/api/explain', { topic, username: 'meter' }, basic('root', 'a'))).json();
  expect(await ask('own/a')).toMatchObject({ queues: ['causeway.unrouted'] });
  expect(await ask('other')).toMatchObject({ refusal: 'user meter may not publish to other' });
});

test('a set-aside message is explained as a replay would route it, with its bridge and without a check of rights', async () => {
  const remote = await runGateway();
  await api(remote, 'publish', { topic: 'f/1', payload: 'not JSON', retain: true });
  const file = (when) => `${ROLES}  anonymous: { role: device }
bridges: { plant: { url: "${remote.url('mqtt')}", subscribe: ["f/#"] } }
rules: [{ name: r, from: plant, topic: "#", when: ${when}, exchange: "", routingKey: orders }]`;
  const gateway = await runGateway(file('payload.x > 1'));
  const ask = async (path) =>
    (await request(gateway, `/api/queues/causeway.rejected/${path}`, undefined, basic('root', 'a'))).json();
  await expect.poll(async () => (await ask('messages')).total).toBe(1);
  gateway.reload(file(true));
  const [{ position }] = (await ask('messages')).items;
  expect(await ask(`explain?position=${position}`)).toMatchObject({ queues: ['orders'] });
});

test('status lists the worst troubles and counts the rest, and its JSON has them all', async () => {
  const queues = Array.from({ length: 25 }, (_, n) => `q${n}: { bindings: [{ exchange: amq.fanout }] }`);
  const { run, json } = await operate(`queues: { ${queues.join(', ')} }`);
  await run('publish', 'key', '--exchange', 'amq.fanout');
  const { stdout } = await run('status');
  expect(stdout.match(/has no consumer/g)).toHaveLength(20);
  expect(stdout).toContain('And 5 more');
  expect((await json('status')).troubles).toHaveLength(25);
});

test('a test publish under $SYS is denied, as a real one is', async () => {
  const gateway = await runGateway();
  const publish = { topic: '$SYS/broker/uptime', payload: '1', retain: true };
  expect(await api(gateway, 'explain', publish)).toMatchObject({ refusal: 'no client may publish under $SYS' });
  expect((await request(gateway, '/api/publish', publish)).status).toBe(422);
});

test('a command finds the gateway although its file has errors that do not bear on its address', async () => {
  const gateway = await runGateway();
  const listeners = `[${gateway.url('http')}, { url: "mqtts://127.0.0.1:0", cert: unreadable.pem, key: unreadable.key }]`;
  const file = join(tempDirectory(), 'causeway.yaml');
  writeFileSync(file, `listeners: ${listeners}\nqueues: { q: { maxLenght: 1 } }\nrules: [{ when: "" }]`);
  expect((await runCommand(['consumers', '-c', file])).stdout).toContain('No AMQP client consumes.');
  writeFileSync(file, `listener: ${listeners}`);
  expect(() => loadListeners(file)).toThrow('did you mean listeners?');
});
