import type { Broker } from '../../broker/broker.js';
import { type Delivery, requeue } from '../../broker/delivery.js';
import type { Queue } from '../../broker/queue.js';
import { shareName } from '../../broker/set-aside-record.js';
import type { Message } from '../../message/message.js';
import type { Cancel } from '../../monitor/clock.js';
import type { Dispatcher } from '../dispatcher.js';
import { sizeOfPublication } from '../publication.js';
import { wants } from '../session/subscriptions.js';
import { readOrSkip } from '../stored/read-or-skip.js';
import { Command, LOSSES } from './command.js';
import { type CommandSink, QueueReader } from './queue-reader.js';
import { SlowDeviceThrottle } from './throttle.js';
import type { Queued, Translated } from './translate.js';

/**
 * So many commands may await devices' acknowledgements, which paces the queue to the devices. When that has held
 * the queue up for a moment, those commands stop counting: a silent device cannot keep the window shut.
 */
const WINDOW = 8192;
const MAX_BLOCKED_MS = 100;

/** A queue whose messages go to devices. */
export interface Source {
  readonly queue: string;
  /** Set where other gateways get its commands too. It hears whether each finds a device here. */
  readonly group?: { took(message: Message): void; missed(delivery: Delivery, detail: string): void } | undefined;
  translate(queued: Queued): Translated;
  sent?(): void;
}

/** Consumes one source, and settles each message by what became of it. */
export class Downlink implements CommandSink {
  readonly #broker: Broker;
  readonly #dispatcher: Dispatcher;
  readonly #source: Source;
  readonly #window = new Set<Command>();
  readonly #throttle: SlowDeviceThrottle;
  readonly #reader: QueueReader;
  #cancelUnblock: Cancel | undefined;

  constructor(broker: Broker, dispatcher: Dispatcher, source: Source) {
    this.#broker = broker;
    this.#dispatcher = dispatcher;
    this.#source = source;
    this.#reader = new QueueReader(broker, source.queue, this);
    this.#throttle = new SlowDeviceThrottle(broker.monitor.clock, this.#reader.resume);
    this.#reader.start();
  }

  hasRoom(): boolean {
    if (this.#throttle.isOn || this.#dispatcher.fanOut.broadcasts.holdsBack(this, this.#reader.resume)) return false;
    if (this.#window.size < WINDOW) return true;
    this.#cancelUnblock ??= this.#broker.monitor.clock.after(MAX_BLOCKED_MS, () => {
      this.#window.clear();
      this.#reopen();
    });
    return false;
  }

  send(delivery: Delivery): void {
    const { message } = delivery;
    const { group } = this.#source;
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

  /** Takes no more. Commands that are under way are still settled. */
  stop(): void {
    this.#cancelUnblock?.();
    this.#reader.stop();
  }

  /** Once the queue's share of `causeway.rejected` is full, it refuses the commands that would end up there. */
  refuses(queue: Queue, message: Message): boolean {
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

  #reopen(): void {
    this.#cancelUnblock?.();
    this.#cancelUnblock = undefined;
    this.#reader.resume();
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
      const message = others.length > 0 && !queue.isDeleted && readOrSkip(this.#broker.monitor, () => delivery.message);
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
    if (this.#cancelUnblock && this.#window.size <= WINDOW / 2) this.#reopen();
  };
}
