import { randomUUID } from 'node:crypto';
import type { Broker } from '../../broker/broker.js';
import { ByteReader } from '../../message/byte-reader.js';
import { ByteWriter } from '../../message/byte-writer.js';
import { LOSSES, type Loss } from '../downlink/command.js';
import { decodePublication, type Publication, type Share, writePublication } from '../publication.js';
import type { Mailbox, StoredMessage } from '../session/mailbox.js';
import type { Session } from '../session/session.js';
import type { SessionRecord } from '../session/session-record.js';
import type { Sessions } from '../session/sessions.js';
import type { FilterRequest } from '../wire/decode.js';
import { digestsOf, minus, without } from './command-digest.js';
import type { Peers, Received } from './peers.js';
import { MAX_RECORDED, RecordedCommands } from './recorded-commands.js';

/** RabbitMQ takes messages of 16 MiB, and a session may hold more. */
const PART_BYTES = 1024 * 1024;

/** Taking a session costs about as much as so many publishes. */
const TAKE_COST = 8;

/** How many transfers are remembered, in case a lost link repeats one. */
const MAX_FINISHED = 10_000;

/** What it takes to collect a session's commands. */
export interface Offer extends Pick<SessionRecord, 'id' | 'key' | 'principal' | 'username' | 'expirySeconds'> {
  /** The claim that it answers. */
  readonly at: number;
  readonly ownedSince: number;
  /** See `Head`. */
  readonly overlapFrom: number;
  readonly filters: readonly FilterRequest[];
}

/**
 * The parts of a transfer, joined, are this as JSON and then each message in its stored form, all with 32-bit
 * sizes. Times are wall times.
 */
interface Head {
  readonly record: SessionRecord;
  readonly filters: readonly FilterRequest[];
  readonly marks: Pick<Mailbox, 'sent' | 'end' | 'missed' | 'untold'> & { readonly receipts: readonly number[] };
  /** From this sequence number on, the receiver may have collected the same commands. */
  readonly overlapFrom: number;
  /** The digests of commands that the device has run, and that another part of its session may still hold. */
  readonly done: readonly number[];
}

/** A `count` of 0 says that the sender no longer has the session. */
interface Part {
  readonly id: string;
  readonly transfer: string;
  readonly index: number;
  readonly count: number;
}

interface Note {
  readonly sequence: number;
  /** Its packet identifier. */
  readonly id: number;
  readonly isReleased: boolean;
  readonly share?: Share | undefined;
}

interface Waiting extends Note {
  readonly publication: Publication;
}

/** Takes a session out of one gateway, and merges it into what another has for that client. */
export class SessionTransfer {
  readonly counts = { given: 0, taken: 0 };
  readonly recorded = new RecordedCommands();
  readonly #broker: Broker;
  readonly #sessions: Sessions;
  readonly #peers: Peers;
  readonly #caughtUp: () => Promise<void>;
  readonly #onArrival: (from: string, id: string, orphan?: Session) => void;
  readonly #arriving = new Map<string, { parts: Map<number, Buffer>; settle: (() => void)[] }>();
  readonly #finished = new Set<string>();

