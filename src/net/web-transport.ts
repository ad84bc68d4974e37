import type { IncomingMessage, RequestListener, Server, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import type { Monitor } from '../monitor/monitor.js';
import type { Handshakes } from './handshakes.js';
import { Link } from './link.js';
import { isLoopback } from './listener-options.js';
import { addressOf, peerOf } from './peer.js';
import { maxWebSocketBytes, WebSocketStream } from './websocket-stream.js';

/** [MQTT-6.0.0-4] MQTT 3.1 clients offer the second. */
const SUBPROTOCOLS = ['mqtt', 'mqttv3.1'];

const FOREIGN_HOST = 'Without auth, this listener answers only to localhost and loopback addresses.';
const FOREIGN_PAGE = 'This listener does not answer web pages of other origins.';

export interface WebContext {
  readonly monitor: Monitor;
  readonly handshakes: Handshakes;
  hasAuth(): boolean;
}

export function serveHttp(server: Server, handle: RequestListener, context: WebContext): void {
  server.on('request', (request, response) => {
    context.handshakes.finish(request.socket);
    const refusal = refusalOf(request, context);
    if (refusal) answer(response, 403, refusal);
    else handle(request, response);
  });
}

export async function serveWebSocket(
  server: Server,
  accept: (link: Link, upgrade: IncomingMessage) => void,
  context: WebContext,
): Promise<void> {
  const { monitor, handshakes, hasAuth } = context;
  const { WebSocketServer } = await import('ws');
  const upgrader = new WebSocketServer({
    noServer: true,
    clientTracking: false,
    handleProtocols: (offered) => SUBPROTOCOLS.find((name) => offered.has(name)) ?? false,
    verifyClient({ req: request }, decide) {
      // With auth, a page of any origin may try: it has to log in over MQTT.
      const refusal = hasAuth() ? undefined : refusalOf(request, context);
      decide(!refusal, 403, refusal, { 'Content-Type': 'text/plain' });
    },
  });
  server.on('request', (request, response) => {
    const refusal = hasAuth() ? undefined : refusalOf(request, context);
    if (refusal) answer(response, 403, refusal);
    else answer(response.setHeader('Upgrade', 'websocket'), 426, 'This listener speaks MQTT over WebSocket.');
  });
  server.on('upgrade', (request, socket: Socket, head) => {
    upgrader.options.maxPayload = maxWebSocketBytes(monitor.limits);
    upgrader.handleUpgrade(request, socket, head, (webSocket) => {
      handshakes.finish(socket);
      // A browser presents its certificate whichever page asks, so a foreign page does not get to use it.
      const peer = isFromForeignPage(request) ? { ...peerOf(socket), certificateName: undefined } : peerOf(socket);
      accept(new Link(new WebSocketStream(webSocket, socket, monitor), peer, monitor), request);
    });
  });
}

/** Logs and returns why a request must not be served, if it must not. */
function refusalOf(request: IncomingMessage, { monitor, hasAuth }: WebContext): string | undefined {
  const isRebound = !hasAuth() && hasForeignHost(request);
  if (!isRebound && !isFromForeignPage(request)) return undefined;
  const { host, origin } = request.headers;
  monitor.log('warn', 'request from another site refused', { address: addressOf(request.socket), host, origin });
  return isRebound ? FOREIGN_HOST : FOREIGN_PAGE;
}

function answer(response: ServerResponse, status: number, text: string): void {
  response.writeHead(status, { 'Content-Type': 'text/plain', Connection: 'close' }).end(`${text}\n`);
}

// A browser lets any page send requests to any address, loopback included, and adds the logins that it remembers.
// These checks read headers that a page cannot set.

/** A foreign name that reaches a loopback listener has been rebound in DNS, and its pages count as same-origin. */
function hasForeignHost({ headers: { host } }: IncomingMessage): boolean {
  return host !== undefined && !isLoopback(host) && !isLoopback(host.replace(/:\d+$/, ''));
}

/** Whether a page that this listener did not serve made the request. */
function isFromForeignPage({ method, headers }: IncomingMessage): boolean {
  const site = headers['sec-fetch-site'];
  // This holds behind a proxy that rewrites Host, too.
  if (site === 'same-origin') return false;
  // The scheme is left out: Paho for Python says https:// on ws:// as well, and a proxy may have ended TLS.
  if (headers.origin !== undefined) return authorityOf(headers.origin) !== authorityOf(headers.host ?? '');
  // Images, scripts and frames come without Origin. A followed link shows its answer only to the user.
  const isFollowedLink = method === 'GET' && headers['sec-fetch-dest'] === 'document';
  return site !== undefined && site !== 'none' && !isFollowedLink;
}

function authorityOf(text: string): string {
  return text.toLowerCase().replace(/^(http|ws)s?:\/\/|(:80|:443)?\/?$/g, '');
}
