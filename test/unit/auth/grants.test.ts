import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { Grants } from '../../../src/auth/grants.js';
import { role } from '../../support/auth.js';

const grants = (options, username = 'dev1', id = 'c1') => new Grants(role(options), { username, id });
const amqp = (pattern) => ({ amqp: { configure: '', write: pattern, read: '' } });

test('a role refuses whatever it does not grant', () => {
  const device = grants({ publish: ['up/${client.username}/#', 'id/x-${client.id}'] });
  const topics = ['up/dev1', 'up/dev1/a/b', 'id/x-c1', 'up/dev10/a', 'up/dev2/a', 'up', 'id/x-c1/a'];
  expect(topics.filter((topic) => device.mayPublish(topic))).toEqual(['up/dev1', 'up/dev1/a/b', 'id/x-c1']);
  expect([device.maySubscribe('up/dev1'), device.mayAccess('read', 'q'), device.mayAdminister('metrics')]).toEqual([
    false,
    false,
    false,
  ]);
});

test('a subscription needs a grant that covers all of it, and no deny that does', () => {
  const device = grants({ subscribe: ['cmd/dev1/#', 'news/+'], deny: ['cmd/+/factory/#'] });
  const allowed = ['cmd/dev1/#', 'cmd/dev1/+/x', 'news/+', 'news/a'];
  const refused = ['#', 'cmd/#', 'cmd/+/x', 'news/#', 'cmd/dev1/factory', 'cmd/dev1/factory/+'];
  expect([...allowed, ...refused].filter((filter) => device.maySubscribe(filter))).toEqual(allowed);
  expect([...allowed, ...refused].filter((filter) => device.denies(filter))).toEqual(refused.slice(-2));
});

test('a leading wildcard grants no $ topic, but denies one', () => {
  expect(grants({ publish: ['#'] }).mayPublish('$SYS/a')).toBe(false);
  expect(grants({ publish: ['$SYS/#'] }).mayPublish('$SYS/a')).toBe(true);
  expect(grants({ publish: ['$SYS/#'], deny: ['+/a'] }).mayPublish('$SYS/a')).toBe(false);
});

describe('an awkward name', () => {
  test.each(['+', '#', 'dev1/#', 'dev1/a', 'a+', ''])('"%s" widens no grant, and keeps the others', (name) => {
    const device = grants({ subscribe: ['cmd/${client.username}/#', 'id/${client.id}/#', 'news'] }, name, name);
    const filters = ['cmd/dev1/a', 'cmd/dev1/a/b', `cmd/${name}`, `cmd/${name}/x`, `id/${name}`, 'id/dev1/a', 'news'];
    expect(filters.filter((filter) => device.maySubscribe(filter))).toEqual(['news']);
  });

  test('does not reach $ topics, and is not filled in again', () => {
    expect(grants({ publish: ['${client.id}/#'] }, 'dev1', '$SYS').mayPublish('$SYS/a')).toBe(false);
    expect(grants({ publish: ['a/${client.username}'] }, '${client.id}').mayPublish('a/c1')).toBe(false);
  });

  test.each([
    ['a/b', 'own/a/b/secret'],
    ['+', 'own/x/secret'],
    ['a#', 'own/a/b/secret'],
    ['', 'own//secret'],
  ])('"%s" does not escape a deny', (name, topic) => {
    const device = grants({ publish: ['#'], deny: ['own/${client.username}/secret'] }, name);
    expect([device.mayPublish(topic), device.mayPublish('other')]).toEqual([false, true]);
  });

  test('stays text in an AMQP pattern', () => {
    const user = grants(amqp('^${client.username}$'), '.*|é');
    expect([user.mayAccess('write', '.*|é'), user.mayAccess('write', 'q')]).toEqual([true, false]);
  });
});

test('AMQP patterns are not anchored, and an empty one grants nothing', () => {
  const user = grants(amqp('log'));
  expect([user.mayAccess('write', 'my.logs'), user.mayAccess('write', 'q')]).toEqual([true, false]);
  expect([user.mayAccess('read', 'log'), user.mayAccess('configure', '')]).toEqual([false, false]);
});

