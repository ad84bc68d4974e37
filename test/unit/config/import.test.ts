import { createHash } from 'node:crypto';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { matchesHash, parseHash } from '../../../src/auth/password-hash.js';
import { parseDefinitions } from '../../../src/config/import/definitions.js';
import { importDefinitions } from '../../../src/config/import/import.js';

function run(definitions, vhost?: string) {
  const { yaml, notes } = importDefinitions(parseDefinitions(Buffer.from(JSON.stringify(definitions))), vhost);
  return { ...parse(yaml), notes: notes.join('\n') };
}

const hashOf = (algorithm) =>
  Buffer.concat([Buffer.from('salt'), createHash(algorithm).update('saltword').digest()]).toString('base64');
const all = { configure: '.*', write: '.*', read: '.*' };

test.each(['sha256', 'sha512', 'md5'])('a %s hash keeps its password', async (algorithm) => {
  const user = {
    name: 'u',
    password_hash: hashOf(algorithm),
    hashing_algorithm: `rabbit_password_hashing_${algorithm}`,
  };
  const { auth } = run({ users: [{ ...user, tags: 'management, administrator' }] });
  const hash = parseHash(auth.users.u.passwordHash);
  expect(await Promise.all(['word', 'other'].map((word) => matchesHash(hash, Buffer.from(word))))).toEqual([
    true,
    false,
  ]);
  expect(auth.roles.u).toEqual({ admin: true });
});

test('no user gains a right', () => {
  const { auth, notes } = run({
    users: ['reader', 'guarded', 'outsider'].map((name) => ({ name, password_hash: hashOf('sha256') })),
    permissions: [
      { user: 'reader', configure: '', write: '\\Aa', read: '^amq' },
      { user: 'guarded', ...all },
    ],
    topic_permissions: [{ user: 'guarded', exchange: 'amq.topic', write: '^a', read: '^a' }],
  });
  expect(Object.keys(auth.users)).toEqual(['reader', 'guarded']);
  expect(auth.roles.reader).toEqual({ amqp: { configure: '^$', write: '^$', read: '^amq' }, subscribe: ['#'] });
  expect(Object.keys(auth.roles.guarded)).toEqual(['amqp']);
  expect(['amq.topic', 'amq.direct'].map((name) => new RegExp(auth.roles.guarded.amqp.write).test(name))).toEqual([
    false,
    true,
  ]);
  expect(notes).toMatch(/write permission.*topic permissions.*outsider/s);
});

test('one policy applies, the lower limit holds, and otherwise the argument does', () => {
  const { queues } = run({
    queues: [{ name: 'q', arguments: { 'x-max-length': 5, 'x-expires': 9000, 'x-overflow': 'reject-publish' } }],
    policies: [
      { name: 'low', pattern: '', definition: { 'message-ttl': 1 } },
      {
        name: 'high',
        pattern: 'q',
        priority: 1,
        definition: { 'max-length': 9, expires: 2000, overflow: 'drop-head' },
      },
    ],
  });
  expect(queues).toEqual({ q: { maxLength: 5, expires: '2s', overflow: 'reject-publish', byPolicy: ['expires'] } });
});

test('what the file cannot hold is listed, with all that depends on it, and odd names stay text', () => {
  const { queues, exchanges, notes } = run({
    exchanges: [{ name: 'later', type: 'x-delayed-message' }],
    queues: [
      ...['no', '0150', 'a: #b\n', '${env.HOME}', 'causeway.rejected'].map((name) => ({ name, arguments: [] })),
      { name: 'q', arguments: { 'x-dead-letter-exchange': 'later', 'x-dead-letter-routing-key': 'k' } },
    ],
    bindings: [{ source: 'later', destination: 'q', destination_type: 'queue' }],
    parameters: [{ component: 'shovel', name: 'move', value: { 'src-uri': 'amqp://u:secret@host' } }],
  });
  expect([exchanges, Object.keys(queues)]).toEqual([undefined, ['no', '0150', 'a: #b\n', 'q']]);
  for (const left of ['shovel "move"', 'x-delayed-message', 'env.HOME', 'reserved', 'dead-letter', 'binding'])
    expect(notes).toContain(left);
  expect(notes).not.toContain('secret');
});

