import { once } from 'node:events';
import { describe, expect, onTestFinished, test } from 'vitest';
import { WebSocket } from 'ws';
import { keyPair, pem } from '../../support/credentials.js';
import { openListeners, status } from '../../support/listeners.js';

const MiB = 1024 * 1024;

async function webSocket(url, options = {}, protocols = ['mqtt']) {
  const client = new WebSocket(url, protocols, { ca: pem('ca'), ...options });
  onTestFinished(() => client.terminate());
  await once(client, 'open');
  return client.on('error', () => {});
}

/** A client and its link. With `isAnswered`, the link has sent something, as it does after a login. */
async function connected({ limits = {}, isAnswered = false } = {}) {
  const { url, links, logs } = await openListeners(['ws'], { limits });
  const client = await webSocket(url('ws'));
  const [link] = links;
  if (isAnswered) await Promise.all([once(client, 'message'), link.out.append(Buffer.from('welcome'))]);
  return { client, link, logs };
}

/** Sends two messages that are each larger than the kernel's buffers. Only time can show that they are not read. */
async function expectHeldBack(client) {
  for (const message of [Buffer.alloc(15 * MiB), Buffer.alloc(15 * MiB)]) client.send(message);
  await new Promise((resolve) => setTimeout(resolve, 100));
  expect(client.bufferedAmount).toBeGreaterThan(16 * MiB);
}

describe('over HTTP', () => {
  test.each([
    ['a program', {}, 200, 200],
    ['the dashboard', { host: 'localhost:1', origin: 'http://localhost:1' }, 200, 200],
    ['the dashboard over IPv6', { host: '[::1]:1', origin: 'http://[::1]:1' }, 200, 200],
    ['a followed link', { 'sec-fetch-site': 'cross-site', 'sec-fetch-dest': 'document' }, 200, 200],
    ['a name that is not loopback', { host: 'site.example:1', origin: 'http://site.example:1' }, 403, 200],
    ['a name that starts like loopback', { host: '127.0.0.1.site.example' }, 403, 200],
    ['the dashboard behind a proxy', { origin: 'https://site.example', 'sec-fetch-site': 'same-origin' }, 200, 200],
    ['a foreign page', { origin: 'https://site.example' }, 403, 403],
    ['a page on another port', { host: 'localhost:1', origin: 'http://localhost:2' }, 403, 403],
    ['a sandboxed page', { origin: 'null' }, 403, 403],
    ['an image in a foreign page', { 'sec-fetch-site': 'cross-site', 'sec-fetch-dest': 'image' }, 403, 403],
  ])('%s is served or refused, without auth and with it', async (_, headers, ...expected) => {
    const answer = async (hasAuth) => status((await openListeners(['http'], { hasAuth })).url('http'), headers);
    expect([await answer(false), await answer(true)]).toEqual(expected);
  });
});

describe('a WebSocket', () => {
  test('from a foreign page or a rebound name is refused without auth', async () => {
    const { url, port, links } = await openListeners(['ws']);
    await expect(webSocket(url('ws'), { origin: 'https://site.example' })).rejects.toThrow('403');
    const rebound = { origin: 'http://site.example', headers: { host: 'site.example' } };
    await expect(webSocket(url('ws'), rebound)).rejects.toThrow('403');
    expect(links).toEqual([]);
    await webSocket(url('ws'), { origin: `https://127.0.0.1:${port('ws')}` });
    expect(links).toHaveLength(1);
  });

  test("from a foreign page is accepted with auth, but cannot use the browser's certificate", async () => {
    const { url, links } = await openListeners(['wss'], { hasAuth: true });
    await webSocket(url('wss'), keyPair('dev1'));
    await webSocket(url('wss'), { ...keyPair('dev1'), origin: 'https://site.example' });
    expect(links.map(({ peer }) => peer.certificateName)).toEqual(['dev1', undefined]);
  });

  test('gets an MQTT subprotocol on any path, and a plain request is told to upgrade', async () => {
    const { url } = await openListeners(['ws']);
    expect((await webSocket(`${url('ws')}/mqtt`, {}, ['chat', 'mqtt'])).protocol).toBe('mqtt');
    expect((await webSocket(url('ws'), {}, ['mqttv3.1'])).protocol).toBe('mqttv3.1');
    await expect(webSocket(url('ws'), {}, ['chat'])).rejects.toThrow('no subprotocol');
    expect(await status(url('ws').replace('ws', 'http'))).toBe(426);
  });

  test('is closed for a text frame', async () => {
    const { client, link } = await connected();
    client.send('text');
    client.send(Buffer.from('more'));
    expect((await once(client, 'close'))[0]).toBe(1003);
    await expect.poll(() => [link.closes, link.chunks]).toEqual([1, []]);
  });

  test('sends its last words and closes when the link ends, even a paused one', async () => {
    const { client, link } = await connected();
    link.pause();
    link.out.append(Buffer.from('bye'));
    link.end();
    const [[message], [code]] = await Promise.all([once(client, 'message'), once(client, 'close')]);
    expect([message.toString(), code]).toEqual(['bye', 1000]);
    await expect.poll(() => link.closes).toBe(1);
  });

  test.each(['close', 'terminate'])('delivers what came before the client called %s', async (how) => {
    const { client, link } = await connected();
    link.pause();
    await new Promise((resolve) => client.send(Buffer.from('last'), resolve));
    client[how]();
    link.resume();
    await expect.poll(() => [link.text(), link.closes]).toEqual(['last', 1]);
  });

  test('holds little before the login is answered', async () => {
    const { client, link, logs } = await connected();
    for (let index = 0; index < 32; index++) client.send(Buffer.alloc(8192), { fin: false });
    await expect.poll(() => link.closes).toBe(1);
    expect(logs).toMatchObject([{ msg: 'limit loginBytes reached', client: '127.0.0.1' }]);
  });

  test('carries the largest message afterwards, and refuses a far larger one', async () => {
    const { client, link, logs } = await connected({ limits: { messageBytes: MiB }, isAnswered: true });
    client.send(Buffer.alloc(MiB + 5));
    client.send(Buffer.alloc(3 * MiB));
    await expect.poll(() => link.closes).toBe(1);
    expect(link.chunks.map(({ length }) => length)).toEqual([MiB + 5]);
    expect(logs).toMatchObject([{ msg: 'limit messageBytes reached' }]);
  });

  test('is not read while its link is paused', async () => {
    const { client, link } = await connected({ isAnswered: true });
    link.pause();
    await expectHeldBack(client);
    link.resume();
    await expect.poll(() => link.chunks.length).toBe(2);
  });

  test('keeps a large message waiting behind a login until that is answered', async () => {
    const { client, link, logs } = await connected();
    client.send(Buffer.from('login'));
    await expectHeldBack(client);
    link.out.append(Buffer.from('welcome'));
    await expect.poll(() => link.chunks.length).toBe(3);
    expect(logs).toEqual([]);
  });

  test('does not take in a large message behind a refused login', async () => {
    const { client, link } = await connected();
    client.send(Buffer.from('login'));
    await expect.poll(link.text).toBe('login');
    link.out.append(Buffer.from('refused'));
    link.end();
    await expectHeldBack(client);
  });

  test('congests its link while the client does not read', async () => {
    const { client, link } = await connected();
    client.pause();
    link.out.append(Buffer.alloc(24 * MiB));
    link.flush();
    await new Promise((resolve) => setTimeout(resolve, 50));
    expect([link.isCongested, link.drains]).toEqual([true, 0]);
    client.resume();
    await expect.poll(() => [link.unsentBytes, link.drains]).toEqual([0, 1]);
  });
});
