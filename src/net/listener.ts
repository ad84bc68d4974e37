import { once } from 'node:events';
import type { Server as HttpServer, IncomingMessage, RequestListener } from 'node:http';
import { type AddressInfo, createServer, isIPv6, type Server, type Socket } from 'node:net';
import type { Server as TlsServer } from 'node:tls';
import type { Monitor } from '../monitor/monitor.js';
import { ConnectionLimit } from './connection-limit.js';
import { Handshakes } from './handshakes.js';
import { Link } from './link.js';
import { type ListenerOptions, SCHEMES, type Scheme, type TlsOptions } from './listener-options.js';
import { addressOf, peerOf } from './peer.js';
import { matcherOf } from './proxy-protocol.js';
import { TlsTransport, tlsServerOptions } from './tls-transport.js';
import { serveHttp, serveWebSocket } from './web-transport.js';

/** A whole fleet may reconnect at once. The kernel caps this at `net.core.somaxconn`. */
const BACKLOG = 16_384;

/** TCP keepalive finds dead peers that asked for no heartbeat. */
const SOCKET_OPTIONS = { noDelay: true, keepAlive: true, keepAliveInitialDelay: 60_000 };

const CAUSES: Readonly<Record<string, string>> = {
  EADDRINUSE: 'the port is in use. Stop the program that has it, or choose another port under listeners',
  EACCES: 'permission denied. A port below 1024 needs CAP_NET_BIND_SERVICE: choose a higher one under listeners',
  EADDRNOTAVAIL: 'this machine has no such address. Use one of its own, or 0.0.0.0 for all of them',
  EAFNOSUPPORT: 'this machine has no IPv6',
  ENOTFOUND: 'the host name is unknown',
  EAI_AGAIN: 'the host name could not be looked up',
};

/** What the listeners hand their connections to. */
export interface Services {
  /** `upgrade` is the request that opened a WebSocket. */
  readonly mqtt: (link: Link, upgrade?: IncomingMessage) => void;
  readonly amqp: (link: Link) => void;
  readonly http: RequestListener;
  /** Whether `auth` is configured. Without it, web pages of other sites must be kept out. */
  hasAuth(): boolean;
}

export interface Listener {
  readonly scheme: Scheme;
  /** With the port that it really has. */
  readonly url: string;
  /** New connections meet these certificates and proxies. */
  configure(options: Pick<ListenerOptions, 'tls' | 'proxyProtocol'>): void;
  /** Stops accepting, and ends HTTP and handshakes. Open MQTT and AMQP connections are left to their protocols. */
  close(): void;
}

/** Opens all the listeners or, if one cannot be opened, none. */
export async function listen(
  all: readonly ListenerOptions[],
  services: Services,
  monitor: Monitor,
): Promise<Listener[]> {
  const limit = new ConnectionLimit(monitor);
  const listeners: Listener[] = [];
  for (const options of all) {
    try {
      // `[::]` takes IPv4 as well, unless another listener is there for that.
      const ipv6Only = all.some(({ host, port }) => port !== 0 && port === options.port && !isIPv6(host));
      listeners.push(await open(options, ipv6Only && isIPv6(options.host), { services, monitor, limit }));
    } catch (error) {
      for (const listener of listeners) listener.close();
      const { code = '', message } = error as NodeJS.ErrnoException;
      throw new Error(`cannot listen on ${urlOf(options)}: ${CAUSES[code] ?? message}`, { cause: error });
    }
  }
  return listeners;
}

async function open(
  options: ListenerOptions,
  ipv6Only: boolean,
  { services, monitor, limit }: { services: Services; monitor: Monitor; limit: ConnectionLimit },
): Promise<Listener> {
  const { scheme, host, port, tls } = options;
  const { protocol } = SCHEMES[scheme];
  const isWeb = protocol === 'http' || scheme === 'ws' || scheme === 'wss';
  const server = await createServerFor(isWeb, tls);
  const secure = tls && new TlsTransport(server as TlsServer, tls, monitor);
  const handshakes = new Handshakes(monitor);
  const context = { monitor, handshakes, hasAuth: () => services.hasAuth() };
  let isProxy = options.proxyProtocol && matcherOf(options.proxyProtocol);

  if (protocol === 'http') serveHttp(server as HttpServer, services.http, context);
  else if (isWeb) await serveWebSocket(server as HttpServer, services[protocol], context);
  else {
    server.on(tls ? 'secureConnection' : 'connection', (socket: Socket) => {
      handshakes.finish(socket);
      services[protocol](new Link(socket, peerOf(socket), monitor));
    });
  }

  // The server gets a connection only once it is admitted, and past its PROXY header.
  const serve = server.listeners('connection')[0] as (this: Server, socket: Socket) => void;
  server.off('connection', serve).on('connection', (socket) => {
    if (!limit.admit(socket, protocol === 'http')) return;
    const isProxied = isProxy?.(addressOf(socket));
    if (isWeb || tls || isProxied) handshakes.begin(socket);
    if (!isProxied) serve.call(server, socket);
    else {
      handshakes.readProxyHeader(socket, () => {
        serve.call(server, socket);
        if (!tls) socket.resume();
      });
    }
  });

  await once(server.listen({ host, port, ipv6Only, backlog: BACKLOG }), 'listening');
  const url = urlOf({ ...options, port: (server.address() as AddressInfo).port });
  // Such as running out of file descriptors. The server goes on listening.
  server.on('error', ({ message }) => monitor.log('error', 'cannot accept a connection', { url, cause: message }));
  return {
    scheme,
    url,
    configure(next) {
      if (next.tls) secure?.replace(next.tls);
      isProxy = next.proxyProtocol && matcherOf(next.proxyProtocol);
    },
    close() {
      server.close();
      handshakes.abort();
      if (isWeb) (server as HttpServer).closeAllConnections();
    },
  };
}

async function createServerFor(isWeb: boolean, tls: TlsOptions | undefined): Promise<Server> {
  if (!tls) return isWeb ? (await import('node:http')).createServer(SOCKET_OPTIONS) : createServer(SOCKET_OPTIONS);
  const options = { ...SOCKET_OPTIONS, ...tlsServerOptions(tls) };
  return isWeb ? (await import('node:https')).createServer(options) : (await import('node:tls')).createServer(options);
}

function urlOf({ scheme, host, port }: ListenerOptions): string {
  return `${scheme}://${isIPv6(host) ? `[${host}]` : host}:${port}`;
}
