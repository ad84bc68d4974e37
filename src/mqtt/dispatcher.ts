import type { Rights } from '../auth/login.js';
import type { Destination } from '../broker/set-aside-record.js';
import type { DevicePublish } from '../message/device-publish.js';
import type { Monitor } from '../monitor/monitor.js';
import type { Intake } from '../net/intake.js';
import { type Command, LOSSES, type Loss } from './downlink/command.js';
import type { Replies } from './downlink/replies.js';
import { addressed, forwardedOf, NO_IDENTIFIERS, type Publication } from './publication.js';
import type { Retained } from './retained.js';
import type { Session } from './session/session.js';
import type { Recipient, Subscriptions } from './session/subscriptions.js';
import type { Publish } from './wire/decode.js';
import { Reason } from './wire/protocol.js';

/** So many copies for subscribers take about as long as one publish, and count as one against the intake. */
const COPIES_PER_PUBLISH = 8;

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
  constructor(
    readonly monitor: Monitor,
    readonly intake: Intake,
    readonly uplink: Uplink,
    readonly subscriptions: Subscriptions,
    readonly retained: Retained,
    readonly replies: Replies,
  ) {}

  /** Takes a publish or a will. All that it changes joins one commit. Returns the reason code for the device. */
  fromDevice(session: Session, packet: Publish): number {
    const { topic, payload, qos, retain } = packet;
    if (!maySend(session.rights, packet)) {
      this.monitor.log('warn', 'a publish was denied', { client: session.id, topic });
      this.monitor.dropped('publish denied');
      return Reason.notAuthorized;
    }
    const { message: properties, forwarded } = packet.properties;
    const responseTopic = properties?.responseTopic;
    const reply = responseTopic ? this.replies.addressFor(responseTopic, properties.correlationData) : undefined;
    const publish = { client: session.device, topic, payload, qos, retain, properties, reply };
    return this.#route(publish, forwarded, session) ? Reason.success : Reason.noMatchingSubscribers;
  }

  fromOperator(publish: DevicePublish): boolean {
    return this.#route(publish, forwardedOf(publish.properties), undefined);
  }

  /** Returns whether anything wanted it. */
  #route(publish: DevicePublish, forwarded: Buffer, publisher: Session | undefined): boolean {
    const { topic, payload, qos, retain, properties } = publish;
    const recipients = this.subscriptions.recipients(publish, publisher);
    if (recipients.length === 0 && !retain) {
      const fate = this.uplink.accept(publish, false);
      return fate === 'routed' || fate === 'rejected';
    }

    this.uplink.accept(publish, true);
    const seconds = properties?.messageExpiryInterval;
    const publication = {
      topic,
      payload,
      qos,
      retain,
      properties: forwarded,
      expiresAt: seconds === undefined ? Infinity : this.monitor.clock.now() + seconds * 1000,
      identifiers: NO_IDENTIFIERS,
      origin: undefined,
    };
    const isUnretained = retain && !this.retained.set(publication, publish.client.id);
    const loss = this.#handOut(publication, recipients, undefined);
    if (isUnretained)
      this.uplink.setAside(
        publish,
        { kind: 'retained', serial: this.retained.serial },
        'the client may retain no more messages',
      );
    if (loss) this.uplink.setAside(publish, { kind: 'nowhere' }, loss.detail);
    for (let copies = recipients.length; copies > COPIES_PER_PUBLISH && this.intake.admit(); )
      copies -= COPIES_PER_PUBLISH;
    return true;
  }

  /** Takes a command, which never enters the rules. */
  fromQueue(publication: Publication, command: Command): readonly Recipient[] {
    const { retain } = publication;
    const recipients = this.subscriptions.recipients(publication, undefined);
    if (retain && this.retained.set(publication, undefined)) command.stored();
    command.release(
      recipients.length > 0 || retain ? this.#handOut(publication, recipients, command) : LOSSES.unreached,
    );
    return recipients;
  }

  /** Returns a loss that the caller has to keep the message for. */
  #handOut(publication: Publication, recipients: readonly Recipient[], command: Command | undefined): Loss | undefined {
    let loss: Loss | undefined;
    for (const { session, qos, keepsRetain, identifiers } of recipients) {
      const copy = addressed(publication, qos, keepsRetain && publication.retain, identifiers);
      if (session.sendQueue.offer(copy, publication.qos === 2, command)) continue;
      session.missed++;
      if (command || (copy.qos > 0 && session.mailbox)) {
        loss = LOSSES.full;
        continue;
      }
      this.monitor.dropped('subscriber does not keep up');
      // It was promised every message for as long as its session lasts.
      const { connection } = session;
      if (copy.qos > 0) queueMicrotask(() => connection?.close(Reason.quotaExceeded, 'does not keep up'));
    }
    return loss;
  }
}
