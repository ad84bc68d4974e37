// An embedding application's hooks run in aedes, so that they get the `Client` that they were written for. aedes sees
// each CONNECT, and no other packet. Without hooks it is never loaded.

import type { IncomingMessage } from 'node:http';
import { Duplex } from 'node:stream';
import type { TLSSocket } from 'node:tls';
import type { Aedes, AedesOptions, AuthenticateError, Client, PublishPacket, Subscription } from 'aedes';
import { generate } from 'mqtt-packet';
import type { Monitor } from '../../monitor/monitor.js';
import type { Link } from '../../net/link.js';
import { isTopic } from '../../topic/filter.js';
import type { Connect, FilterRequest, Publish } from '../wire/decode.js';
import { MAX_STRING_BYTES, ProtocolError, type QoS, RETURN_CODES, Reason } from '../wire/protocol.js';

/** Hooks as aedes takes them. They apply to MQTT clients, and can only narrow what `auth` allows. */
export type AedesHooks = Pick<AedesOptions, 'authenticate' | 'authorizePublish' | 'authorizeSubscribe'>;

const CONNACK_CODE_AT = 3;

/** The aedes broker that runs the hooks. */
export class Hooks {
  /** By client id. aedes closes the earlier holder of an id, where the takeover is the sessions' to do. */
  readonly newest = new Map<string, HookedClient>();

  private constructor(
    readonly aedes: Aedes,
    readonly given: AedesHooks,
    readonly monitor: Monitor,
  ) {}

  static async start(given: AedesHooks, monitor: Monitor): Promise<Hooks> {
    const { Aedes } = await import('aedes');
    const aedes = await Aedes.createBroker({
      ...(given.authorizePublish && { authorizePublish: given.authorizePublish }),
      ...(given.authorizeSubscribe && { authorizeSubscribe: given.authorizeSubscribe }),
      maxClientsIdLength: MAX_STRING_BYTES,
      authenticate: (client, _username, _password, done) => (client.conn as HookedClient).authenticate(done),
    });
    return new Hooks(aedes, given, monitor);
  }

  close(): Promise<void> {
    return new Promise((resolve) => this.aedes.close(resolve));
  }
}

/** One client as the hooks see it: their `client.conn`, with the members of a socket that hooks read. */
export class HookedClient extends Duplex {
  /** The reason code for the CONNACK. */
  readonly verdict: Promise<number>;
  readonly remoteAddress: string;
  readonly remotePort: number;
  readonly #hooks: Hooks;
  readonly #socket: Partial<TLSSocket>;
  readonly #request: Connect;
  readonly #client: Client;
  readonly #closed: () => void;
  /** The first thing that aedes writes is its CONNACK, perhaps in pieces. */
  #written: Buffer | undefined = Buffer.alloc(0);
  #decide!: (code: number) => void;

  /** `closed` is called if the application closes the client. `upgrade` becomes `client.req`. */
  constructor(hooks: Hooks, link: Link, request: Connect, upgrade: IncomingMessage | undefined, closed: () => void) {
    super();
    this.verdict = new Promise((resolve) => {
      this.#decide = resolve;
    });
    this.remoteAddress = link.peer.address;
    this.remotePort = link.peer.port;
    this.#hooks = hooks;
    this.#socket = (upgrade?.socket ?? link.stream) as Partial<TLSSocket>;
    this.#request = request;
    this.#closed = closed;
    this.#client = hooks.aedes.handle(this, upgrade);
    this.push(generate({ cmd: 'connect', clientId: request.clientId, clean: request.isCleanStart, keepalive: 0 }));
  }

  get encrypted(): boolean | undefined {
    return this.#socket.encrypted;
  }

  get authorized(): boolean | undefined {
    return this.#socket.authorized;
  }

  getPeerCertificate(isDetailed?: boolean): object | undefined {
    return this.#socket.getPeerCertificate?.(isDetailed);
  }

  authenticate(done: (error: AuthenticateError | null, success: boolean) => void): void {
    const { aedes, given, newest } = this.#hooks;
    const { clientId, username, password } = this.#request;
    const { authenticate = (_client, _username, _password, accept) => accept(null, true) } = given;
    this.#ask<boolean>((answer) => authenticate.call(aedes, this.#client, username, password, answer)).then(
      (isAccepted) => {
        if (isAccepted && !this.destroyed) newest.set(clientId, this);
        done(null, Boolean(isAccepted));
      },
      ({ returnCode }) => done(Object.assign(new Error(), { returnCode }), false),
    );
  }

  /** Resolves to the publish as the hook has left it. As in aedes, a refusal ends the connection. */
  async authorizePublish(publish: Publish & { readonly id?: number }): Promise<Publish> {
    const { properties, id, ...fields } = publish;
    const packet = {
      cmd: 'publish',
      dup: false,
      ...fields,
      ...(id && { messageId: id }),
      properties: properties.message,
    } as PublishPacket;
    await this.#ask((answer) => this.#hooks.aedes.authorizePublish(this.#client, packet, answer)).catch(refuse);
    if (!isTopic(packet.topic)) throw new Error('authorizePublish has left an invalid topic');
    const payload = Buffer.isBuffer(packet.payload) ? packet.payload : Buffer.from(packet.payload);
    return { ...publish, topic: packet.topic, payload, retain: Boolean(packet.retain) };
  }

  /** Resolves to the subscription as the hook has left it, or to `undefined` if it is denied. */
  async authorizeSubscribe(request: FilterRequest): Promise<FilterRequest | undefined> {
    const granted = await this.#ask<Subscription>((answer) =>
      this.#hooks.aedes.authorizeSubscribe(this.#client, { ...request }, answer),
    ).catch(refuse);
    const qos = Math.min(granted?.qos ?? request.qos, request.qos) as QoS;
    return granted ? { ...request, topic: granted.topic, qos } : undefined;
  }

  /** Call it when the connection ends. */
  release(): void {
    this.#client.close();
  }

  override _write(chunk: Buffer, _encoding: string, done: () => void): void {
    this.#written &&= Buffer.concat([this.#written, chunk]);
    const code = this.#written?.[CONNACK_CODE_AT];
    if (code !== undefined) {
      this.#written = undefined;
      this.#decide(RETURN_CODES[code] ?? Reason.notAuthorized);
    }
    done();
  }

  override _read(): void {}

  override _destroy(_error: Error | null, done: () => void): void {
    const { newest } = this.#hooks;
    this.#decide(Reason.notAuthorized);
    if (newest.get(this.#request.clientId) === this) {
      newest.delete(this.#request.clientId);
      this.#closed();
    }
    done();
  }

  /** A hook that throws, or whose promise rejects, has refused. */
  #ask<T>(call: (answer: (error?: Error | null, value?: T | null) => void) => unknown): Promise<T | null | undefined> {
    return new Promise((resolve, reject) => {
      const run = async () => call((error, value) => (error ? reject(error) : resolve(value)));
      run().catch((error) => {
        this.#hooks.monitor.log('error', 'a hook threw', { client: this.#request.clientId, cause: String(error) });
        reject(new Error('it threw'));
      });
    });
  }
}

function refuse(error: Error): never {
  throw new ProtocolError(`a hook refused: ${error.message}`, Reason.notAuthorized);
}
