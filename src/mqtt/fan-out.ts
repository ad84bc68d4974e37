import type { Broker } from '../broker/broker.js';
import type { Death } from '../broker/delivery.js';
import type { Destination } from '../broker/set-aside-record.js';
import type { Device, DevicePublish } from '../message/device-publish.js';
import { costOf } from '../monitor/scheduler.js';
import { type Broadcast, Broadcasts } from './broadcasts.js';
import { type Command, LOSSES, type Loss } from './downlink/command.js';
import { addressed, type Origin, type Publication, publishOf, sizeOfPublication } from './publication.js';
import type { LostCopy } from './session/kept-copies.js';
import { goesOnWhenLost } from './session/mailbox.js';
import type { MessageSource, Session } from './session/session.js';
import {
  type Match,
  matchingAmong,
  type Recipient,
  recipientsOf,
  SharedSubscription,
  Subscriptions,
} from './session/subscriptions.js';
import { readOrSkip } from './stored/read-or-skip.js';

/** A copy for a subscriber costs about so much of a publish. */
const COPY_COST = 1 / 8;

/** And a look at one member of a shared subscription, so much. */
const MEMBER_COST = 1 / 1000;

/** A publish that only full sessions wanted is set aside for at most so many of them. */
const MAX_SET_ASIDE = 8;

/** So many of the messages that a connection leaves behind are dealt with at once, and the rest in later turns. */
const LOST_AT_ONCE = 1024;

/** A member takes over another's messages only while this leaves it room for new ones. */
const MAX_TAKEOVER_LOAD = 0.5;

/** [MQTT-4.8.2-5] [MQTT-4.8.2-6] Not one that its member refused, or may have taken at QoS 2. */
const FOR_ANOTHER_MEMBER: ReadonlySet<Loss> = new Set([LOSSES.disconnected, LOSSES.sessionEnded, LOSSES.forbidden]);

/** One message on its way to all its subscribers. */
export type Handout = Omit<Broadcast, 'serial' | 'audience'>;

type SetAside = (publish: DevicePublish, to: Destination, reason: string) => void;

/** Gives subscribers their copies of a message, and accounts for each copy that is not delivered. */
export class FanOut implements MessageSource {
  readonly index = new Subscriptions<Session>();
  readonly broadcasts: Broadcasts;
  readonly #broker: Broker;
  readonly #setAside: SetAside;
  /** Jobs with messages that are only in memory, so a stop must finish them. */
  readonly #jobs = new Set<Iterator<number>>();
  #isStopping = false;

  constructor(broker: Broker, setAside: SetAside) {
    this.#broker = broker;
    this.#setAside = setAside;
    this.broadcasts = new Broadcasts(broker.storage, broker.monitor.scheduler, this.index, (done) =>
      this.#finish(done),
    );
  }

  get serial(): number {
    return this.broadcasts.serial;
  }

  /** Returns those that were offered it at once. A command in it is released when all have been. */
  handOut(handout: Handout, matches: readonly Match<Session>[], publisher?: Session): readonly Recipient<Session>[] {
    const { publication, command, retainedSerial } = handout;
    const isBroadcast = this.broadcasts.isNeededFor(matches.length);
    const groups = this.index.sharedAmong(matches);
    const recipients = recipientsOf(isBroadcast ? groups : matches, publication, publisher, retainedSerial);
    const away = recipients.reduce((sum, { session }) => sum + Number(!session.isOnline), 0);
    for (const recipient of recipients) {
      // Those that are connected will soon be done with a shared payload, so the others are charged all of it.
      this.#offer(handout, recipient, recipient.session.isOnline ? recipients.length : away);
    }
    const cost = groups.reduce((sum, { members }) => sum + members.length * MEMBER_COST, matches.length * COPY_COST);
    this.#broker.monitor.scheduler.charge(command ? 'move' : 'ingest', cost);
    if (isBroadcast) this.broadcasts.add({ ...handout, audience: matches.length }, matches);
    else this.#keepIfNowhere(handout);
    command?.release();
    return recipients;
  }

  catchUp(session: Session, serial: number): number {
    const { monitor } = this.#broker;
    const due = this.broadcasts.pending.filter((broadcast) => broadcast.serial > serial);
    for (const broadcast of due) {
      const { publication, publisher, command, retainedSerial, audience } = broadcast;
      const own = matchingAmong(session.subscriptions.values(), publication.topic);
      const [recipient] = recipientsOf(
        own,
        publication,
        publisher?.id === session.id ? session : undefined,
        retainedSerial,
      );
      if (!recipient) continue;
      if (publication.expiresAt > monitor.clock.now()) this.#offer(broadcast, recipient, audience);
      else if (command) this.#missCommand(command, session, publication, LOSSES.expired);
      else monitor.dropped(LOSSES.expired.detail);
    }
    return due.length;
  }

  /** For a replay: gives a message to one session or group, and to no one else. Returns why not, if it cannot. */
  deliverTo(
    target: Session | SharedSubscription<Session>,
    publication: Publication,
    publisher?: Device,
  ): string | undefined {
    const matches =
      target instanceof SharedSubscription ? [target] : matchingAmong(target.subscriptions.values(), publication.topic);
    const [recipient] = recipientsOf(matches, publication, undefined);
    if (!recipient)
      return matches.length === 0
        ? 'its subscriber no longer subscribes to the topic'
        : 'its subscriber cannot take it now';
    const copy = copyFor(recipient, publication, publisher);
    return recipient.session.offer(copy, publication.qos === 2) ? undefined : LOSSES.full.detail;
  }

