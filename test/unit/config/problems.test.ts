import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { draft } from '../../../src/config/load.js';
import { formatProblem } from '../../../src/config/report.js';
import { checkDraft } from '../../../src/gateway/check.js';
import { problemsOf, setEnv } from '../../support/config-check.js';

const ALL = 'queues: { all: { maxPriority: 9, bindings: [{ exchange: amq.topic, key: "#" }] } }';
const rule = (line) => `rules:\n  - topic: a/+id\n    ${line}\n${ALL}`;
const queue = (line) => `queues:\n  q:\n    ${line}`;
const binding = (line, exchange = 'amq.topic') => queue(`bindings:\n      - exchange: ${exchange}\n        ${line}`);

function finds(cases) {
  test.each(cases)('%j', (yaml, start, ...parts) => {
    const problems = problemsOf(yaml);
    expect(problems).toEqual([expect.stringMatching(`^${start}`)]);
    for (const part of parts) expect(problems[0]).toContain(part);
  });
}

describe("YAML's traps", () => {
  finds([
    [binding('key: #'), '5:14 error', 'needs quotes'],
    [binding('key: *'), '5:14 error', 'needs quotes: "*"'],
    [binding('key: *.alarm'), '5:14 error', 'needs quotes: "*.alarm"'],
    [binding('key: 1.10'), '5:14 error', 'number', 'quotes'],
    [queue('bindings:\n      - { exchange: amq.topic, key: # }\n'), '4:37 error', 'needs quotes: "#"'],
    [queue('bindings:\n      - { exchange: amq.topic, key: *.a }'), '4:37 error', 'needs quotes: "*.a"'],
    [`rules:\n  - topic: #\n    name: a`, '2:12 error', 'needs quotes'],
    [rule('priority: ${retain ? 1 : 2}'), '3:15 error', 'needs quotes: "${retain ? 1 : 2}"'],
    [rule('when: payload.note == "a: b"'), '3:11 error', `needs quotes: 'payload.note == "a: b"'`],
    [rule('when: !retain'), '3:11 error', 'needs quotes: "!retain"'],
    [rule('when: ! retain'), '3:11 error', 'needs quotes: "! retain"'],
    [rule('when: "a" == id'), '3:11 error', 'needs quotes'],
    [rule('headers: { id: ${id}, n: 1 }'), '3:20 error', 'needs quotes: "${id}"'],
    [rule('routingKey: {id}'), '3:17 error', 'needs quotes'],
    ['auth:\n  anonymous: { role: r }\n  roles:\n    r:\n      deny: #', '5:13 error', 'needs quotes'],
    [
      'auth:\n  anonymous: { role: r }\n  roles:\n    r:\n      deny: [a, b/${client.id}/#]',
      '5:17 error',
      '"b/${client.id}/#"',
    ],
    ['queues:\n\tq:', '2:1 error', 'tabs'],
    ['queues:\n  a:\n  a:', '3:3 error', 'duplicate key: line 2'],
    [queue('maxLength:5\n    local: true'), '3:15 error', 'a space must follow the colon'],
    [queue('maxLength:5'), '3:5 error', 'a space must follow the colon'],
    ['queues:\n\u00a0\u00a0q:', '2:1 error', 'unusual space'],
    [queue('maxLength: 5\n      local: true'), '4:7 error', 'indentation'],
    [queue('maxLength: 5\n\tlocal: true\n    expires: 1h'), '4:1 error', 'tabs'],
    ['```yaml\nqueues:', '1:1 error', 'Markdown fence'],
    [queue('<<: base'), '3:5 error', 'alias of a mapping'],
    ['queues:\nreadings:', '2:1 error', 'unknown key "readings"'],
    ['x-a: &a [*a]', '1:10 error', 'holds itself'],
    ['listeners: [mqtt://127.0.0.1\n\nqueues:', '1:12 error', 'no closing ]'],
    [queue('bindings:\n      - { exchange: amq.fanout\n'), '4:9 error', 'no closing }'],
    [binding('headers:\n          colour: #ff0000', 'amq.headers'), '6:19 error', 'needs quotes'],
    [binding('headers: { zip: 0150 }', 'amq.headers'), '5:25 warning', 'in quotes'],
    [rule('headers: { firmware: 1.10 }'), '3:26 warning', 'in quotes'],
    [rule('headers: { iccid: 089470000000000000001 }'), '3:23 warning', 'in quotes'],
    [queue('maxLength: 10.000'), '3:16 error', 'decimal'],
    [queue('messageTtl: 60.000'), '3:17 error', 'decimal'],
    [binding('key: “alarm”'), '5:14 error', 'curly quotes'],
    [rule('exchange: ‘amq.topic’'), '3:15 error', 'curly quotes'],
    [binding('key: alarm\u00a0'), '5:14 error', 'unusual space'],
    [queue('local: true\n  \u00a0\u00a0other:'), '4:3 error', 'unusual space'],
    ['queues:\n  q:\n  maxPriority: 10', '3:16 error', 'indent it further'],
    ['queues:\n---\nrules:', '2:1 error', 'second YAML document'],
  ]);

  test.each([
    binding('headers: { a: null, b: 20.0, c: 0.05, d: "0150", e: 100, f: 1700000000000000 }', 'amq.headers'),
    binding('key: "“a”"'),
    `${ALL}\ntests: [{ topic: a, payload: { volts: 5.000, note: “ok” }, queues: [all] }]`,
    `rules:\n  - topic: >\n      a/b\n${binding('key: |\n          a.b\n')}tests: [{ topic: a/b, queues: [q] }]`,
  ])('%j means what it says', (yaml) => {
    expect(problemsOf(yaml)).toEqual([]);
  });
});

