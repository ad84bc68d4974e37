// The mqtt package handles one packet at a time, and acknowledges a publish when `handleMessage` calls back. Waiting
// there for the disk would allow one message for each flush. So the callback gets an error at once, which makes the
// package go on without a PUBACK, and the PUBACKs are written here once their messages are stored.

import type { DoneCallback, IPublishPacket, IStore, MqttClient } from 'mqtt';
import type { Broker } from '../broker/broker.js';
import type { Table } from '../broker/table.js';

const NOT_YET = new Error('it is acknowledged once it is stored');

/** A PUBACK up to its packet id. It means success in both versions. */
const PUBACK = 0x4002_0000;

/** About what a waiting packet costs beside its bytes. */
const PACKET_OBJECT_BYTES = 512;

const RECEIPT = 'qos2/';
const LOST = 'QoS 0 publish waiting when a bridge disconnected';

/** The publishes that come in on one connection: paces them, and acknowledges each once it is stored. */
export class Receiver {
  readonly #broker: Broker;
  readonly #table: Table;
  /** Returns `false` if the publish is held back, and has to be offered again. */
  readonly #route: (packet: IPublishPacket) => boolean;
  #client: MqttClient | undefined;
  /** Read, and waiting for their turn. */
  readonly #waiting: IPublishPacket[] = [];
  #waitingBytes = 0;
  /** Lets the client read on. It is set while the client is held up. */
  #proceed: (() => void) | undefined;
  /** The packet ids that were routed in this run of packets. */
  #routed: number[] = [];
  /** Earlier runs that are not acknowledged yet, oldest first. */
  readonly #unacknowledged: number[][] = [];
  #isHeldBack = false;
  #isStopped = false;

  constructor(broker: Broker, table: Table, route: (packet: IPublishPacket) => boolean) {
    this.#broker = broker;
    this.#table = table;
    this.#route = route;
  }

  get isHoldingUp(): boolean {
    return this.#proceed !== undefined;
  }

  attach(client: MqttClient): void {
    this.#client = client;
    client.handleMessage = (packet, done) => {
      // At QoS 2 this is the call that follows PUBREL.
      if (packet.cmd !== 'publish') done();
      else this.#take(packet, packet.qos === 0 ? done : () => done(NOT_YET));
    };
  }

  /**
   * Where the package keeps QoS 2 messages between PUBLISH and PUBREL. Each is routed at once, and a receipt is stored
   * with it, so that a repeat is known after a restart too. The package waits for each step to be stored.
   */
  qos2Store(base: IStore): IStore {
    base.put = (packet, done: DoneCallback) => {
      this.#take(packet as IPublishPacket, () => this.#holdUpUntilStored(done));
      return base;
    };
    base.get = ({ messageId }, done) => {
      if (this.#isStopped) return base;
      this.#table.delete(RECEIPT + messageId);
      this.#holdUpUntilStored(() => done(undefined, { cmd: 'pubrel', messageId: messageId as number }));
      return base;
    };
    return base;
  }

  /** A new session uses the packet ids afresh. */
  forgetReceipts(): void {
    for (const { key } of [...this.#table.rows(RECEIPT)]) this.#table.delete(key);
  }

  /** Call it now and then: nothing announces that there is room for a publish that was held back. */
  retry(): void {
    if (this.#isHeldBack) this.#resume();
    this.#readAhead();
  }

  /** A lack of room may last. Reading on lets through the acknowledgements of commands, which make room. */
  #readAhead(): void {
    const { scheduler, limits } = this.#broker.monitor;
    const isFull = this.#isHeldBack || scheduler.pauseReason('ingest') === 'disk full';
    if (isFull && this.#waitingBytes < limits.outputBytes && this.#canSkipAhead) this.#release();
  }

  /** Routes no more. The broker sends again what is not acknowledged. */
  stop(): void {
    const { monitor } = this.#broker;
    const { length: lost } = this.#waiting.filter(({ qos }) => qos === 0);
    if (lost > 0) monitor.dropped(LOST, lost);
    this.#isStopped = true;
    this.#isHeldBack = false;
    monitor.scheduler.cancel(this.#resume);
    const canSkipAhead = this.#canSkipAhead;
    this.#waiting.length = 0;
    if (canSkipAhead) this.#release();
    else this.#proceed = undefined;
  }

  /** Whether the client can go on before what waits is routed. At QoS 2, that would acknowledge it. */
  get #canSkipAhead(): boolean {
    return (this.#waiting.at(-1)?.qos ?? 2) < 2;
  }

  #take(packet: IPublishPacket, proceed: () => void): void {
    const { monitor } = this.#broker;
    if (this.#isStopped) {
      if (packet.qos === 0) monitor.dropped(LOST);
      if (packet.qos < 2) proceed();
    } else if (this.#waiting.length === 0 && this.#accept(packet)) {
      proceed();
    } else {
      this.#waiting.push(packet);
      this.#waitingBytes += sizeOf(packet);
      this.#proceed = proceed;
      this.#readAhead();
    }
  }

  readonly #resume = (): void => {
    let routed = 0;
    for (const packet of this.#waiting) {
      if (!this.#accept(packet)) break;
      this.#waitingBytes -= sizeOf(packet);
      routed++;
    }
    this.#waiting.splice(0, routed);
    if (this.#waiting.length === 0) this.#release();
  };

  #release(): void {
    const proceed = this.#proceed;
    this.#proceed = undefined;
    proceed?.();
  }

  /** Returns `false` if it has to wait. */
  #accept(packet: IPublishPacket): boolean {
    const { qos, messageId = 0 } = packet;
    if (!this.#broker.monitor.scheduler.admit('ingest', this.#resume)) return false;
    const isRepeat = qos === 2 && this.#table.get(RECEIPT + messageId) !== undefined;
    this.#isHeldBack = !isRepeat && !this.#route(packet);
    if (this.#isHeldBack) return false;
    if (qos === 2) this.#table.put(RECEIPT + messageId, Buffer.of(1));
    if (qos === 1 && this.#routed.push(messageId) === 1) queueMicrotask(this.#endRun);
    return true;
  }

  readonly #endRun = (): void => {
    this.#unacknowledged.push(this.#routed);
    this.#routed = [];
    this.#broker.storage.whenSafe(this.#acknowledgeOldest);
  };

  readonly #acknowledgeOldest = (isStored: boolean): void => {
    if (!isStored) {
      if (!this.#isStopped) this.#broker.storage.whenSafe(this.#acknowledgeOldest);
      return;
    }
    const ids = this.#unacknowledged.shift() as number[];
    const packets = Buffer.allocUnsafe(ids.length * 4);
    for (const [index, id] of ids.entries()) packets.writeUInt32BE(PUBACK + id, index * 4);
    if (this.#client?.stream.writable) this.#client.stream.write(packets);
  };

  #holdUpUntilStored(proceed: () => void): void {
    this.#proceed = proceed;
    this.#broker.storage.whenDurable((isStored) => {
      if (isStored) this.#release();
      else if (!this.#isStopped) this.#holdUpUntilStored(proceed);
    });
  }
}

function sizeOf({ length = 0 }: IPublishPacket): number {
  return length + PACKET_OBJECT_BYTES;
}
