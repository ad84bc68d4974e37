import { createPublicKey } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { parseConfig } from '../../../src/config/load.js';
import { amqpChannel } from '../../support/clients.js';
import { manualClock } from '../../support/clock.js';
import { problemsOf } from '../../support/config-check.js';
import { PASSWORD_FILE, tokenIssuer } from '../../support/credentials.js';
import { tempDirectory } from '../../support/directory.js';
import { runGateway } from '../../support/gateway.js';
import { device, lasting, subscriber } from '../../support/mqtt-wire.js';

/** A server that answers each request with `[status, body]`, or never. */
async function provider(answer) {
  const requests = [];
  const server = createServer(async (request, response) => {
    requests.push({ headers: request.headers, ...JSON.parse((await text(request)) || '{}') });
    const [status, body] = answer(requests.at(-1)) ?? [];
    if (status) response.writeHead(status).end(typeof body === 'string' ? body : JSON.stringify(body));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}/`, requests };
}

const ROLES = `
  roles:
    device: { publish: ["\${client.claims.tenant}/#"], subscribe: ["\${client.claims.tenant}/#"] }
    backend: { publish: ["#"], amqp: { configure: ".*", write: ".*", read: ".*" } }
`;

const codeFor = async (gateway, password, username = 'u') =>
  (await device(gateway, { username, password })).connack.reasonCode;

test('keys from a JWKS are cached, rotate, outlast an outage, and end their logins when withdrawn', async () => {
  const [first, second] = ['a', 'b'].map((kid) => {
    const { publicKey, sign } = tokenIssuer();
    const jwk = { ...createPublicKey(publicKey).export({ format: 'jwk' }), kid };
    return { jwk, token: sign({ sub: kid }, { kid }) };
  });
  let answer = [200, { keys: [{ kty: 'unknown' }, first.jwk] }];
  const { url, requests } = await provider(() => answer);
  const clock = manualClock();
  const gateway = await runGateway(`auth:\n  jwt: { jwksUrl: "${url}", role: device }${ROLES}`, { clock });
  const early = await device(gateway, { username: 'u', password: await first.token });
  expect([early.connack.reasonCode, await codeFor(gateway, await first.token), requests.length]).toEqual([0, 0, 1]);

  answer = [503, 'down'];
  clock.advance(3_600_000);
  expect(await codeFor(gateway, await first.token)).toBe(0);
  await expect.poll(() => gateway.logs.some(({ cause }) => cause === 'it answered 503')).toBe(true);
  clock.advance(1000);
  expect(await codeFor(gateway, await second.token)).toBe(0x86);

  answer = [200, { keys: [second.jwk] }];
  clock.advance(1000);
  expect([await codeFor(gateway, await second.token), await early.dismissal()]).toEqual([0, 0x87]);
});

test('a provider that names no key may change to another kind, and a refusal gives the reason of the right key', async () => {
  const [first, other, edwards] = [tokenIssuer(), tokenIssuer(), tokenIssuer('EdDSA', 'ed25519', {})];
  const issuers = [first, other];
  const keys = () => issuers.map(({ publicKey }) => createPublicKey(publicKey).export({ format: 'jwk' }));
  const { url } = await provider(() => [200, { keys: keys() }]);
  const clock = manualClock();
  const gateway = await runGateway(`auth:\n  jwt: { jwksUrl: "${url}", role: device }${ROLES}`, { clock });
  expect(await codeFor(gateway, await first.sign({ sub: 'a', exp: 1 }))).toBe(0x86);
  expect(gateway.logs.findLast(({ msg }) => msg === 'login refused').reason).toContain('EXPIRED');
  issuers.push(edwards);
  clock.advance(1000);
  expect(await codeFor(gateway, await edwards.sign({ sub: 'a' }))).toBe(0);
});

test("a token's claims give its name, role and grants, reach the rules, and hold for its stored session", async () => {
  const { publicKey, sign } = tokenIssuer();
  const { url } = await provider(() => [200, { keys: [createPublicKey(publicKey).export({ format: 'jwk' })] }]);
  const yaml = `
queues: { all: { bindings: [{ exchange: amq.topic, key: "#" }] } }
rules: [{ topic: "acme/up", routingKey: "\${client.claims.tenant}.\${client.claims.floor + 1}.\${client.username}" }]
auth:
  jwt: { jwksUrl: "${url}", usernameClaim: name, roleClaim: realm.roles }${ROLES}`;
  const login = async (name, roles, more = {}) => ({
    username: 'u',
    password: await sign({ name, realm: { roles }, ...more }),
  });
  const [sensor, backend] = [
    await login('s', ['x', 'device'], { tenant: 'acme', floor: 2 }),
    await login('b', 'backend'),
  ];
  const first = await runGateway(yaml);
  const wire = await subscriber(first, 'acme/down', lasting('s', 60, sensor));
  expect([await wire.publish('acme/up', ''), await wire.publish('other/up', '')]).toEqual([0, 0x87]);
  expect(await (await device(first, await login('w', 'device', { tenant: '#' }))).publish('acme/up', '')).toBe(0x87);
  expect(await codeFor(first, (await login('n', ['x'])).password)).toBe(0x86);
  await first.stop();

  const second = await runGateway(yaml, { directory: first.directory });
  await (await device(second, backend)).publish('acme/down', 'kept');
  await (await device(second, lasting('s', 60, sensor))).received('kept');
  const channel = await amqpChannel(second.url('amqp').replace('//', `//u:${backend.password}@`));
  expect((await channel.get('all')).fields.routingKey).toBe('acme.3.s');
});

