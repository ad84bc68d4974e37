import type { Socket } from 'node:net';
import type { TLSSocket } from 'node:tls';

export interface Endpoint {
  readonly address: string;
  readonly port: number;
}

/** Who is at the other end. */
export interface Peer extends Endpoint {
  /** The common name of a client certificate that the listener's CA signed. */
  readonly certificateName: string | undefined;
}

/** The clients that proxies have named, by `keyOf` the proxy's connection. */
const proxied = new Map<string, Endpoint>();

/** Names a TCP connection. A TLS socket has the same key as the socket under it. */
export function keyOf({ remoteAddress, remotePort, localAddress, localPort }: Socket): string {
  return `${remoteAddress} ${remotePort} ${localAddress} ${localPort}`;
}

/** From now on, this connection counts as coming from `client`. */
export function setProxied(socket: Socket, client: Endpoint): void {
  const key = keyOf(socket);
  proxied.set(key, client);
  socket.on('close', () => proxied.get(key) === client && proxied.delete(key));
}

/** Who is at the other end of a TCP or TLS socket, such as that of an HTTP request. */
export function peerOf(socket: Socket): Peer {
  const secure = socket as Partial<TLSSocket>;
  // A subject with several common names gives an array, and names no one.
  const name: unknown = secure.authorized ? secure.getPeerCertificate?.()?.subject?.CN : undefined;
  const client = proxied.size > 0 ? proxied.get(keyOf(socket)) : undefined;
  const address = client?.address ?? socket.remoteAddress ?? '';
  return {
    // An IPv4 client has the same address on an IPv6 listener.
    address: address.replace(/^::ffff:(?=\d+\.)/, ''),
    port: client?.port ?? socket.remotePort ?? 0,
    certificateName: typeof name === 'string' ? name : undefined,
  };
}

export function addressOf(socket: Socket): string {
  return peerOf(socket).address;
}