describe('errors', () => {
  finds([
    [queue('maxPriorty: 3'), '3:5 error', 'did you mean maxPriority?'],
    [queue('x-message-ttl: 3'), '3:5 error', 'did you mean messageTtl?'],
    [rule('port: 1'), '3:5 error', 'expected one of'],
    [queue('durable: true'), '3:5 error', 'is durable'],
    [queue('maxPriority: 256'), '3:18 error', 'from 0 to 255'],
    [queue('messageTtl: 1M'), '3:17 error', 'a duration'],
    [queue('messageTtl: 4000d'), '3:17 error', '3650d'],
    [queue('overflow: rejcet'), '3:15 error', 'did you mean reject?'],
    [queue('deadLetterExchange: nowhere'), '3:25 error', 'unknown exchange "nowhere"'],
    [queue('deadLetterRoutingKey: a'), '3:5 error', 'needs a deadLetterExchange'],
    [queue('arguments: { x-max-length: many }'), '3:16 error', 'x-max-length'],
    ['queues: { causeway.rejected: }', '1:11 error', 'reserved'],
    ['queues: { "${env.CAUSEWAY_UNSET}": }', '1:11 error', 'CAUSEWAY_UNSET is not set'],
    ['queues: { "${site}": }', '1:11 error', 'not an expression'],
    ['dataDir: ${env.HOME:-/srv}', '1:10 error', 'no default'],
    ['dataDir: ${HOME:-/srv}', '1:10 error', '${env.NAME}'],
    ['dataDir: ${HOME}/data', '1:10 error', '${env.NAME}'],
    ['dataDir: $HOME/data', '1:10 error', '${env.HOME}'],
    ['upstream: { urls: ["amqp://u:${PASSWORD}@rabbit"] }', '1:20 error', '${env.NAME}'],
    ['exchanges: { x: topic }', '1:17 error', '{ type: topic }'],
    ['presence: true', '1:11 error', '{} takes the defaults'],
    ['listeners: [{ url: mqtt://127.0.0.1, port: 1 }]', '1:38 error', 'a listener is a URL'],
    ['dataDir: ~/data', '1:10 error', '${env.HOME}'],
    ['exchanges: { x: {} }', '1:14 error', 'type is missing', 'fanout'],
    ['rules:\n  - filter: a', '2:5 error', 'did you mean topic?'],
    [rule('queue: all'), '3:5 error', 'names an exchange'],
    [`${ALL}\ntests: [{ topic: a, expect: [all] }]`, '2:21 error', 'did you mean queues?'],
    ['queues: [a]', '1:9 error', 'a mapping'],
    ['exchanges: { x: { type: topc } }\nrules: [{ topic: a, exchange: x }]', '1:25 error', 'did you mean topic?'],
    ['exchanges: { x: { type: topic, internal: true } }\npresence: { exchange: x }', '2:23 error', 'internal'],
    [binding(''), '4:9 error', 'needs a key or a filter'],
    [binding('filter: a/#/b'), '5:17 error', '# comes last'],
    [binding('filter: a/+', 'amq.direct'), '5:17 error', 'no wildcards'],
    [binding('headers: { a: 1 }'), '5:9 error', 'use a headers exchange'],
    [binding(`key: ${'k'.repeat(256)}`), '5:14 error', '256 bytes'],
    ['rules:\n  - tpoic: a', '2:5 error', 'did you mean topic?'],
    ['rules:\n  - name: a', '2:5 error', 'topic is missing'],
    ['rules:\n  - topic: +a/+a', '2:12 error', 'two wildcards'],
    ['rules:\n  - topic: +qos', '2:12 error', 'another name'],
    ['rules:\n  - topic: +namespace/+id\n    routingKey: ${id}', '2:12 error', '"namespace"', 'another name'],
    ['rules:\n  - topic: +true', '2:12 error', 'another name'],
    [rule('name: rule-2\n  - topic: b'), '4:5 error', 'earlier rule'],
    [rule('exchange: amq.topics'), '3:15 error', 'did you mean amq.topic?'],
    [rule('when: paylod.a'), '3:11 error', 'did you mean payload?'],
    [rule('when: client.user == "a"'), '3:11 error', 'did you mean username?'],
    [rule('when: qos = 1'), '3:11 error', '=='],
    [rule('when: qos === 1'), '3:11 error', 'the operators are'],
    [rule('when: payload.battery-level < 15'), '3:11 error', 'payload["'],
    [rule('when: payload.température > 8'), '3:11 error', 'payload["'],
    [rule('when: id == “a”'), '3:11 error', 'plain quotes'],
    [rule('when: id == "room #1"'), '3:11 error', 'whole value in quotes'],
    [rule('when: id.matches("\\d")'), '3:11 error', 'r"\\d+"'],
    [rule('routingKey: a.${payload.?kind}'), '3:17 error', 'orValue'],
    [rule('when: id > 3'), '3:11 error', 'string > int'],
    [rule('when: topic'), '3:11 error', 'true or false'],
    [rule('when: ${qos} > 1'), '3:11 error', 'without ${ }'],
    [rule('when: id.matches(payload.pattern)'), '3:11 error', 'pattern in quotes'],
    [rule('when: id.matches("(?=a)")'), '3:11 error', 'lookahead'],
    [rule('routingKey: ${id'), '3:17 error', 'no closing }'],
    [rule('routingKey: ${env.CAUSEWAY_UNSET}'), '3:17 error', 'CAUSEWAY_UNSET is not set'],
    [rule('priority: payload.severity'), '3:15 error', '${payload.severity}'],
    [rule('headers: { CC: a }'), '3:20 error', 'cannot set'],
    ['queues: { out: }\ndownlink: [{ queue: outt }]', '2:21 error', 'did you mean out?'],
    ['queues: { out: }\ndownlink: [{ queue: out, topic: a/+ }]', '2:33 error', 'no + or #'],
    ['listeners: [mqtt://0.0.0.0:1883]', '1:13 error', 'add an auth block'],
    ['listeners: [mqtt://127.0.0.1.example.org]\nauth:', '1:13 error', 'add an auth block'],
    ['listeners: [mqqt://127.0.0.1]', '1:13 error', 'did you mean mqtt?'],
    ['listeners: [1883]', '1:13 error', 'SCHEME://HOST:PORT'],
    ['listeners: [mqtt://127.0.0.1, amqp://127.0.0.1:1883]', '1:31 error', 'port 1883'],
    ['listeners: [mqtts://127.0.0.1]', '1:13 error', 'needs a certificate'],
    ['listeners: [{ url: wss://localhost, cert: no.pem, key: server.key }]', '1:43 error', 'no such file'],
    ['listeners: [{ url: wss://localhost, cert: server.pem, key: dev1.key }]', '1:60 error', 'does not belong'],
    [
      'listeners: [{ url: wss://localhost, cert: server.pem, key: server.key, ca: dev1.key }]',
      '1:76 error',
      'no certificate',
    ],
    ['auth: { anonymous: { role: devise }, roles: { device: } }', '1:28 error', 'did you mean device?'],
    ['auth: { users: { a: { role: r } }, roles: { r: } }', '1:18 error', 'password or passwordHash'],
    ['auth: { users: { a: { password: "${PASSWORD}", role: r } }, roles: { r: } }', '1:33 error', '${env.NAME}'],
    ['auth: { jwt: { publicKey: server.key, role: r }, roles: { r: } }', '1:27 error', 'private key'],
    ['upstream: { urls: [http://rabbit] }', '1:20 error', 'amqp://'],
    ['upstream: { urls: [amqp://rabbit], heartbeat: 30 }', '1:47 error', '30s'],
    [
      `${queue('deadLetterExchange: x')}\nexchanges: { x: { type: fanout, local: true } }\nupstream: { urls: [amqp://r] }`,
      '3:25 error',
      'local exchange',
    ],
    ['limits: { mesageBytes: 1MB }', '1:11 error', 'did you mean messageBytes?'],
    ['x-base: &base { maxLenght: 1 }\nqueues: { a: *base, b: { <<: *base } }', '1:17 error', 'did you mean maxLength?'],
    [`${ALL}\ntests: [{ topic: a, queues: [] }]`, '2:29 error', 'expected no queue, but it reached all'],
    [`${ALL}\ntests: [{ topic: a, queues: [al] }]`, '2:30 error', 'did you mean all?'],
    [`${ALL}\ntests: [{ topic: a/b, queues: [all], routingKey: b }]`, '2:50 error', 'but found a.b'],
  ]);
});

