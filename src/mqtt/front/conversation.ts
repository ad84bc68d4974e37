import type { Login } from '../../auth/login.js';
import type { ByteReader } from '../../message/byte-reader.js';
import type { Link } from '../../net/link.js';
import type { Applicant, ControlClient } from '../aedes/control.js';
import { maySend } from '../dispatcher.js';
import type { Session, SessionConnection } from '../session/session.js';
import type { Admission } from '../session/sessions.js';
import {
  type Connect,
  type FilterRequest,
  type Protocol,
  readConnect,
  readDisconnect,
  readOutcome,
  readProtocol,
} from '../wire/decode.js';
import { writeCodes, writeConnack, writeDisconnect, writePingResponse, writeRefusal } from '../wire/encode.js';
import { expectEnd, readPacketId } from '../wire/fields.js';
import {
  Header,
  MAX_PACKET_BYTES,
  ProtocolError,
  RECEIVE_MAXIMUM,
  Reason,
  TOPIC_ALIAS_MAXIMUM,
} from '../wire/protocol.js';
import type { Context } from './context.js';
import { type Answer, type Asker, judge, subscribe, unsubscribe } from './filters.js';
import { Receiver } from './receiver.js';
import { Sender } from './sender.js';

/** What a conversation needs from the connection that feeds it. */
interface Front {
  opened(keepAliveSeconds: number): void;
  awaitTakeover(): Promise<boolean> | undefined;
  cancelLoginDeadline(): void;
  close(code: number | undefined, reason: string): void;
}

/** All that exists only between the CONNACK and the end. */
interface Open extends Asker {
  readonly receiver: Receiver;
  readonly sender: Sender;
}

const UNKNOWN_PROTOCOL: Protocol = { version: 4, isBridge: false };

/** What one client's packets mean, from its CONNECT to the end of its connection. */
export class Conversation implements Applicant, SessionConnection {
  session: Session | undefined;
  readonly #link: Link;
  readonly #context: Context;
  readonly #front: Front;
  #protocol = UNKNOWN_PROTOCOL;
  #request: Connect | undefined;
  #client: ControlClient | undefined;
  #login: Login | undefined;
  #open: Open | undefined;
  #admission: Admission | undefined;
  #isEnded = false;

  constructor(link: Link, context: Context, front: Front) {
    this.#link = link;
    this.#context = context;
    this.#front = front;
  }

  get isOpen(): boolean {
    return this.#open !== undefined;
  }

  get version(): number {
    return this.#protocol.version;
  }

  get address(): string {
    return this.#link.peer.address;
  }

