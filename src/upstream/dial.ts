import type { Socket } from 'node:net';
import { unescape as decode } from 'node:querystring';
import type { ChannelModel, ConfirmChannel, SocketOptions } from 'amqplib';
import type { UpstreamOptions } from './upstream-options.js';

/** How long a connection may stay silent while it is being opened. */
const CONNECT_TIMEOUT_MS = 5000;

const CONNECTION_FORCED = 320;
const NOT_ALLOWED = 530;

/** An open connection, and what amqplib does not tell about it. */
export interface Connection {
  readonly model: ChannelModel;
  /** `undefined` where a certificate logged in. */
  readonly login: string | undefined;
  readonly frameBytes: number;
  /** For how long it may have been dead before that was noticed. */
  silentMs: number;
}

/** A channel to publish on, and its connection. */
export interface PublishChannel extends Connection {
  readonly channel: ConfirmChannel;
}

/** Aborting `signal` destroys the socket, at any stage. amqplib itself would wait for a dead peer to close it. */
export async function dial(
  address: string,
  options: UpstreamOptions,
  purpose: string,
  signal: AbortSignal,
): Promise<Connection> {
  const { connect, credentials } = await import('amqplib');
  const url = new URL(address);
  const query = url.searchParams;
  if (!query.has('heartbeat')) query.set('heartbeat', String(Math.max(Math.round(options.heartbeatMs / 1000), 1)));
  const isExternal = query.get('auth_mechanism')?.toLowerCase() === 'external';
  const login = url.username ? decode(url.username) : (options.username ?? 'guest');
  const password = url.password ? decode(url.password) : (options.password ?? 'guest');
  const { ca, cert, key, gatewayId } = options;

  const model = await connect(url.href, {
    ca,
    cert,
    key,
    signal,
    noDelay: true,
    timeout: CONNECT_TIMEOUT_MS,
    credentials: isExternal ? credentials.external() : credentials.plain(login, password),
    clientProperties: { connection_name: ['causeway', gatewayId, purpose].filter(Boolean).join(' ') },
  } as SocketOptions);
  const { stream, frameMax } = model.connection as unknown as { stream: Socket; frameMax: number };
  const connection = { model, login: isExternal ? undefined : login, frameBytes: frameMax, silentMs: 0 };
  // Its `close` event follows, with the same error.
  model.on('error', ({ message }) => {
    if (/heartbeat/i.test(message)) connection.silentMs = 3000 * Number(query.get('heartbeat'));
  });
  coalesceWrites(stream);
  return connection;
}

/** amqplib writes each message on its own, and a system call for each costs more than all the rest. */
function coalesceWrites(socket: Socket): void {
  const write = socket.write.bind(socket);
  const uncork = (): void => socket.uncork();
  socket.write = (chunk: Uint8Array | string): boolean => {
    if (socket.writableCorked === 0) {
      socket.cork();
      process.nextTick(uncork);
    }
    return write(chunk);
  };
}

/** amqplib throws for a send on a channel that is closing. Its `close` event follows, and puts things right. */
export function unlessClosing(send: () => void): void {
  try {
    send();
  } catch (error) {
    if ((error as Error).name !== 'IllegalOperationError') throw error;
  }
}

/** The URL without its login, for logs and status. */
export function publicUrl(address: string): string {
  const { protocol, host, pathname } = new URL(address);
  return `${protocol}//${host}${pathname}`;
}

/** The reply code with which RabbitMQ closed a channel or connection, or `undefined` for any other error. */
export function replyCodeOf(error: unknown): number | undefined {
  const { code } = error as { code?: unknown };
  return typeof code === 'number' ? code : undefined;
}

/** Whether RabbitMQ closed a connection over something that it was sent, rather than to shut down or to deny access. */
export function isOverContent(error: unknown): boolean {
  const code = error ? replyCodeOf(error) : undefined;
  return code !== undefined && code !== CONNECTION_FORCED && code !== NOT_ALLOWED;
}

/** RabbitMQ's own words where the error quotes them. A refusal on every address of a name has only a code. */
export function causeOf(error: unknown): string {
  const { message, code } = error as NodeJS.ErrnoException;
  return (/ with message "(.*)"$/s.exec(message)?.[1] ?? message).trim() || String(code);
}