describe('warnings', () => {
  finds([
    [binding('filter: site/{id}/alarm'), '5:17 warning', '+name'],
    [binding('key: site/+/alarm'), '5:14 warning', 'use filter'],
    [binding('key: site.*', 'amq.direct'), '5:14 warning', 'only in a topic exchange'],
    [binding('filter: site.*'), '5:17 warning', '+ matches one level'],
    [binding('key: a', 'amq.fanout'), '5:14 warning', 'ignores key'],
    [rule('exchange: amq.fanout'), '3:15 warning', 'can reach no queue'],
    [`rules: [{ topic: a/+ }]\n${binding('key: "b.#"')}`, '1:9 warning', 'can reach no queue', '"a.*"'],
    [`rules: [{ topic: a, priority: 3 }]\n${binding('key: a')}`, '1:31 warning', 'queue "q" has no maxPriority'],
    [
      `rules: [{ topic: +floor, exchange: amq.headers, headers: { floor: "\${floor}" } }]\n${binding('headers: { floor: 3 }', 'amq.headers')}`,
      '1:36 warning',
      'a wildcard is text',
    ],
    [
      'rules: [{ topic: a, priority: 3 }]\nqueues: { a: &all { bindings: [{ exchange: amq.topic, key: a }] }, b: *all, c: *all }',
      '1:31 warning',
      'queue "a" has no maxPriority',
      '2 more',
    ],
    [rule('priority: 10'), '3:15 warning', 'maxPriority, 9'],
    [rule('routingKey: alarm.{id}'), '3:17 warning', 'plain text'],
    [queue('overflow: reject'), '3:15 warning', 'no effect'],
    ['auth: {}', '1:7 warning', 'no one can log in'],
    ['auth: { http: { url: "http://accounts.example/" } }', '1:22 warning', 'use https://'],
  ]);

  test.each([
    ['routingKey: "x.${rest}"', 'key: x.a.b'],
    ['routingKey: "x${qos}.b"', 'key: x1.*'],
    ['stop: true', 'key: "#.z"'],
  ])('there is none where %s may meet %s', (option, key) => {
    expect(problemsOf(`rules: [{ topic: "a/#rest", ${option} }]\n${binding(key)}`)).toEqual([]);
  });
});

