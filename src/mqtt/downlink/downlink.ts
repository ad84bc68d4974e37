import type { Broker } from '../../broker/broker.js';
import type { Consumer } from '../../broker/consumers.js';
import { type Delivery, requeue } from '../../broker/delivery.js';
import type { Queue } from '../../broker/queue.js';
import { Refusal } from '../../broker/refusal.js';
import { shareName } from '../../broker/set-aside-record.js';
import type { Message } from '../../message/message.js';
import type { Cancel } from '../../monitor/clock.js';
import { costOf } from '../../monitor/scheduler.js';
import type { Dispatcher } from '../dispatcher.js';
import { sizeOfPublication } from '../publication.js';
import { wants } from '../session/subscriptions.js';
import { guarded } from '../stored/guarded.js';
import { Command, LOSSES } from './command.js';
import { SlowDeviceThrottle } from './throttle.js';
import type { Queued, Translated } from './translate.js';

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
  /** Set where other gateways get its commands too. It hears whether each finds a device here. */
  readonly group?: { took(message: Message): void; missed(delivery: Delivery, detail: string): void } | undefined;
  translate(queued: Queued): Translated;
  sent?(): void;
}

/** Consumes one source, and settles each message by what became of it. */
export class Downlink implements Consumer {
  readonly #broker: Broker;
  readonly #dispatcher: Dispatcher;
  readonly #source: Source;
  readonly #window = new Set<Command>();
  readonly #throttle: SlowDeviceThrottle;
  #queue: Queue | undefined;
  #cancelPatience: Cancel | undefined;
  #cancelRetry: Cancel | undefined;

  constructor(broker: Broker, dispatcher: Dispatcher, source: Source) {
    this.#broker = broker;
    this.#dispatcher = dispatcher;
    this.#source = source;
    this.#throttle = new SlowDeviceThrottle(broker.monitor.clock, this.#resume);
    this.#attach();
  }

  ready(): boolean {
    const { clock, scheduler } = this.#broker.monitor;
    if (this.#throttle.isOn || this.#dispatcher.fanOut.broadcasts.holdsBack(this, this.#resume)) return false;
    if (this.#window.size < WINDOW) return scheduler.admit('move', this.#resume, 0);
    this.#cancelPatience ??= clock.after(PATIENCE_MS, () => {
      this.#window.clear();
      this.#reopen();
    });
    return false;
  }

  deliver(delivery: Delivery): void {
    const { message } = delivery;
    const { group } = this.#source;
    this.#broker.monitor.scheduler.charge('move', costOf(message.size));
    const publication = this.#source.translate(delivery);
    if ('problem' in publication) {
      if (group) group.missed(delivery, publication.problem);
      else delivery.reject('rejected', publication.problem);
      return;
    }
    const command = new Command(delivery, this.#settle);
    this.#window.add(command);
    const recipients = this.#dispatcher.fromQueue(publication, command, this);
    if (command.losses[0]?.loss !== LOSSES.unreached) group?.took(message);
    for (const { session } of recipients) this.#throttle.note(session, sizeOfPublication(publication));
  }

  cancelled(): void {
    this.#queue = undefined;
    this.#cancelRetry = this.#broker.monitor.clock.after(RETRY_MS, () => this.#attach());
  }

  /** Takes no more. Commands that are under way are still settled. */
  stop(): void {
    const queue = this.#queue;
    this.#queue = undefined;
    this.#cancelRetry?.();
    this.#cancelPatience?.();
    if (queue) queue.refuses = undefined;
    queue?.unsubscribe(this);
  }

  #attach(): void {
    try {
      const queue = this.#broker.router.queue(this.#source.queue);
      queue.subscribe(this);
      queue.refuses = (message) => this.#hasNowhereToGo(queue, message);
      this.#queue = queue;
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      this.#broker.monitor.log('warn', 'downlink is waiting for its queue', { cause: error.message });
      this.cancelled();
    }
    this.#resume();
  }

  /** A backend that sends commands to no one is refused those alone, once their share of the rejected is full. */
  #hasNowhereToGo(queue: Queue, message: Message): boolean {
    const { setAside } = this.#broker;
    if (!setAside.isTight || queue.options.deadLetterExchange !== undefined || this.#source.group) return false;
    const publication = this.#source.translate({ queue, message, expiresAt: Infinity });
    if (!('problem' in publication)) {
      const { topic, qos, retain } = publication;
      if (retain || this.#dispatcher.fanOut.index.matching(topic).some((match) => wants(match, topic, qos, undefined)))
        return false;
    }
    return !setAside.hasRoomFor(shareName('queue', queue.name));
  }

  readonly #resume = (): void => {
    this.#queue?.resume(this);
  };

  #reopen(): void {
    this.#cancelPatience?.();
    this.#cancelPatience = undefined;
    this.#resume();
  }

  readonly #settle = (command: Command): void => {
    const { delivery, losses, isStored, isReceived } = command;
    const { group } = this.#source;
    const [first, ...others] = losses;
    this.#window.delete(command);
    if (isStored || isReceived) this.#source.sent?.();
    if (first?.loss === LOSSES.unreached && group) {
      group.missed(delivery, first.loss.detail);
    } else if (
      first &&
      !isStored &&
      !isReceived &&
      !group &&
      losses.every(({ loss }) => loss === LOSSES.disconnected)
    ) {
      // No one has had it. If no one subscribes by its next turn, it is dead-lettered then.
      requeue([delivery]);
    } else if (first) {
      const { queue, expiresAt } = delivery;
      const message = others.length > 0 && !queue.isDeleted && guarded(this.#broker.monitor, () => delivery.message);
      delivery.reject(first.loss.reason, first.loss.detail, first.missedBy);
      for (const { loss, missedBy } of others) {
        if (message)
          this.#dispatcher.fanOut.deadLetter({ queue: queue.name, message }, { ...loss, expiresAt, missedBy });
      }
    } else if (isStored) {
      delivery.moved();
    } else {
      delivery.ack();
    }
    if (this.#cancelPatience && this.#window.size <= WINDOW / 2) this.#reopen();
  };
}
