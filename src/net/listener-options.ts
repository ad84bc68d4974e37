/** Each URL scheme: the protocol that it carries, and the port that it means by default. */
export const SCHEMES = {
  mqtt: { protocol: 'mqtt', port: 1883 },
  mqtts: { protocol: 'mqtt', port: 8883 },
  ws: { protocol: 'mqtt', port: 8083 },
  wss: { protocol: 'mqtt', port: 8084 },
  amqp: { protocol: 'amqp', port: 5672 },
  amqps: { protocol: 'amqp', port: 5671 },
  http: { protocol: 'http', port: 9672 },
  https: { protocol: 'http', port: 9671 },
} as const;

export type Scheme = keyof typeof SCHEMES;

/** The contents of PEM files. With `ca`, clients are asked for a certificate. */
export interface TlsOptions {
  readonly cert: Buffer;
  readonly key: Buffer;
  readonly ca?: Buffer;
}

export interface ListenerOptions {
  readonly scheme: Scheme;
  /** A name or an address; IPv6 without brackets. */
  readonly host: string;
  /** 0 picks a free port. */
  readonly port: number;
  /** Set for exactly `mqtts`, `wss`, `amqps` and `https`. */
  readonly tls?: TlsOptions;
  /** The addresses and networks of the load balancers whose connections start with a PROXY header. */
  readonly proxyProtocol?: readonly string[];
}

export function isLoopback(host: string): boolean {
  return /^(localhost|127(\.\d{1,3}){3}|::1|\[::1\])$/i.test(host);
}
