import type { UpstreamOptions } from '../../upstream/upstream-options.js';
import type { Files } from '../files.js';
import type { Report } from '../report.js';
import type { Settings } from '../schema.js';
import { valid } from '../values.js';

const DEFAULT_HEARTBEAT_MS = 10_000;

export function buildUpstream({ upstream }: Settings, files: Files, report: Report): UpstreamOptions | undefined {
  if (!upstream) return undefined;
  const { username, password, gatewayId, group, heartbeat = DEFAULT_HEARTBEAT_MS } = upstream;
  const urls = valid(upstream.urls);
  if (upstream.urls.length === 0) report.error(['upstream', 'urls'], 'list at least one, such as amqp://rabbit:5672');
  for (const [index, url] of urls) {
    if (isAmqpUrl(url)) continue;
    const expected = 'expected amqp://HOST:PORT or amqps://HOST:PORT; percent-encode any login or vhost in it';
    report.error(['upstream', 'urls', index], expected);
  }

  const given = (['ca', 'cert', 'key'] as const).find((kind) => upstream[kind] !== undefined);
  if (!report.hasErrorIn(['upstream'])) {
    if (group !== undefined && gatewayId === undefined)
      report.error(['upstream', 'gatewayId'], 'a gateway of a group needs a gatewayId');
    if (password !== undefined && username === undefined)
      report.error(['upstream', 'username'], 'a password needs a username');
    if ((upstream.cert === undefined) !== (upstream.key === undefined))
      report.error(['upstream'], 'cert and key go together');
    if (given && !urls.some(([, url]) => /^amqps:/i.test(url))) {
      report.error(['upstream', given], 'no URL uses TLS; did you mean amqps://?', 'key');
    }
  }
  return {
    urls: urls.map(([, url]) => url),
    heartbeatMs: heartbeat,
    ...(username !== undefined && { username }),
    ...(password !== undefined && { password }),
    ...(gatewayId !== undefined && { gatewayId }),
    ...(group !== undefined && { group }),
    ...files.readTls(['upstream'], upstream),
  };
}

function isAmqpUrl(text: string): boolean {
  try {
    const { protocol, hostname, username, password, pathname, search, hash } = new URL(text);
    decodeURIComponent(`${username} ${password} ${pathname}`);
    // An @ past the host is the end of a login whose password held /, ? or #.
    return /^amqps?:$/.test(protocol) && hostname !== '' && !(pathname + search + hash).includes('@');
  } catch {
    return false;
  }
}
