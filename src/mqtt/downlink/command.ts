import type { DeathReason, Delivery } from '../../broker/delivery.js';
import type { Destination } from '../../broker/set-aside-record.js';

/** Why a message will not reach a subscriber. `detail` is a command's `causeway-reason`, and a metric label. */
export interface Loss {
  readonly reason: DeathReason;
  readonly detail: string;
}

export const LOSSES = {
  unreached: { reason: 'rejected', detail: 'no device subscribes to the topic' },
  expired: { reason: 'expired', detail: 'expired before the device received it' },
  full: { reason: 'maxlen', detail: 'the session of a subscriber is full' },
  tooLarge: { reason: 'rejected', detail: 'larger than the Maximum Packet Size of the device' },
  refused: { reason: 'rejected', detail: 'refused by the device' },
  forbidden: { reason: 'rejected', detail: 'the device may no longer receive the topic' },
  disconnected: { reason: 'rejected', detail: 'the device disconnected before it acknowledged' },
  unconfirmed: { reason: 'rejected', detail: 'the device left without confirming a QoS 2 message' },
  slow: { reason: 'maxlen', detail: 'subscriber does not keep up' },
  sessionEnded: { reason: 'rejected', detail: 'the session ended before the device acknowledged' },
} as const satisfies Record<string, Loss>;

/** A delivery from a queue on its way to devices. It is settled once every copy is stored, received or lost. */
export class Command {
  /** It is in a mailbox or a retained slot. */
  isStored = false;
  isReceived = false;
  /** One for each copy that was lost, or one without `missedBy` if there was no copy. */
  readonly losses: { readonly loss: Loss; readonly missedBy: Destination | undefined }[] = [];
  /** One for each copy that is under way, and one for whoever is handing them out. */
  #open = 1;
  readonly #settle: (command: Command) => void;

  constructor(
    readonly delivery: Delivery,
    settle: (command: Command) => void,
  ) {
    this.#settle = settle;
  }

  stored(): void {
    this.isStored = true;
  }

  /** A copy is under way. `received` or `release` must follow. */
  expect(): void {
    this.#open++;
  }

  received(): void {
    this.isReceived = true;
    this.release();
  }

  lose(loss: Loss, missedBy?: Destination): void {
    this.losses.push({ loss, missedBy });
  }

  /** A copy is no longer under way, or all are handed out. */
  release(): void {
    if (--this.#open === 0) this.#settle(this);
  }
}
