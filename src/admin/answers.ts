// The JSON that the API answers with. The dashboard and the commands read it too, so this file imports nothing.
// Times are milliseconds since 1970, and counts run from the start of the process.

export type Counts<Name extends string = string> = Readonly<Record<Name, number>>;
export type Fields = Readonly<Record<string, unknown>>;

export interface StatusAnswer {
  readonly now: number;
  readonly startedAt: number;
  /** Unlike `now`, it does not jump with the system's clock. */
  readonly uptimeMs: number;
  /** Why the last reload was refused, while the older configuration runs. */
  readonly refusedReload: string | undefined;
  /** Why the gateway is not ready. */
  readonly problems: readonly string[];
  readonly mqtt: Counts<'connections' | 'sessions' | 'retained' | 'connects' | 'received' | 'sent'>;
  readonly amqp: Counts<'connections' | 'channels' | 'received'>;
  /** Sums over all queues. */
  readonly totals: Counts<'queues' | 'depth' | 'unacked' | 'bytes' | 'rejected' | 'unrouted'>;
  readonly store: Counts<'fileBytes' | 'freeBytes' | 'diskBytes' | 'damagedRecords'> & { readonly pressure: string };
  /** The room in `causeway.rejected`, and whose shares of it are used up, such as `client fridge-1`. */
  readonly setAside: Counts<'bytes' | 'maxBytes'> & { readonly fullShares: readonly string[] };
  /** The one that runs, or else the last. */
  readonly replay?: ReplayAnswer | undefined;
  readonly memoryBytes: number;
  readonly upstream: UpstreamAnswer | null;
  readonly group: GatewayGroupAnswer | null;
  readonly bridges: readonly BridgeAnswer[];
  readonly drops: Counts;
  readonly limitHits: Counts;
}

export interface BridgeAnswer {
  readonly name: string;
  readonly url: string;
  readonly clientId: string;
  readonly isConnected: boolean;
  /** Of MQTT, while it is connected. */
  readonly version: string | null;
  readonly problems: readonly string[];
  readonly counts: Counts<'received' | 'sent' | 'refused' | 'echoes' | 'reconnects' | 'sessionsLost'>;
}

export interface GatewayGroupAnswer extends Counts<'unclaimed' | 'sessionsGiven' | 'sessionsTaken'> {
  readonly name: string;
  readonly gatewayId: string;
  readonly peers: readonly { readonly gatewayId: string; readonly isSilent: boolean }[];
}

export interface RetireAnswer {
  readonly gatewayId: string;
  /** How many were handed over. */
  readonly sessions: number;
  readonly deletedQueues: readonly string[];
  /** The queues of this gateway's own that still hold messages. */
  readonly remaining: readonly { readonly queue: string; readonly depth: number }[];
}

export interface UpstreamAnswer {
  readonly state: string;
  readonly url: string;
  readonly problems: readonly string[];
  readonly outboxes: readonly OutboxAnswer[];
  readonly counts: Counts;
}

export interface OutboxAnswer {
  readonly exchange: string;
  readonly queue: string;
  /** Messages that the upstream has not confirmed. */
  readonly depth: number;
  /** How long the oldest unsent message has waited. */
  readonly ageMs: number;
}

export interface QueueAnswer {
  readonly name: string;
  readonly durable: boolean;
  readonly depth: number;
  readonly bytes: number;
  readonly unacked: number;
  /** Requeued, and waiting out a retry delay. */
  readonly delayed: number;
  readonly consumers: number;
  /** The longest that an AMQP client has held one of its messages unacknowledged. */
  readonly heldMs: number | undefined;
  readonly damaged: boolean;
  readonly deadLetterExchange: string | undefined;
  /** It gives its messages a time to live. */
  readonly isTimed: boolean;
  /** It lives on the upstream, and these figures are only of what passes through the gateway. */
  readonly isProxy: boolean;
  readonly counts: Counts<
    'published' | 'delivered' | 'acked' | 'refused' | 'rejected' | 'expired' | 'maxlen' | 'purged' | 'damaged'
  >;
}

export interface QueueDetail extends QueueAnswer {
  readonly arguments: Fields;
  readonly oldestAt: number | undefined;
  readonly bindingCount: number;
  /** The first hundred. */
  readonly bindings: readonly { readonly exchange: string; readonly key: string; readonly arguments: Fields }[];
}

export interface ExchangeAnswer {
  readonly name: string;
  readonly type: string;
  readonly durable: boolean;
  readonly received: number;
  readonly targets: readonly ExchangeTarget[];
}