test.each([
  ['a wider grant', 'mqtt', { publish: ['a/+'] }, { publish: ['b', 'a/#'] }, true],
  ['a narrower grant', 'mqtt', { subscribe: ['a/#'] }, { subscribe: ['a/+'] }, false],
  ['a deny within a grant', 'mqtt', { publish: ['a/#'] }, { publish: ['a/#'], deny: ['+/x'] }, false],
  ['a deny for someone else', 'mqtt', { publish: ['a/dev1'] }, { publish: ['a/dev1'], deny: ['a/dev2'] }, true],
  ['the same deny', 'mqtt', { publish: ['#'], deny: ['a/+'] }, { publish: ['#'], deny: ['a/+'] }, true],
  ['a lifted deny', 'mqtt', { publish: ['#'], deny: ['a'] }, { publish: ['#'] }, true],
  ['losing the rights of other protocols', 'mqtt', { admin: true, ...amqp('.*') }, {}, true],
  ['losing admin', 'http', { admin: true }, {}, false],
  ['losing the right to act', 'http', { admin: true }, { admin: 'read' }, false],
  ['gaining the right to look', 'http', { admin: 'metrics' }, { admin: 'read' }, true],
  ['a pattern for every name', 'amqp', amqp('^a'), amqp('.*'), true],
  ['one more alternative', 'amqp', amqp('^a'), amqp('^a|^b'), true],
  ['a longer pattern', 'amqp', amqp('^a'), amqp('^ab'), false],
  ['losing amqp', 'amqp', amqp('^a'), {}, false],
])('%s: rights over %s are kept or not', (_, protocol, before, after, isKept) => {
  expect(grants(after).keeps(grants(before), protocol)).toBe(isKept);
});

test('an AMQP pattern may have a lookahead', () => {
  const backend = grants(amqp('^(?!amq\\.)'));
  expect(['orders', 'amq.topic'].map((name) => backend.mayAccess('write', name))).toEqual([true, false]);
});

test('patterns with a lookahead match what they do in JavaScript', () => {
  const quantifier = fc.constantFrom('', '', '', '*', '+', '?', '{2}', '{1,2}?');
  const atom = fc.constantFrom('a', 'b', '.', '\\.', '[^a]', '[(|b]', '\\w', '\\x61', '\\u0062', '}');
  const { pattern } = fc.letrec((tie) => ({
    term: fc.oneof(
      { maxDepth: 3 },
      fc.tuple(atom, quantifier).map((parts) => parts.join('')),
      fc.constantFrom('^', '$', '\\b', '|'),
      fc.tuple(fc.constantFrom('(?=', '(?!'), tie('pattern')).map((parts) => `${parts.join('')})`),
      fc
        .tuple(fc.constantFrom('(', '(?:'), tie('pattern'), fc.constant(')'), quantifier)
        .map((parts) => parts.join('')),
    ),
    pattern: fc.array(tie('term'), { maxLength: 4 }).map((terms) => terms.join('')),
  }));
  const names = fc.array(fc.string({ unit: fc.constantFrom(...'ab.}'), maxLength: 6 }), { minLength: 10 });
  const agrees = (before, ahead, after, tried) => {
    const source = `${before}(?!${ahead})${after}`;
    const backend = grants(amqp(source));
    expect(
      tried.filter((name) => backend.mayAccess('write', name)),
      source,
    ).toEqual(tried.filter((name) => new RegExp(source).test(name)));
  };
  fc.assert(fc.property(pattern, pattern, pattern, names, agrees), {
    seed: 1,
    numRuns: Number(process.env.FUZZ_RUNS ?? 500),
  });
});

test.each([
  ['plain', '^${client.username}-(\\w+\\.?)+$', true],
  ['with a lookahead', '^(?!amq\\.)${client.username}-(\\w+\\.?)+$', true],
  ['with a back-reference', '^(d)\\1?ev1-(\\w+\\.?)+$', false],
])('a name cannot make a pattern backtrack for long: %s', (_, pattern, grantsAfterwards) => {
  const backend = grants(amqp(pattern));
  const startedAt = performance.now();
  expect(['', '!'].map((end) => backend.mayAccess('write', `dev1-${'a'.repeat(32)}${end}`))).toEqual([true, false]);
  expect(performance.now() - startedAt).toBeLessThan(2000);
  expect(backend.mayAccess('write', 'dev1-a')).toBe(grantsAfterwards);
});
