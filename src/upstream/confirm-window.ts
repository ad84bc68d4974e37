import type { Storage } from '../broker/storage.js';

/** Enough to keep RabbitMQ busy, and well below where amqplib's confirms turn quadratic. */
export const WINDOW_MESSAGES = 4096;
const WINDOW_BYTES = 8 * 1024 * 1024;

/**
 * Bounds the messages of one outbox that RabbitMQ may have while the store still has them too. These are the ones
 * that a failure can repeat, so a place is free only once the store has recorded that its message has left.
 */
export class ConfirmWindow {
  readonly #storage: Storage;
  readonly #onRoom: () => void;
  #size = WINDOW_MESSAGES;
  #suspects = 0;
  #messages = 0;
  #held = 0;
  #bytes = 0;
  #leftMessages = 0;
  #leftBytes = 0;

  constructor(storage: Storage, onRoom: () => void) {
    this.#storage = storage;
    this.#onRoom = onRoom;
  }

  get hasRoom(): boolean {
    return this.#messages < Math.min(this.#size + this.#held, WINDOW_MESSAGES) && this.#bytes < WINDOW_BYTES;
  }

  enter(bytes: number): void {
    this.#messages++;
    this.#bytes += bytes;
  }

  get isNarrow(): boolean {
    return this.#size === 1;
  }

  /** The message is back in its queue. */
  withdraw(bytes: number): void {
    this.#messages--;
    this.#bytes -= bytes;
  }

  /** The message was settled in this run of code. */
  leave(bytes: number): void {
    if (this.#suspects > 0) this.#suspects--;
    else if (this.#size < WINDOW_MESSAGES) this.#size++;
    this.#leftBytes += bytes;
    if (this.#leftMessages++ === 0) queueMicrotask(() => this.#freeOnceStored());
  }

  /** The message keeps its place, and is not on its way. A narrow window still lets the next one through. */
  hold(): void {
    this.#held++;
  }

  endHold(): void {
    this.#held--;
  }

  /** Lets the next `suspects` messages through one at a time. After them the window grows back. */
  narrow(suspects: number): void {
    this.#size = 1;
    this.#suspects = suspects;
  }

  #freeOnceStored(): void {
    const messages = this.#leftMessages;
    const bytes = this.#leftBytes;
    this.#leftMessages = this.#leftBytes = 0;
    // Also after a failed commit: on a full disk, forwarding is what makes room.
    this.#storage.whenDurable(() => {
      this.#messages -= messages;
      this.#bytes -= bytes;
      this.#onRoom();
    });
  }
}
