import { generateKeyPairSync, sign } from 'node:crypto';
import { SignJWT, UnsecuredJWT } from 'jose';
import { describe, expect, test } from 'vitest';
import { hashPassword } from '../../../src/auth/password-hash.js';
import { openAuth } from '../../support/auth.js';
import { tokenIssuer } from '../../support/credentials.js';

const issuer = tokenIssuer();
const jwt = { publicKey: issuer.publicKey, role: 'device' };
const users = { dev1: { password: 'one', role: 'device' }, boss: { password: 'two', role: 'operator' } };
const AMQP = { protocol: 'amqp' };

/** An array that gets the reason when the login is revoked. */
function watch(login) {
  const reasons = [];
  login.watch((reason) => reasons.push(reason));
  return reasons;
}

test('without auth, MQTT is anonymous under any name, AMQP takes only guest, and HTTP is open', async () => {
  const { login } = openAuth(undefined);
  const device = await login('boss', 'anything');
  expect([device.username, device.principal, device.mayPublish('$any')]).toEqual([undefined, '', true]);
  expect((await login('guest', 'guest', AMQP)).username).toBe('guest');
  expect(await login('guest', 'other', AMQP)).toBeUndefined();
  expect((await login(undefined, undefined, { protocol: 'http' })).mayAdminister('act')).toBe(true);
});

test('with auth, nothing but the right password of a user gets in', async () => {
  const { login } = openAuth({ users });
  const attempts = [[], ['dev1'], ['dev1', ''], ['dev1', 'two'], ['guest', 'guest'], ['constructor', 'x']];
  expect(await Promise.all(attempts.map((attempt) => login(...attempt)))).toEqual(attempts.map(() => undefined));
  expect(await login('dev1', 'one', AMQP)).toBeUndefined();
  expect(await login('dev1', 'one')).toMatchObject({ username: 'dev1', principal: 'password:dev1' });
});

test('the anonymous role goes to guests and to names without a password, but not to a wrong password', async () => {
  const open = { publish: ['open', 'site/${client.username}'], amqp: { configure: '', write: 'x', read: '' } };
  const { login } = openAuth({ users, anonymous: { role: 'open' }, roles: { open } });
  const claimed = await login('boss');
  expect(claimed).toMatchObject({ username: undefined, principal: '' });
  expect([claimed.mayPublish('open'), claimed.mayPublish('site/boss')]).toEqual([true, false]);
  expect((await login('guest', 'guest', AMQP)).mayAccess('write', 'x')).toBe(true);
  expect(await Promise.all([login('boss', 'wrong'), login('nobody', 'wrong')])).toEqual([undefined, undefined]);
});

test('a user overrides the same name in the password file', async () => {
  const hashes = new Map([['boss', await hashPassword('filed', 1)]]);
  const { login } = openAuth({ users, passwordFile: { hashes, role: 'device' } });
  expect(await login('boss', 'filed')).toBeUndefined();
  expect((await login('boss', 'two')).mayAdminister('act')).toBe(true);
});

test('a certificate or a token that names a user gets neither the role nor the principal of that user', async () => {
  const { login } = openAuth({ users, jwt, certificates: { role: 'device' } });
  const logins = await Promise.all([
    login('boss', 'two'),
    login('boss', undefined, { certificateName: 'boss' }),
    login('boss', await issuer.sign({ sub: 'boss' })),
  ]);
  expect(logins.map((found) => [found.username, found.principal, found.mayAdminister('act')])).toEqual([
    ['boss', 'password:boss', true],
    ['boss', 'certificate:boss', false],
    ['boss', 'token:boss', false],
  ]);
});

test('a certificate names its holder whatever name is given, and only where certificates have a role', async () => {
  const shown = { certificateName: 'dev9' };
  const { login, reload } = openAuth({ users, certificates: { role: 'device' } });
  expect((await login('boss', undefined, shown)).username).toBe('dev9');
  expect(await login('boss', 'wrong', shown)).toBeUndefined();
  await reload({ users });
  expect(await login('dev9', undefined, shown)).toBeUndefined();
});

