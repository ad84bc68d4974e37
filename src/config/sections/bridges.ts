import { type BridgeOptions, unshared } from '../../bridge/bridge-options.js';
import { intersect, isFilter } from '../../topic/filter.js';
import type { Files } from '../files.js';
import type { Path, Report } from '../report.js';
import type { Entry, Settings } from '../schema.js';
import { valid } from '../values.js';
import { warnOfFalseWildcards } from './bindings.js';

const DEFAULT_KEEPALIVE_MS = 30_000;
const LEVELS = { '3.1.1': 4, '5': 5 } as const;

export function buildBridges(settings: Settings, files: Files, report: Report): BridgeOptions[] {
  const names = Object.keys(settings.bridges ?? {});
  const check = (path: Path, name: string | undefined): void => {
    if (name !== undefined && !names.includes(name)) report.unknown(path, 'bridge', name, names);
  };
  for (const [index, { from }] of valid(settings.rules)) check(['rules', index, 'from'], from);
  for (const [index, { from }] of valid(settings.tests)) check(['tests', index, 'from'], from);
  for (const [index, { to, qos }] of valid(settings.downlink)) {
    check(['downlink', index, 'to'], to);
    if (to !== undefined && qos === 2) report.warn(['downlink', index, 'qos'], 'a bridge sends this at QoS 1');
  }
  return valid(settings.bridges).map(([name, entry]) => {
    const path = ['bridges', name];
    const isUsed = entry.subscribe?.length || valid(settings.downlink).some(([, { to }]) => to === name);
    if (!/^[\w.-]{1,64}$/.test(name)) report.error(path, 'a name is 1 to 64 letters, digits, ., _ and -', 'key');
    else if (!isUsed && !report.hasErrorIn(path))
      report.warn(path, 'this bridge carries nothing: give it subscribe, or name it in the to of a downlink rule');
    const { qos = 1, maxInFlight } = entry;
    return {
      name,
      qos,
      maxInFlight,
      remote: remoteOf(path, entry, files, report),
      filters: filtersOf(path, entry, report),
    };
  });
}

function remoteOf(
  path: Path,
  entry: Entry<Settings['bridges']>,
  files: Files,
  report: Report,
): BridgeOptions['remote'] {
  const { clientId, version, keepalive = DEFAULT_KEEPALIVE_MS, alpn } = entry;
  const address = parseUrl(entry.url);
  const { url = entry.url, username = entry.username, password = entry.password } = address ?? {};
  const tlsKey = (['ca', 'cert', 'key', 'alpn'] as const).find((key) => entry[key] !== undefined);
  if (!address) {
    report.error(
      [...path, 'url'],
      'expected mqtt, mqtts, ws or wss, then ://HOST:PORT; percent-encode any login in it',
    );
  } else if (!report.hasErrorIn(path)) {
    if (password !== undefined && username === undefined)
      report.error([...path, 'username'], 'a password needs a username');
    if ((entry.cert === undefined) !== (entry.key === undefined)) report.error(path, 'cert and key go together');
    if (tlsKey && !/^(mqtts|wss):/.test(url))
      report.error([...path, tlsKey], 'the URL does not use TLS; did you mean mqtts:// or wss://?', 'key');
  }
  const tls = { ...files.readTls(path, entry), ...(alpn && { ALPNProtocols: valid(alpn).map(([, name]) => name) }) };
  return { url, username, password, clientId, level: version && LEVELS[version], keepaliveMs: keepalive, tls };
}

function parseUrl(text: string): { url: string; username?: string; password?: string } | undefined {
  try {
    const { protocol, host, username, password, pathname, search, hash } = new URL(text);
    // An @ past the host is the end of a login whose password held /, ? or #.
    if (!/^(mqtt|ws)s?:$/.test(protocol) || host === '' || (pathname + search + hash).includes('@')) return undefined;
    return {
      url: `${protocol}//${host}${pathname}${search}`,
      ...(username && { username: decodeURIComponent(username) }),
      ...(password && { password: decodeURIComponent(password) }),
    };
  } catch {
    return undefined;
  }
}

function filtersOf(path: Path, { subscribe }: Entry<Settings['bridges']>, report: Report): string[] {
  const filters: string[] = [];
  for (const [index, filter] of valid(subscribe)) {
    const at = [...path, 'subscribe', index];
    const plain = unshared(filter);
    if (!isFilter(plain) || plain.startsWith('$share/') || Buffer.byteLength(filter) > 0xffff) {
      report.error(
        at,
        'expected a filter such as factory/# or $share/GROUP/factory/#, where + and # each fill a level',
      );
      continue;
    }
    warnOfFalseWildcards(at, plain, report);
    const overlapping = filters.find((other) => intersect(unshared(other), plain) !== undefined);
    if (overlapping) report.warn(at, `this overlaps ${overlapping}: a broker may send a message once for each`);
    if (!filters.includes(filter)) filters.push(filter);
  }
  return filters;
}
