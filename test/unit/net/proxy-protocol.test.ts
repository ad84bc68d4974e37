import { once } from 'node:events';
import { connect } from 'node:net';
import { connect as connectTls } from 'node:tls';
import { expect, test } from 'vitest';
import { WebSocket } from 'ws';
import { networkProblem, readProxyHeader } from '../../../src/net/proxy-protocol.js';
import { keyPair, pem } from '../../support/credentials.js';
import { closed, dial, openListeners } from '../../support/listeners.js';

const v2 = (hex) => Buffer.from(`0d0a0d0a000d0a515549540a${hex.replaceAll(' ', '')}`, 'hex');
const LINE = 'PROXY TCP4 192.0.2.7 192.0.2.1 4711 1883\r\n';
const IPV6 = '20010db8000000000000000000000007';

test.each([
  [Buffer.from(LINE), { address: '192.0.2.7', port: 4711 }],
  [Buffer.from('PROXY TCP6 2001:db8::7 ::1 1 2\r\n'), { address: '2001:db8::7', port: 1 }],
  [Buffer.from('PROXY UNKNOWN\r\n'), undefined],
  [v2('21 11 0010 c0000207 c0000201 1267 075b 04 0001 00'), { address: '192.0.2.7', port: 4711 }],
  [v2(`21 21 0024 ${IPV6} ${IPV6} 0001 0002`), { address: '2001:db8::7', port: 1 }],
  [v2('20 00 0000'), undefined],
])('header %# is read once its last byte has arrived', (header, client) => {
  for (let size = 1; size < header.length; size++) expect(readProxyHeader(header.subarray(0, size))).toBeUndefined();
  expect(readProxyHeader(Buffer.concat([header, Buffer.from('\r\nmore')]))).toEqual({ size: header.length, client });
});

test.each([
  Buffer.of(0x10),
  Buffer.from(LINE.replace('192.0.2.7', 'somewhere')),
  Buffer.from(LINE.replace('TCP4', 'TCP6')),
  Buffer.from(LINE.replace('4711', '70000')),
  Buffer.from('PROXY UNKNOWN '.padEnd(107, 'x')),
  v2('31 11 0000'),
  v2('21 11 0004 c0000207'),
])('bad header %# is refused', (header) => {
  expect(() => readProxyHeader(header)).toThrow();
});

test('a proxy is an address or a network', () => {
  expect(['10.0.0.1', '10.0.0.0/8', '::1', 'fd00::/64'].filter(networkProblem)).toEqual([]);
  const bad = ['lb.example', '10.0.0.0/33', '10.0.0.0/', '10.0.0', ''];
  expect(bad.filter(networkProblem)).toEqual(bad);
});

/** A socket whose first write goes out in one piece with the header. */
async function behindProxy(port) {
  const socket = connect(port, '127.0.0.1');
  await once(socket, 'connect');
  socket.cork();
  socket.write(LINE);
  setImmediate(() => socket.uncork());
  return socket;
}

test.each(['mqtt', 'amqps', 'ws', 'wss'])('over %s, the link has the address that the proxy names', async (scheme) => {
  const { links, port, url } = await openListeners([{ scheme, proxyProtocol: ['127.0.0.0/8'] }]);
  const raw = await behindProxy(port(scheme));
  const isSecure = scheme === 'amqps' || scheme === 'wss';
  const socket = isSecure ? connectTls({ socket: raw, host: '127.0.0.1', ca: pem('ca'), ...keyPair('dev1') }) : raw;
  if (scheme.startsWith('ws')) {
    const client = new WebSocket(url(scheme), 'mqtt', { createConnection: () => socket });
    await once(client, 'open');
    client.on('error', () => {}).send(Buffer.from('hello'));
  } else socket.write('hello');
  dial(socket);
  await expect.poll(() => links[0]?.text()).toBe('hello');
  expect(links[0].peer).toEqual({ address: '192.0.2.7', port: 4711, certificateName: isSecure ? 'dev1' : undefined });
});

test('a proxy must send a header, and no one else is believed', async () => {
  const { links, port, logs, all } = await openListeners([{ scheme: 'mqtt', proxyProtocol: ['127.0.0.1'] }]);
  await closed(dial(connect(port('mqtt'), '127.0.0.1')).end('hello'));
  expect([links, logs]).toMatchObject([[], [{ msg: 'a proxy broke the PROXY protocol', address: '127.0.0.1' }]]);
  all[0].configure({ proxyProtocol: ['192.0.2.0/24'] });
  dial(await behindProxy(port('mqtt')));
  await expect.poll(() => links[0]?.text()).toBe(LINE);
  expect(links[0].peer.address).toBe('127.0.0.1');
});
