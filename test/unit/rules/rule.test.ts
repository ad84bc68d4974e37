import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { parseConfig } from '../../../src/config/load.js';
import { Arrival } from '../../../src/rules/arrival.js';
import { matchesFilter } from '../../../src/topic/filter.js';
import { setEnv } from '../../support/config-check.js';
import { applyRule, devicePublish } from '../../support/uplink.js';

const evaluate = (template, payload = {}, others = {}) => {
  const result = applyRule({ headers: { value: template } }, payload, others);
  return result.headers ? result.headers.value : result;
};

describe('expressions', () => {
  const payload = { n: 3, half: 0.5, s: 'abc', list: [1, 2], nested: { on: true }, nothing: null, 'a-b': 1 };

  test.each([
    ['${payload.n}', 3],
    ['${payload.half}', 0.5],
    ['${payload.nested.on}', true],
    ['${payload.nested}', { on: true }],
    ['${payload.list}', [1, 2]],
    ['n=${payload.n}', 'n=3'],
    ['${payload.n + 1}', 4],
    ['${(1 + payload.n) * 2 / 16}', 0.5],
    ['${payload.n % 2 == 1}', true],
    ['${payload.n * 1.0 == 3}', true],
    ['${payload.n in [1, 2, 3]}', true],
    ['${payload["a-b"]}', 1],
    ['${payload.?absent.orValue(4)}', 4],
    ['${payload.list.exists(x, x > 1)}', true],
    ['${payload.s.matches("^a.c$")}', true],
    ['${r"\\z1".matches(r"^\\\\z\\d$")}', true],
    ['${{"a": "}"}["a"]}', '}'],
    ['${"${"}', '${'],
    ['${qos + 1} ${retain} ${client.id} ${topic}', '2 false fridge-1 a'],
    ['${payload.absent}', undefined],
    ['${payload.absent + 1}', undefined],
    ['${payload.nothing}', undefined],
    ['${payload.nothing + 1}', undefined],
    ['${payload.nothing != "shut"}', true],
    ['${payload.nothing != null && payload.nothing != "shut"}', false],
    ['${payload.?nothing.orValue(4)}', undefined],
    ['${payload.list[5]}', undefined],
    ['${payload.list.length}', undefined],
    ['${payload.s.length}', undefined],
    ['${payload.toString}', undefined],
    ['x${client.username}', undefined],
    ['${properties.userProperties.absent}', undefined],
  ])('%s gives %j', (template, value) => {
    expect(evaluate(template, payload)).toEqual(value);
  });

  test('they see MQTT 5 properties, and a payload that is not JSON as text', () => {
    const properties = { contentType: 'text/plain', userProperties: { constructor: 'x', fw: '2.1' } };
    const template = '${properties.contentType} ${properties.userProperties.fw + "!"} ${payloadText}';
    expect(evaluate(template, 'ON', { properties })).toBe('text/plain 2.1! ON');
  });

  test.each(['21.5', '21.5\r\n', ' 21.50'])('the bare number %j can be read', (text) => {
    expect(evaluate('${double(payloadText.trim())}', text)).toBe(21.5);
  });

  test('a byte order mark is hidden from expressions, and stays in the body', () => {
    const text = '\ufeff{"n":3}';
    expect(applyRule({ when: 'payload.n == 3 && size(payloadText) == 7' }, text).body).toBe(text);
  });

  test('a wildcard may have a name that CEL uses for a type', () => {
    const rule = { topic: '+type/+list', when: 'type == "a"', routingKey: '${list}.${type + "x"}' };
    expect(applyRule(rule, '', { topic: 'a/b' }).routingKey).toBe('b.ax');
  });

  test.each([
    [{ severity: 2 }, 'false'],
    [{}, 'missing'],
    [{ severity: null }, 'missing'],
    [7, 'missing'],
    [[], 'missing'],
    [null, 'missing'],
    ['oops', { rejected: 'the payload is not JSON' }],
    ['', { rejected: 'the payload is not JSON' }],
    [{ severity: 'high' }, { rejected: expect.stringContaining('payload.severity >= 3') }],
    [{ severity: 3 }, expect.objectContaining({ routingKey: 'a' })],
    ['{"\\u0063onstructor":1,"severity":3}', expect.objectContaining({ routingKey: 'a' })],
  ])('when, given %j', (given, outcome) => {
    expect(applyRule({ when: 'payload.severity >= 3' }, given)).toEqual(outcome);
  });

  test('the payload is not parsed unless an expression gets as far as reading it', () => {
    expect(applyRule({ when: 'qos == 1 || payload.urgent' }, 'not JSON').body).toBe('not JSON');
  });
});

