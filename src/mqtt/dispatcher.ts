import type { Rights } from '../auth/login.js';
import type { Broker } from '../broker/broker.js';
import type { Destination, SetAsideRecord } from '../broker/set-aside-record.js';
import type { DevicePublish } from '../message/device-publish.js';
import type { Monitor } from '../monitor/monitor.js';
import { type Command, LOSSES } from './downlink/command.js';
import { Replies } from './downlink/replies.js';
import { FanOut } from './fan-out.js';
import { type Publication, publicationOf } from './publication.js';
import { Retained } from './retained.js';
import type { Session } from './session/session.js';
import { type Recipient, wants } from './session/subscriptions.js';
import type { Publish } from './wire/decode.js';
import { Reason } from './wire/protocol.js';

/** In place of a reason code: the publish would be set aside, there is no room for that, and nothing was done. */
export const HELD_BACK = -1;

/** Finding that a subscriber has no use for a publish costs about so much of one. */
const LOOK_COST = 1 / 100;

const RETAINED_FULL = 'the client may retain no more messages';

export interface Uplink {
  /** Returns what became of it. */
  accept(publish: DevicePublish, isWanted: boolean, canWait?: boolean): string;
  setAside(publish: DevicePublish, to: Destination, reason: string): void;
}

/** A Response Topic must be one that the device could receive on, or a backend's reply would publish for it. */
export function maySend(rights: Rights, { topic, properties }: Publish): boolean {
  const responseTopic = properties.message?.responseTopic;
  return rights.mayPublish(topic) && (responseTopic === undefined || rights.maySubscribe(responseTopic));
}

/** Where messages go: from devices to the rules, and from devices or queues to retained slots and subscribers. */
export class Dispatcher {
  readonly retained: Retained;
  readonly replies: Replies;
  readonly fanOut: FanOut;
  readonly #monitor: Monitor;
  readonly #uplink: Uplink;

  constructor(broker: Broker, uplink: Uplink) {
    const { storage, monitor } = broker;
    this.#monitor = monitor;
    this.#uplink = uplink;
    this.retained = new Retained(storage, monitor);
    this.replies = new Replies(storage, monitor);
    this.fanOut = new FanOut(broker, (publish, to, reason) => uplink.setAside(publish, to, reason));
  }

  /**
   * Takes a publish or a will. All that it changes joins one commit. Returns the reason code for the device, or
   * `HELD_BACK` for a publish that `canWait`.
   */
  fromDevice(session: Session, packet: Publish, canWait = false): number {
    const { topic, payload, qos, retain } = packet;
    if (!maySend(session.rights, packet)) {
      this.#monitor.log('warn', 'a publish was denied', { client: session.id, topic });
      this.#monitor.dropped('publish denied');
      return Reason.notAuthorized;
    }
    const { message: properties, forwarded } = packet.properties;
    const reply = this.#replyFor(properties);
    return this.#route(
      { client: session.device, topic, payload, qos, retain, properties, reply },
      canWait,
      session,
      forwarded,
    );
  }

  /** Returns whether anything wanted it. */
  fromOperator(publish: DevicePublish): boolean {
    return this.#route({ ...publish, reply: this.#replyFor(publish.properties) }, false) === Reason.success;
  }

  #replyFor(properties: DevicePublish['properties']): DevicePublish['reply'] {
    const responseTopic = properties?.responseTopic;
    return responseTopic ? this.replies.addressFor(responseTopic, properties.correlationData) : undefined;
  }

  /** Takes a command, which never enters the rules. Returns those that were offered it at once. */
  fromQueue(publication: Publication, command: Command, sender: object): readonly Recipient<Session>[] {
    const { topic, qos, retain } = publication;
    const matches = this.fanOut.index.matching(topic);
    if (retain && this.retained.set(publication, undefined)) command.stored();
    else if (!matches.some((match) => wants(match, topic, qos, undefined))) command.lose(LOSSES.unreached);
    const retainedSerial = retain ? this.retained.serial : 0;
    const handout = { publication, publisher: undefined, command, sender, retainedSerial, isKept: true, missedBy: [] };
    return this.fanOut.handOut(handout, matches);
  }

  /** For a replay: retains a publish that there was no room for. Returns why not, if it cannot. */
  retainAgain({ publish }: SetAsideRecord, serial: number): string | undefined {
    if (!publish) return 'the publish was not kept';
    if ((this.retained.get(publish.topic)?.note?.serial ?? 0) > serial)
      return 'a newer message is retained for its topic';
    return this.retained.set(publicationOf(publish, this.#monitor.clock.now()), publish.client.id)
      ? undefined
      : RETAINED_FULL;
  }

  #route(publish: DevicePublish, canWait: boolean, session?: Session, forwarded?: Buffer): number {
    const { client, topic, qos, retain } = publish;
    const matches = this.fanOut.index.matching(topic);
    const isWanted = retain || (matches.length > 0 && matches.some((match) => wants(match, topic, qos, session)));
    if (!isWanted && matches.length > 0) this.#monitor.scheduler.charge('ingest', matches.length * LOOK_COST);
    const fate = this.#uplink.accept(publish, isWanted, canWait);
    if (fate === 'held back') return HELD_BACK;
    const isQueued = fate === 'routed' || fate === 'rejected';
    if (!isWanted) return isQueued ? Reason.success : Reason.noMatchingSubscribers;

    const publication = publicationOf(publish, this.#monitor.clock.now(), forwarded);
    const isRetained = retain && this.retained.set(publication, client.id, session?.rights.limits.retained);
    const { serial } = this.retained;
    if (retain && !isRetained) this.#uplink.setAside(publish, { kind: 'retained', serial }, RETAINED_FULL);
    const retainedSerial = isRetained ? serial : 0;
    const isKept = isQueued || retain;
    this.fanOut.handOut(
      { publication, publisher: client, command: undefined, sender: session, retainedSerial, isKept, missedBy: [] },
      matches,
      session,
    );
    return Reason.success;
  }
}