test('every problem is reported at once, whatever its kind, in the order of the file', () => {
  const problems = problemsOf(`listeners: [mqtt://0.0.0.0]
queues:
  q:
    maxPriorty: 1
    bindings:
      - { exchange: amq.topic, key: 5 }
      - { exchange: missing }
      - exchange: amq.topic
        key: *
      - { exchange: amq.topic, key: a/b }
  other:
\tthird:
rules:
  - topic: a
    stop: perhaps
    when: qos >
    priority: \${retain ? 1 : 2}`);
  expect(problems.map((problem) => Number.parseInt(problem, 10))).toEqual([1, 4, 6, 7, 9, 10, 12, 15, 16, 17]);
});

test('a header that may be a number may meet a binding that asks for one', () => {
  const bound = binding('headers: { floor: 3 }', 'amq.headers');
  for (const value of ['int(floor)', 'payload.floor']) {
    const rules = `rules: [{ topic: +floor, exchange: amq.headers, headers: { floor: "\${${value}}" } }]`;
    expect(problemsOf(`${rules}\n${bound}`)).toEqual([]);
  }
});

test('of hundreds of unknown names each is reported, and only the first are given suggestions', () => {
  const names = Array.from({ length: 300 }, (_, index) => `x${index}`);
  const { problems } = draft(
    {
      exchanges: Object.fromEntries(names.map((name) => [name, { type: 'fanout' }])),
      rules: names.map((name) => ({ topic: 'a', exchange: name.toUpperCase() })),
    },
    '.',
  ).report;
  expect(problems).toHaveLength(300);
  expect(problems[0].message).toBe('unknown exchange "X0"; did you mean x0?');
  expect(problems[299].message).toBe('unknown exchange "X299"');
});