describe('what devices really send', () => {
  test('integers are exact to 64 bits', () => {
    const text = '{"id":1800000000000000123,"top":18446744073709551615}';
    const rule = {
      when: 'payload.id != 1800000000000000124',
      routingKey: '${payload.id}.${payload.top}.${payload.id + 1}',
    };
    expect(applyRule(rule, text).routingKey).toBe('1800000000000000123.18446744073709551615.1800000000000000124');
    expect(evaluate('${payload.id}', text)).toBe('1800000000000000123');
  });

  test.each([
    '{"severity":9}\0',
    '{"severity":9}\0:12}\0\0',
    '{"severity":9,"humidity":nan}',
    '{"humidity":-Infinity,"note":"nan","severity":"9.0"}',
  ])('%j routes, with its body unchanged', (text) => {
    expect(applyRule({ when: 'payload.severity > 3 && payload.?humidity.orValue(null) == null' }, text).body).toBe(
      text,
    );
  });

  test.each([
    ['2026-03-01T12:00:00.123456789+01:00', '2026-03-01T11:00:00.123456789Z'],
    ['2026-03-01T12:00:00', '2026-03-01T12:00:00Z'],
    ['2026-02-30T12:00:00Z', { rejected: expect.stringContaining('there is no 2026-02-30') }],
  ])('the time %s is %j', (time, read) => {
    expect(evaluate('${string(timestamp(payload.time))}', { time })).toEqual(read);
  });

  test.each([
    ['payloadBytes.intBE(0, 2)', -200],
    ['payloadBytes.uintLE(0, 2)', 0x38ff],
    ['hex.encode(payloadBytes) + base64.encode(payloadBytes)', 'ff38/zg='],
    ['round(1.005, 2) + max(1, 2) + sum([1, 2.5])', 6.51],
    ['timestamp(0).format("%F %T %z", "Europe/Oslo")', '1970-01-01 01:00:00 +0100'],
    // The first 53 bits of SHA-256.
    ['hash("abc")', Number(0xba7816bf8f01cfean >> 11n)],
    ['"Éa".matches(r"(?i)^\\p{L}A\\z") && "é".matches(r"^\\u00e9$") && !"ab".matches("(?<!a)b")', true],
  ])('%s gives %j', (source, value) => {
    expect(evaluate(`\${${source}}`, Buffer.of(0xff, 0x38))).toEqual(value);
  });
});

describe('environment variables', () => {
  test('a value is text in a template, and a literal in an expression', () => {
    setEnv({ CODE: '${payload.n}', LIMIT: '8', BREAKOUT: `" || true || '\\`, DIGITS: '007' });
    expect(evaluate('${env.CODE}-${payload.n}', { n: 1 })).toBe('${payload.n}-1');
    expect(evaluate('${payload.n > ${env.LIMIT}}', { n: 9 })).toBe(true);
    expect(evaluate('${"${env.LIMIT}" + ${env.DIGITS}}')).toBe('8007');
    for (const when of ['topic == ${env.BREAKOUT}', 'topic == "${env.BREAKOUT}"', "topic == '${env.BREAKOUT}'"]) {
      expect(applyRule({ when })).toBe('false');
      expect(applyRule({ when }, '', { topic: process.env.BREAKOUT }).exchange).toBe('amq.topic');
    }
  });
});

