import { randomUUID } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import type { Login } from '../../auth/login.js';
import type { ByteReader } from '../../message/byte-reader.js';
import type { Limits } from '../../monitor/limits.js';
import type { Link } from '../../net/link.js';
import { isSystemTopic } from '../../topic/filter.js';
import { maySend } from '../dispatcher.js';
import type { Session, SessionConnection } from '../session/session.js';
import {
  type Connect,
  type Protocol,
  type Publish,
  readConnect,
  readDisconnect,
  readOutcome,
  readProtocol,
} from '../wire/decode.js';
import { writeCodes, writeConnack, writeDisconnect, writeRefusal } from '../wire/encode.js';
import { readPacketId } from '../wire/fields.js';
import {
  Header,
  MAX_PACKET_BYTES,
  ProtocolError,
  RECEIVE_MAXIMUM,
  Reason,
  TOPIC_ALIAS_MAXIMUM,
} from '../wire/protocol.js';
import type { Context } from './context.js';
import { HookedClient } from './hooks.js';
import { Receiver } from './receiver.js';
import { Sender } from './sender.js';
import { judge, type Outcome, readRequests, subscribe, unsubscribe } from './subscribe.js';

/** What a handler needs from the connection that feeds it. */
interface PacketSource {
  readonly heardAt: number;
  opened(keepAliveSeconds: number): void;
  awaitTakeover(): Promise<boolean> | undefined;
  cancelLoginDeadline(): void;
  holdBack(): Promise<boolean>;
  close(code: number | undefined, reason: string): void;
}

const UNKNOWN_PROTOCOL: Protocol = { version: 4, isBridge: false };

/**
 * What one client's packets mean, from its CONNECT to the end of its connection. Where a method returns a promise,
 * the next packet must wait for it.
 */
export class ProtocolHandler implements SessionConnection {
  /** For the log: the client id, once there is one. */
  name: string;
  readonly #link: Link;
  readonly #context: Context;
  readonly #source: PacketSource;
  #protocol = UNKNOWN_PROTOCOL;
  #hooked: HookedClient | undefined;
  #login: Login | undefined;
  #session: Session | undefined;
  /** These two exist from the CONNACK on. */
  #receiver: Receiver | undefined;
  #sender: Sender | undefined;
  #isEnded = false;

  constructor(link: Link, context: Context, source: PacketSource) {
    this.name = link.peer.address;
    this.#link = link;
    this.#context = context;
    this.#source = source;
  }

  get isOpen(): boolean {
    return this.#receiver !== undefined;
  }

  get version(): number {
    return this.#protocol.version;
  }

  get address(): string {
    return this.#link.peer.address;
  }

  get heardAt(): number {
    return this.#source.heardAt;
  }