test('a problem shows its line, with a mark under the column', () => {
  const [problem] = draft(queue('maxLength: many'), '.').report.problems;
  expect(formatProblem(problem).split('\n')).toEqual([
    'configuration:3:16: error: expected a whole number of at least 0',
    '   3 |     maxLength: many',
    '     |                ^',
  ]);
});

describe('secrets', () => {
  const user = (text) => `auth:\n  users:\n    ann:${text}\n`;

  test.each([
    user(' { password: hunter2, role: missing }'),
    user(' { password: ab,hunter2, role: r }'),
    user(' { password:hunter2 }'),
    user(' hunter2'),
    user('\n      psw: hunter2'),
    user('\n      password: *hunter2'),
    user('\n      password: !hunter2'),
    user('\n      password: "hunter2\\q"'),
    user('\n      password: |hunter2'),
    user('\n      password: a: hunter2'),
    user('\n      password: { hunter2 }'),
    user('\n      passwordHash: $7$hunter2'),
    user('\n      password:\n        - hunter2\n       hunter2'),
    'auth:\n  users:\n\tann: hunter2',
    '{"auth": {"users": {"ann": {"password": "hunter2"}}}}',
    '{\n"auth": {\n"users": {\n"ann": "hunter2"\n}}}',
    'x-shared: &shared [hunter2]\nupstream: { urls: [amqp://r], password: *shared }',
    'upstream:\n  urls:\n  - amqp://u:hunter2/x@rabbit',
    'upstream:\n  urls: amqp://u:a hunter2@rabbit',
    'upstrem: { urls: ["amqp://u:hunter2@rabbit"] }',
    'listeners: [amqp://u:hunter2@localhost]',
    'listeners: [{ url: wss://localhost, cert: a, key: "-----BEGIN PRIVATE KEY----- hunter2" }]',
    'rules: [{ topic: a, exchange: "${env.HIDDEN}", when: "1 ${env.HIDDEN}" }]',
    'rules: [{ topic: "a/${env.HIDDEN}", when: "topic.${env.HIDDEN}" }]',
    'listeners: ["${env.HIDDEN}://localhost"]\nqueues: { q: { overflow: "${env.HIDDEN}" } }',
  ])('none is shown for %j', (yaml) => {
    setEnv({ HIDDEN: 'hunter2' });
    const { problems } = checkDraft(draft(yaml, '.'));
    expect(problems.length).toBeGreaterThan(0);
    expect(JSON.stringify(problems)).not.toContain('hunter2');
  });
});

test('no damage to a file makes the check throw or hang', () => {
  const text = readFileSync(new URL('../../../config/causeway.yaml', import.meta.url), 'utf8');
  const inserted = fc.constantFrom(
    '',
    '\n',
    '\t',
    ' ',
    ': ',
    '- ',
    '#',
    '*',
    '&a ',
    '{',
    ']',
    '"',
    '~',
    '${',
    '<<: ',
    '1',
  );
  const edits = fc.array(fc.tuple(fc.nat(text.length), fc.nat(12), inserted), { minLength: 1, maxLength: 3 });
  fc.assert(
    fc.property(edits, (changes) => {
      const damaged = changes.reduce((yaml, [at, cut, put]) => yaml.slice(0, at) + put + yaml.slice(at + cut), text);
      for (const problem of problemsOf(damaged)) expect(problem).not.toMatch(/undefined|\[object/);
    }),
    { seed: 7, numRuns: 60 },
  );
});