  lose(clientId: string, copies: Iterable<LostCopy>): void {
    const job = this.#loseAll(clientId, copies);
    if (job.next().done) return;
    this.#jobs.add(job);
    if (!this.#isStopping) this.#broker.monitor.scheduler.run('move', job).then(() => this.#jobs.delete(job));
  }

  /** For a command that has left its queue. */
  deadLetter({ queue: name, message }: Origin, death: Death): void {
    const queue = this.#broker.router.queues.get(name);
    if (queue) this.#broker.deadLetter(queue, message, death);
    else this.#broker.setAsideDead(name, message, death);
  }

  /** For a stop: does at once all that was left to later turns. */
  finishAll(): void {
    this.#isStopping = true;
    this.broadcasts.finishAll();
    for (const job of this.#jobs) while (!job.next().done);
  }

  #offer(handout: Handout, recipient: Recipient<Session>, copies: number): void {
    const { publication, publisher, command, missedBy } = handout;
    const { session } = recipient;
    const copy = copyFor(recipient, publication, publisher);
    if (session.offer(copy, publication.qos === 2, command, copies)) {
      handout.isKept = true;
      return;
    }
    session.miss();
    const isStorable = copy.qos > 0 && session.mailbox !== undefined;
    if (command) {
      this.#missCommand(command, session, copy, LOSSES.full);
    } else if (isStorable) {
      this.#broker.monitor.dropped(LOSSES.full.detail);
      if (missedBy.length < MAX_SET_ASIDE) missedBy.push(destinationOf(session.id, copy));
    } else {
      this.#lose(session.id, { publication: copy, command, loss: LOSSES.slow });
      // A session may not skip a QoS 1 or 2 message, so it has to end.
      const { connection } = session;
      if (copy.qos > 0) queueMicrotask(() => session.connection === connection && session.disconnectAsSlow());
    }
  }

  /** The losses of a broadcast must not pile up until its end, so past the first they are dead-lettered at once. */
  #missCommand(command: Command, { id }: Session, copy: Publication, loss: Loss): void {
    const missedBy = destinationOf(id, copy, command.delivery.queue.name);
    if (command.losses.length < LOST_AT_ONCE || !copy.origin) command.lose(loss, missedBy);
    else this.deadLetter(copy.origin, { ...loss, expiresAt: copy.expiresAt, missedBy });
  }

  #finish(broadcast: Broadcast): void {
    this.#keepIfNowhere(broadcast);
    broadcast.command?.release();
  }

  /** A publish that is kept anywhere needs no second copy because a session had no room. */
  #keepIfNowhere({ publication, publisher, isKept, missedBy }: Handout): void {
    if (isKept) return;
    const now = this.#broker.monitor.clock.now();
    for (const to of missedBy) this.#setAside(publishOf(publication, publisher, now), to, LOSSES.full.detail);
  }

  /** Its first step takes `LOST_AT_ONCE` of them. */
  *#loseAll(clientId: string, copies: Iterable<LostCopy>): Generator<number> {
    let count = 0;
    for (const { publication, command, loss } of copies) {
      const isLater = ++count > LOST_AT_ONCE;
      if (isLater) yield command || goesOnWhenLost(publication) ? costOf(publication.payload.length) : COPY_COST;
      // Back in its queue by now, a command could reach the device behind newer ones.
      const isTooLate = isLater && loss === LOSSES.disconnected && !this.#isStopping;
      this.#lose(clientId, { publication, command, loss: isTooLate ? LOSSES.sessionEnded : loss });
    }
  }

  #lose(clientId: string, { publication, command, loss }: LostCopy): void {
    const { share, origin, qos, expiresAt } = publication;
    const { monitor } = this.#broker;
    if (share && FOR_ANOTHER_MEMBER.has(loss) && this.#passOn(clientId, { publication, command, loss })) {
      command?.release();
    } else if (command) {
      command.lose(loss, destinationOf(clientId, publication, command.delivery.queue.name));
      command.release();
    } else if (origin) {
      this.deadLetter(origin, { ...loss, expiresAt, missedBy: destinationOf(clientId, publication, origin.queue) });
    } else if (share && qos > 0 && loss !== LOSSES.expired && loss !== LOSSES.refused) {
      const publish = publishOf(publication, share.publisher, monitor.clock.now());
      this.#setAside(publish, destinationOf(clientId, publication), loss.detail);
    } else {
      monitor.dropped(loss.detail);
    }
  }

  /** Whether another member of its shared subscription has taken it. */
  #passOn(clientId: string, { publication, command }: LostCopy): boolean {
    const group = this.index.groups.get(publication.share?.name ?? '');
    const [recipient] = group ? recipientsOf([group], publication, undefined) : [];
    if (!recipient || recipient.session.id === clientId || publication.expiresAt <= this.#broker.monitor.clock.now())
      return false;
    const { session } = recipient;
    // A command that is stored in a session leaves its queue, and needs its origin from then on.
    const origin = command ? readOrSkip(this.#broker.monitor, () => originOf(command)) : publication.origin;
    const copy = copyFor(recipient, { ...publication, origin }, publication.share?.publisher);
    return session.loadWith(sizeOfPublication(copy)) <= MAX_TAKEOVER_LOAD && session.offer(copy, false, command);
  }
}

function copyFor(
  { qos, keepsRetain, identifiers, group }: Recipient<Session>,
  publication: Publication,
  publisher: Device | undefined,
): Publication {
  const share = group === undefined || qos === 0 || publication.qos === 0 ? undefined : { name: group, publisher };
  return addressed(publication, qos, keepsRetain && publication.retain, identifiers, share);
}

function destinationOf(clientId: string, { share }: Publication, queue?: string): Destination {
  return share ? { kind: 'group', name: share.name, queue } : { kind: 'session', name: clientId, queue };
}

function originOf({ delivery }: Command): Origin | undefined {
  return delivery.queue.isDeleted ? undefined : { queue: delivery.queue.name, message: delivery.message };
}
