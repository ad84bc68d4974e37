import { randomUUID } from 'node:crypto';
import { connect, type Socket } from 'node:net';
import { generate, type IPublishPacket, type Packet, parser } from 'mqtt-packet';
import type { Server } from '../servers/server.js';
import type { Trial } from '../trial.js';

const TICK_MS = 10;
const RETRY_MS = 1000;
const MAX_UNACKNOWLEDGED = 20;
const MAX_STRANGERS_AT_ONCE = 50;
const STALLED_READERS = 20;
/** A subscriber that is connected and has a steady publisher gets something within this time. */
const SILENCE_MS = 60_000;
const V5 = { protocolVersion: 5 } as const;

/** What the bad clients need besides the rules of the good ones. Every limit of the gateway keeps its default. */
export const BAD_CLIENTS_CONFIG = {
  queues: { full: { maxLength: 10, overflow: 'reject', bindings: [{ exchange: 'amq.topic', key: 'full' }] } },
  rules: [
    { name: 'broken', topic: 'broken', routingKey: '${payload.missing}' },
    { name: 'full', topic: 'full' },
  ],
};

interface Script {
  readonly clientId: string;
  readonly isPersistent?: boolean;
  readonly subscribes?: string;
  /** Hears each packet after the CONNACK that accepts it, and that one too. */
  readonly onPacket: (packet: Packet, socket: Socket) => void;
}

/** Clients that are broken or forgotten in the ways that fleets really have. None of them may harm the others. */
export class BadClients {
  /** How much of each kind of trouble the gateway has taken. */
  readonly counts: Record<string, number> = {};
  readonly #trial: Trial;
  readonly #server: Server;
  readonly #sockets = new Set<Socket>();
  #isRunning = true;

  constructor(trial: Trial, server: Server) {
    this.#trial = trial;
    this.#server = server;
    trial.defer(() => this.stop());
  }

  start(): void {
    const filler = Buffer.from('{}'.padEnd(10_000));
    this.#forgetSubscription();
    this.#flood('publishes that a rule rejects', 200, { topic: 'broken', payload: filler });
    this.#flood('publishes to a full queue', 200, { topic: 'full', payload: filler });
    const properties = { userProperties: { filler: 'x'.repeat(50_000) } };
    this.#flood('publishes with 50 KB of properties', 100, { topic: 'heavy', payload: 'x', properties });
    for (let index = 0; index < STALLED_READERS; index++) this.#stopReading(`stalled-${index}`);
    this.#connectAsStrangers(400);
    this.#missOneAcknowledgement();
  }

  stop(): void {
    this.#isRunning = false;
    for (const socket of this.#sockets) socket.destroy();
  }

  #forgetSubscription(): void {
    const onPacket = ({ cmd }: Packet, socket: Socket): void => {
      if (cmd !== 'suback') return;
      this.#count('sessions on # that never return');
      socket.destroy();
    };
    this.#open({ clientId: 'laptop', isPersistent: true, subscribes: '#', onPacket });
  }

  #flood(what: string, perSecond: number, publish: Pick<IPublishPacket, 'topic' | 'payload' | 'properties'>): void {
    let online: Socket | undefined;
    let [unacknowledged, sent] = [0, 0];
    this.#keepOpen({
      clientId: `flood-${publish.topic}`,
      onPacket: ({ cmd }, socket) => {
        if (cmd === 'connack') [online, unacknowledged] = [socket, 0];
        if (cmd !== 'puback') return;
        unacknowledged--;
        this.#count(what);
      },
    });
    this.#atRate(perSecond, () => {
      if (!online?.writable || unacknowledged >= MAX_UNACKNOWLEDGED) return;
      unacknowledged++;
      send(online, { cmd: 'publish', qos: 1, dup: false, retain: false, messageId: (sent++ % 0xffff) + 1, ...publish });
    });
  }

  #stopReading(clientId: string): void {
    const onPacket = ({ cmd }: Packet, socket: Socket): void => {
      if (cmd !== 'suback') return;
      this.#count('subscribers that stop reading');
      socket.pause();
      // Only a write shows it that the gateway has closed the connection.
      const timer = setInterval(() => send(socket, { cmd: 'pingreq' }), RETRY_MS);
      socket.on('close', () => clearInterval(timer));
    };
    this.#keepOpen({ clientId, subscribes: '#', onPacket });
  }

  #connectAsStrangers(perSecond: number): void {
    let open = 0;
    const onPacket = ({ cmd }: Packet, socket: Socket): void => {
      if (cmd !== 'suback') return;
      this.#count('sessions under a fresh id');
      // A reset leaves no port waiting, of which this rate would run out.
      socket.resetAndDestroy();
    };
    this.#atRate(perSecond, () => {
      if (open >= MAX_STRANGERS_AT_ONCE) return;
      open++;
      const clientId = randomUUID();
      this.#open({ clientId, isPersistent: true, subscribes: `own/${clientId}`, onPacket }).on('close', () => open--);
    });
  }

  #missOneAcknowledgement(): void {
    let hasMissed = false;
    let heardAt = performance.now();
    this.#keepOpen({
      clientId: 'forgetful',
      subscribes: 'ticks',
      onPacket: (packet, socket) => {
        heardAt = performance.now();
        if (packet.cmd === 'connack') hasMissed = false;
        if (packet.cmd !== 'publish') return;
        this.#count('deliveries past a missed PUBACK');
        if (hasMissed) send(socket, { cmd: 'puback', messageId: packet.messageId ?? 0 });
        hasMissed = true;
      },
    });
    this.#flood('publishes to that subscriber', 500, { topic: 'ticks', payload: 'x' });
    this.#atRate(1, () => {
      if (performance.now() - heardAt < SILENCE_MS) return;
      this.#trial.fail(new Error('a subscriber that missed one PUBACK gets nothing more'));
    });
  }

  #count(what: string): void {
    this.counts[what] = (this.counts[what] ?? 0) + 1;
  }

  #atRate(perSecond: number, action: () => void): void {
    let owed = 0;
    this.#trial.every(TICK_MS, () => {
      for (owed += (perSecond * TICK_MS) / 1000; owed >= 1 && this.#isRunning; owed--) action();
    });
  }

  #keepOpen(script: Script): void {
    const reopen = (): unknown => this.#isRunning && this.#keepOpen(script);
    this.#open(script).on('close', () => setTimeout(reopen, RETRY_MS).unref());
  }

  #open({ clientId, isPersistent = false, subscribes, onPacket }: Script): Socket {
    const socket = connect(Number(new URL(this.#server.url('mqtt')).port), '127.0.0.1').setNoDelay();
    this.#sockets.add(socket);
    const packets = parser(V5).on('packet', (packet) => {
      if (packet.cmd === 'connack' && packet.reasonCode !== 0) {
        this.#count('connections that were refused');
        socket.resetAndDestroy();
        return;
      }
      if (packet.cmd === 'connack' && subscribes) {
        send(socket, { cmd: 'subscribe', messageId: 1, subscriptions: [{ topic: subscribes, qos: 1 }] });
      }
      onPacket(packet, socket);
    });
    socket.on('data', (chunk) => packets.parse(chunk));
    socket.on('error', () => {}).on('close', () => this.#sockets.delete(socket));
    const properties = { sessionExpiryInterval: isPersistent ? 0xffff_ffff : 0 };
    send(socket, { cmd: 'connect', ...V5, clientId, clean: !isPersistent, keepalive: 0, properties });
    return socket;
  }
}

function send(socket: Socket, packet: Packet): void {
  if (socket.writable) socket.write(generate(packet, V5));
}
