import { once } from 'node:events';
import { createServer } from 'node:http';
import { expect, onTestFinished, test } from 'vitest';
import { AdminServer } from '../../../src/admin/admin-server.js';
import { Auth } from '../../../src/auth/auth.js';
import { openCore } from '../../support/core.js';

async function serve() {
  const { broker, queue } = await openCore({ orders: {} });
  const observed = {
    broker,
    auth: new Auth(undefined, broker.monitor),
    store: { pressure: 'none' },
    uplink: {},
    mqtt: {},
  };
  const server = createServer(new AdminServer(observed).handle).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${server.address().port}`;
  const get = (path) => fetch(url + path).then(async (response) => `${response.status} ${await response.text()}`);
  return { ...observed, queue, url, get };
}

test('a full store or a damaged queue fails readiness with the reason, and leaves health alone', async () => {
  const { store, queue, get } = await serve();
  store.pressure = 'busy';
  expect(await get('/readyz')).toBe('200 ok\n');
  store.pressure = 'full';
  expect(await get('/readyz')).toBe('503 the store is full or cannot be written\n');
  expect(await get('/healthz')).toBe('200 ok\n');
  store.pressure = 'none';
  queue('orders').isDamaged = true;
  expect(await get('/readyz')).toBe('503 a queue is damaged\n');
  queue('orders').purge();
  expect(await get('/readyz')).toBe('200 ok\n');
});

test('publishes are observed only while someone watches', async () => {
  const { uplink, url } = await serve();
  expect(uplink.onPublish).toBeUndefined();
  const { body } = await fetch(`${url}/api/tail`);
  expect(uplink.onPublish).toBeDefined();
  await body.cancel();
  await expect.poll(() => uplink.onPublish).toBeUndefined();
});
