import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { hashPassword } from '../../../src/auth/password-hash.js';
import { amqpChannel, amqpConnection, consume, mqttClient } from '../../support/clients.js';
import { manualClock } from '../../support/clock.js';
import { basic, PASSWORD_FILE, tokenIssuer } from '../../support/credentials.js';
import { tempDirectory } from '../../support/directory.js';
import { runGateway, spawnGateway, writeConfig } from '../../support/gateway.js';
import { status } from '../../support/listeners.js';
import { QUEUE, SECURED, securedGateway } from '../../support/secured.js';

const withAuth = (line) => SECURED.replace('auth:', () => `auth:\n  ${line}`);
const outcome = (connecting) =>
  connecting.then(
    () => 'accepted',
    ({ message }) => message,
  );

test('without auth, the name that a device gives is not passed on as its user', async () => {
  const { url } = await runGateway(QUEUE);
  const queued = await consume(await amqpChannel(url('amqp')), 'all');
  await (await mqttClient(url('mqtt'), { username: 'boss', password: 'x' })).publishAsync('t', '', { qos: 1 });
  await expect.poll(() => queued.length).toBe(1);
  expect(queued[0].properties.headers).not.toHaveProperty('mqtt-username');
});

test('bad logins are refused on every protocol, beside a device that carries on, and no secret is logged', async () => {
  const { url, device, amqpUrl, logs } = await securedGateway();
  const good = await device('dev1');
  const queued = await consume(await amqpChannel(amqpUrl('backend')), 'all');
  const attempts = [
    mqttClient(url('mqtt')),
    device('dev1', { password: 'pw-wrong', protocolVersion: 4, clientId: good.options.clientId }),
    device('pw-misplaced'),
    amqpConnection(url('amqp')),
    amqpConnection(amqpUrl('dev1')),
  ];
  const refusals = attempts.map(() => expect.stringMatching(/refused/i));
  expect(await Promise.all(attempts.map(outcome))).toEqual(refusals);
  await good.publishAsync('up/dev1/t', '', { qos: 1 });
  await expect.poll(() => queued[0]?.properties.headers['mqtt-username']).toBe('dev1');
  expect(logs.filter(({ msg }) => msg === 'login refused')).toHaveLength(attempts.length);
  expect(JSON.stringify(logs)).not.toContain('pw-');
});

test('everything on HTTP but health and the sign-in page needs an admin', async () => {
  const { url } = await securedGateway();
  const statuses = (paths, headers) => Promise.all(paths.map((path) => status(url('http') + path, headers)));
  const guarded = ['/api/session', '/metrics', '/api/queues'];
  expect(await statuses(['/healthz', '/readyz', '/'])).toEqual([200, 200, 200]);
  expect(await statuses([...guarded, '/unknown'])).toEqual([401, 401, 401, 401]);
  expect(await statuses(guarded, basic('ops', 'wrong'))).toEqual([401, 401, 401]);
  expect(await statuses(guarded, basic('dev1', 'pw-dev1'))).toEqual([403, 403, 403]);
  expect(await statuses(guarded, basic('ops', 'pw-ops'))).toEqual([200, 200, 200]);
  expect(await statuses(guarded, { ...basic('ops', 'pw-ops'), origin: 'null' })).toEqual([403, 403, 403]);
});

test('a password file and an anonymous role let devices in', async () => {
  const file = `passwordFile: { path: ${JSON.stringify(PASSWORD_FILE)}, role: device }`;
  const { url, device } = await securedGateway(withAuth(`${file}\n  anonymous: { role: device }`));
  const filed = await device('Ærø sensor', { password: 'pässword: 3' });
  await filed.publishAsync('up/Ærø sensor/t', '', { qos: 1 });
  const anonymous = await mqttClient(url('mqtt'), { username: 'dev1', protocolVersion: 5 });
  await anonymous.subscribeAsync('news');
  await expect(anonymous.subscribeAsync('cmd/dev1/#')).rejects.toThrow(/Not authorized/);
});

test('connections end when their token does', async () => {
  const [directory, clock, issuer] = [tempDirectory(), manualClock(), tokenIssuer()];
  writeFileSync(join(directory, 'issuer.pem'), issuer.publicKey);
  const yaml = withAuth('jwt: { publicKey: issuer.pem, role: backend }');
  const { device, amqpUrl, logs } = await securedGateway(yaml, { directory, clock });
  const token = await issuer.sign({ sub: 'app', exp: Math.floor(clock.now() / 1000) + 5 });
  const [holder, other] = [await device('any', { password: token }), await device('dev1')];
  const closes = [];
  (await amqpConnection(amqpUrl('any', token))).on('close', (error) => closes.push(error?.message));
  clock.advance(5000);
  await expect.poll(() => [holder.connected, closes]).toEqual([false, [expect.stringContaining('expired')]]);
  await expect(device('any', { password: token })).rejects.toThrow(/refused/);
  await other.publishAsync('up/dev1/t', '', { qos: 1 });
  expect(JSON.stringify(logs)).not.toContain(token.split('.')[2]);
});

test('publishes are committed, and a user gets in, while guesses wait to be hashed', async () => {
  const hash = await hashPassword('pw-fleet');
  const { device } = await securedGateway(
    SECURED.replace('users:', () => `users:\n    fleet: { passwordHash: "${hash}", role: device }`),
  );
  const good = await device('dev1');
  let refused = 0;
  const guess = (_, index) => device('fleet', { password: `${index}` }).catch(() => refused++);
  const guesses = Array.from({ length: 100 }, guess);
  for (let count = 0; count < 20; count++) await good.publishAsync('up/dev1/t', '', { qos: 1 });
  expect(refused).toBeLessThan(50);
  expect((await device('fleet')).connected).toBe(true);
  await Promise.all(guesses);
  expect(refused).toBe(100);
});

test('SIGHUP disconnects only those who lost something, and a bad file changes nothing', async () => {
  const { device, amqpUrl, directory, pid, logs, stderr } = await securedGateway(SECURED, {}, spawnGateway);
  const reload = async (yaml, message) => {
    writeConfig(directory, yaml);
    process.kill(pid, 'SIGHUP');
    await expect.poll(() => logs.some(({ msg }) => msg.startsWith(message))).toBe(true);
  };
  const devices = await Promise.all(['dev1', 'dev2', 'hub'].map((name) => device(name)));
  const closes = [];
  (await amqpConnection(amqpUrl('reader'))).on('close', () => closes.push('reader'));
  const backend = await amqpChannel(amqpUrl('backend'));

  await reload(SECURED.replace('pw-dev2, role: device', 'pw-new, role: devise'), 'configuration not reloaded');
  await (await device('dev2')).publishAsync('up/dev2/t', '', { qos: 1 });

  const next = SECURED.replace('pw-dev2', 'pw-new')
    .replace(/ {4}reader: \{ password.*\n/, '')
    .replace('subscribe: ["#"]', 'subscribe: [news]')
    .replace('publish: ["up', 'publish: [more, "up');
  await reload(next, 'configuration reloaded');
  await expect
    .poll(() => [...devices.map(({ connected }) => connected), closes])
    .toEqual([true, false, false, ['reader']]);
  await devices[0].publishAsync('more', '', { qos: 1 });
  expect((await backend.checkQueue('all')).messageCount).toBe(2);
  expect((await device('dev2', { password: 'pw-new' })).connected).toBe(true);
  expect(JSON.stringify(logs) + stderr()).not.toContain('pw-');
});
