import type { Broker } from '../../broker/broker.js';
import type { Consumer } from '../../broker/consumers.js';
import { type Delivery, requeue } from '../../broker/delivery.js';
import type { Queue } from '../../broker/queue.js';
import { Refusal } from '../../broker/refusal.js';
import type { Cancel } from '../../monitor/clock.js';
import type { Dispatcher } from '../dispatcher.js';
import type { Publication } from '../publication.js';
import { Command, LOSSES } from './command.js';
import { SlowDeviceThrottle } from './throttle.js';

/** A command counts once, once more for each recipient, and once for each `BYTES_PER_WORK` of it. */
const WORK_PER_TURN = 2000;
const BYTES_PER_WORK = 4096;

/**
 * So many commands may await devices' acknowledgements, which paces the queue to the devices. When that has held
 * the queue up for a moment, those commands stop counting: a silent device cannot keep the window shut.
 */
const WINDOW = 8192;
const PATIENCE_MS = 100;

/** How often to look for a source queue that a client has deleted or holds exclusively. */
const RETRY_MS = 1000;

/** A queue whose messages go to devices. */
export interface Source {
  readonly queue: string;
  /** Other gateways get its commands too. */
  readonly isShared: boolean;
  translate(delivery: Delivery): Publication | { readonly problem: string };
  sent?(): void;
}

/** Consumes one source, and settles each message by what became of it. */
export class Downlink implements Consumer {
  readonly #broker: Broker;
  readonly #dispatcher: Dispatcher;
  readonly #source: Source;
  readonly #window = new Set<Command>();
  readonly #throttle = new SlowDeviceThrottle(() => this.#resume());
  #queue: Queue | undefined;
  #work = 0;
  #patience: NodeJS.Timeout | undefined;
  #cancelRetry: Cancel | undefined;

  constructor(broker: Broker, dispatcher: Dispatcher, source: Source) {
    this.#broker = broker;
    this.#dispatcher = dispatcher;
    this.#source = source;
    this.#attach();
  }

  ready(): boolean {
    if (this.#throttle.isOn) return false;
    if (this.#window.size < WINDOW) return this.#work < WORK_PER_TURN;
    this.#patience ??= setTimeout(() => {
      this.#window.clear();
      this.#reopen();
    }, PATIENCE_MS).unref();
    return false;
  }

  deliver(delivery: Delivery): void {
    if (this.#work === 0) setImmediate(this.#endTurn);
    this.#work += 1 + delivery.message.size / BYTES_PER_WORK;
    const publication = this.#source.translate(delivery);
    if ('problem' in publication) {
      delivery.reject('rejected', publication.problem);
      return;
    }
    const command = new Command(delivery, this.#settle);
    this.#window.add(command);
    const recipients = this.#dispatcher.fromQueue(publication, command);
    this.#work += recipients.length;
    for (const { session } of recipients) this.#throttle.note(session.sendQueue, publication.payload.length);
  }

  cancelled(): void {
    this.#queue = undefined;
    const { monitor } = this.#broker;
    this.#cancelRetry = monitor.clock.at(monitor.clock.now() + RETRY_MS, () => this.#attach());
  }

  /** Takes no more. Commands that are under way are still settled. */
  stop(): void {
    const queue = this.#queue;
    this.#queue = undefined;
    this.#cancelRetry?.();
    clearTimeout(this.#patience);
    queue?.unsubscribe(this);
  }

  #attach(): void {
    try {
      const queue = this.#broker.router.queue(this.#source.queue);
      queue.subscribe(this);
      this.#queue = queue;
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      this.#broker.monitor.log('warn', 'downlink is waiting for its queue', { cause: error.message });
      this.cancelled();
    }
    this.#resume();
  }

  #resume(): void {
    this.#queue?.resume(this);
  }

  #reopen(): void {
    clearTimeout(this.#patience);
    this.#patience = undefined;
    this.#resume();
  }

  /** While the store is behind or full, each turn's work must be committed before the next. */
  readonly #endTurn = (): void => {
    const { storage } = this.#broker;
    if (storage.pressure === 'none') this.#beginTurn();
    else if (this.#queue) storage.whenDurable((stored) => (stored ? this.#beginTurn() : this.#endTurn()));
    else this.#work = 0;
  };

  #beginTurn(): void {
    this.#work = 0;
    this.#resume();
  }

  readonly #settle = (command: Command): void => {
    const { delivery, loss, isStored, isReceived } = command;
    const { isShared } = this.#source;
    this.#window.delete(command);
    if (isStored || isReceived) this.#source.sent?.();
    if (loss === LOSSES.unreached && isShared) {
      this.#broker.monitor.dropped('command for a device on another gateway');
      delivery.ack();
    } else if (loss === LOSSES.disconnected && !isStored && !isReceived && !isShared) {
      // Another member of a shared subscription may take it. If no one does, it is dead-lettered then.
      requeue([delivery]);
    } else if (loss) {
      delivery.reject(loss.reason, loss.detail);
    } else if (isStored) {
      delivery.moved();
    } else {
      delivery.ack();
    }
    if (this.#patience && this.#window.size <= WINDOW / 2) this.#reopen();
  };
}
