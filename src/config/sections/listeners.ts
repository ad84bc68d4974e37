import { isLoopback, type ListenerOptions, SCHEMES, type Scheme } from '../../net/listener-options.js';
import type { Files } from '../files.js';
import type { Report } from '../report.js';
import type { Entry, Settings } from '../schema.js';
import { valid } from '../values.js';

const DEFAULTS = (['mqtt', 'amqp', 'http'] as const).map((scheme) => ({
  scheme,
  host: '127.0.0.1',
  port: SCHEMES[scheme].port,
}));

const SECURE = new Set(['mqtts', 'wss', 'amqps', 'https']);
const URL_PARTS = /^([a-z]+):\/\/(?:\[([\da-f:.]+)\]|([\w.-]+))(?::(\d+))?(\/.*)?$/;

export function buildListeners(settings: Settings, files: Files, report: Report): ListenerOptions[] {
  if (!settings.listeners) return DEFAULTS;
  if (settings.listeners.length === 0)
    report.error(['listeners'], 'list at least one, or remove listeners for the defaults');
  const hasAuth = settings.auth !== undefined || report.hasErrorIn(['auth']);
  const listeners: ListenerOptions[] = [];
  for (const [index, entry] of valid(settings.listeners)) {
    const listener = buildListener(entry, index, files, report);
    if (!listener) continue;
    const { host, port } = listener;
    const at = ['listeners', index, 'url'];
    if (!hasAuth && !isLoopback(host)) {
      report.error(
        at,
        'other machines could reach this listener without a login: add an auth block, or listen on 127.0.0.1',
      );
    }
    if (port !== 0 && listeners.some((other) => other.port === port && other.host === host)) {
      report.error(at, `an earlier listener has port ${port} already`);
    }
    const proxyProtocol = valid(entry.proxyProtocol).map(([, network]) => network);
    listeners.push(proxyProtocol.length > 0 ? { ...listener, proxyProtocol } : listener);
  }
  return listeners;
}

function buildListener(
  entry: Entry<Settings['listeners']>,
  index: number,
  files: Files,
  report: Report,
): ListenerOptions | undefined {
  const path = ['listeners', index];
  const at = [...path, 'url'];
  const [, name, ipv6, hostName, digits, rest = '/'] = URL_PARTS.exec(entry.url.trim().toLowerCase()) ?? [];
  if (name === undefined) return report.error(at, 'expected SCHEME://HOST:PORT, such as mqtt://127.0.0.1:1883');
  if (!Object.hasOwn(SCHEMES, name)) return void report.unknown(at, 'scheme', name, Object.keys(SCHEMES));
  const scheme = name as Scheme;
  const address = { scheme, host: (ipv6 ?? hostName) as string, port: Number(digits ?? SCHEMES[scheme].port) };
  if (address.port > 65_535) return report.error(at, 'a port is at most 65535');
  if (rest !== '/' && !scheme.startsWith('ws'))
    return report.error(at, 'a listener has no path: end the URL at its port');

  if (!SECURE.has(scheme)) {
    const given = (['cert', 'key', 'ca'] as const).find((kind) => entry[kind] !== undefined);
    if (given) report.error([...path, given], `${scheme}:// has no TLS; did you mean ${scheme}s://?`, 'key');
    return address;
  }
  if ((entry.cert === undefined || entry.key === undefined) && !report.hasErrorIn(path)) {
    report.error(
      at,
      `TLS needs a certificate and its key: write { url: ${scheme}://…, cert: server.pem, key: server.key }`,
    );
  }
  const { cert, key, ca } = files.readTls(path, entry);
  return cert && key ? { ...address, tls: { cert, key, ...(ca && { ca }) } } : address;
}