/** Somewhere an exchange sends messages, however many bindings lead there. */
export interface ExchangeTarget {
  readonly kind: 'queue' | 'exchange';
  readonly name: string;
  /** The default exchange leads to a queue by its `name`. */
  readonly via: 'binding' | 'alternate' | 'outbox' | 'name';
  /** Messages that went this way. */
  readonly routed: number;
  /** The key of its first binding. */
  readonly key?: string;
}

export interface RuleAnswer {
  readonly name: string;
  readonly topic: string;
  readonly exchange: string;
  readonly matched: number;
  readonly rejected: number;
  /** Messages that `dedupe`, `onChange` or `silence` held back. */
  readonly filtered: number;
  /** What it sent on to its exchange: publishes, alarms, or with `forEach` and `onChange`, parts. */
  readonly passed: number;
  /** Keys that went silent. */
  readonly alarms: number;
  /** Keys that it remembers. */
  readonly keys: number;
}

/** What the routing keys of one rule can reach. */
export interface PathAnswer {
  readonly rule: string;
  readonly matchesTopic: boolean;
  readonly exchanges: readonly string[];
  readonly queues: readonly string[];
}

export interface ConsumerAnswer {
  readonly id: number;
  readonly queue: string;
  /** Empty for what a channel holds through `basic.get`. */
  readonly tag: string;
  readonly connectionName: string | undefined;
  readonly username: string | undefined;
  readonly address: string;
  /** 0 is no limit. */
  readonly prefetch: number;
  readonly unacked: number;
  /** How long it has held the oldest of those. */
  readonly heldMs: number | undefined;
}

export interface DownlinkAnswer {
  readonly name: string;
  readonly queue: string;
  readonly sent: number;
}

/** Everything that a view of the whole gateway needs, read at one instant. */
export interface SnapshotAnswer {
  readonly status: StatusAnswer;
  readonly queues: readonly QueueAnswer[];
  readonly exchanges: readonly ExchangeAnswer[];
  readonly rules: readonly RuleAnswer[];
  readonly downlink: readonly DownlinkAnswer[];
}

export interface DeviceAnswer {
  readonly clientId: string;
  readonly username: string | undefined;
  readonly isOnline: boolean;
  readonly address: string | undefined;
  readonly protocolVersion: number | undefined;
  readonly isPersistent: boolean;
  /** When it last connected or disconnected. */
  readonly since: number;
  readonly lastActiveAt: number;
  readonly leftBecause: string | undefined;
  readonly subscriptions: number;
  readonly queued: number;
  readonly queuedBytes: number;
  /** Messages that its session had no room for. */
  readonly missed: number;
  readonly published: number;
}

export interface DeviceDetail extends DeviceAnswer {
  readonly filters: readonly { readonly filter: string; readonly qos: number }[];
}

export interface RetainedAnswer {
  readonly topic: string;
  readonly qos: number;
  /** Who published it. A command has none. */
  readonly clientId: string | undefined;
  readonly expiresAt: number | undefined;
  readonly body: BodyPreview;
}

export interface RetainedPage extends Page<RetainedAnswer> {
  /** Of the payloads of all that match. */
  readonly bytes: number;
}

export interface RetainedDeleteAnswer {
  readonly filter: string;
  readonly deleted: number;
}

export interface Page<Item> {
  readonly total: number;
  readonly offset: number;
  readonly items: readonly Item[];
}

/** The start of a message's body. */
export interface BodyPreview {
  readonly size: number;
  readonly encoding: 'utf8' | 'base64';
  readonly data: string;
  readonly truncated: boolean;
}

export interface MessageAnswer {
  /** Names it for as long as it is in the queue. */
  readonly position: string;
  readonly arrivedAt: number;
  readonly exchange: string;
  readonly routingKey: string;
  /** The AMQP properties that are set, except the headers. */
  readonly properties: Fields;
  readonly headers: Fields;
  /** The names of those that hold bytes, which are given as base64. */
  readonly binary: Readonly<Record<'properties' | 'headers', readonly string[]>>;
  readonly body: BodyPreview;
}

/** What one step of a rule did. */
export interface StepAnswer {
  readonly step: string;
  readonly result: string;
}

export interface RouteAnswer {
  readonly rule: string | undefined;
  readonly exchange: string;
  readonly routingKey: string;
  readonly queues: readonly string[];
  readonly reason: string | undefined;
  /** Set where the rule has made a new one. */
  readonly body?: BodyPreview | undefined;
  /** Only a rule's first route has them. */
  readonly steps?: readonly StepAnswer[] | undefined;
  /** Set, in place of a message, to how many the rule held back. */
  readonly filtered?: number;
}

