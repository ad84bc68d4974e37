import { generate, parser } from 'mqtt-packet';
import { Violation } from '../model.js';

const MAX_PACKET_ID = 65_535;

/** An MQTT client that keeps to the protocol: it comes back when it is cut off, and sends again what is unanswered. */
export class Device {
  version = 5;
  /** Its session outlives its connections. */
  isPersistent = false;
  keepalive = 0;
  receiveMaximum: number | undefined;
  will: object | undefined;
  login: { username: string; password: string } | undefined;
  /** A device that misbehaves says so, since the gateway must never close a healthy one's connection. */
  mayBeDismissed = false;
  /** The gateway may delete its session. */
  mayLoseSession = false;
  /** Where it reports what it receives, unless `onMessage` is replaced. */
  destination;
  host;
  socket;
  /** How many times it has sent a CONNECT. */
  connections = 0;
  isOnline = false;
  isSubscribed = false;
  #wantsOnline = false;
  #isStalled = false;
  #hasSession = false;
  #subscriptions = [];
  #onSubscribed = () => {};
  /** Publishes without a final answer, by packet id, oldest first. */
  readonly #unanswered = new Map();
  /** QoS 0 messages on this connection, which the acknowledgement of any later publish vouches for. */
  #unvouched = [];
  /** Ids of QoS 2 deliveries that are not yet released. */
  readonly #unreleased = new Set();
  #withheld = [];
  #lastId = 0;
  /** When it last gave up a connection whose CONNECT may still be on its way, and can take over from the next. */
  #abandonedAt = -Infinity;
  #cancelTimer = () => {};

  constructor(
    readonly world,
    readonly name: string,
    options: Partial<Device> = {},
  ) {
    Object.assign(this, { host: world.gateway }, options);
  }

  /** Everything that it has published is answered, and it is online if it wants to be. */
  get isIdle(): boolean {
    return !this.#wantsOnline || (this.isOnline && this.#unanswered.size === 0);
  }

  onMessage(packet, writtenAt: number): void {
    const message = this.world.model.find(packet.payload);
    this.world.note(`${this.name} gets ${message}${packet.dup ? ' again' : ''}`, message);
    // The protocol lets no QoS 2 delivery expire once it has begun.
    const how = {
      qos: packet.qos,
      isRedelivered: packet.dup,
      writtenAt: packet.dup && packet.qos === 2 ? 0 : writtenAt,
    };
    this.world.model.arrived(message, this.destination, how);
  }

