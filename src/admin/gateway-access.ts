import type { Authenticator } from '../auth/login.js';
import type { Broker } from '../broker/broker.js';
import type { Pressure } from '../broker/storage.js';
import type { DevicePublish } from '../message/device-publish.js';
import type { LogFields } from '../monitor/monitor.js';
import type { StepTrace } from '../rules/trace.js';
import type {
  ConsumerAnswer,
  DeviceAnswer,
  DeviceDetail,
  DownlinkAnswer,
  ExplainAnswer,
  GroupsAnswer,
  PathAnswer,
  ReloadAnswer,
  ReplayCounts,
  RetireAnswer,
  RouteAnswer,
  RuleAnswer,
  StatusAnswer,
  UpstreamAnswer,
} from './answers.js';
import type { ReplayRequest } from './requests.js';

/** A route as it happens. It is put in words only if a tail shows it. */
export interface SeenRoute extends Omit<RouteAnswer, 'body' | 'steps'> {
  readonly body?: Buffer | undefined;
  readonly steps?: readonly StepTrace[] | undefined;
}

/** What the HTTP adapter may read of a running gateway, and do to it. */
export interface GatewayAccess {
  readonly broker: Broker;
  readonly auth: Authenticator;
  readonly store: {
    readonly pressure: Pressure;
    readonly damagedRecords: number;
    readonly space: Omit<StatusAnswer['store'], 'pressure' | 'damagedRecords'>;
    onCommit: ((seconds: number) => void) | undefined;
  };
  readonly uplink: { onPublish: ((publish: DevicePublish, routes: readonly SeenRoute[]) => void) | undefined };
  readonly mqtt: {
    readonly counts: StatusAnswer['mqtt'];
    readonly isRetiring: boolean;
    readonly group: { status(): NonNullable<StatusAnswer['group']> } | undefined;
    readonly retained: {
      /** It yields `undefined` for each message that it has to pass over. */
      matching(filter: string): Iterable<RetainedMessage | undefined>;
      get(topic: string): RetainedMessage | undefined;
      delete(topic: string): boolean;
    };
    devices(): Iterable<DeviceAnswer>;
    departed(): Iterable<DeviceAnswer>;
    device(id: string): DeviceDetail | undefined;
    kick(id: string): boolean;
    forget(id: string): boolean;
    publishAs(publish: DevicePublish): unknown;
  };
  readonly amqp: {
    readonly counts: StatusAnswer['amqp'];
    consumers(): Iterable<Omit<ConsumerAnswer, 'heldMs'> & { readonly heldSince: number | undefined }>;
    closeConsumer(id: number): boolean;
  };
  readonly bridges: { status(): StatusAnswer['bridges'] };
  readonly upstream: { status(): UpstreamState | undefined };
  readonly reloader: { readonly refusal: string | undefined; reload(by: LogFields): ReloadAnswer };
  rules(): RuleAnswer[];
  /** Of every rule, or of those that publish to `exchange`. */
  paths(topic: string, exchange?: string): PathAnswer[];
  downlink(): DownlinkAnswer[];
  /** Rejects with what stands in the way. */
  retire(gatewayId: string | undefined): Promise<RetireAnswer>;
  /** The publish as the rules would get it, and what would become of it. No rights apply to one that `wasAccepted`. */
  explain(publish: DevicePublish, wasAccepted?: boolean): [DevicePublish, ExplainAnswer];
  /** `done` rejects if the store cannot be written. */
  replay(request: Omit<ReplayRequest, 'id'>): { readonly progress: ReplayCounts; readonly done: Promise<unknown> };
  groups(queue: ReplayRequest['queue']): Promise<GroupsAnswer>;
}

export interface RetainedMessage {
  readonly topic: string;
  readonly payload: Buffer;
  readonly qos: number;
  readonly expiresAt: number;
  readonly note: { readonly owner: string | undefined } | undefined;
}

interface UpstreamState extends Omit<UpstreamAnswer, 'outboxes'> {
  readonly outboxes: readonly { readonly exchange: string; readonly queue: string }[];
}