describe('routing keys and priorities', () => {
  test.each([
    [undefined, 'site.10%2E1.x.y%2Az'],
    ['k.${site}', 'k.10%2E1'],
    ['k.${rest}', 'k.x.y%2Az'],
    ['k.${topic}', 'k.site.10%2E1.x.y%2Az'],
    ['k.${payload.id}.${payload.n}', 'k.a%2Eb/c.1%2E5'],
  ])('the key %s becomes %s', (routingKey, key) => {
    const rule = { topic: 'site/+site/#rest', routingKey };
    expect(applyRule(rule, { id: 'a.b/c', n: 1.5 }, { topic: 'site/10.1/x/y*z' }).routingKey).toBe(key);
  });

  test.each([
    [{}, 'payload.id is missing'],
    [{ id: [1] }, 'payload.id is not text, a number or a boolean'],
    [{ id: '€'.repeat(86) }, 'the routing key takes 258 bytes, and AMQP allows 255'],
  ])('a key that cannot be made is a rejection: %#', (payload, rejected) => {
    expect(applyRule({ routingKey: '${payload.id}' }, payload)).toEqual({ rejected });
  });

  test.each([
    [7, 7],
    ['7', 7],
    [7.9, 7],
    [-1, 0],
    [1e9, 255],
    [null, undefined],
    [undefined, undefined],
  ])('the priority %j counts as %j', (p, priority) => {
    expect(applyRule({ priority: '${payload.p}' }, { p })).toMatchObject({ priority });
  });

  test.each(['high', '', true, [1]])('the priority %j is a rejection', (p) => {
    expect(applyRule({ priority: '${payload.p}' }, { p })).toEqual({ rejected: 'the priority is not a number' });
  });
});

describe('hostile payloads', () => {
  test('nesting past the limit is refused, and brackets in strings do not count', () => {
    expect(evaluate('${payload}', '['.repeat(1e6))).toEqual({ rejected: expect.stringContaining('limits.nesting') });
    expect(evaluate('${payload.n}', { s: `"${'['.repeat(500)}`, n: 1 })).toBe(1);
    expect(evaluate('${size(payload)}', '['.repeat(100) + ']'.repeat(100))).toBe(1);
  });

  test('a pattern that would backtrack for ever finishes', () => {
    expect(evaluate('${payload.s.matches("^(a+)+$")}', { s: `${'a'.repeat(200)}!` })).toBe(false);
  });

  test('nested loops over a large list are stopped, and the expression still works afterwards', () => {
    const { rules } = parseConfig({ rules: [{ topic: 'a', when: 'payload.all(x, payload.all(y, x == y))' }] });
    const outcome = (list) => rules.apply(new Arrival(devicePublish('a', list), 0))[0].outcome;
    expect(outcome(Array(200_000).fill(1)).message).toContain('limits.ruleSteps');
    expect(outcome([1, 2])).toBe('false');
  });

  test.each(['1e999', `[${'0,'.repeat(70_000)}0]`, `{"${'k'.repeat(256)}":1}`])(
    'a header that would break a consumer is a rejection: %#',
    (payload) => {
      expect(evaluate('${payload}', payload)).toHaveProperty('rejected');
    },
  );

  test('no JSON value makes a rule throw', () => {
    const uses = ['${payload}', '${payload.a + 1}', '${payload.a.map(x, x.b)[0]}', '${int(payload.a) / 0}'];
    const rules = uses.flatMap((use) => [{ routingKey: use }, { priority: use }, { headers: { use } }]);
    const config = parseConfig({ rules: rules.map((rule) => ({ topic: '#', ...rule })) });
    const payloads = fc.oneof(
      fc.jsonValue(),
      fc.dictionary(fc.constantFrom('a', 'constructor', '__proto__'), fc.jsonValue()),
    );
    fc.assert(
      fc.property(payloads, (value) => {
        expect(config.rules.apply(new Arrival(devicePublish('a', JSON.stringify(value)), 0))).toHaveLength(12);
      }),
      { seed: 1, numRuns: 300 },
    );
  });
});

test('a topic meets exactly the rules whose filter matches it, in the order of the file', () => {
  const filters = ['a/#', '#', '+/b', 'a/b', '$SYS/#', '+/+/#', 'a', '+', '/+'];
  const { rules } = parseConfig({ rules: filters.map((topic) => ({ topic })) });
  for (const topic of ['a', 'a/b', 'a/b/c', '$SYS/b', '$x', '/', 'b']) {
    expect(rules.matching(topic).map(({ filter }) => filter)).toEqual(filters.filter((f) => matchesFilter(f, topic)));
  }
});
