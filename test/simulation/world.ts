import { Consumer, Publisher } from './clients/backend.js';
import { Device } from './clients/device.js';
import { Host } from './host.js';
import { randomFor } from './machine/random.js';
import { boot } from './machine/system.js';
import { Model, Violation } from './model.js';

/** How long traffic and faults go on. */
export const STORM_MS = 8000;

/** How long anything may take once the faults have stopped. */
const PATIENCE_MS = 90_000;

/** One seed's gateway, clients and model. A feature or a fault gets it, and adds its share. */
export class World {
  readonly time;
  readonly network;
  readonly model: Model;
  readonly gateway: Host;
  /** The gateway, and any other servers. */
  readonly hosts: Host[] = [];
  /** The gateway's configuration. Change it while setting up, or later with `reload`. */
  readonly config = { exchanges: {}, queues: {}, rules: [], downlink: [], limits: {} };
  /** The second gateway that plays RabbitMQ, in seeds that have one. */
  upstream: Host | undefined;
  /** There is an upstream, and no reload adds or removes it. */
  isUpstreamSteady = false;
  /** A message that a replay has placed may yet fail again, so the replay's answer is not the last word on it. */
  mayFailAgain = false;
  readonly clients = [];
  readonly history = [];
  /** The last word of the history is heard here, so that a fault can strike at that very moment. */
  onNote: (() => void) | undefined;
  /** The seed has a part from `faults`. */
  hasFaults = false;
  /** The faults have stopped. */
  isCalm = false;
  failure: Error | undefined;
  /** A fault that others must not overlap sets this, and all of those respect it. */
  undisturbedUntil = 0;
  /** What to do at each stage. Any step may return a promise. */
  readonly steps = {
    /** The gateway runs, and the faults have not begun. */
    start: [],
    /** Its configuration has changed. */
    reload: [],
    /** The faults end: undo yours, and have your clients return and behave. */
    calm: [],
    /** Everything has drained. What a step sets in motion drains before the next. */
    drained: [],
    /** The set-aside messages are in the model, and the counters are read: throw a Violation if something is wrong. */
    check: [],
  };
  /** Takes a set-aside message that is none of the model's, and says whether it knew it. */
  readonly claimants = [];
  readonly #preparations = [];
  readonly #storm = [];
  readonly #random;

  constructor(
    readonly seed: number,
    /** The names of the features and faults of this seed. */
    readonly parts: ReadonlySet<string>,
  ) {
    Object.assign(this, boot(seed));
    this.model = new Model(this.time);
    this.#random = randomFor(`${seed} world`);
    this.gateway = this.host('gateway', this.config);
    this.network.onClose = ({ owner, peer }) => owner && peer?.owner && this.model.upsets.push(this.time.now);
  }

  /** Whether this seed has any of these features or faults. */
  has(...names: string[]): boolean {
    return names.some((name) => this.parts.has(name));
  }

  /** A line with no subject is part of every history. */
  note(text: string, ...subjects: unknown[]): void {
    this.history.push({ at: this.time.now, text, subjects });
    this.onNote?.();
  }

  fail(error: Error): void {
    this.failure ??= error;
  }

  /** The faults do not begin before this is done. */
  waitFor(preparation: Promise<unknown>): void {
    this.#preparations.push(preparation);
  }

  /** At this many milliseconds into the storm. */
  at(ms: number, action: () => unknown): void {
    this.#storm.push([ms, action]);
  }

  /** At `count` random moments of the storm, which come in bursts as often as not. */
  sometimes(random, count: number, action: () => unknown): void {
    for (let left = count, ms = 0; left > 0; left--) {
      ms = left < count && random.chance(0.6) ? ms + random.pick([0, 0, 1, 5]) : random.below(STORM_MS);
      this.at(Math.min(ms, STORM_MS), action);
    }
  }

  async until(what: string, isDone: () => unknown, everyMs = 100): Promise<void> {
    const deadline = this.time.now + PATIENCE_MS;
    while (!(await isDone())) {
      if (this.time.now > deadline) throw new Violation(`stuck: waited in vain until ${what}`);
      await this.time.sleep(everyMs);
    }
  }

