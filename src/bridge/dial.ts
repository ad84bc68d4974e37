import type { Socket } from 'node:net';
import type { ErrorWithReasonCode, IClientOptions, IStore, MqttClient } from 'mqtt';
import type { Level, RemoteOptions } from './bridge-options.js';

export type Library = typeof import('mqtt');

const CONNECT_TIMEOUT_MS = 10_000;
const NEVER_EXPIRES = 0xffff_ffff;

/** Many publishes share one flush of the disk, so the broker may send many before the first is acknowledged. */
const RECEIVE_MAXIMUM = 20_000;

/** CONNACK codes, of MQTT 3.1.1 and then of MQTT 5. */
const UNSUPPORTED_VERSION = [0x01, 0x84];
const LOGIN_REFUSED = [0x04, 0x05, 0x86, 0x87];

/** One attempt to connect, with a persistent session. The client does not reconnect or resubscribe by itself. */
export function dial(
  library: Library,
  { url, username, password, keepaliveMs, tls }: RemoteOptions,
  clientId: string,
  level: Level,
  incomingStore: IStore,
): MqttClient {
  const client = library.connect(url, {
    ...tls,
    ...(username !== undefined && { username }),
    ...(password !== undefined && { password }),
    ...(level === 5 && { properties: { sessionExpiryInterval: NEVER_EXPIRES, receiveMaximum: RECEIVE_MAXIMUM } }),
    wsOptions: { ...tls },
    clientId,
    protocolVersion: level,
    clean: false,
    keepalive: Math.ceil(keepaliveMs / 1000),
    connectTimeout: CONNECT_TIMEOUT_MS,
    reconnectPeriod: 0,
    resubscribe: false,
    reschedulePings: false,
    incomingStore,
    // Even switched off, the package's debug log costs a twentieth of each message.
    log() {},
  } satisfies IClientOptions);
  (client.stream as Partial<Socket>).setNoDelay?.(true);
  return client;
}

export function isUnsupportedVersion(error: Error | undefined): boolean {
  return UNSUPPORTED_VERSION.includes((error as ErrorWithReasonCode | undefined)?.code as number);
}

/** Whether the broker hung up on a CONNECT without a word, as some do that lack MQTT 5. */
export function isHangUp(error: Error | undefined): boolean {
  return !error || (error as NodeJS.ErrnoException).code === 'ECONNRESET' || error.message.startsWith('Malformed');
}

export function causeOf(error: Error | undefined): string {
  if (!error) return 'the broker closed the connection';
  const { code, message } = error as ErrorWithReasonCode;
  if (!message.startsWith('Connection refused: ')) return message || String(code);
  return `the broker refused the ${LOGIN_REFUSED.includes(code) ? 'login' : 'connection'}: ${message.slice(20)}`;
}