  /** `onArrival` gets an `orphan` if the gateway no longer had a session to merge it into. */
  constructor(
    broker: Broker,
    sessions: Sessions,
    peers: Peers,
    caughtUp: () => Promise<void>,
    onArrival: (from: string, id: string, orphan?: Session) => void,
  ) {
    this.#broker = broker;
    this.#sessions = sessions;
    this.#peers = peers;
    this.#caughtUp = caughtUp;
    this.#onArrival = onArrival;
    peers.on<Part>('session', (received) => this.#onPart(received));
  }

  /** The device goes on, though a part of its session may yet come. That holds the commands that wait here too. */
  startRecording(session: Session): void {
    this.recorded.start(session);
    this.recorded.add(session, digestsOf(without(storedIn(session, MAX_RECORDED), this.recorded.of(session))));
  }

  offerOf(session: Session, at: number, ownedSince: number, overlapFrom: number): Offer {
    const { id, key, principal, username, expirySeconds } = session.record;
    return { id, key, principal, username, expirySeconds, at, ownedSince, overlapFrom, filters: filtersOf(session) };
  }

  /** Starts to collect the commands of a session that is still on the gateway `from`. */
  collect({ at, ownedSince, filters, key, overlapFrom, ...fields }: Offer, from: string): void {
    const awaited = { gateway: from, key, overlapFrom };
    const state = { since: this.#broker.monitor.clock.now(), claimedAt: at, ownedSince, awaited };
    let session = this.#sessions.byId.get(fields.id);
    if (!session) {
      session = this.#create({ ...fields, ...state });
      this.#sessions.schedule(session);
    }
    addFilters(session, filters);
  }

  give(session: Session, to: string, overlapFrom: number): void {
    const { clock } = this.#broker.monitor;
    const { record, mailbox, id } = session;
    session.catchUp();
    const { sent = 0, end = 0, missed = 0, untold = 0 } = mailbox ?? {};
    const marks = { sent, end, missed, untold, receipts: [...(mailbox?.receipts ?? [])] };
    const recorded = this.recorded.of(session);
    const done =
      recorded.length > 0 ? minus(recorded, digestsOf(storedIn(session).map(toWaiting)), (digest) => digest) : [];
    const since = clock.toWall(record.since);
    const head: Head = { record: { ...record, since }, filters: filtersOf(session), marks, overlapFrom, done };
    const out = new ByteWriter(1024);
    out.longString(JSON.stringify(head));
    for (const { publication, ...note } of this.#remove(session)) {
      const start = out.beginSized();
      writePublication(out, { ...publication, expiresAt: clock.toWall(publication.expiresAt) }, note);
      out.endSized(start);
    }
    const bytes = out.take();
    const part = { id, transfer: randomUUID(), count: Math.ceil(bytes.length / PART_BYTES) };
    for (let index = 0; index < part.count; index++) {
      this.#peers.sendStored(
        to,
        'session',
        { ...part, index },
        bytes.subarray(index * PART_BYTES, (index + 1) * PART_BYTES),
      );
    }
    this.counts.given++;
  }

  giveNothing(id: string, to: string): void {
    this.#peers.send(to, 'session', { id, transfer: '', index: 0, count: 0 } satisfies Part);
  }

  /** The parts leave the inbox together, in the commit that stores the session. */
  async #onPart({ from, data: { id, transfer, index, count }, payload }: Received<Part>): Promise<void> {
    if (count === 0) this.#onArrival(from, id);
    if (count === 0 || this.#finished.has(transfer)) return;
    const arriving = this.#arriving.get(transfer) ?? { parts: new Map(), settle: [] as (() => void)[] };
    this.#arriving.set(transfer, arriving);
    if (arriving.parts.set(index, payload).size < count) {
      await new Promise<void>((resolve) => arriving.settle.push(resolve));
      return;
    }
    this.#arriving.delete(transfer);
    this.#finished.add(transfer);
    if (this.#finished.size > MAX_FINISHED) this.#finished.delete(this.#finished.values().next().value as string);
    // This gateway's copies of its last commands must be here to be told from new ones.
    await this.#caughtUp();
    const bytes = Buffer.concat(Array.from({ length: count }, (_, at) => arriving.parts.get(at) as Buffer));
    const { scheduler } = this.#broker.monitor;
    for (let isAdmitted = false; !isAdmitted; ) {
      isAdmitted = await new Promise(
        (resolve) => scheduler.admit('move', () => resolve(false), TAKE_COST) && resolve(true),
      );
    }
    const isOrphan = !this.#sessions.byId.has(id);
    this.#take(bytes);
    this.counts.taken++;
    this.#onArrival(from, id, isOrphan ? this.#sessions.byId.get(id) : undefined);
    for (const settle of arriving.settle) settle();
  }

  #take(bytes: Buffer): void {
    const wallOffset = this.#broker.monitor.clock.toWall(0);
    const input = new ByteReader(bytes);
    const head: Head = JSON.parse(input.text(input.u32()));
    const messages: Waiting[] = [];
    while (input.remaining > 0) {
      const { note, ...publication } = decodePublication<Note>(Buffer.from(input.slice(input.u32())));
      const expiresAt = publication.expiresAt - wallOffset;
      messages.push({ ...(note as Note), publication: { ...publication, share: note?.share, expiresAt } });
    }
    const record = { ...head.record, since: head.record.since - wallOffset };
    const local = this.#sessions.byId.get(record.id);
    if (local && local.record.principal !== record.principal) {
      for (const { publication } of withoutReleases(messages)) lose(local, publication, LOSSES.sessionEnded);
    } else if (local && !local.record.awaited) {
      this.#discard(local, head.done);
      // A placeholder for this very session has collected nothing that it lacks.
      if (record.awaited?.key !== local.record.key) this.#append(local, head.filters, messages);
    } else {
      this.#replace(local, { ...head, record }, messages);
    }
    const merged = this.#sessions.byId.get(record.id);
    if (merged) this.recorded.add(merged, head.done);
  }

  /** The device has not been here, so the session goes on exactly where it was, with its packet identifiers. */
  #replace(
    local: Session | undefined,
    { record, filters, marks, overlapFrom, done }: Head,
    messages: readonly Waiting[],
  ): void {
    const { claimedAt, ownedSince } = local?.record ?? record;
    const collected = local ? this.#remove(local) : [];
    const session = this.#create({ ...record, claimedAt, ownedSince });
    const mailbox = session.mailbox as Mailbox;
    const { receipts, ...positions } = marks;
    for (const { sequence, id, isReleased, publication } of messages) {
      if (isReleased) mailbox.putReleased(sequence, id);
      else mailbox.put(sequence, publication, 1, id);
    }
    for (const id of receipts) session.addReceipt(id);
    Object.assign(mailbox, positions, messages.length === 0 && { first: marks.end });
    mailbox.changed();
    // After a restart, the sender no longer knows when it first offered the session.
    const from = Math.min(overlapFrom, local?.record.awaited?.overlapFrom ?? Infinity);
    const overlap = digestsOf(messages.filter(({ sequence }) => sequence >= from));
    addFilters(session, filters);
    this.#offer(session, without(collected, [...overlap, ...done]));
    this.#sessions.schedule(session);
  }