  /** For the log. */
  get name(): string {
    return this.session?.id ?? (this.#request?.clientId || this.address);
  }

  awaitTakeover(): Promise<boolean> | undefined {
    return this.#front.awaitTakeover();
  }

  close(code: number, reason: string): void {
    this.#front.close(code, reason);
  }

  connect(packet: Buffer, body: ByteReader): void {
    this.#protocol = readProtocol(body);
    this.#request = readConnect(body, this.#protocol);
    this.#client = this.#context.control.connect(packet, this);
  }

  async logIn(assignedId: string, username: string | undefined, password: Buffer | undefined): Promise<number> {
    const { auth, sessions, monitor } = this.#context;
    const request = this.#request as Connect;
    const clientId = request.clientId || assignedId;
    const { address, certificateName } = this.#link.peer;
    const login = await auth.login({ protocol: 'mqtt', address, username, password, certificateName, clientId });
    if (!login) return username === undefined ? Reason.notAuthorized : Reason.badCredentials;
    const way =
      !this.#isEnded && sessions.isOpenTo(clientId, login) && sessions.byId.get(clientId)?.connection?.awaitTakeover();
    if (way) {
      // The client has done its part, and many do not retry after a refusal.
      this.#front.cancelLoginDeadline();
      if (!(await way)) this.close(Reason.serverUnavailable, 'taken over');
    }
    if (this.#isEnded) {
      login.release();
      return Reason.serverUnavailable;
    }
    this.#login = login;
    if (!sessions.isOpenTo(clientId, login)) {
      monitor.log('warn', 'a client id belongs to the session of another user', { client: clientId, address });
      return Reason.notAuthorized;
    }
    if (request.will && !maySend(login, request.will)) {
      monitor.log('warn', 'a will was denied', { client: clientId, topic: request.will.topic });
      return Reason.notAuthorized;
    }
    if (!sessions.hasRoomFor(clientId, request, login)) {
      // aedes passes on only the codes of MQTT 3.1.1.
      if (this.version === 5) this.close(Reason.quotaExceeded, 'refused');
      return Reason.serverUnavailable;
    }
    this.#admission = sessions.connect(clientId, request, login, this);
    this.session = this.#admission.session;
    login.watch((cause) => {
      monitor.log('info', 'an MQTT client has lost its login', { client: clientId, cause });
      this.close(Reason.notAuthorized, 'login revoked');
    });
    return Reason.success;
  }

  judge(request: FilterRequest): number {
    return this.session ? judge(this.session, request, this.#context.monitor) : Reason.failure;
  }

  /** A CONNACK promises that the session, its will and the end of any earlier session are stored. */
  answered(code: number): void {
    if (code !== Reason.success) this.close(code, 'refused');
    else if (!this.#admission?.mustCommit) this.#accept();
    else this.#context.storage.whenDurable((stored) => (stored ? this.#accept() : this.#storeFailed()));
  }

  publish(header: number, body: ByteReader): void {
    this.#context.counts.received++;
    this.#open?.receiver.publish(header, body);
  }

  /** Any packet but PUBLISH, after the CONNACK. */
  control(header: number, body: ByteReader): void {
    const open = this.#open as Open;
    const { protocol, session, receiver } = open;
    // MQTT 3.1 marks a resent packet of any kind as a duplicate.
    switch (protocol.version === 3 ? header & ~0x08 : header) {
      case Header.puback:
      case Header.pubrec:
      case Header.pubcomp:
        session.sendQueue.acknowledged(header & 0xf0, readPacketId(body), readOutcome(body, protocol));
        break;
      case Header.pubrel: {
        const id = readPacketId(body);
        readOutcome(body, protocol);
        receiver.release(id);
        break;
      }
      case Header.subscribe:
        this.#answer(session, subscribe(body, open, this.#context.monitor));
        break;
      case Header.unsubscribe:
        this.#answer(session, unsubscribe(body, open, this.#context.monitor));
        break;
      case Header.pingreq:
        expectEnd(body);
        writePingResponse(this.#link.out);
        break;
      case Header.disconnect:
        this.#disconnect(session, body);
        break;
      default:
        throw new ProtocolError(`a packet that starts with 0x${header.toString(16)} is not expected`);
    }
  }

  /** No more packets follow in this turn. A client that sends without reading must not pile up answers. */
  endOfRun(): void {
    if (!this.#open || this.#isEnded) return;
    this.#open.receiver.commit();
    const { monitor } = this.#context;
    const { unsentBytes } = this.#link;
    if (unsentBytes - this.#open.sender.backlogBytes <= monitor.limits.outputBytes) return;
    monitor.limitReached('outputBytes', this.name, unsentBytes);
    this.close(Reason.quotaExceeded, 'does not keep up');
  }

  drained(): void {
    this.session?.sendQueue.pump();
  }

  /** The session is let go at once. The socket stays until what was taken in is acknowledged. */
  end(code: number | undefined, reason: string): void {
    const { sessions, storage, counts, monitor } = this.#context;
    const { session } = this;
    const receiver = this.#open?.receiver;
    this.#isEnded = true;
    this.session = undefined;
    this.#client?.close();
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

  #accept(): void {
    const { session, version } = this;
    if (!session) return;
    const { monitor, dispatcher, storage, counts } = this.#context;
    const { clientId, properties, keepAliveSeconds } = this.#request as Connect;
    const link = this.#link;
    writeConnack(link.out, version, Reason.success, this.#admission?.isResumed, {
      receiveMaximum: RECEIVE_MAXIMUM,
      topicAliasMaximum: TOPIC_ALIAS_MAXIMUM,
      maximumPacketSize: Math.min(monitor.limits.messageBytes, MAX_PACKET_BYTES),
      ...(clientId === '' && { assignedClientIdentifier: session.id }),
    });
    const sender = new Sender(link, version, properties, monitor.clock, counts);
    const receiver = new Receiver(link, version, session, dispatcher, storage, () => this.#storeFailed());
    this.#open = { protocol: this.#protocol, session, client: this.#client as ControlClient, receiver, sender };
    this.#request = undefined;
    counts.connections++;
    counts.connects++;
    session.sendQueue.connect(sender);
    this.#front.opened(keepAliveSeconds);
  }

  #answer(session: Session, { header, id, codes, replays }: Answer): void {
    const owed = this.#context.dispatcher.retained.count > 0 ? replays : [];
    for (const request of owed) session.retainedFeed.add(request);
    this.#open?.receiver.commit();
    this.#context.storage.whenDurable((stored) => {
      if (!stored && session.mailbox) this.#storeFailed();
      if (!this.#isEnded) writeCodes(this.#link.out, this.version, header, id, codes);
      if (owed.length > 0) session.retainedFeed.start(owed);
    });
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
    this.#front.close(undefined, 'disconnected');
  }

  #storeFailed(): void {
    this.close(Reason.serverUnavailable, 'store failed');
  }
}