test('the virtual host with the most queues is taken, unless one is named', () => {
  const definitions = { vhosts: [{ name: '/' }, { name: 'prod' }], queues: [{ vhost: 'prod', name: 'q' }] };
  expect(run(definitions)).toMatchObject({ vhost: 'prod', queues: { q: {} } });
  expect(run(definitions, '/').queues).toBeUndefined();
  expect(() => run(definitions, 'test')).toThrow('only prod, /');
});

test('a file with a byte order mark is read, and a wrong one is named', () => {
  const text = '\ufeff{\r\n"queues":[{"name":"é"}]}';
  for (const bytes of [Buffer.from(text), Buffer.from(text, 'utf16le'), Buffer.from(text, 'utf16le').swap16()]) {
    expect(parseDefinitions(bytes).queues[0].name).toBe('é');
  }
  expect(() => parseDefinitions(Buffer.from('{"queues":['))).toThrow('not complete JSON');
  expect(() => parseDefinitions(Buffer.from('{"name":"x"}'))).toThrow('not an export');
  expect(() => parseDefinitions(Buffer.from('{"queues":[{}]}'))).toThrow('queues.0.name');
});

test('an export with no users says that guest is let in', () => {
  const { auth, notes } = run({ queues: [{ name: 'q' }] });
  expect([auth, notes]).toEqual([undefined, expect.stringMatching(/^users: the export has none.*guest/)]);
});

test("a policy's alternate for a built-in exchange is listed, also where the policy applies to others", () => {
  const { exchanges, notes } = run({
    exchanges: ['topic', 'rest'].map((name) => ({ name, type: 'fanout' })),
    policies: [{ name: 'p', pattern: 'topic', definition: { 'alternate-exchange': 'rest' } }],
  });
  expect(exchanges.topic.alternateExchange).toBe('rest');
  expect(notes).toContain('exchange "amq.topic": its alternate "rest" is left out');
});

test('an internal exchange, which RabbitMQ does not export, is named, and carries over once it is added', () => {
  const definitions = {
    queues: [{ name: 'q' }],
    bindings: [
      { source: 'amq.topic', destination: 'hidden', destination_type: 'exchange', routing_key: '#' },
      { source: 'hidden', destination: 'q', destination_type: 'queue' },
    ],
  };
  expect(run(definitions).notes.match(/exchange "[^"]*": RabbitMQ exports no internal/g)).toEqual([
    'exchange "hidden": RabbitMQ exports no internal',
  ]);
  expect(run({ ...definitions, exchanges: [{ name: 'hidden', type: 'fanout', internal: true }] })).toMatchObject({
    exchanges: { hidden: { internal: true, bindings: [{ exchange: 'amq.topic', key: '#' }] } },
    queues: { q: { bindings: [{ exchange: 'hidden' }] } },
  });
});

test('an explicit false stays an argument, and a header that may have had no value is listed', () => {
  const { queues, notes } = run({
    queues: [{ name: 'q', arguments: { 'x-single-active-consumer': false } }],
    bindings: [{ source: 'amq.headers', destination: 'q', destination_type: 'queue', arguments: { n: 'undefined' } }],
  });
  expect(queues.q.arguments).toEqual({ 'x-single-active-consumer': false });
  expect(notes).toContain('if its header n had no value');
});

test("the MQTT plugin's sessions do not become queues", () => {
  const names = ['mqtt-subscription-fridgeqos1', 'mqtt-will-fridge', 'mqtt-readings'];
  const { queues, notes } = run({
    queues: names.map((name) => ({ name, durable: true, auto_delete: false })),
    bindings: names.map((destination) => ({
      source: 'amq.topic',
      destination,
      destination_type: 'queue',
      routing_key: '#',
    })),
  });
  expect(Object.keys(queues)).toEqual(['mqtt-readings']);
  expect(notes.match(/a session of RabbitMQ's MQTT plugin/g)).toHaveLength(2);
  expect(notes).not.toContain('binding');
});
