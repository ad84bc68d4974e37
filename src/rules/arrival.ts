import type { DevicePublish } from '../message/device-publish.js';
import { newMessageId } from './message-id.js';

/** One publish on its way through the rules. */
export class Arrival {
  #messages = 0;

  constructor(
    readonly publish: DevicePublish,
    /** Seconds since 1970. */
    readonly timestamp: number,
    /** The id that it had already, where it is being replayed. */
    readonly messageId?: string,
  ) {}

  /** Each message gets its own, since consumers use the id to drop duplicates. */
  nextMessageId(): string | Buffer {
    if (this.messageId === undefined) return newMessageId();
    return ++this.#messages === 1 ? this.messageId : `${this.messageId}.${this.#messages}`;
  }
}