  /** Call it before connecting. It subscribes again whenever its session is new. The faults wait for the first SUBACK. */
  subscribe(topic: string, qos: number): this {
    this.#subscriptions.push({ topic, qos });
    const earlier = this.#onSubscribed;
    this.world.waitFor(new Promise((resolve) => (this.#onSubscribed = () => resolve(earlier()))));
    return this;
  }

  /** While it is offline, a QoS 0 publish is not made, and any other waits. */
  publish(topic: string, message, { qos = 1, retain = false, properties = undefined } = {}): void {
    const packet = { cmd: 'publish', topic, payload: message.body, qos, retain, properties, messageId: undefined };
    const entry = { packet, message, vouchesFor: [], isReceived: false };
    message.isExactlyOnce = qos === 2 && this.isPersistent;
    if (qos > 0) {
      packet.messageId = this.#nextId();
      this.#unanswered.set(packet.messageId, entry);
    }
    if (this.isOnline) this.#transmit(entry);
  }

  connect(): void {
    this.#wantsOnline = true;
    if (this.socket) return;
    this.#cancelTimer();
    const { version, isPersistent, keepalive, receiveMaximum, will, world } = this;
    const socket = world.network.connect({ port: this.host.ports.mqtt });
    const since = world.time.now;
    const packets = parser({ protocolVersion: version });
    packets.on('packet', (packet) => this.socket === socket && this.#receive(packet));
    packets.on('error', (error) => world.fail(new Violation(`${this.name} got a bad packet: ${error.message}`)));
    socket.on('data', (chunk) => packets.parse(chunk)).on('error', () => {});
    socket.on('close', () => this.socket === socket && this.#closed(since));
    socket.on('connect', () => {
      const properties = {
        ...(isPersistent && { sessionExpiryInterval: 86_400 }),
        ...(receiveMaximum && { receiveMaximum }),
      };
      const fields = {
        protocolVersion: version,
        clientId: this.name,
        clean: !isPersistent,
        keepalive,
        will,
        properties,
        ...this.login,
      };
      this.connections++;
      if (this.socket === socket) this.#send({ cmd: 'connect', ...fields });
    });
    this.socket = socket;
  }

  /** It stays away until `connect`. With `vanish` it sends no DISCONNECT. */
  leave(how: 'disconnect' | 'vanish' = 'disconnect'): void {
    const { socket, isOnline } = this;
    if (socket) this.world.note(`${this.name} leaves (${how})`, this.destination);
    if (isOnline && how === 'disconnect') this.#send({ cmd: 'disconnect' });
    if (socket && !isOnline) this.#abandonedAt = this.world.time.now;
    this.#wantsOnline = false;
    this.#forgetConnection();
    socket?.destroy();
  }

  /** It goes on reading, but takes and acknowledges no delivery until `recover`. */
  stall(): void {
    this.world.note(`${this.name} stops acknowledging`, this.destination);
    this.#isStalled = true;
  }

  recover(): void {
    this.#isStalled = false;
    this.socket?.resume();
    for (const [packet, writtenAt] of this.#withheld.splice(0)) this.#take(packet, writtenAt);
  }

  #nextId(): number {
    this.#lastId = (this.#lastId % MAX_PACKET_ID) + 1;
    return this.#lastId;
  }

  #send(packet): void {
    if (this.socket?.writable) this.socket.write(generate(packet, { protocolVersion: this.version }));
  }

  #transmit(entry): void {
    const { packet, message } = entry;
    const dup = message.sends > 0 && this.isPersistent;
    this.world.model.sent(message, this.name);
    this.world.note(`${this.name} publishes ${message} on ${packet.topic} at QoS ${packet.qos}`, message);
    if (packet.qos === 0) this.#unvouched.push(message);
    else entry.vouchesFor = this.#unvouched.splice(0);
    this.#send({ ...packet, dup });
  }

  #receive(packet): void {
    const { cmd, messageId } = packet;
    if (cmd === 'connack') this.#connected(packet);
    else if (cmd === 'puback' || cmd === 'pubrec') this.#answered(packet);
    else if (cmd === 'pubcomp') this.#unanswered.delete(messageId);
    else if (cmd === 'disconnect') this.world.note(`${this.name} is dismissed with ${packet.reasonCode}`, this);
    else if (cmd === 'pubrel') {
      this.#unreleased.delete(messageId);
      this.#send({ cmd: 'pubcomp', messageId });
    } else if (cmd === 'suback') {
      if (packet.granted.some((code) => code > 2)) throw new Violation(`${this.name} may not subscribe`);
      this.isSubscribed = true;
      this.#onSubscribed();
    } else if (cmd === 'publish') {
      if (!this.#isStalled) this.#take(packet, this.socket.writtenAt);
      else this.#withheld.push([packet, this.socket.writtenAt]);
      if (this.#withheld.filter(([{ qos }]) => qos > 0).length > this.receiveMaximum && this.version === 5) {
        throw new Violation(`bound: ${this.name} has more deliveries open than its Receive Maximum`, [this]);
      }
    }
  }

  #connected({ reasonCode, returnCode, sessionPresent }): void {
    const code = reasonCode ?? returnCode;
    this.world.note(`${this.name} connects: code ${code}, session ${sessionPresent}`, this, this.destination);
    if (code !== 0) return;
    if (this.#hasSession && !sessionPresent && !this.mayLoseSession) {
      throw new Violation(`lost: the session of ${this.name}`, [this]);
    }
    this.#hasSession = this.isPersistent;
    this.isOnline = true;
    if (!sessionPresent) {
      this.isSubscribed = false;
      this.#unreleased.clear();
    }
    if (!this.isSubscribed && this.#subscriptions.length > 0) {
      this.#send({ cmd: 'subscribe', messageId: this.#nextId(), subscriptions: this.#subscriptions });
    }
    for (const [messageId, entry] of this.#unanswered) {
      if (!entry.isReceived) this.#transmit(entry);
      else if (sessionPresent) this.#send({ cmd: 'pubrel', messageId });
      else this.#unanswered.delete(messageId);
    }
    if (this.keepalive > 0) this.#ping();
  }

  #ping(): void {
    this.#cancelTimer = this.world.time.after(this.keepalive * 700, () => {
      this.#send({ cmd: 'pingreq' });
      this.#ping();
    });
  }

  #answered({ cmd, messageId, reasonCode = 0 }): void {
    const entry = this.#unanswered.get(messageId);
    if (!entry || reasonCode >= 0x80)
      throw new Violation(`${this.name} got a ${cmd} ${reasonCode} for ${entry?.message}`);
    this.world.note(`${this.name} gets the ${cmd} of ${entry.message}`, entry.message);
    for (const message of [...entry.vouchesFor, entry.message]) this.world.model.acknowledged(message);
    entry.isReceived = true;
    if (cmd === 'puback') this.#unanswered.delete(messageId);
    else this.#send({ cmd: 'pubrel', messageId });
  }

  #take(packet, writtenAt: number): void {
    const { qos, messageId } = packet;
    if (qos < 2 || !this.#unreleased.has(messageId)) this.onMessage(packet, writtenAt);
    if (qos === 2) this.#unreleased.add(messageId);
    if (qos > 0) this.#send({ cmd: qos === 1 ? 'puback' : 'pubrec', messageId });
  }

  #closed(since: number): void {
    const { world, socket } = this;
    world.note(`${this.name} loses its connection`, this, this.destination);
    const isTakenOver = since - this.#abandonedAt < 100;
    if (socket.peer && !socket.wasCut && !isTakenOver && !this.mayBeDismissed && !this.host.hadTroubleSince(since)) {
      throw new Violation(`dismissed: the gateway closed the connection of ${this.name}, which is healthy`, [this]);
    }
    this.#forgetConnection();
    this.#cancelTimer = world.time.after(socket.peer ? 20 : 400, () => this.connect());
  }

  #forgetConnection(): void {
    if (this.socket?.peer) this.destination?.upsets.push(this.world.time.now);
    this.#cancelTimer();
    Object.assign(this, { socket: undefined, isOnline: false, isSubscribed: this.isSubscribed && this.isPersistent });
    this.#withheld = [];
    this.#unvouched = [];
  }
}
