import type { IConnackPacket, IPublishPacket, MqttClient } from 'mqtt';
import type { Broker } from '../broker/broker.js';
import type { Delivery } from '../broker/delivery.js';
import type { Destination } from '../broker/set-aside-record.js';
import type { Table } from '../broker/table.js';
import type { Device, DevicePublish } from '../message/device-publish.js';
import type { Cancel } from '../monitor/clock.js';
import type { DownlinkRule } from '../rules/downlink-rule.js';
import { type BridgeOptions, type Level, unshared, VERSIONS } from './bridge-options.js';
import { dial, type Library } from './dial.js';
import type { Echoes } from './echoes.js';
import { toDevicePublish, toOutgoing } from './packets.js';
import { Receiver } from './receiver.js';
import type { BridgeReport } from './report.js';
import type { Sender } from './sender.js';
import type { Subscriptions } from './subscriptions.js';

/** An MQTT 3.1.1 broker does not say how many publishes it takes at once. Cloud brokers allow about a hundred. */
const DEFAULT_WINDOW: Readonly<Record<Level, number>> = { 4: 100, 5: 1000 };

/** Holds the shared filter that a command would come back on, to this gateway or to another of its group. */
const ECHO_PROPERTY = 'causeway-echo';

/** The same in both versions. */
const DISCONNECT = Buffer.of(0xe0, 0);

const TICK_MS = 250;
const ECHOES_FORGOTTEN_PER_TICK = 10_000;
const RESUBSCRIBE_MS = 30_000;
/** A resumed session that has sent nothing for this long may be an empty one. */
const SILENT_SESSION_MS = 1000;
const SHOW_LOST_SESSION_MS = 3_600_000;
/** How long a clean end waits for the broker, at each of its steps. */
const END_STEP_MS = 1000;

/** What outlasts a bridge's connections. */
export interface BridgeState {
  readonly broker: Broker;
  readonly uplink: {
    accept(publish: DevicePublish, isWanted: boolean, canWait: boolean): string;
    setAside(publish: DevicePublish, to: Destination, reason: string): void;
  };
  readonly table: Table;
  readonly report: BridgeReport;
  readonly subscriptions: Subscriptions;
  readonly echoes: Echoes;
  readonly sender: Sender;
  readonly device: Device;
  /** Commands can be sent now. */
  wake(): void;
}

/** One connection to a remote broker, from the attempt to its end. */
export class Connection {
  /** Resolves when it is over, with the cause if there is one. */
  readonly ended: Promise<Error | undefined>;
  /** When the broker accepted it. */
  openedAt: number | undefined;
  /** It only finds out whether the broker takes this version, and then ends. */
  isTrial = false;
  readonly #state: BridgeState;
  readonly #client: MqttClient;
  readonly #receiver: Receiver;
  #options: BridgeOptions;
  #remote: NonNullable<IConnackPacket['properties']> = {};
  #isOpen = false;
  #isEnding = false;
  #error: Error | undefined;
  #subscribeAt = Infinity;
  #pingAt = 0;
  #cancelTick: Cancel | undefined;