  get limits(): Limits {
    return (this.#login ?? this.#context.monitor).limits;
  }

  awaitTakeover(): Promise<boolean> | undefined {
    return this.#source.awaitTakeover();
  }

  close(code: number, reason: string): void {
    this.#source.close(code, reason);
  }

  /** It ends in `opened` or `close`. */
  async connect(header: number, body: ByteReader, upgrade: IncomingMessage | undefined): Promise<void> {
    this.#protocol = readProtocol(body);
    const sent = readConnect(header, body, this.#protocol);
    const request = { ...sent, clientId: sent.clientId || `causeway-${randomUUID()}` };
    this.name = sent.clientId || this.name;
    const code = await this.#logIn(request, upgrade);
    if (code !== Reason.success) this.close(code, 'refused');
    else if (!this.#isEnded) await this.#begin(request, sent.clientId === '');
  }

  publish(header: number, body: ByteReader): Promise<void> | undefined {
    const receiver = this.#receiver as Receiver;
    const packet = receiver.read(header, body);
    this.#context.counts.received++;
    if (!this.#hooked || !this.#context.hooks?.given.authorizePublish) return this.#take(receiver, packet, packet.id);
    return this.#hooked
      .authorizePublish(packet)
      .then((allowed) => (this.#isEnded ? undefined : this.#take(receiver, allowed, packet.id)));
  }

  /** A client that publishes to a crowd is held to the pace at which the crowd is served. */
  #take(receiver: Receiver, packet: Publish, id: number): Promise<void> | undefined {
    const { broadcasts } = this.#context.dispatcher.fanOut;
    const session = this.#session as Session;
    if (!receiver.take(packet, id)) return this.#takeLater(receiver, packet, id);
    if (!broadcasts.isCrowdedBy(session)) return undefined;
    return new Promise((resolve) => {
      const retry = (): void => void (broadcasts.holdsBack(session, retry) || resolve());
      retry();
    });
  }

  async #takeLater(receiver: Receiver, packet: Publish, id: number): Promise<void> {
    while (await this.#source.holdBack()) if (!this.#isEnded && receiver.take(packet, id)) return;
  }

  /** Any packet but PUBLISH and PINGREQ, after the CONNACK. */
  control(header: number, body: ByteReader): Promise<void> | undefined {
    const [protocol, session] = [this.#protocol, this.#session as Session];
    const { monitor } = this.#context;
    switch (header) {
      case Header.puback:
      case Header.pubrec:
      case Header.pubcomp:
        session.sendQueue.acknowledged(header, readPacketId(body), readOutcome(header, body, protocol));
        return;
      case Header.pubrel: {
        const id = readPacketId(body);
        readOutcome(header, body, protocol);
        this.#receiver?.release(id);
        return;
      }
      case Header.subscribe:
        return this.#subscribe(session, body);
      case Header.unsubscribe: {
        const outcome = unsubscribe(body, protocol, session, monitor);
        this.#answer(session, Header.unsuback, outcome.id, outcome);
        return this.#nextTurn();
      }
      case Header.disconnect:
        this.#disconnect(session, body);
        return;
      default:
        throw new ProtocolError(`a packet that starts with 0x${header.toString(16)} is not expected`);
    }
  }

  /** No more packets follow in this turn. A client that sends without reading must not pile up answers. */
  endOfRun(): void {
    if (!this.#sender || this.#isEnded) return;
    this.#receiver?.commit();
    const { unsentBytes } = this.#link;
    const { outputBytes } = this.limits;
    if (unsentBytes - this.#sender.backlogBytes <= outputBytes) return;
    this.#context.monitor.limitReached('outputBytes', this.name, unsentBytes, outputBytes);
    this.close(Reason.quotaExceeded, 'does not keep up');
  }

  drained(): void {
    this.#session?.sendQueue.pump();
  }

  /** The session is let go at once. The socket stays until what was taken in is acknowledged. */
  end(code: number | undefined, reason: string): void {
    const { sessions, storage, counts, monitor } = this.#context;
    const [session, receiver] = [this.#session, this.#receiver];
    this.#isEnded = true;
    this.#session = undefined;
    this.#hooked?.release();
    receiver?.commit();
    if (session) {
      // [MQTT-3.1.2-8] Only a CONNECT that was not refused leaves a will.
      if (!receiver && code !== undefined) session.record.will = undefined;
      sessions.disconnect(session, reason);
      monitor.log('debug', 'an MQTT client disconnected', { client: session.id, reason });
    }
    this.#login?.release();
    if (receiver) counts.connections--;
    const hangUp = (): void => {
      if (code !== undefined && !receiver) writeRefusal(this.#link.out, this.version, code);
      else if (code !== undefined && this.version === 5) writeDisconnect(this.#link.out, code);
      this.#link.end();
    };
    if (receiver?.uncommitted) storage.whenDurable(hangUp);
    else hangUp();
  }

  /** Resolves to a reason code. */
  async #logIn(request: Connect, upgrade: IncomingMessage | undefined): Promise<number> {
    const { auth, hooks, sessions } = this.#context;
    const { clientId, username, password, will } = request;
    if (hooks) {
      const closed = this.#revoked.bind(this, 'the application closed it');
      this.#hooked = new HookedClient(hooks, this.#link, request, upgrade, closed);
      const verdict = await this.#hooked.verdict;
      if (verdict !== Reason.success) return verdict;
      // As in aedes, a will that the hook refuses is not sent, and its client stays.
      request.will = will && (await this.#hooked.authorizePublish(will).catch(() => undefined));
    }
    const { address, certificateName } = this.#link.peer;
    const isVouched = hooks?.given.authenticate !== undefined;
    const credentials = { address, username, password, certificateName, clientId, isVouched };
    const login = await auth.login({ protocol: 'mqtt', ...credentials });
    if (!login) return username === undefined ? Reason.notAuthorized : Reason.badCredentials;
    this.#login = login;
    const mayTakeOver = !this.#isEnded && sessions.isOpenTo(clientId, login);
    const earlier = mayTakeOver && sessions.byId.get(clientId)?.connection?.awaitTakeover();
    if (!earlier) return Reason.success;
    // The client has done its part, and many do not retry after a refusal.
    this.#source.cancelLoginDeadline();
    return (await earlier) ? Reason.success : Reason.serverUnavailable;
  }

  /** Takes the session. From the last check up to there it is one synchronous run, so that a takeover is atomic. */
  async #begin(request: Connect, isIdAssigned: boolean): Promise<void> {
    const { sessions, storage, monitor } = this.#context;
    const login = this.#login as Login;
    // A Mosquitto bridge has such a will by default, and must still get in.
    if (request.will && isSystemTopic(request.will.topic)) request.will = undefined;
    let refusal = this.#refusalOf(request, login);
    const handOver = refusal === undefined && !isIdAssigned ? this.#context.group?.handOver : undefined;
    const claim = handOver?.claim(request, login);
    if (claim?.ready) {
      this.#source.cancelLoginDeadline();
      await claim.ready;
      claim.end();
      if (this.#isEnded) return;
      refusal = this.#refusalOf(request, login);
    }
    refusal ??= claim?.refusal;
    if (refusal !== undefined) return this.close(refusal, 'refused');
    const { session, isResumed, mustCommit } = sessions.connect(request.clientId, request, login, this);
    const isStandIn = claim && handOver?.admitted(session, claim);
    const isPresent = isResumed && !isStandIn;
    this.#session = session;
    this.name = session.id;
    login.watch(this.#revoked.bind(this));
    for (const { request: stored } of isResumed ? [...session.subscriptions.values()] : []) {
      const isHookDenied = this.#hooked && !(await this.#hooked.authorizeSubscribe(stored).catch(() => undefined));
      if (this.#isEnded) return;
      if (isHookDenied || judge(session, stored, monitor) >= Reason.failure) session.unsubscribe(stored.topic);
    }
    // A CONNACK promises that the session, its will and the end of any earlier session are stored. A resumed session
    // is stored already, and on a full disk its client must get in, since only its acknowledgements make room.
    if (!mustCommit) return this.#accept(request, isPresent, isIdAssigned);
    storage.whenDurable((stored) =>
      stored || isResumed ? this.#accept(request, isPresent, isIdAssigned) : this.storeFailed(),
    );
  }

  #revoked(cause: string): void {
    if (this.#isEnded) return;
    this.#context.monitor.log('info', 'an MQTT client has lost its login', { client: this.name, cause });
    this.close(Reason.notAuthorized, 'login revoked');
  }

  #refusalOf(request: Connect, login: Login): number | undefined {
    const { sessions, monitor } = this.#context;
    const { clientId: client, will } = request;
    if (!sessions.isOpenTo(client, login)) {
      monitor.log('warn', 'a client id belongs to the session of another user', { client, address: this.address });
      return Reason.notAuthorized;
    }
    if (will && !maySend(login, will)) {
      monitor.log('warn', 'a will was denied', { client, topic: will.topic });
      return Reason.notAuthorized;
    }
    if (sessions.hasRoomFor(client, request, login)) return undefined;
    return this.version === 5 ? Reason.quotaExceeded : Reason.serverUnavailable;
  }

  #accept({ properties, keepAliveSeconds }: Connect, isResumed: boolean, isIdAssigned: boolean): void {
    const [session, link, { version }] = [this.#session, this.#link, this.#protocol];
    if (!session) return;
    const { monitor, counts, systemTopics } = this.#context;
    const missed = version === 5 ? session.takeUntold() : 0;
    writeConnack(link.out, version, Reason.success, isResumed, {
      receiveMaximum: RECEIVE_MAXIMUM,
      topicAliasMaximum: TOPIC_ALIAS_MAXIMUM,
      maximumPacketSize: Math.min(this.limits.messageBytes, MAX_PACKET_BYTES),
      ...(isIdAssigned && { assignedClientIdentifier: session.id }),
      ...(missed > 0 && { userProperties: { 'causeway-missed': String(missed) } }),
    });
    this.#sender = new Sender(link, version, properties, monitor.clock, counts);
    this.#receiver = new Receiver(link, session, this.#context, this);
    counts.connections++;
    counts.connects++;
    session.sendQueue.connect(this.#sender);
    for (const { request } of session.subscriptions.values()) systemTopics.subscribed(session, request, false);
    this.#source.opened(keepAliveSeconds);
  }

  async #subscribe(session: Session, body: ByteReader): Promise<void> {
    const { monitor } = this.#context;
    const hooked = this.#hooked;
    const { id, requests } = readRequests(body, this.#protocol, session, monitor);
    const allowed = hooked ? await Promise.all(requests.map((one) => hooked.authorizeSubscribe(one))) : requests;
    if (!this.#isEnded) this.#answer(session, Header.suback, id, subscribe(allowed, session, monitor));
    await this.#nextTurn();
  }

  /** The answer waits until the change is stored. */
  #answer(session: Session, header: number, id: number, { codes, granted, replays, isChanged }: Outcome): void {
    const owed = this.#context.dispatcher.retained.count > 0 ? replays : [];
    for (const request of owed) session.retainedFeed.add(request);
    this.#receiver?.commit();
    this.#context.storage.whenDurable((stored) => {
      if (!stored && isChanged && session.mailbox) this.storeFailed();
      if (!this.#isEnded) writeCodes(this.#link.out, this.version, header, id, codes);
      if (owed.length > 0) session.retainedFeed.start(owed);
      const isOwed = new Set(replays);
      for (const request of this.#isEnded ? [] : granted)
        this.#context.systemTopics.subscribed(session, request, isOwed.has(request));
    });
  }

  /** One packet may hold thousands of filters, so each gets a turn of its own. */
  #nextTurn(): Promise<void> {
    return new Promise((resolve) => this.#context.monitor.scheduler.soon(resolve));
  }

  #disconnect({ record }: Session, body: ByteReader): void {
    const { code, properties } = readDisconnect(body, this.#protocol);
    const { sessionExpiryInterval = record.expirySeconds } = properties;
    if (record.expirySeconds === 0 && sessionExpiryInterval > 0) {
      throw new ProtocolError('a session that was to end with its connection cannot be prolonged');
    }
    record.expirySeconds = sessionExpiryInterval;
    // [MQTT-3.14.4-3]
    if (code === Reason.success) record.will = undefined;
    this.#source.close(undefined, 'disconnected');
  }

  /** Closes the connection, so that the client sends again what could not be stored. */
  storeFailed(): void {
    this.close(Reason.serverUnavailable, 'store failed');
  }
}
