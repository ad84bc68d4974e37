import { randomBytes } from 'node:crypto';
import type { Authenticator, Login } from '../auth/login.js';
import type { Broker } from '../broker/broker.js';
import type { Queue } from '../broker/queue.js';
import { describe, Refusal } from '../broker/refusal.js';
import type { Message } from '../message/message.js';
import type { Monitor } from '../monitor/monitor.js';
import type { Link } from '../net/link.js';
import type { Authentication } from './authentication.js';
import { type Fields, type MethodName, writeMethod } from './codec.js';
import { ConnectionError } from './errors.js';
import { MAX_FRAME_BYTES, writeContent } from './frames.js';
import type { Capability, Negotiated } from './handshake.js';

export const REPLY_QUEUE = 'amq.rabbitmq.reply-to';

/** The channel that awaits the answers to its direct reply-to requests. */
export interface ReplyTarget {
  /** Returns whether the answer was taken. */
  reply(message: Message): boolean;
}

export interface AmqpServices {
  readonly broker: Broker;
  readonly auth: Authenticator;
}

/** What all the connections of one server share. */
export interface ServerState extends AmqpServices {
  /** The name of the one virtual host. A reload changes it for new connections. */
  vhost: string;
  /** The id of the newest consumer. */
  lastConsumerId: number;
  readonly counts: { connections: number; channels: number; received: number };
  /** By the address that their requests carry in `reply_to`. */
  readonly replies: Map<string, ReplyTarget>;
}

/** The connection, as its channels may use it. */
export interface SessionConnection {
  readonly authentication: Authentication;
  /** Goes on with the frames that had to wait, and then wakes consumers. */
  readonly read: () => void;
  fail(error: unknown): void;
}

/** What the channels of an open connection have in common: who it is, what it may do, and what it holds. */
export class Session {
  readonly broker: Broker;
  readonly monitor: Monitor;
  /** Names the peer in logs. */
  readonly client: string;
  /** Channels with consumers that may be ready again, in the order of their turns. */
  readonly waking = new Set<{ wake(): void }>();
  isClosing = false;
  /** See `hold`. */
  pendingBytes = 0;

  constructor(
    readonly link: Link,
    readonly server: ServerState,
    readonly negotiated: Negotiated,
    readonly connection: SessionConnection,
  ) {
    this.broker = server.broker;
    this.monitor = server.broker.monitor;
    this.client = `${this.login.username}@${link.peer.address}:${link.peer.port}`;
  }

  get login(): Login {
    return this.connection.authentication.login as Login;
  }

  understands(capability: Capability): boolean {
    return this.negotiated.capabilities.includes(capability);
  }

  /** @throws Refusal */
  authorize(access: 'configure' | 'write' | 'read', kind: 'queue' | 'exchange', name: string): void {
    const { login } = this;
    const resource = name === '' ? 'amq.default' : name;
    if (login.mayAccess(access, resource)) return;
    const user = login.username;
    throw new Refusal('ACCESS_REFUSED', `${access} access to ${describe(kind, resource)} refused for user '${user}'`);
  }

  /**
   * A queue that is not exclusive to another connection.
   * @throws Refusal
   */
  queue(name: string): Queue {
    const queue = this.broker.router.queue(name);
    if (queue.owner && queue.owner !== this) throw locked(queue);
    return queue;
  }

  /**
   * Accounts for publishes that are in memory but in no queue yet: unfinished bodies and open transactions.
   * Returns a refusal if they would be too many.
   */
  hold(bytes: number): Refusal | undefined {
    const total = this.pendingBytes + bytes;
    const { pendingBytes, messageBytes } = this.login.limits;
    const limit = Math.max(pendingBytes, messageBytes + MAX_FRAME_BYTES);
    if (total > limit) {
      this.monitor.limitReached('pendingBytes', this.client, total, pendingBytes);
      return new Refusal('PRECONDITION_FAILED', `unfinished and uncommitted publishes are over ${limit} bytes`);
    }
    this.pendingBytes = total;
    return undefined;
  }

  free(bytes: number): void {
    this.pendingBytes -= bytes;
  }
}

export function locked({ name }: Queue): Refusal {
  return new Refusal(
    'RESOURCE_LOCKED',
    `cannot obtain exclusive access to locked ${describe('queue', name)}: it belongs to another connection, or the ` +
      'exclusive flag differs from that of its first declaration',
  );
}

/**
 * What an answer waits for. `attempt`: the next commit, even if it fails, because the answer promises nothing new
 * or is how a client frees space. `success`: the change must be on disk.
 */
export type Durability = 'none' | 'attempt' | 'success';

/** One channel's way to its client. */
export class ChannelWriter {
  /** A method waits for the store or for its turn. The channel's further frames wait too, which keeps answers in order. */
  isWaiting = false;

  constructor(
    readonly session: Session,
    readonly number: number,
  ) {}

  send<N extends MethodName>(name: N, fields: Fields<N>): void {
    writeMethod(this.session.link.out, this.number, name, fields);
  }

  sendContent(message: Message): void {
    writeContent(this.session.link, this.number, message, this.session.negotiated.frameMax);
  }

  /** Answers `request`, unless it asked for no answer. */
  answer<N extends MethodName>(request: object, name: N, fields: Fields<N>, durability: Durability = 'none'): void {
    if ('noWait' in request && request.noWait) return;
    if (durability === 'none') {
      this.send(name, fields);
      return;
    }
    this.afterCommit((stored) => {
      if (stored || durability === 'attempt') this.send(name, fields);
      else throw new ConnectionError('RESOURCE_ERROR', 'the store cannot be written: is the disk full?');
    });
  }

  afterCommit(action: (stored: boolean) => void): void {
    const { session } = this;
    this.isWaiting = true;
    session.broker.storage.whenDurable((stored) => {
      this.isWaiting = false;
      if (session.isClosing) return;
      try {
        action(stored);
      } catch (error) {
        session.connection.fail(error);
      }
      session.connection.read();
    });
  }
}

export function randomName(prefix: string): string {
  return prefix + randomBytes(16).toString('base64url');
}
