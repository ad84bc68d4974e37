import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Exchange } from '../../../src/broker/exchanges/exchange.js';
import { Router } from '../../../src/broker/router.js';
import { BUILT_IN_EXCHANGES } from '../../../src/broker/specs.js';
import { planFor } from '../../../src/upstream/plan.js';
import { message } from '../../support/core.js';

const OPTIONS = { urls: ['amqp://127.0.0.1'], heartbeatMs: 1000 };

const entity = (name, more = {}, table = {}) => {
  return { name, durable: true, autoDelete: false, arguments: new Map(Object.entries(table)), ...more };
};
const exchange = (name, local, alternate) =>
  entity(name, { type: 'direct', internal: false, local }, alternate ? { 'alternate-exchange': alternate } : {});
const binding = (source, destination, key = 'key') => {
  const destinationKind = destination.startsWith('q') ? 'queue' : 'exchange';
  return { source, destination, destinationKind, key, arguments: new Map() };
};

function route({ exchanges, queues, bindings }, from) {
  const router = new Router();
  for (const spec of [...BUILT_IN_EXCHANGES, ...exchanges]) router.exchanges.set(spec.name, new Exchange(spec));
  for (const { name } of queues) router.queues.set(name, { name, visit: 0 });
  for (const spec of bindings) router.bind(spec);
  return router.route(router.exchange(from), message('')).map(({ name }) => name);
}

/** Every copy that a message published to `from` leaves in the file's queues, on either side. */
function copies(declarations, from) {
  const { local, remote } = planFor(declarations, [], OPTIONS, 'store');
  const prefix = 'causeway.outbox.';
  return route(local, from)
    .flatMap((name) => (name.startsWith(prefix) ? route(remote.declarations, name.slice(prefix.length)) : [name]))
    .sort();
}

test('splitting a tree of exchanges between the two sides changes no route and adds no copy', () => {
  const node = fc.record({ parent: fc.nat(), local: fc.boolean(), key: fc.constantFrom('key', 'key', 'other') });
  const nodes = fc.array(node, { minLength: 1, maxLength: 6 });
  fc.assert(
    fc.property(nodes, nodes, (inner, leaves) => {
      const declarations = {
        exchanges: inner.map(({ local }, at) => exchange(`x${at}`, local)),
        queues: leaves.map(({ local }, at) => entity(`q${at}`, { local })),
        bindings: [
          ...inner.slice(1).map(({ parent, key }, at) => binding(`x${parent % (at + 1)}`, `x${at + 1}`, key)),
          ...leaves.map(({ parent, key }, at) => binding(`x${parent % inner.length}`, `q${at}`, key)),
        ],
      };
      expect(copies(declarations, 'x0')).toEqual(route(declarations, 'x0').sort());
    }),
    { seed: 6, numRuns: 300 },
  );
});

test.each([
  [false, false],
  [false, true],
  [true, false],
  [true, true],
])('an alternate exchange (local: %s, its queue: %s) takes only what no moved queue took', (isLocal, isQueueLocal) => {
  const bound = (key) => ({
    exchanges: [exchange('x', false, 'spare'), exchange('spare', isLocal)],
    queues: [entity('q'), entity('q-spare', { local: isQueueLocal })],
    bindings: [binding('x', 'q', key), binding('spare', 'q-spare')],
  });
  expect(copies(bound('key'), 'x')).toEqual(['q']);
  expect(copies(bound('other'), 'x')).toEqual(['q-spare']);
});

test("a queue's limits move with it, and its deadlines and dead letters hold on both sides", () => {
  const table = { 'x-max-length': 1, 'x-expires': 5, 'x-message-ttl': 9, 'x-dead-letter-exchange': 'amq.fanout' };
  const { local, remote } = planFor(
    { exchanges: [], queues: [entity('q', {}, table)], bindings: [] },
    [],
    OPTIONS,
    's',
  );
  expect(Object.fromEntries(remote.declarations.queues[0].arguments)).toEqual(table);
  expect([...local.queues[0].arguments.keys()]).toEqual(['x-message-ttl', 'x-dead-letter-exchange']);
});

test('with gatewayId, only the moved downlink queues get a copy of their own', () => {
  const queues = [entity('q-moved'), entity('q-local', { local: true }), entity('q-up')];
  const declarations = { exchanges: [], queues, bindings: queues.map(({ name }) => binding('amq.topic', name)) };
  const plan = planFor(declarations, ['q-moved', 'q-local'], { ...OPTIONS, gatewayId: 'a' }, 'store');
  const destinations = new Set(plan.remote.declarations.bindings.map(({ destination }) => destination));
  expect([...destinations]).toEqual(['q-moved.a', 'q-up', 'causeway.group.default.a']);
  expect([...plan.sharedSources]).toEqual(['q-moved']);
  expect(plan.replyQueue).toBe('causeway.replies.a');
});
