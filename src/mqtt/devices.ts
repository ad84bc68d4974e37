import type { Clock } from '../monitor/clock.js';
import type { Session } from './session/session.js';
import type { QoS } from './wire/protocol.js';

const MAX_DEPARTED = 1000;
const MAX_DEPARTED_ID_LENGTH = 1024;

/** A connected client, a stored session or a client that has left, for people to look at. Its times are wall times. */
export interface DeviceStatus {
  readonly clientId: string;
  readonly username: string | undefined;
  readonly isOnline: boolean;
  readonly isPersistent: boolean;
  readonly address: string | undefined;
  /** 3 for MQTT 3.1, 4 for 3.1.1, and 5. */
  readonly protocolVersion: number | undefined;
  /** When it last connected or disconnected. */
  readonly since: number;
  readonly lastActiveAt: number;
  /** How its last connection ended, in the words of a presence event. */
  readonly leftBecause: string | undefined;
  readonly subscriptions: number;
  readonly queued: number;
  readonly queuedBytes: number;
  /** Messages that its session had no room for. */
  readonly missed: number;
  readonly published: number;
}

export interface DeviceDetails extends DeviceStatus {
  readonly filters: readonly { readonly filter: string; readonly qos: QoS }[];
}

/** `wallOffset` is what turns the clock's `now` into its `wall`. */
export function statusOf(session: Session, wallOffset: number): DeviceStatus {
  const { record, connection } = session;
  return {
    clientId: record.id,
    username: record.username,
    isOnline: record.isOnline,
    isPersistent: record.isPersistent,
    address: connection?.address,
    protocolVersion: connection?.version,
    since: record.since + wallOffset,
    lastActiveAt: (connection?.heardAt ?? record.since - (record.silentMs ?? 0)) + wallOffset,
    leftBecause: record.leftBecause,
    subscriptions: session.subscriptions.size,
    queued: session.queued,
    queuedBytes: session.queuedBytes,
    missed: session.missed,
    published: session.published,
  };
}

/** The latest clients whose sessions ended with their connections, and of which nothing else is left. */
export class DepartedDevices {
  /** Oldest first. */
  readonly byId = new Map<string, DeviceStatus>();

  constructor(readonly clock: Clock) {}

  add(session: Session): void {
    if (session.id.length > MAX_DEPARTED_ID_LENGTH) return;
    this.byId.set(session.id, { ...statusOf(session, this.clock.toWall(0)), queued: 0, queuedBytes: 0 });
    if (this.byId.size > MAX_DEPARTED) this.byId.delete(this.byId.keys().next().value as string);
  }
}