describe('a token', () => {
  test.each([
    ['RS256', 'rsa', { modulusLength: 2048 }],
    ['ES384', 'ec', { namedCurve: 'P-384' }],
    ['EdDSA', 'ed25519', {}],
  ])('signed with %s logs in as its subject', async (...kind) => {
    const { publicKey, sign } = tokenIssuer(...kind);
    const { login } = openAuth({ jwt: { publicKey, role: 'device' } });
    expect((await login('ignored', await sign({ sub: 'dev7' }))).mayPublish('site/dev7/t')).toBe(true);
  });

  test.each([' ', '\n', '\r\n', '\t'])('logs in with %j in the JSON of its header', async (space) => {
    const { publicKey, privateKey } = generateKeyPairSync('ed25519');
    const { login } = openAuth({ jwt: { ...jwt, publicKey: publicKey.export({ type: 'spki', format: 'pem' }) } });
    const parts = [`{${space}"alg":"EdDSA"}`, '{"sub":"dev7"}'];
    const signed = parts.map((part) => Buffer.from(part).toString('base64url')).join('.');
    const signature = sign(null, Buffer.from(signed), privateKey).toString('base64url');
    expect((await login('ignored', `${signed}.${signature}`))?.username).toBe('dev7');
  });

  test('is refused unless its signature, times, subject, issuer and audience are all right', async () => {
    const { login, clock, logs } = openAuth({ jwt: { ...jwt, issuer: 'us', audience: 'gateway' } });
    const now = Math.floor(clock.now() / 1000);
    const good = { sub: 'dev7', iss: 'us', aud: ['other', 'gateway'], exp: now + 60 };
    const faults = [{ exp: now }, { nbf: now + 30 }, { sub: undefined }, { sub: 7 }, { iss: 'x' }, { aud: undefined }];
    const bad = await Promise.all([
      ...faults.map((fault) => issuer.sign({ ...good, ...fault })),
      tokenIssuer().sign(good),
      new UnsecuredJWT(good).encode(),
      new SignJWT(good).setProtectedHeader({ alg: 'HS256' }).sign(Buffer.from(issuer.publicKey)),
      'eyJ.a.b',
    ]);
    const logins = await Promise.all(bad.map((token, index) => login(token, token, { address: `${index}` })));
    expect(logins).toEqual(bad.map(() => undefined));
    expect(JSON.stringify(logs)).not.toContain('eyJ');
    expect((await login(undefined, await issuer.sign(good))).username).toBe('dev7');
  });

  test('revokes its login when it ends, unless that was released', async () => {
    const { login, clock } = openAuth({ jwt });
    const exp = Math.floor(clock.now() / 1000) + 90 * 86_400;
    const token = await issuer.sign({ sub: 'dev7', exp });
    const [held, released] = await Promise.all([login('', token), login('', token)]);
    const reasons = [watch(held), watch(released)];
    released.release();
    clock.advance(exp * 1000 - clock.now() - 1);
    expect(reasons).toEqual([[], []]);
    clock.advance(1);
    expect(reasons).toEqual([['the token has expired'], []]);
  });
});

describe('a reload', () => {
  test('revokes exactly the logins that lost something, and widens the others', async () => {
    const user = (role, password = 'p') => ({ password, role });
    const before = { gone: user('a'), changed: user('a'), narrowed: user('b'), widened: user('a'), same: user('a') };
    const roles = { a: { publish: ['a'] }, b: { publish: ['a', 'b'] } };
    const { login, reload } = openAuth({ users: before, roles });
    const logins = await Promise.all(Object.keys(before).map((name) => login(name, 'p')));
    const reasons = logins.map(watch);
    const after = { changed: user('a', 'q'), narrowed: user('a'), widened: user('b'), same: user('a') };
    await reload({ users: after, roles });
    const lost = [['the user was removed'], ['the password was changed'], ['the user has lost rights']];
    expect(reasons).toEqual([...lost, [], []]);
    expect(logins.map((held) => held.mayPublish('a'))).toEqual([false, false, true, true, true]);
    expect(logins[3].mayPublish('b')).toBe(true);
    await reload({ users: { ...after, widened: user('a') }, roles });
    expect(reasons).toEqual([...lost, ['the user has lost rights'], []]);
  });

  test('revokes tokens only when they would no longer be accepted', async () => {
    const { login, reload } = openAuth({ jwt });
    const reasons = watch(await login('', await issuer.sign({ sub: 'dev7', iss: 'us' })));
    await reload({ jwt: { ...jwt, issuer: 'us' } });
    expect(reasons).toEqual([]);
    await reload({ jwt: { ...jwt, publicKey: tokenIssuer().publicKey } });
    expect(reasons).toEqual(['the token is no longer trusted']);
  });

  test('that adds auth revokes anonymous logins', async () => {
    const { login, reload } = openAuth(undefined);
    const reasons = watch(await login());
    await reload({ users });
    expect(reasons).toEqual(['auth was switched on']);
  });

  test('is not missed by a login that is being checked, or is not watched yet', async () => {
    const { login, reload } = openAuth({ users: { a: { passwordHash: await hashPassword('p', 9), role: 'device' } } });
    const checking = login('a', 'p');
    await reload({ users });
    expect(await checking).toBeUndefined();
    const unwatched = await login('dev1', 'one');
    await reload({});
    const reasons = watch(unwatched);
    await expect.poll(() => reasons).toEqual(['the user was removed']);
  });

  test('that fails changes nothing', async () => {
    const { login, reload } = openAuth({ users });
    await expect(reload({ jwt: { ...jwt, publicKey: 'junk' } })).rejects.toThrow();
    expect((await login('dev1', 'one')).username).toBe('dev1');
  });

  test('decides which principals can still log in', async () => {
    const { auth, reload } = openAuth(undefined);
    const current = () => ['', 'password:dev1', 'password:gone', 'token:dev1'].filter((name) => auth.isCurrent(name));
    expect(current()).toEqual(['']);
    await reload({ users, jwt });
    expect(current()).toEqual(['password:dev1', 'token:dev1']);
  });

  test('applies to the rights of a stored session', async () => {
    const { auth, login, reload } = openAuth({ users: { ...users, 'a:b': users.dev1 } });
    const rights = auth.rightsOf((await login('a:b', 'one')).principal, 'c');
    expect([rights.mayReceive('cmd/a:b/x'), rights.mayReceive('cmd/dev1/x')]).toEqual([true, false]);
    await reload({ users });
    expect(rights.mayReceive('cmd/a:b/x')).toBe(false);
  });
});
