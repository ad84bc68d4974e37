import type { Destination, Exchange } from '../broker/exchanges/exchange.js';
import type { ExchangeAnswer, ExchangeTarget } from './answers.js';
import type { GatewayAccess } from './gateway-access.js';

export function describeExchange(gateway: GatewayAccess, exchange: Exchange<Destination>): ExchangeAnswer {
  const { name, received, spec } = exchange;
  const targets = name === '' ? namedQueues(gateway) : boundTargets(gateway, exchange);
  return { name, type: spec.type, durable: spec.durable, received, targets };
}

function boundTargets({ broker: { router } }: GatewayAccess, exchange: Exchange<Destination>): ExchangeTarget[] {
  const targets = new Map<string, ExchangeTarget>();
  for (const { via, kind, destination: name, binding } of router.edgesFrom(router.exchange(exchange.name))) {
    const id = `${via} ${kind} ${name}`;
    const known = targets.get(id) ?? { kind, name, via, routed: 0, ...(binding && { key: binding.key }) };
    const routed = binding?.routed ?? (via === 'alternate' ? exchange.diverted : exchange.received);
    targets.set(id, { ...known, routed: known.routed + routed });
  }
  return [...targets.values()];
}

/** The default exchange can reach every queue. These are the ones that it has reached, or that a rule can name. */
function namedQueues(gateway: GatewayAccess): ExchangeTarget[] {
  const byRules = new Set(gateway.paths('', '').flatMap(({ queues }) => queues));
  const queues: Destination[] = [...gateway.broker.router.queues.values()];
  return queues
    .filter(({ name, named }) => named || byRules.has(name))
    .map(({ name, named = 0 }) => ({ kind: 'queue', name, via: 'name', routed: named }));
}
