import type { Destination } from '../broker/set-aside-record.js';
import type { Storage } from '../broker/storage.js';
import { Table } from '../broker/table.js';
import type { Device } from '../message/device-publish.js';
import type { Scheduler } from '../monitor/scheduler.js';
import type { Command } from './downlink/command.js';
import { decodePublication, encodePublication, type Publication, sizeOfPublication } from './publication.js';
import type { Session } from './session/session.js';
import { type Match, SharedSubscription, type Subscriptions } from './session/subscriptions.js';

/** So many copies can be made within one turn. */
const MAX_COPIES_AT_ONCE = 2000;

/** Copies made between two commits, which bounds how long one takes to prepare. */
const COPIES_PER_COMMIT = 1000;

/** From either size of the backlog on, those who have added to it wait. */
const HOLD_BACK_COUNT = 8;
const HOLD_BACK_BYTES = 16 * 1024 * 1024;

/** Each new publisher adds one more before it waits. Past this much memory, the oldest is finished in one go. */
const MAX_BYTES = 2 * HOLD_BACK_BYTES;
const OVERHEAD_BYTES = 512;

/** Enough for any count, so that keys sort by it. */
const SERIAL_DIGITS = 16;

/** A message whose subscribers are too many to be served in one turn. */
export interface Broadcast {
  readonly serial: number;
  readonly publication: Publication;
  /** Who published it. A command has none. */
  readonly publisher: Device | undefined;
  readonly command: Command | undefined;
  /** Who waits while the backlog is long. */
  readonly sender: object | undefined;
  readonly audience: number;
  /** That of the retained message which it became, or 0. */
  readonly retainedSerial: number;
  /** A queue, the retained store or a session has it. */
  isKept: boolean;
  /** The first few sessions that were full. */
  readonly missedBy: Destination[];
}

type Note = Pick<Broadcast, 'serial' | 'publisher' | 'audience' | 'retainedSerial' | 'isKept'>;

/**
 * The broadcasts under way, oldest first. A device's publish is stored here whole, in the commit that it is
 * acknowledged for, and a command stays in its queue. Sessions then take their copies over many turns. Each notes the
 * serial that it has reached, and catches up before anything else happens to it, so that order holds and a crash
 * neither skips nor repeats a session.
 */
export class Broadcasts {
  /** Of the latest. */
  serial = 0;
  readonly pending: Broadcast[] = [];
  readonly #storage: Storage;
  readonly #scheduler: Scheduler;
  readonly #index: Subscriptions<Session>;
  readonly #finished: (broadcast: Broadcast) => void;
  readonly #table: Table;
  readonly #waiting = new Set<() => void>();
  /** How many are pending from each. */
  readonly #senders = new Map<object | undefined, number>();
  #bytes = 0;
  #steps: Iterator<number> | undefined;
  #isScheduled = false;

  constructor(
    storage: Storage,
    scheduler: Scheduler,
    index: Subscriptions<Session>,
    finished: (broadcast: Broadcast) => void,
  ) {
    this.#storage = storage;
    this.#scheduler = scheduler;
    this.#index = index;
    this.#finished = finished;
    this.#table = new Table(storage, 'mqtt.broadcasts');
  }

  /** Goes on with what a crash interrupted. `serial` is the highest that any session has reached. */
  recover(serial: number): void {
    for (const { value } of this.#table.rows()) {
      const { note, ...publication } = decodePublication<Note>(value);
      this.#push({ ...(note as Note), publication, command: undefined, sender: undefined, missedBy: [] });
    }
    this.serial = Math.max(serial, this.pending.at(-1)?.serial ?? 0);
    this.#schedule();
  }

  /** Whether a message for so many subscriptions must be a broadcast. Each may have to catch up first. */
  isNeededFor(audience: number): boolean {
    return audience * (1 + this.pending.length) > MAX_COPIES_AT_ONCE;
  }

  /** `matches` are its subscriptions. They are looked up again for one that has to wait for another. */
  add(given: Omit<Broadcast, 'serial'>, matches: readonly Match<Session>[]): void {
    while (this.#bytes > MAX_BYTES) this.#step();
    const broadcast = { ...given, serial: ++this.serial };
    const { serial, publication, publisher, audience, retainedSerial, isKept, command } = broadcast;
    if (this.pending.length === 0) this.#steps = visit(matches);
    this.#push(broadcast);
    command?.expect();
    if (isStored(broadcast)) {
      const note: Note = { serial, publisher, audience, retainedSerial, isKept };
      this.#table.put(keyOf(broadcast), encodePublication(publication, note));
    }
    this.#schedule();
  }

  /** Whether `sender` must wait before it sends more. If so, `resume` is called when it may ask again. */
  holdsBack(sender: object, resume: () => void): boolean {
    const isHeld = this.isCrowdedBy(sender);
    if (isHeld) this.#waiting.add(resume);
    return isHeld;
  }

  isCrowdedBy(sender: object): boolean {
    return (this.pending.length >= HOLD_BACK_COUNT || this.#bytes >= HOLD_BACK_BYTES) && this.#senders.has(sender);
  }

  /** For a stop. */
  finishAll(): void {
    this.#waiting.clear();
    while (this.pending.length > 0) this.#step();
  }

  #push(broadcast: Broadcast): void {
    this.pending.push(broadcast);
    this.#count(broadcast, 1);
  }

  #count({ sender, publication }: Broadcast, change: 1 | -1): void {
    const count = (this.#senders.get(sender) ?? 0) + change;
    if (count > 0) this.#senders.set(sender, count);
    else this.#senders.delete(sender);
    this.#bytes += change * (OVERHEAD_BYTES + sizeOfPublication(publication));
  }

  #schedule(): void {
    if (this.#isScheduled || this.pending.length === 0) return;
    this.#isScheduled = true;
    this.#storage.whenDurable(() => this.#proceed(COPIES_PER_COMMIT));
  }

  #proceed(allowed: number): void {
    let left = allowed;
    const resume = (): void => this.#proceed(left);
    while (left > 0 && this.pending.length > 0) {
      if (!this.#scheduler.admit('move', resume, 0)) return;
      const copies = this.#step();
      this.#scheduler.charge('move', copies);
      left -= copies;
    }
    this.#isScheduled = false;
    this.#schedule();
    for (const waiting of this.#waiting) this.#scheduler.soon(waiting);
    this.#waiting.clear();
  }

  /** Returns about how many copies it made. */
  #step(): number {
    const oldest = this.pending[0] as Broadcast;
    this.#steps ??= visit(this.#index.matching(oldest.publication.topic));
    const step = this.#steps.next();
    if (!step.done) return step.value;
    this.#steps = undefined;
    this.pending.shift();
    this.#count(oldest, -1);
    if (isStored(oldest)) this.#table.delete(keyOf(oldest));
    this.#finished(oldest);
    return 1;
  }
}

function* visit(matches: readonly Match<Session>[]): Generator<number> {
  yield matches.length / 100;
  for (const match of matches) {
    // A shared subscription had its copy at once.
    yield match instanceof SharedSubscription ? 0 : 0.05 + match.session.catchUp();
  }
}

function isStored({ publication, command }: Broadcast): boolean {
  return publication.qos > 0 && !command;
}

function keyOf({ serial }: Broadcast): string {
  return String(serial).padStart(SERIAL_DIGITS, '0');
}
