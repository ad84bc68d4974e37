import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { loadConfig, parseConfig } from '../../../src/config/load.js';
import { DEFAULT_LIMITS } from '../../../src/monitor/limits.js';
import { problemsOf, setEnv } from '../../support/config-check.js';
import { PASSWORD_FILE, pem, tlsPath } from '../../support/credentials.js';
import { tempDirectory } from '../../support/directory.js';

const argumentsOf = (options) => {
  return Object.fromEntries(parseConfig(`queues: { q: { ${options} } }`).declarations.queues[0].arguments);
};

test.each(['', '# nothing\n', 'queues:\nrules:\nauth:\nlisteners:\n', {}])('%j gives the defaults', (source) => {
  const config = parseConfig(source, '/srv');
  expect(config).toMatchObject({ dataDir: '/srv/data', auth: undefined, upstream: undefined, limits: DEFAULT_LIMITS });
  expect(config.listeners.map(({ scheme, host, port }) => `${scheme} ${host} ${port}`)).toEqual([
    'mqtt 127.0.0.1 1883',
    'amqp 127.0.0.1 5672',
    'http 127.0.0.1 9672',
  ]);
  expect(config.rules.all).toMatchObject([{ filter: '#', exchange: 'amq.topic' }]);
});

test('queue options become the arguments that a client would declare', () => {
  expect(
    argumentsOf(`type: quorum, maxPriority: 10, messageTtl: 1h, expires: 7d, maxLength: 1_000, maxLengthBytes: 1MiB,
      overflow: reject, deadLetterExchange: "", deadLetterRoutingKey: q, singleActiveConsumer: yes, arguments: { own: [1] }`),
  ).toEqual({
    'x-queue-type': 'quorum',
    'x-max-priority': 10,
    'x-message-ttl': 3_600_000,
    'x-expires': 604_800_000,
    'x-max-length': 1000,
    'x-max-length-bytes': 1_048_576,
    'x-overflow': 'reject-publish',
    'x-dead-letter-exchange': '',
    'x-dead-letter-routing-key': 'q',
    'x-single-active-consumer': true,
    own: [1],
  });
  expect(argumentsOf('overflow: drop-oldest, singleActiveConsumer: false')).toEqual({ 'x-overflow': 'drop-head' });
});

test.each([
  ['messageTtl: 500ms', 500],
  ['messageTtl: 1.5 hours', 5_400_000],
  ['messageTtl: 1h 30m', 5_400_000],
  ['messageTtl: 60000', 60_000],
  ['messageTtl: 0', 0],
  ['maxLengthBytes: 2 GB', 2e9],
  ['maxLengthBytes: 1Gi', 2 ** 30],
  ['maxLength: 1e6', 1e6],
])('%s is %d', (option, value) => {
  expect(Object.values(argumentsOf(option))).toEqual([value]);
});

test('bindings take a key, a filter or headers, to a queue or an exchange', () => {
  const { bindings } = parseConfig(`
exchanges: { x: { type: headers, bindings: [{ exchange: amq.topic, filter: "v1.0/+id/#" }] } }
queues: { q: { bindings: [{ exchange: x, match: any, headers: { n: 3, present: null } }] } }`).declarations;
  expect(bindings).toEqual([
    { source: 'amq.topic', destinationKind: 'exchange', destination: 'x', key: 'v1%2E0.*.#', arguments: new Map() },
    {
      source: 'x',
      destinationKind: 'queue',
      destination: 'q',
      key: '',
      arguments: new Map(Object.entries({ 'x-match': 'any', n: 3, present: null })),
    },
  ]);
});

test('listeners take default ports, IPv6, free ports and TLS files', () => {
  const { listeners } = parseConfig(
    `listeners: [ws://localhost, "amqp://[::1]:1", http://127.0.0.1:80, mqtt://127.0.0.1:0, mqtt://127.0.0.1:0,
      { url: mqtts://127.0.0.1, cert: server.pem, key: server.key, ca: ca.pem }]`,
    tlsPath(''),
  );
  expect(listeners.map(({ port }) => port)).toEqual([8083, 1, 80, 0, 0, 8883]);
  expect(listeners[1].host).toBe('::1');
  expect(listeners[5].tls).toMatchObject({ cert: pem('server'), ca: pem('ca') });
});

