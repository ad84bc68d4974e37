import fc from 'fast-check';
import { expect, test } from 'vitest';
import { dryRunRouter } from '../../../src/broker/router.js';
import { parseConfig } from '../../../src/config/load.js';
import { reachOf } from '../../../src/config/reach.js';
import { explain } from '../../../src/gateway/explain.js';

test('a queue that a publish reaches is never said to be out of its rule’s reach', () => {
  const words = (...choices) => fc.array(fc.constantFrom(...choices), { minLength: 1, maxLength: 4 });
  const keys = fc.array(words('a', 'ab', 'b', '*', '#'), { minLength: 8, maxLength: 8 });
  let reached = 0;
  fc.assert(
    fc.property(words('a', 'ab', 'b'), words(true, false), keys, (levels, wild, bindingKeys) => {
      const config = parseConfig({
        rules: [{ topic: levels.map((level, index) => (wild[index] ? '+' : level)).join('/') }],
        queues: Object.fromEntries(
          bindingKeys.map((key, index) => [`q${index}`, { bindings: [{ exchange: 'amq.topic', key: key.join('.') }] }]),
        ),
      });
      const { queues } = explain(config, { topic: levels.join('/') }).rules[0].message;
      const possible = reachOf(config.rules.all[0], dryRunRouter(config.declarations)).queues;
      reached += queues.length;
      expect([...possible]).toEqual(expect.arrayContaining(queues));
    }),
    { seed: 5, numRuns: 200 },
  );
  expect(reached).toBeGreaterThan(100);
});
