import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { onTestFinished } from 'vitest';
import { listen } from '../../src/net/listener.js';
import { watchedMonitor } from './auth.js';
import { keyPair, pem } from './credentials.js';

const SECURE = ['mqtts', 'wss', 'amqps', 'https'];

/** Listeners with no protocol behind them: `links` fills with their connections, and HTTP answers 200. */
export async function openListeners(wanted, { limits = {}, hasAuth = false } = {}) {
  const { monitor, clock, logs } = watchedMonitor(limits);
  const links = [];
  const accept = (link) => {
    const chunks = [];
    Object.assign(link, { chunks, text: () => Buffer.concat(chunks).toString(), drains: 0, closes: 0 });
    link.start({ received: (chunk) => chunks.push(chunk), drained: () => link.drains++, closed: () => link.closes++ });
    links.push(link);
  };
  const options = wanted.map((entry) => {
    const { scheme, host = '127.0.0.1', port = 0, proxyProtocol } = entry.scheme ? entry : { scheme: entry };
    return {
      scheme,
      host,
      port,
      proxyProtocol,
      tls: SECURE.includes(scheme) ? { ...keyPair('server'), ca: pem('ca') } : undefined,
    };
  });
  const services = { mqtt: accept, amqp: accept, http: (_, response) => response.end(), hasAuth: () => hasAuth };
  const all = await listen(options, services, monitor);
  const close = () => {
    for (const listener of all) listener.close();
  };
  onTestFinished(close);
  const url = (scheme) => all.find((listener) => listener.scheme === scheme).url;
  return { all, url, port: (scheme) => Number(url(scheme).split(':').at(-1)), links, close, clock, logs };
}

/** Keeps a client socket reading until the test ends. A TLS socket gets its ticket as `lastSession`. */
export function dial(socket) {
  onTestFinished(() => socket.destroy() && undefined);
  socket.on('session', (session) => Object.assign(socket, { lastSession: session }));
  return socket.on('error', () => {}).resume();
}

export function closed(socket) {
  return socket.closed || new Promise((resolve) => socket.once('close', resolve));
}

/** The status of one request. Unlike `fetch`, it sends any header as it is given. */
export async function status(url, headers = {}, options = {}) {
  const { request } = url.startsWith('https') ? https : http;
  const sent = request(url, { headers, ca: pem('ca'), agent: false, ...options }).end();
  const [response] = await once(sent, 'response');
  response.destroy();
  return response.statusCode;
}
