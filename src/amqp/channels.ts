import { MalformedError } from '../message/byte-reader.js';
import { Channel } from './channel.js';
import { idOf, readMethod, writeMethod } from './codec.js';
import { ConnectionError } from './errors.js';
import { type FrameReader, FrameType } from './frames.js';
import type { Session } from './session.js';

const PUBLISH = idOf('basic.publish');
const ACK = idOf('basic.ack');
const COMMIT = idOf('tx.commit');

/** The channels of one connection: hands each its frames, and decides when a frame must wait. */
export class Channels {
  /** The method being handled, for the `close` that reports an error in it. */
  methodId = 0;
  readonly #open = new Map<number, Channel>();
  /** Those that had a frame in this run of input. */
  readonly #active = new Set<Channel>();
  #latest: Channel | undefined;
  #isPublishPaused = false;
  #isBlocked = false;

  constructor(readonly session: Session) {}

  /** Some channel has yet to finish a method that it was sent. */
  get isWaiting(): boolean {
    return [...this.#open.values()].some(({ writer }) => writer.isWaiting);
  }

  get all(): Iterable<Channel> {
    return this.#open.values();
  }

  /** Returns `false` if the frame must wait. */
  handle({ type, channel: number, payload }: FrameReader): boolean {
    const channel = this.#find(number);
    if (channel?.writer.isWaiting) return false;
    if (type === FrameType.method) {
      const id = payload.u32();
      this.methodId = id;
      if (id !== ACK && this.#isOutputFull()) return false;
      if ((id === PUBLISH || (id === COMMIT && channel?.hasUncommittedPublishes)) && !this.#admit()) return false;
      const method = readMethod(id, payload, this.session.monitor.limits.nesting);
      if (channel) channel.handleMethod(method);
      else if (method.name === 'channel.open') this.#add(number);
      // Where both sides closed at once, the peer's `close-ok` comes last.
      else if (method.name !== 'channel.close-ok') throw notOpen();
    } else if (type === FrameType.header || type === FrameType.body) {
      if (!channel) throw notOpen();
      channel.handleContent(type, payload);
    } else if (type === FrameType.heartbeat) {
      throw new ConnectionError('UNEXPECTED_FRAME', `a heartbeat on channel ${number}`);
    } else {
      throw new MalformedError(`a frame has the unknown type ${type}`);
    }
    return true;
  }

  /** Does once for a run of frames what would be wasteful to do for each. */
  finishRun(): void {
    for (const channel of this.#active) channel.finishRun();
    this.#active.clear();
    this.#latest = undefined;
    this.methodId = 0;
    const { waking, link } = this.session;
    for (const deliveries of waking) {
      if (link.isCongested) break;
      waking.delete(deliveries);
      deliveries.wake();
    }
  }

  /** As with RabbitMQ, only a connection that tries to publish is told that it is blocked. */
  reportPressure(): void {
    const { link, broker } = this.session;
    const isBlocked = this.#isPublishPaused && broker.storage.pressure === 'full';
    if (isBlocked === this.#isBlocked || !this.session.understands('connection.blocked')) return;
    this.#isBlocked = isBlocked;
    if (isBlocked) writeMethod(link.out, 0, 'connection.blocked', { reason: 'low on disk' });
    else writeMethod(link.out, 0, 'connection.unblocked', {});
  }

  /** Ends all activity, and leaves the queues as they are. */
  halt(): void {
    this.session.isClosing = true;
    for (const channel of this.#open.values()) channel.halt();
    this.session.server.counts.channels -= this.#open.size;
    this.#open.clear();
  }

  release(): void {
    const { session } = this;
    const channels = [...this.#open.values()];
    this.halt();
    for (const channel of channels) channel.release();
    session.broker.topology.deleteQueuesOf(session);
  }

  #find(number: number): Channel | undefined {
    if (this.#latest?.writer.number === number) return this.#latest;
    this.#latest = this.#open.get(number);
    if (this.#latest) this.#active.add(this.#latest);
    return this.#latest;
  }

  #add(number: number): void {
    const { negotiated, server, monitor, client } = this.session;
    if (number > negotiated.channelMax) {
      monitor.limitReached('channels', client, number);
      throw new ConnectionError(
        'NOT_ALLOWED',
        `channel ${number} is over the negotiated channel_max (${negotiated.channelMax})`,
      );
    }
    const channel = new Channel(this.session, number, () => {
      if (this.#open.delete(number)) server.counts.channels--;
      this.#latest = undefined;
    });
    this.#open.set(number, channel);
    server.counts.channels++;
    channel.writer.send('channel.open-ok', {});
  }

  #admit(): boolean {
    const { monitor, link, broker, connection } = this.session;
    this.#isPublishPaused = !monitor.scheduler.admit('ingest', connection.read);
    if (!this.#isPublishPaused) return true;
    // A client that has hung up gets no later turn, so its last publishes are taken now.
    if (link.isClosed) return broker.storage.pressure !== 'full';
    this.reportPressure();
    return false;
  }

  /** A client that does not read its answers has no more requests read until it does. */
  #isOutputFull(): boolean {
    const { link, monitor, client, login } = this.session;
    if (link.unsentBytes <= login.limits.outputBytes || !link.isCongested) return false;
    if (!link.isPaused) monitor.limitReached('outputBytes', client, link.unsentBytes, login.limits.outputBytes);
    return true;
  }
}

function notOpen(): ConnectionError {
  return new ConnectionError('CHANNEL_ERROR', "expected 'channel.open'");
}
