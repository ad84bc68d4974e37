import type { Credentials } from '../auth/login.js';
import { type FieldValue, isTable } from '../message/field-value.js';
import type { Monitor } from '../monitor/monitor.js';
import type { Link } from '../net/link.js';
import { mechanismsFor, readCredentials } from './authentication.js';
import { type Method, type MethodName, writeMethod } from './codec.js';
import { ConnectionError } from './errors.js';
import { MAX_FRAME_BYTES, MIN_FRAME_BYTES } from './frames.js';

const HEARTBEAT_SECONDS = 60;
const MAX_CHANNEL = 0xffff;
const MAX_NAME_LENGTH = 255;

const CAPABILITIES = [
  'publisher_confirms',
  'exchange_exchange_bindings',
  'basic.nack',
  'consumer_cancel_notify',
  'connection.blocked',
  'consumer_priorities',
  'authentication_failure_close',
  'per_consumer_qos',
  'direct_reply_to',
] as const;
export type Capability = (typeof CAPABILITIES)[number];

const SERVER_PROPERTIES = new Map<string, FieldValue>([
  ['capabilities', new Map(CAPABILITIES.map((name) => [name, true]))],
  ['product', 'Causeway'],
  ['platform', 'Node.js'],
  // Clients choose features by this number, so it is that of the RabbitMQ whose behaviour Causeway follows.
  ['version', '4.0.5'],
]);

/** What the two sides agreed on. */
export interface Negotiated {
  /** What the client says that it understands. */
  readonly capabilities: readonly Capability[];
  /** The `connection_name` that the client gave itself. */
  readonly connectionName: string | undefined;
  /**
   * A `basic.qos` changes the prefetch of running consumers too. Celery raises its prefetch for each task that has a
   * countdown. Its library, kombu, asks for a channel-wide prefetch only from a server that calls itself RabbitMQ 3.
   */
  readonly hasLivePrefetch: boolean;
  readonly vhost: string;
  readonly channelMax: number;
  readonly frameMax: number;
  readonly heartbeat: number;
}

type LogIn = (credentials: Credentials, succeeded: () => void) => void;

/** From `connection.start` to `connection.open-ok`. */
export class Handshake {
  readonly #link: Link;
  readonly #logIn: LogIn;
  readonly #monitor: Monitor;
  readonly #channelMax: number;
  #expected: MethodName = 'connection.start-ok';
  #negotiated: Partial<Negotiated>;

  constructor(link: Link, monitor: Monitor, vhost: string, logIn: LogIn) {
    this.#negotiated = { vhost };
    this.#link = link;
    this.#logIn = logIn;
    this.#monitor = monitor;
    this.#channelMax = Math.min(monitor.limits.channels, MAX_CHANNEL);
    writeMethod(link.out, 0, 'connection.start', {
      major: 0,
      minor: 9,
      properties: SERVER_PROPERTIES,
      mechanisms: Buffer.from(mechanismsFor(link.peer).join(' ')),
      locales: Buffer.from('en_US'),
    });
  }

  /** Returns the terms after the last step. */
  handle(method: Method): Negotiated | undefined {
    if (method.name !== this.#expected) {
      throw new ConnectionError('COMMAND_INVALID', `expected '${this.#expected}', but got '${method.name}'`);
    }
    if (method.name === 'connection.start-ok') {
      const claimed = method.properties.get('capabilities');
      const name = method.properties.get('connection_name');
      this.#negotiated = {
        ...this.#negotiated,
        capabilities: CAPABILITIES.filter((capability) => isTable(claimed) && claimed.get(capability) === true),
        connectionName: typeof name === 'string' ? name.slice(0, MAX_NAME_LENGTH) : undefined,
        hasLivePrefetch: method.properties.get('product') === 'py-amqp',
      };
      this.#logIn(readCredentials(method.mechanism, method.response, this.#link.peer), () => this.#offer());
    }
    if (method.name === 'connection.tune-ok') this.#tune(method);
    if (method.name !== 'connection.open') return undefined;
    const { vhost } = this.#negotiated;
    if (method.virtualHost !== vhost) {
      throw new ConnectionError(
        'NOT_ALLOWED',
        `vhost ${method.virtualHost} not found: the only one is ${vhost}, which the setting vhost names`,
      );
    }
    writeMethod(this.#link.out, 0, 'connection.open-ok', {});
    return this.#negotiated as Negotiated;
  }

  #offer(): void {
    this.#expected = 'connection.tune-ok';
    const offer = { channelMax: this.#channelMax, frameMax: MAX_FRAME_BYTES, heartbeat: HEARTBEAT_SECONDS };
    writeMethod(this.#link.out, 0, 'connection.tune', offer);
  }

  /** A maximum of 0 means that the client sets none of its own. */
  #tune(asked: Method<'connection.tune-ok'>): void {
    const frameMax = asked.frameMax || MAX_FRAME_BYTES;
    const channelMax = asked.channelMax || this.#channelMax;
    if (frameMax < MIN_FRAME_BYTES || frameMax > MAX_FRAME_BYTES) {
      const range = `${MIN_FRAME_BYTES} to ${MAX_FRAME_BYTES}`;
      throw new ConnectionError('NOT_ALLOWED', `negotiated frame_max = ${frameMax} is not from ${range}`);
    }
    if (channelMax > this.#channelMax) {
      this.#monitor.limitReached('channels', this.#link.peer.address, channelMax);
      throw new ConnectionError('NOT_ALLOWED', `negotiated channel_max = ${channelMax} is over ${this.#channelMax}`);
    }
    this.#negotiated = { ...this.#negotiated, frameMax, channelMax, heartbeat: asked.heartbeat };
    this.#expected = 'connection.open';
  }
}