  host(name: string, config): Host {
    this.hosts.push(new Host(this, name, config));
    return this.hosts.at(-1);
  }

  /** Makes a change to `config` take effect: at once, or at the next start if the gateway is down. */
  reload(what: string): void {
    this.note(`reload: ${what}`);
    this.gateway.reload();
    for (const step of this.steps.reload) step();
  }

  /** It connects at the start, and is online again once the faults stop, unless `comesBack` is false. */
  device(name: string, { comesBack = true, ...options } = {}): Device {
    if (this.clients.some((client) => client.name === name)) throw new Error(`two features have a device ${name}`);
    const random = this.#random;
    const device = new Device(this, name, {
      version: random.pick([4, 5]),
      keepalive: random.pick([0, 0, 5]),
      ...options,
    });
    this.clients.push(device);
    this.steps.start.push(() => device.connect());
    this.steps.calm.push(() => {
      device.recover();
      if (comesBack) device.connect();
    });
    return device;
  }

  publisher(exchange: string, host = this.gateway): Publisher {
    const publisher = new Publisher(this, `publisher to ${exchange}`, host, exchange);
    this.clients.push(publisher);
    this.steps.start.push(() => publisher.connect());
    return publisher;
  }

  /**
   * Consumes a queue of `config` wherever it lives: on the gateway, or on the upstream. With `isLate`, that begins only
   * when the faults stop. From then on it is quick, and acknowledges everything.
   */
  consume(queue: string, { isLate = false, ...options }): void {
    const isLocal = () => this.config.queues[queue].local || !this.config.upstream;
    const mayMove = this.upstream && !this.config.queues[queue].local;
    for (const host of mayMove ? [this.gateway, this.upstream] : [this.gateway]) {
      const consumer = new Consumer(this, host, queue, options);
      const follow = () => {
        if (isLate && !this.isCalm) return;
        if (host === this.upstream || isLocal()) consumer.connect();
        else consumer.leave();
      };
      this.clients.push(consumer);
      for (const stage of ['start', 'reload', 'calm']) this.steps[stage].push(follow);
      this.steps.calm.push(() => Object.assign(consumer, { workMs: 0, judge: () => 'ack' }));
    }
  }

  /** Declares a queue whose consumer reports to the model, and returns it as a destination. */
  queue(name: string, settings, { destination = this.model.destination(name), isDead = false, ...options } = {}) {
    this.config.queues[name] = settings;
    const onAck = ({ content, fields, properties }) => {
      const message = this.model.find(content);
      this.note(`${name} delivers ${message}${fields.redelivered ? ' again' : ''}`, message);
      this.model.arrived(message, destination, {
        messageId: properties.messageId,
        isRedelivered: fields.redelivered,
        isDead,
      });
      options.inspect?.(message, properties);
    };
    this.consume(name, { destination, onAck, ...options });
    return destination;
  }

  /** Declares an exchange and a queue whose messages count as the dead letters of `destination`. Returns their name. */
  deadLetters(destination, local: boolean, options = {}): string {
    const name = `${destination.name}.dead`;
    this.config.exchanges[name] = { type: 'fanout', local };
    this.queue(name, { local, bindings: [{ exchange: name }] }, { destination, isDead: true, ...options });
    return name;
  }

  /** The sum of one counter over every run of every host, such as `counted(({ limitHits }) => limitHits.retained)`. */
  counted(read: (counters) => number | undefined): number {
    return this.hosts
      .flatMap(({ counters }) => counters)
      .reduce((sum, one) => sum + (one ? (read(one) ?? 0) : Infinity), 0);
  }

  /** Starts everything, and resolves when the storm is over. */
  async storm(): Promise<void> {
    for (const host of this.hosts) await host.start();
    for (const step of this.steps.start) await step();
    let isPrepared = false;
    Promise.all(this.#preparations).then(() => (isPrepared = true));
    await this.until('every client has subscribed', () => isPrepared);
    this.note('the storm begins');
    for (const [ms, action] of this.#storm) this.time.after(ms, action);
    await this.time.sleep(STORM_MS + 1);
  }
}
