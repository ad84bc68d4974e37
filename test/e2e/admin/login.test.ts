import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { openTail, request, USERS } from '../../support/admin.js';
import { basic, tokenIssuer } from '../../support/credentials.js';
import { tempDirectory } from '../../support/directory.js';
import { runGateway } from '../../support/gateway.js';

const ROOT = basic('root', 's3cret:with-colon');

test('with auth, only the health paths and the files of the dashboard answer without a login', async () => {
  const gateway = await runGateway(USERS);
  for (const path of ['/healthz', '/readyz']) expect(await (await request(gateway, path)).text()).toBe('ok\n');
  for (const path of ['/', '/main.js']) expect((await request(gateway, path)).status).toBe(200);
  for (const path of ['/metrics', '/api/queues', '/api/tail', '/api/replay', '/healthz/', '/absent']) {
    const { status, headers } = await request(gateway, path);
    expect([path, status, headers.get('www-authenticate')]).toEqual([path, 401, expect.stringMatching(/^Basic /)]);
  }
});

test('each request on one connection is judged by its own login', async () => {
  const gateway = await runGateway(USERS);
  const statuses = [];
  for (const headers of [
    ROOT,
    {},
    ROOT,
    basic('root', 'wrong'),
    basic('sensor', 'beep'),
    { authorization: 'Basic !' },
    ROOT,
  ]) {
    const response = await request(gateway, '/api/status', undefined, headers);
    expect(await response.text()).not.toContain('s3cret');
    statuses.push(response.status);
  }
  expect(statuses).toEqual([200, 401, 200, 401, 403, 401, 200]);
});

test('a bearer token logs in', async () => {
  const directory = tempDirectory();
  const { publicKey, sign } = tokenIssuer();
  writeFileSync(join(directory, 'issuer.pem'), publicKey);
  const gateway = await runGateway(`${USERS}  jwt: { publicKey: issuer.pem, role: operator }`, { directory });
  const token = await sign({ sub: 'ops', exp: Math.floor(Date.now() / 1000) + 3600 });
  expect((await request(gateway, '/metrics', undefined, { authorization: `Bearer ${token}` })).status).toBe(200);
  expect((await request(gateway, '/metrics', undefined, { authorization: `Bearer x${token}` })).status).toBe(401);
});

test.each([
  ['its password is changed', USERS, ROOT, USERS.replace('s3cret', 'another'), 401],
  ['its role is changed', USERS, ROOT, USERS.replace('role: operator', 'role: device'), 403],
  ['auth is switched on', '', {}, USERS, 401],
])('a login ends, and its tail with it, when %s', async (_, before, headers, after, status) => {
  const gateway = await runGateway(before);
  await (await request(gateway, '/api/status', undefined, headers)).text();
  const { events } = await openTail(gateway, '', headers);
  gateway.reload(after);
  expect((await request(gateway, '/api/status', undefined, headers)).status).toBe(status);
  await expect.poll(() => events).toMatchObject([{ type: 'end' }]);
});