test('auth, upstream, presence, downlink and limits are filled in', () => {
  setEnv({ SECRET: 'p${x}$&', RATE: '50' });
  const config = parseConfig(`
auth:
  users: { 007: { password: "\${env.SECRET}", role: device } }
  passwordFile: { path: ${PASSWORD_FILE}, role: device }
  anonymous: { role: device }
  roles: { device: { publish: ["d/\${client.id}/#"], amqp: { read: ".*" } } }
upstream: { urls: ["amqp://u:p@rabbit/v"], heartbeat: 2s }
presence: {}
queues: { out: }
downlink: [{ queue: out }]
limits: { messageBytes: 1KiB, loginMs: 2s, publishRate: "\${env.RATE}" }`);
  expect(config.auth.users.get('007')).toEqual({ password: 'p${x}$&', role: 'device' });
  expect(config.auth.passwordFile.hashes.has('dev1')).toBe(true);
  expect(config.auth.roles.get('device')).toEqual({
    publish: ['d/${client.id}/#'],
    subscribe: [],
    deny: [],
    admin: false,
    amqp: { configure: '^$', write: '^$', read: '.*' },
  });
  expect(config).toMatchObject({
    upstream: { urls: ['amqp://u:p@rabbit/v'], heartbeatMs: 2000 },
    presence: { exchange: 'amq.topic' },
    downlink: [{ queue: 'out', qos: 1, retain: false }],
    limits: { ...DEFAULT_LIMITS, messageBytes: 1024, loginMs: 2000, publishRate: 50 },
  });
});

test('a file with a BOM, CRLF and a much-used anchor works, and its paths are relative to it', () => {
  const path = join(tempDirectory(), 'a.yaml');
  const queues = Array.from({ length: 300 }, (_, n) => `  q${n}: { <<: *base, maxLength: ${n} }`);
  writeFileSync(path, ['\ufeffx-base: &base', '  maxPriority: 3', 'dataDir: store', 'queues:', ...queues].join('\r\n'));
  const { dataDir, declarations } = loadConfig(path);
  expect(dataDir).toBe(join(path, '../store'));
  expect(Object.fromEntries(declarations.queues[299].arguments)).toEqual({ 'x-max-priority': 3, 'x-max-length': 299 });
});

test('a file that is missing or not UTF-8 is named, with the cause', () => {
  const path = join(tempDirectory(), 'a.yaml');
  expect(() => loadConfig(path)).toThrow(`${path}: error: cannot read it: no such file or directory`);
  writeFileSync(path, '\ufeffqueues:', 'utf16le');
  expect(() => loadConfig(path)).toThrow('not UTF-8');
});

test('an error in an object names its path, and leaves the object alone', () => {
  const source = Object.freeze({ rules: [Object.freeze({ topic: 'a', stopp: true })] });
  expect(() => parseConfig(source)).toThrow('rules[0].stopp: unknown key "stopp"; did you mean stop?');
});

test.each([
  ['a URL', new URL('file:///causeway.yaml'), 'expected settings'],
  ['a Map', new Map([['dataDir', 'a']]), 'expected settings'],
  ['a function', { rules: [{ topic: 'a', when: () => true }] }, 'not as a function'],
])('%s is not taken for settings', (_, source, message) => {
  expect(() => parseConfig(source)).toThrow(expect.objectContaining({ name: 'ConfigError' }));
  expect(() => parseConfig(source)).toThrow(message);
});

test('an environment variable works in a name and in the payload of a test', () => {
  setEnv({ SITE: 'oslo' });
  const yaml = `
queues:
  in-\${env.SITE}: { bindings: [{ exchange: amq.topic, key: oslo }] }
rules: [{ topic: a, routingKey: "\${payload.site}" }]
tests: [{ topic: a, payload: { site: "\${env.SITE}" }, queues: [in-oslo] }]`;
  expect(problemsOf(yaml)).toEqual([]);
});

test('a number that is the payload of a test keeps its digits', () => {
  const yaml = `
queues: { q: { bindings: [{ exchange: amq.topic, key: a }] } }
rules: [{ topic: a, when: payloadText == "21.50" }]
tests: [{ topic: a, payload: 21.50, queues: [q] }, { topic: a, payload: 21.5, queues: [] }]`;
  expect(problemsOf(yaml)).toEqual([]);
});

test('a long integer in the file is exact in a binding, a body, a schema and a test', () => {
  const yaml = `
queues: { q: { bindings: [{ exchange: amq.headers, headers: { id: 1800000000000000123 } }] } }
rules:
  - topic: a
    schema: { properties: { id: { maximum: 18446744073709551615 } } }
    exchange: amq.headers
    headers: { id: "\${payload.id}" }
    body: { id: "\${payload.id}", most: 0xffffffffffffffff }
tests:
  - topic: a
    payload: { id: 1800000000000000123 }
    queues: [q]
    body: '{"id":1800000000000000123,"most":18446744073709551615}'
  - { topic: a, payload: { id: 1800000000000000124 }, claims: { id: 1800000000000000124 }, queues: [] }`;
  expect(problemsOf(yaml)).toEqual([]);
});

test('the line break that ends a folded value is no part of a routing key', () => {
  const { rules } = parseConfig('rules:\n  - topic: a\n    routingKey: >\n      alarm\n');
  expect(rules.all[0].spec.routingKey.constant).toBe('alarm');
});