  /** The device has gone on without it, and has forgotten its packet identifiers. */
  #append(local: Session, filters: readonly FilterRequest[], messages: readonly Waiting[]): void {
    const recorded = this.recorded.of(local);
    const had = [...recorded, ...digestsOf(without(storedIn(local).map(toWaiting), recorded))];
    addFilters(local, filters);
    // Of equal commands, it is the later ones that both gateways saw.
    const missed = without(withoutReleases(messages).reverse(), had).reverse();
    this.#offer(local, missed);
    for (const { publication } of missed) this.recorded.note(local, publication);
  }

  /** Removes commands that have not been sent from here, and that the device has run elsewhere. */
  #discard(session: Session, digests: readonly number[]): void {
    const { mailbox } = session;
    if (!mailbox || digests.length === 0) return;
    const unsent = storedIn(session)
      .filter(({ slot }) => slot.sequence >= mailbox.sent)
      .reverse();
    const kept = new Set(without(unsent, digests));
    for (const stored of unsent) if (!kept.has(stored)) mailbox.remove(stored.slot);
  }

  #offer(session: Session, messages: readonly Waiting[]): void {
    for (const { publication } of messages) if (!session.offer(publication)) lose(session, publication, LOSSES.full);
  }

  #create(fields: Pick<SessionRecord, 'id' | 'principal' | 'username'> & Partial<SessionRecord>): Session {
    const session = this.#sessions.create(fields.id, fields, true);
    Object.assign(session.record, fields, { key: session.record.key });
    this.#sessions.save(session);
    return session;
  }

  /** Ends a session without its will or any dead letter, and returns its messages. */
  #remove(session: Session): Waiting[] {
    const stored = storedIn(session);
    for (const { slot } of stored) session.mailbox?.remove(slot, true);
    session.record.will = undefined;
    this.recorded.stop(session);
    this.#sessions.end(session);
    return stored.map(toWaiting);
  }
}

function lose(session: Session, publication: Publication, loss: Loss): void {
  session.lose([{ publication, command: undefined, loss }]);
}

function filtersOf({ subscriptions }: Session): FilterRequest[] {
  return Array.from(subscriptions.values(), ({ request }) => request);
}

function addFilters(session: Session, filters: readonly FilterRequest[]): void {
  for (const request of filters) if (!session.subscriptions.has(request.topic)) session.subscribe(request);
}

function storedIn(session: Session, most = Infinity): StoredMessage[] {
  const { mailbox } = session;
  const all: StoredMessage[] = [];
  session.catchUp();
  for (
    let next = mailbox?.first ?? 0;
    mailbox && next < mailbox.end && all.length < Math.min(mailbox.count, most);
    next++
  ) {
    const stored = mailbox.get(next);
    if (stored) all.push(stored);
  }
  return all;
}

function toWaiting({ slot: { sequence, id }, publication, isReleased }: StoredMessage): Waiting {
  return { sequence, id, isReleased, share: publication.share, publication };
}

function withoutReleases(messages: readonly Waiting[]): Waiting[] {
  return messages.filter(({ isReleased }) => !isReleased);
}
