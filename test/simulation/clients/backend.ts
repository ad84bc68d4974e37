import { connect } from 'amqplib';
import { Violation } from '../model.js';

const RETRY_MS = 400;

/** An amqplib connection with one confirm channel, which is opened again whenever it is lost. */
class Backend {
  socket;
  channel;
  /** Where its deliveries count. */
  destination;
  #isWanted = false;
  #isOpening = false;
  /** On an upstream, a queue or exchange exists only once a gateway has declared it. */
  #isMissing = false;

  constructor(
    readonly world,
    readonly name: string,
    readonly host,
  ) {}

  get isIdle(): boolean {
    return !this.#isWanted || this.channel !== undefined || this.#isMissing;
  }

  async prepare(_channel): Promise<void> {}

  connect(): void {
    this.#isWanted = true;
    if (!this.socket && !this.#isOpening) this.#open();
  }

  leave(): void {
    this.#isWanted = false;
    this.socket?.destroy(new Error('left'));
  }

  async #open(): Promise<void> {
    const { world, host } = this;
    const since = world.time.now;
    const retry = () =>
      world.time.after(this.#isMissing ? 4 * RETRY_MS : RETRY_MS, () => this.#isWanted && this.connect());
    this.#isOpening = true;
    const model = await connect(`amqp://127.0.0.1:${host.ports.amqp}?heartbeat=0`).catch(() => undefined);
    this.#isOpening = false;
    if (!model) return void retry();
    const socket = model.connection.stream;
    this.socket = socket;
    let isOwnChoice = false;
    model.on('error', () => {});
    model.on('close', (error) => {
      world.note(`${this.name} loses its connection`, this, this.destination);
      if (
        this.#isWanted &&
        !isOwnChoice &&
        !socket.wasCut &&
        error?.message !== 'left' &&
        !host.hadTroubleSince(since)
      ) {
        world.fail(new Violation(`dismissed: ${this.name}, which is healthy: ${error?.message}`, [this]));
      }
      if (this.channel) this.destination?.upsets.push(world.time.now);
      this.socket = this.channel = undefined;
      socket.destroy();
      retry();
    });
    try {
      if (!this.#isWanted) throw new Error('left');
      const channel = await model.createConfirmChannel();
      channel.on('error', ({ code, message }) => {
        this.#isMissing = code === 404 && host === world.upstream;
        if (!this.#isMissing) world.fail(new Violation(`dismissed: the channel of ${this.name}: ${message}`, [this]));
      });
      await this.prepare(channel);
      this.#isMissing = false;
      this.channel ??= this.socket === socket ? channel : undefined;
    } catch (error) {
      isOwnChoice = true;
      socket.destroy(error);
    }
  }
}

/** Publishes with confirms, and never sends a message twice. */
export class Publisher extends Backend {
  #unconfirmed = 0;
  /** An upstream has the exchange a moment before the gateway binds it, and until then returns what it is sent. */
  #mayBeUnbound = this.host !== this.world.gateway;

  constructor(
    world,
    name: string,
    host,
    readonly exchange: string,
  ) {
    super(world, name, host);
  }

  get isIdle(): boolean {
    return super.isIdle && this.#unconfirmed === 0;
  }

  async prepare(channel): Promise<void> {
    channel.on('return', ({ content }) => Object.assign(this.world.model.find(content), { wasRefused: true }));
    if (this.exchange) await channel.checkExchange(this.exchange);
  }

  /** Without a connection, the message is not sent. */
  publish(routingKey: string, message, properties = {}): void {
    if (!this.channel || this.socket.destroyed) return;
    const { world } = this;
    world.model.sent(message, this.name);
    world.note(`${this.name} publishes ${message} with the key ${routingKey}`, message);
    this.#unconfirmed++;
    const options = { persistent: true, mandatory: this.#mayBeUnbound, ...properties };
    this.channel.publish(this.exchange, routingKey, message.body, options, (error) => {
      this.#unconfirmed--;
      world.note(`${this.name} gets ${error ? 'no' : 'the'} confirm of ${message}`, message);
      if (error) message.wasRefused = true;
      if (message.wasRefused) return;
      this.#mayBeUnbound = false;
      world.model.acknowledged(message);
    });
  }
}

/** Consumes one queue, and settles its deliveries in order. */
export class Consumer extends Backend {
  prefetch = 50;
  /** How long each delivery takes. */
  workMs = 0;
  /** Chooses `ack`, `requeue` or `reject` for a delivery. */
  judge = (_delivery) => 'ack';
  /** Hears of each delivery as it is acknowledged. */
  onAck = (_delivery) => {};
  #held = 0;

  constructor(
    world,
    host,
    readonly queue: string,
    options: Partial<Consumer>,
  ) {
    super(world, `consumer of ${queue} on ${host.name}`, host);
    Object.assign(this, options);
  }

  async prepare(channel): Promise<void> {
    const { time } = this.world;
    let freeAt = 0;
    this.#held = 0;
    await channel.prefetch(this.prefetch);
    await channel.consume(this.queue, (delivery) => {
      if (!delivery) return this.socket?.cut();
      this.channel = channel;
      if (++this.#held > this.prefetch) this.world.fail(new Violation(`bound: ${this.name} is over its prefetch`));
      freeAt = Math.max(freeAt, time.now) + this.workMs;
      time.at(freeAt, () => this.channel === channel && !this.socket.destroyed && this.#settle(channel, delivery));
    });
  }

  #settle(channel, delivery): void {
    const verdict = this.judge(delivery);
    try {
      if (verdict === 'ack') channel.ack(delivery);
      else channel.reject(delivery, verdict === 'requeue');
    } catch {
      // The channel is closing, so the delivery will come again.
      return;
    }
    this.#held--;
    if (verdict === 'ack') this.onAck(delivery);
  }
}
