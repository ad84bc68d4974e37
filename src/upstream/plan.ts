import { GROUP_INBOX, GROUP_OUTBOX, TO_ALL } from '../broker/group-queues.js';
import {
  BUILT_IN_EXCHANGES,
  type Declarations,
  type DeclaredExchange,
  type DeclaredQueue,
  REPLIES_QUEUE,
} from '../broker/specs.js';
import { NO_FIELDS } from '../message/field-value.js';
import { localPart } from './local-part.js';
import { alternateOf, Split, without } from './split.js';
import type { UpstreamOptions } from './upstream-options.js';

/** Each lost link counts as a delivery, and RabbitMQ 4 drops a message after 20. Versions before 4 refuse -1. */
export const DELIVERY_LIMIT = 'x-delivery-limit';
export const NO_DELIVERY_LIMIT = 2 ** 31 - 1;

const DEFAULT_GROUP = 'default';

/** An embedded queue and its counterpart on RabbitMQ. */
export interface QueuePair {
  readonly local: string;
  readonly remote: string;
}

/** What the link to RabbitMQ has to do. */
export interface RemotePlan {
  readonly options: UpstreamOptions;
  /** What must exist there. The exchanges that RabbitMQ has built in are left out. */
  readonly declarations: Declarations;
  /** Queues whose messages go up. */
  readonly proxies: readonly QueuePair[];
  /** Queues whose messages come down. */
  readonly inboxes: readonly QueuePair[];
  readonly group: GroupPlan | undefined;
}

export interface GroupPlan {
  readonly name: string;
  readonly gatewayId: string;
  /** What the gateways of the group write to each other through. */
  readonly exchange: string;
  /** The downlink queues of which each gateway has a copy. */
  readonly shared: readonly QueuePair[];
  /** The queues that one gateway of the group has on RabbitMQ. */
  queuesOf(gatewayId: string): string[];
}

/** Where each declared exchange and queue lives, given the `upstream` block or its absence. */
export interface Plan {
  /** What the embedded broker declares. */
  readonly local: Declarations;
  readonly remote: RemotePlan | undefined;
  /** The upstream queue that `reply_to` names. Its messages are brought into `causeway.replies`. */
  readonly replyQueue: string | undefined;
  /** The embedded downlink queues whose commands other gateways get too. */
  readonly sharedSources: ReadonlySet<string>;
}

/** `instanceId` is the store's own lasting id, for names that must be unique where no `gatewayId` is set. */
export function planFor(
  declarations: Declarations,
  downlinkQueues: readonly string[],
  options: UpstreamOptions | undefined,
  instanceId: string,
  /** Downlink queues that lead to a remote broker, which needs each command from only one gateway. */
  bridgedQueues: readonly string[] = [],
): Plan {
  if (!options) return { local: declarations, remote: undefined, replyQueue: undefined, sharedSources: new Set() };

  const named = new Set(declarations.exchanges.map(({ name }) => name));
  const builtIn = BUILT_IN_EXCHANGES.filter(({ name }) => name !== '' && !named.has(name));
  const split = new Split({ ...declarations, exchanges: [...builtIn, ...declarations.exchanges] });
  const { gatewayId } = options;
  const replyQueue = `${REPLIES_QUEUE}.${gatewayId ?? instanceId}`;
  const remoteName = (queue: string): string =>
    gatewayId !== undefined && downlinkQueues.includes(queue) && !bridgedQueues.includes(queue)
      ? `${queue}.${gatewayId}`
      : queue;
  const pairs = [...split.movedQueues.keys()].map((local) => ({ local, remote: remoteName(local) }));
  // A moved downlink queue is fetched into the embedded queue of its own name, so that adding or removing the
  // upstream leaves its commands where downlink finds them.
  const fetched = pairs.filter(({ local }) => downlinkQueues.includes(local));

  const shared = fetched.filter(({ local, remote }) => local !== remote);
  const plan = {
    local: localPart(split),
    remote: {
      options,
      declarations: remotePart(split, downlinkQueues, remoteName, replyQueue),
      proxies: pairs.filter(({ local }) => !downlinkQueues.includes(local)),
      inboxes: [...fetched, { local: REPLIES_QUEUE, remote: replyQueue }],
      group: undefined,
    },
    replyQueue,
    sharedSources: new Set(shared.map(({ local }) => local)),
  };
  return gatewayId === undefined ? plan : inGroup(plan, options.group ?? DEFAULT_GROUP, gatewayId, shared);
}

