// What the embedded broker declares when there is an upstream.
//
// A message enters the outbox of each moved exchange that it is published to, or reaches from a local one. RabbitMQ
// routes it on from there. To find the local queues that lie beyond a second moved exchange, the gateway follows
// the same way through a routing copy of that exchange, which has no outbox: so nothing is forwarded twice.

import { ANY_MESSAGE, dryRunRouter, type Step } from '../broker/router.js';
import type { BindingSpec, Declarations, DeclaredExchange, DeclaredQueue } from '../broker/specs.js';
import { NO_FIELDS } from '../message/field-value.js';
import { alternateOf, type Split, without } from './split.js';

export const OUTBOX_PREFIX = 'causeway.outbox.';
export const ROUTING_COPY_PREFIX = 'causeway.shadow.';

/** A moved queue's limits apply on RabbitMQ. Its messages only pass through here, and keep their deadlines. */
const REMOTE_ONLY = ['x-max-length', 'x-max-length-bytes', 'x-delivery-limit', 'x-expires', 'x-single-active-consumer'];

/** Stands for the moved queues, so that a match on one of them keeps a message from the alternate exchange. */
const SINK: DeclaredExchange = {
  name: ROUTING_COPY_PREFIX,
  type: 'fanout',
  durable: false,
  autoDelete: false,
  internal: true,
  arguments: NO_FIELDS,
};

export function localPart(split: Split): Declarations {
  const { all, movedExchanges } = split;
  const leading = leadingToLocal(split);
  const copied = new Set<string>();
  const routingCopy = (name: string): string => {
    if (!leading.has(name)) return SINK.name;
    copied.add(name);
    return ROUTING_COPY_PREFIX + name;
  };

  const diverting = new Set<string>();
  const localVersions = new Map<string, DeclaredExchange>();
  for (const [name, spec] of movedExchanges) {
    const alternate = alternateOf(spec);
    const next = alternate !== undefined && !split.isLocalExchange(alternate) ? routingCopy(alternate) : alternate;
    if (next !== undefined && next !== SINK.name) diverting.add(name);
    const table = next === undefined ? spec.arguments : new Map(spec.arguments).set('alternate-exchange', next);
    localVersions.set(name, { ...spec, arguments: table });
  }

  const bindings = all.bindings.flatMap((binding): BindingSpec[] => {
    if (!split.isMoved(binding)) return [binding];
    const destination = binding.destinationKind === 'exchange' ? routingCopy(binding.destination) : SINK.name;
    const matters = destination !== SINK.name || diverting.has(binding.source);
    return matters ? [{ ...binding, destinationKind: 'exchange', destination }] : [];
  });

  const moved = [...localVersions.values()];
  return {
    exchanges: [
      ...all.exchanges.filter(({ local }) => local),
      ...moved.map((spec) => ({ ...spec, outbox: OUTBOX_PREFIX + spec.name })),
      ...moved
        .filter(({ name }) => copied.has(name))
        .map((spec) => ({ ...spec, name: ROUTING_COPY_PREFIX + spec.name, durable: false, internal: true })),
      ...(bindings.some(({ destination }) => destination === SINK.name) ? [SINK] : []),
    ],
    queues: [...all.queues.map((queue) => (queue.local ? queue : proxyQueue(queue))), ...moved.map(outbox)],
    bindings: [
      ...bindings,
      ...bindings
        .filter(({ source }) => copied.has(source))
        .map((binding) => ({ ...binding, source: ROUTING_COPY_PREFIX + binding.source })),
    ],
  };
}

/** The moved exchanges from which a message can reach something local. */
function leadingToLocal(split: Split): Set<string> {
  const { all, movedExchanges, movedQueues } = split;
  const router = dryRunRouter(all);
  const isLocal = ({ kind, destination }: Step): boolean =>
    !(kind === 'queue' ? movedQueues : movedExchanges).has(destination);
  return new Set(
    [...movedExchanges.keys()].filter((name) => router.steps(router.exchange(name), ANY_MESSAGE).some(isLocal)),
  );
}

function outbox({ name }: DeclaredExchange): DeclaredQueue {
  const table = new Map([['x-max-priority', 255]]);
  return { name: OUTBOX_PREFIX + name, durable: true, autoDelete: false, arguments: table, isForwarded: true };
}

function proxyQueue(queue: DeclaredQueue): DeclaredQueue {
  return {
    ...queue,
    isProxy: true,
    isForwarded: true,
    autoDelete: false,
    arguments: without(queue.arguments, ...REMOTE_ONLY),
  };
}
