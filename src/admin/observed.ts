import type { Authenticator } from '../auth/login.js';
import type { Broker } from '../broker/broker.js';
import type { Pressure } from '../broker/storage.js';
import type { DevicePublish } from '../message/device-publish.js';
import type { LogFields } from '../monitor/monitor.js';
import type {
  ConsumerAnswer,
  DeviceAnswer,
  DownlinkAnswer,
  ExplainAnswer,
  PathAnswer,
  ReloadAnswer,
  ReplayAnswer,
  RouteAnswer,
  RuleAnswer,
  StatusAnswer,
  UpstreamAnswer,
} from './answers.js';
import type { ExplainRequest, ReplayRequest } from './requests.js';

/** What the HTTP adapter sees of a running gateway. */
export interface Observed {
  readonly broker: Broker;
  readonly auth: Authenticator;
  readonly store: {
    readonly pressure: Pressure;
    readonly space: Omit<StatusAnswer['store'], 'pressure'>;
    onCommit: ((seconds: number) => void) | undefined;
  };
  readonly uplink: { onPublish: ((publish: DevicePublish, routes: readonly RouteAnswer[]) => void) | undefined };
  readonly mqtt: { readonly counts: StatusAnswer['mqtt']; devices(): Iterable<DeviceAnswer> };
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
  explain(request: ExplainRequest): ExplainAnswer;
  /** Rejects if the store cannot be written. */
  replay(request: ReplayRequest): Promise<ReplayAnswer>;
}

interface UpstreamState extends Omit<UpstreamAnswer, 'outboxes'> {
  readonly outboxes: readonly { readonly exchange: string; readonly queue: string }[];
}