/** Adds a direct exchange for the group, and a queue on it for this gateway, of the same type as its reply queue. */
function inGroup(
  plan: Plan & { remote: RemotePlan },
  name: string,
  gatewayId: string,
  shared: readonly QueuePair[],
): Plan {
  const { local, remote, replyQueue } = plan;
  const { exchanges, queues, bindings } = remote.declarations;
  const exchange = `causeway.group.${name}`;
  const inbox = `${exchange}.${gatewayId}`;
  const plain = { durable: true, autoDelete: false, arguments: NO_FIELDS };
  const replies = queues.find((queue) => queue.name === replyQueue) as DeclaredQueue;
  const toInbox = { source: exchange, destinationKind: 'queue', destination: inbox, arguments: NO_FIELDS } as const;
  const declarations: Declarations = {
    exchanges: [...exchanges, { ...plain, name: exchange, type: 'direct', internal: false }],
    queues: [...queues, { ...replies, name: inbox }],
    bindings: [...bindings, { ...toInbox, key: gatewayId }, { ...toInbox, key: TO_ALL }],
  };
  const queuesOf = (id: string): string[] =>
    [...shared.map((pair) => pair.local), REPLIES_QUEUE, exchange].map((prefix) => `${prefix}.${id}`);
  const own = [GROUP_OUTBOX, GROUP_INBOX].map((queue) => ({ ...plain, name: queue, isProxy: true }));
  return {
    ...plan,
    local: { ...local, queues: [...local.queues, ...own] },
    remote: {
      ...remote,
      declarations,
      inboxes: [...remote.inboxes, { local: GROUP_INBOX, remote: inbox }],
      group: { name, gatewayId, exchange, shared, queuesOf },
    },
  };
}

function remotePart(
  split: Split,
  fetched: readonly string[],
  remoteName: (queue: string) => string,
  replyQueue: string,
): Declarations {
  const withRemoteAlternate = (exchange: DeclaredExchange): DeclaredExchange =>
    split.isLocalExchange(alternateOf(exchange))
      ? { ...exchange, arguments: without(exchange.arguments, 'alternate-exchange') }
      : exchange;
  const queues = [...split.movedQueues.values()];
  // Where the file's queues outlive a node, replies should too.
  const isReplicated = queues.some((queue) => queue.arguments.get('x-queue-type') === 'quorum');
  const replies: DeclaredQueue = {
    name: replyQueue,
    durable: true,
    autoDelete: false,
    arguments: isReplicated ? new Map([['x-queue-type', 'quorum']]) : NO_FIELDS,
  };
  return {
    exchanges: [...split.movedExchanges.values()]
      .filter(({ name }) => !name.startsWith('amq.'))
      .map(withRemoteAlternate),
    queues: [
      ...queues.map((queue) =>
        fetched.includes(queue.name) ? unlimited({ ...queue, name: remoteName(queue.name) }) : queue,
      ),
      unlimited(replies),
    ],
    bindings: split.all.bindings
      .filter((binding) => split.isMoved(binding))
      .map((binding) =>
        binding.destinationKind === 'queue' ? { ...binding, destination: remoteName(binding.destination) } : binding,
      ),
  };
}

function unlimited(queue: DeclaredQueue): DeclaredQueue {
  const { arguments: table } = queue;
  if (table.get('x-queue-type') !== 'quorum' || table.has(DELIVERY_LIMIT)) return queue;
  return { ...queue, arguments: new Map(table).set(DELIVERY_LIMIT, NO_DELIVERY_LIMIT) };
}