  constructor(
    library: Library,
    state: BridgeState,
    options: BridgeOptions,
    clientId: string,
    readonly level: Level,
  ) {
    this.#state = state;
    this.#options = options;
    this.#receiver = new Receiver(state.broker, state.table, (packet) => this.#route(packet));
    const client = dial(library, options.remote, clientId, level, this.#receiver.qos2Store(new library.Store()));
    this.#client = client;
    this.#receiver.attach(client);
    // A resumed session's messages may come before the `connect` event.
    client.once('packetreceive', (packet) => {
      if (packet.cmd === 'connack' && !packet.reasonCode && !packet.returnCode) this.#accepted(packet, clientId);
    });
    client.on('connect', () => this.#opened());
    client.on('error', (error) => this.#fail(error));
    client.stream.on('error', (error) => this.#fail(error));
    client.on('disconnect', ({ reasonCode = 0 }) => {
      const reason = (library.ReasonCodes as Record<number, string>)[reasonCode];
      this.#fail(new Error(`the broker disconnected: ${reasonCode === 0 ? 'it gave no reason' : reason}`));
    });
    this.ended = new Promise<void>((resolve) => client.once('close', () => resolve(this.#closed()))).then(
      () => this.#error,
    );
  }

  get takesCommands(): boolean {
    return this.#isOpen && !this.#isEnding;
  }

  /** For options that need no new connection. Resolves once the broker has answered for each filter. */
  async update(options: BridgeOptions): Promise<void> {
    const { subscriptions, sender, broker } = this.#state;
    this.#options = options;
    if (!this.takesCommands) return;
    sender.window = Math.min(
      options.maxInFlight ?? DEFAULT_WINDOW[this.level],
      this.#remote.receiveMaximum ?? Infinity,
    );
    this.#subscribeAt = Infinity;
    if (await subscriptions.update(this.#client, this.level, options)) return;
    this.#subscribeAt = broker.monitor.clock.now() + RESUBSCRIBE_MS;
  }

  send(delivery: Delivery, rule: DownlinkRule): void {
    const { broker, sender, subscriptions, echoes } = this.#state;
    // Never QoS 2: a packet id that a lost connection had left open would make the broker drop a new command.
    const outgoing = toOutgoing(delivery, rule, this.#remote.maximumQoS === 0 ? 0 : 1, broker.monitor.clock.now());
    if ('problem' in outgoing) {
      delivery.reject('rejected', outgoing.problem);
      return;
    }
    const filters = subscriptions.matching(outgoing.topic);
    const shared = filters.find((filter) => unshared(filter) !== filter);
    const expectsEcho = this.level === 4 && filters.length > 0;
    const { properties } = outgoing.options;
    if (expectsEcho) echoes.expect(outgoing.topic, outgoing.payload);
    else if (shared && properties)
      properties.userProperties = { ...properties.userProperties, [ECHO_PROPERTY]: shared };
    sender.send(delivery, outgoing, expectsEcho);
  }

  /** Lets what is under way be acknowledged first, in both directions, so that nothing is repeated. */
  async end(isForGood: boolean): Promise<void> {
    const { broker, sender } = this.#state;
    const { clock } = broker.monitor;
    const briefly = (step: Promise<unknown>) => Promise.race([step, this.ended, clock.sleep(END_STEP_MS)]);
    if (this.takesCommands) {
      if (isForGood) await briefly(this.update({ ...this.#options, filters: [] }));
      this.#isEnding = true;
      this.#receiver.stop();
      await briefly(Promise.all([sender.whenIdle(), new Promise((resolve) => broker.storage.whenDurable(resolve))]));
      if (this.#client.stream.writable) this.#client.stream.end(DISCONNECT);
      await briefly(this.ended);
    }
    this.#isEnding = true;
    this.#client.stream.destroy();
    await this.ended;
  }

  #accepted({ sessionPresent, properties = {} }: IConnackPacket, clientId: string): void {
    const { broker, subscriptions, echoes, report } = this.#state;
    this.openedAt = broker.monitor.clock.now();
    this.#remote = properties;
    echoes.connected();
    report.resolve('connection');
    if (this.isTrial) this.#client.stream.destroy();
    else report.log('info', 'a bridge has connected', { clientId, version: VERSIONS[this.level], sessionPresent });
    if (!sessionPresent) this.#receiver.forgetReceipts();
    if (!subscriptions.connected(this.#options.remote.url, clientId, this.level, sessionPresent)) return;
    report.counts.sessionsLost++;
    const time = new Date(broker.monitor.clock.wall()).toISOString();
    const problem = `the broker had lost the session at ${time}: what was published while the bridge was away is missing`;
    report.raise('session', problem, SHOW_LOST_SESSION_MS);
  }

  #opened(): void {
    if (this.#client.stream.destroyed) return;
    this.#isOpen = true;
    this.#state.sender.connected(this.#client);
    // Subscriptions go first, so that a command is known to be one that will come back.
    void this.update(this.#options);
    this.#state.wake();
    this.#tick();
  }

  #tick(): void {
    const { broker, subscriptions, echoes } = this.#state;
    const { clock } = broker.monitor;
    const now = clock.now();
    this.#cancelTick = clock.after(TICK_MS, () => this.#tick());
    const mayBeEmpty = subscriptions.isInDoubt && now - (this.openedAt ?? now) >= SILENT_SESSION_MS;
    if (mayBeEmpty) subscriptions.forgetGrants();
    if (mayBeEmpty || now >= this.#subscribeAt) void this.update(this.#options);
    echoes.forget(ECHOES_FORGOTTEN_PER_TICK);
    this.#receiver.retry();
    if (!this.#receiver.isHoldingUp || this.#isEnding || now < this.#pingAt) return;
    // The client reads no PINGRESP meanwhile, and must not take that for a dead link.
    this.#client.reschedulePing(true);
    this.#client.sendPing();
    this.#pingAt = now + this.#client.keepalive * 250;
  }

  #route(packet: IPublishPacket): boolean {
    const { broker, uplink, report, subscriptions, echoes, device } = this.#state;
    const { topic, retain, length = 0 } = packet;
    const publish = toDevicePublish(device, packet);
    const marked = publish.properties?.userProperties?.[ECHO_PROPERTY];
    subscriptions.isInDoubt = false;
    if (this.#options.filters.includes(marked as string) || echoes.take(packet)) {
      report.counts.echoes++;
    } else if (length > broker.monitor.limits.messageBytes) {
      broker.monitor.limitReached('messageBytes', `bridge ${report.name}`, length);
      uplink.setAside(publish, { kind: 'rules' }, 'it is larger than limits.messageBytes');
    } else if (!(retain && this.level === 4 && subscriptions.hasHadRetained(topic))) {
      if (uplink.accept(publish, false, publish.qos > 0) === 'held back') return false;
      report.counts.received++;
    }
    return true;
  }

  #fail(error: Error): void {
    this.#error ??= error;
    this.#client.stream.destroy();
  }

  #closed(): void {
    this.#isOpen = false;
    this.#cancelTick?.();
    this.#receiver.stop();
    if (this.openedAt === undefined) this.#state.subscriptions.unanswered(this.level);
    this.#state.sender.disconnected(!this.#isEnding);
  }
}