export interface PublishEvent {
  readonly type: 'publish';
  readonly at: number;
  readonly clientId: string;
  readonly username: string | undefined;
  readonly topic: string;
  readonly qos: number;
  readonly retain: boolean;
  readonly body: BodyPreview;
  readonly routes: readonly RouteAnswer[];
  /** How many more there were. */
  readonly moreRoutes?: number;
}

/** One line of `/api/tail`. */
export type TailEvent =
  | PublishEvent
  | { readonly type: 'skipped'; readonly count: number }
  | { readonly type: 'end'; readonly reason: string };

export interface ExplainAnswer {
  readonly topic: string;
  /** Why it would be denied. It then goes nowhere. */
  readonly refusal?: string;
  readonly rules: readonly ExplainedRule[];
  readonly queues: readonly string[];
  readonly subscriberCount: number;
  /** The first hundred. */
  readonly subscribers: readonly string[];
  readonly retained?: 'stored' | 'cleared';
  readonly assumptions: readonly string[];
}

export interface StoredExplainAnswer extends ExplainAnswer {
  readonly publish: Pick<PublishEvent, 'topic' | 'clientId' | 'username' | 'qos' | 'retain'>;
}

/** The queues that took a message, and those that were full. */
export type SendAnswer = Readonly<Record<'queues' | 'refused', readonly string[]>>;

export interface ExplainedRule {
  readonly name: string;
  readonly filter: string;
  readonly result: 'matched' | 'filtered' | 'rejected' | 'skipped';
  /** Why, in words. */
  readonly reason: string;
  readonly steps?: readonly StepAnswer[];
  /** The first of `messages`. */
  readonly message?: ExplainedMessage;
  readonly messages?: readonly ExplainedMessage[];
  /** How many it makes beyond those. */
  readonly moreMessages?: number;
  /** What a `silence` rule would send if nothing followed. */
  readonly alarm?: ExplainedMessage;
}

export interface ExplainedMessage {
  readonly exchange: string;
  readonly routingKey: string;
  readonly priority: number | undefined;
  readonly contentType: string | undefined;
  readonly headers: Fields;
  readonly bindings: readonly ExplainedStep[];
  /** Set where some of its `queues` are full. */
  readonly overflows?: readonly Overflow[];
  readonly queues: readonly string[];
  /** Set where the rule makes a new one. */
  readonly body: BodyPreview | undefined;
}

/** A queue that is full and would refuse a message, and the queues that the message would go to instead. */
export interface Overflow {
  readonly queue: string;
  readonly instead: readonly string[];
}

/** A binding that was followed, or an alternate exchange that was taken. */
export interface ExplainedStep {
  readonly source: string;
  readonly kind: 'queue' | 'exchange' | 'alternate';
  readonly destination: string;
  readonly key: string;
  readonly arguments: Fields;
}

/** `seen` of `total` have been looked at. What `failed` is set aside again, and what has `expired` was not tried. */
export interface ReplayCounts extends Counts<'total' | 'seen' | 'replayed' | 'discarded' | 'failed' | 'expired'> {
  /** The first few causes, and the queue that those messages are in now. */
  readonly failures: readonly { readonly reason: string; readonly queue: string; readonly count: number }[];
}

export interface ReplayAnswer extends ReplayCounts {
  readonly id: string;
  readonly queue: 'rejected' | 'unrouted';
  readonly isDiscard: boolean;
  readonly isRunning: boolean;
  /** Why it stopped early. */
  readonly error?: string;
}

/** Messages that were set aside for the same cause. */
export interface GroupAnswer extends Counts<'count' | 'expired' | 'oldestAt'> {
  readonly id: string;
  /** The reason of the first. The others may differ from it in their numbers. */
  readonly cause: string;
  readonly rule: string | undefined;
  /** Such as `queue alarms`, or `session` for any session. */
  readonly destination: string;
  /** The position of the oldest. */
  readonly first: string;
}

export interface GroupsAnswer {
  readonly now: number;
  /** Largest first. */
  readonly groups: readonly GroupAnswer[];
  /** Messages in none of them, where there are too many causes to list. */
  readonly others: number;
}

export interface ReloadAnswer {
  /** Such as `added queues.orders`. */
  readonly changes: readonly string[];
  /** Why the file was refused. The old configuration then still applies. */
  readonly error?: string;
}

export interface PurgeAnswer {
  readonly queue: string;
  readonly purged: number;
}

export interface SessionAnswer {
  readonly username: string | undefined;
  readonly mayAct: boolean;
  /** Given at sign-in, for the `causeway-session` header. */
  readonly token?: string;
}
