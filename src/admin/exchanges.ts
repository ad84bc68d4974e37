import type { Destination, Exchange } from '../broker/exchanges/exchange.js';
import type { Router } from '../broker/router.js';
import type { ExchangeAnswer, ExchangeTarget } from './answers.js';

export function describeExchange(router: Router<Destination>, exchange: Exchange<Destination>): ExchangeAnswer {
  const targets = new Map<string, ExchangeTarget>();
  for (const { via, kind, destination: name, binding } of router.edgesFrom(exchange)) {
    const id = `${via} ${kind} ${name}`;
    if (via !== 'name' && !targets.has(id)) targets.set(id, { kind, name, via, ...(binding && { key: binding.key }) });
  }
  const { name, received, spec } = exchange;
  return { name, type: spec.type, durable: spec.durable, received, targets: [...targets.values()] };
}