test('a login service is asked once in a while, and anything but a clear yes refuses', async () => {
  const refusals = {
    denied: [403, ''],
    broken: [500, ''],
    moved: [302, ''],
    word: [200, 'deny'],
    member: [200, { result: 'deny' }],
    success: [200, { success: false, role: 'device' }],
    capital: [200, { Ok: false }],
    error: [200, { error: 'wrong password', role: 'device' }],
    unclear: [200, { message: 'wrong password' }],
    page: [200, '<html>Sign in</html>'],
    role: [200, { role: 'unknown' }],
    silent: undefined,
  };
  const answers = { ...refusals, empty: [204, ''], good: [200, { claims: { tenant: 'acme', role: 'backend' } }] };
  const { url, requests } = await provider(({ password }) => answers[password]);
  const clock = manualClock();
  const yaml = `auth:\n  http: { url: "${url}", role: device, headers: { x-key: k } }${ROLES}`;
  const gateway = await runGateway(yaml, { clock });
  const codes = Object.keys(refusals).map((password) => codeFor(gateway, password));
  await Promise.all(codes.slice(0, -1));
  clock.advance(5000);
  expect(new Set(await Promise.all(codes))).toEqual(new Set([0x86]));
  expect(await codeFor(gateway, 'empty'), 'an empty answer').toBe(0);
  answers.yes = [200, { success: true, error: null, id: 7 }];
  expect(await codeFor(gateway, 'yes'), 'a verdict beside other members').toBe(0);

  requests.length = 0;
  const connect = () => device(gateway, { clientId: 'c', username: 'ann', password: 'good' });
  await connect();
  const wire = await connect();
  expect([await wire.publish('acme/t', ''), await wire.publish('other/t', '')]).toEqual([0x10, 0x87]);
  const asked = { username: 'ann', password: 'good', clientId: 'c', protocol: 'mqtt', address: '127.0.0.1' };
  expect(requests).toMatchObject([{ ...asked, headers: { 'x-key': 'k' } }]);
  answers.good = [401, ''];
  clock.advance(30_000);
  expect((await connect()).connack.reasonCode).toBe(0x86);
});

test('a user with only a role has the password of the file, and a role has limits of its own', async () => {
  const gateway = await runGateway(`
limits: { subscriptions: 1 }
auth:
  passwordFile: { path: ${PASSWORD_FILE}, role: small }
  users: { dev1: { role: large }, absent: { role: large } }
  roles:
    small: { subscribe: ["#"] }
    large: { subscribe: ["#"], limits: { subscriptions: 2, messageBytes: 1KiB } }
`);
  const large = await device(gateway, { username: 'dev1', password: 'secret1' });
  const small = await device(gateway, { username: 'dev2', password: 'secret2' });
  expect(await large.subscribe(['a', 'b', 'c'])).toEqual([1, 1, 0x97]);
  expect(await small.subscribe(['a', 'b'])).toEqual([1, 0x97]);
  expect(large.connack.properties.maximumPacketSize).toBe(1024);
  expect([await codeFor(gateway, 'secret1', 'absent'), await codeFor(gateway, undefined, 'absent')]).toEqual([
    0x86, 0x86,
  ]);
});

test('check warns of an empty password file, and of a user that it leaves without a password', () => {
  const directory = tempDirectory();
  writeFileSync(join(directory, 'passwd'), '# no one\n');
  const yaml = 'auth: { passwordFile: { path: passwd, role: r }, users: { ann: { role: r } }, roles: { r: {} } }';
  expect(problemsOf(yaml, directory).join('\n')).toMatch(
    /warning: the password file is empty.*\n.*warning: .*cannot log in/,
  );
});

test("a problem near the login service's headers does not show them", () => {
  const yaml = 'auth:\n  http:\n    url: https://accounts.example/\n    headers:\n      x key: hunter2\n';
  expect(() => parseConfig(yaml)).toThrow(/^(?!.*hunter2).*a header has a name/s);
});
