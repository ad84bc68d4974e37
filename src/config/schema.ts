// The shape of the file. What needs more than one setting to check is checked where each section is built.

import { z } from 'zod';
import { amqpPatternProblem, hashProblem, roleFilterProblem, serviceUrlProblem } from '../auth/validation.js';
import { EXCHANGE_TYPES } from '../broker/specs.js';
import { readBytes } from '../message/byte-text.js';
import { MAX_TABLE_DEPTH } from '../message/field-table.js';
import { CLIENT_LIMITS, DEFAULT_LIMITS, type LimitName } from '../monitor/limits.js';
import { networkProblem } from '../net/proxy-protocol.js';
import { fillEnv } from '../rules/environment.js';
import { isTopic } from '../topic/filter.js';
import { codecs, payloadSteps, tables, uplinkSteps } from './mapping-schema.js';
import { dataToJson } from './table-file.js';
import {
  about,
  block,
  checkedText,
  duration,
  filledText,
  flag,
  flagOr,
  integer,
  invalid,
  lengthProblem,
  list,
  named,
  oneOf,
  readLine,
  readSource,
  setting,
  shortText,
  size,
  TEN_YEARS,
  text,
} from './values.js';

/** Text with expressions in it, which is compiled later. */
const template = setting({ type: 'string' }, readLine);
const anyValue = z.unknown();
const qos = oneOf([0, 1, 2]);
const role = filledText.describe('One of auth.roles.');

const listenerBlock = block({
  url: text.describe('mqtt, mqtts, ws, wss, amqp, amqps, http or https, then ://HOST:PORT.'),
  cert: about(filledText, 'A PEM file with the certificate chain.'),
  key: about(filledText, 'A PEM file with the private key.'),
  ca: about(filledText, 'A PEM file with the authority that signs client certificates.'),
  proxyProtocol: about(
    list(checkedText(networkProblem)),
    'Addresses or networks of load balancers. Their connections must start with a PROXY header, v1 or v2.',
  ),
});
const listener = z.preprocess(
  (value) => (/string|number/.test(typeof value) ? { url: String(value) } : value),
  listenerBlock,
);

const bindings = list(
  block({
    exchange: shortText.describe('The exchange that messages come from.'),
    key: about(shortText, 'An AMQP binding key, such as site.*.alarm.'),
    filter: about(text, 'An MQTT filter, such as site/+/alarm, in place of key.'),
    headers: about(named(anyValue), 'What a headers exchange compares. null asks only that a header be present.'),
    match: about(oneOf(['all', 'any', 'all-with-x', 'any-with-x']), 'How many headers must match. Default: all.'),
  }),
);

const exchange = block({
  type: oneOf(EXCHANGE_TYPES).describe('How it routes.'),
  alternateExchange: about(shortText, 'Gets what matches no binding.'),
  byPolicy: about(list(oneOf(['alternateExchange'])), 'Options that are not compared when a client redeclares it.'),
  internal: about(flag, 'Only other exchanges may publish to it.'),
  bindings: about(bindings, 'Other exchanges that feed this one.'),
  local: about(flag, 'It stays in the gateway when there is an upstream.'),
  passive: about(flag, 'It exists upstream already, and is not declared there.'),
  arguments: about(named(anyValue), 'Further AMQP arguments.'),
});

export const POLICY_OPTIONS = [
  'messageTtl',
  'expires',
  'maxLength',
  'maxLengthBytes',
  'overflow',
  'deadLetterExchange',
  'deadLetterRoutingKey',
  'deliveryLimit',
] as const;

const queue = block({
  bindings: about(bindings, 'The exchanges that feed it.'),
  type: about(oneOf(['classic', 'quorum']), 'The queue type on an upstream RabbitMQ.'),
  maxPriority: about(integer(0, 255), 'Makes it a priority queue, with priorities from 0 to this.'),
  messageTtl: about(duration('0s', TEN_YEARS), 'How long a message may wait, such as 1h.'),
  expires: about(duration('1ms', TEN_YEARS), 'The queue is deleted after this long unused.'),
  maxLength: about(integer(0), 'The most messages that may wait.'),
  maxLengthBytes: about(size('0B'), 'The most body bytes that may wait, such as 1GiB.'),
  overflow: about(
    oneOf(['drop-oldest', 'reject', 'drop-head', 'reject-publish', 'reject-publish-dlx']),
    'What a full queue does. Default: drop-oldest.',
  ),
  deadLetterExchange: about(shortText, 'Gets messages that expire, overflow or are rejected.'),
  deadLetterRoutingKey: about(shortText, 'The routing key of dead letters. Default: their own.'),
  retry: about(
    block({
      delay: duration('1ms', TEN_YEARS).describe('The wait after the first delivery. It grows by this much each time.'),
      maxDelay: about(duration('1ms', TEN_YEARS), 'The longest wait. Default: no limit.'),
    }),
    'A requeued message waits before it comes again, while those behind it flow.',
  ),
  deliveryLimit: about(integer(0), 'How often a message may be requeued. Then it is dead-lettered, or else set aside.'),
  consumerTimeout: about(duration('1ms', TEN_YEARS), 'Takes messages back from a consumer that holds one this long.'),
  singleActiveConsumer: about(flag, 'Only one consumer at a time gets messages.'),
  byPolicy: about(
    list(oneOf(POLICY_OPTIONS)),
    'Options that are not compared when a client redeclares it, because a RabbitMQ policy used to set them.',
  ),
  local: about(flag, 'It stays in the gateway when there is an upstream.'),
  arguments: about(named(anyValue), 'Further AMQP arguments.'),
});

const rule = block({
  name: about(shortText, 'Names the rule in metrics and in causeway.rejected.'),
  from: about(filledText, 'Only what comes through this bridge. Default: devices and all bridges.'),
  topic: text.describe('An MQTT filter. Its wildcards may carry names: site/+site/#rest.'),
  when: about(
    setting({ type: ['string', 'boolean'] }, (value) => (typeof value === 'boolean' ? `${value}` : readSource(value))),
    'A CEL condition, such as payload.severity >= 3.',
  ),
  exchange: about(shortText, 'Where the message goes. Default: amq.topic.'),
  routingKey: about(template, 'May hold ${…}. Default: the translated topic.'),
  priority: about(
    setting({ type: ['string', 'number'] }, (value) =>
      typeof value === 'number' ? `${value}` : readSource(value).trim(),
    ),
    'A number from 0 to 255, or ${…}.',
  ),
  headers: about(named(anyValue), 'Headers to set. Values may hold ${…}.'),
  contentType: about(template, "Takes the place of the device's content type."),
  messageId: about(template, 'May hold ${…}. Default: an id that the gateway makes.'),
  ...payloadSteps,
  ...uplinkSteps,
  stop: about(flag, 'Once this rule has fired, later ones do not.'),
});

const downlink = block({
  name: about(shortText, 'Names the rule in metrics.'),
  queue: shortText.describe('The queue to consume.'),
  to: about(filledText, "The bridge to publish through. Default: the gateway's own subscribers."),
  topic: about(template, 'May hold ${…}. Default: the routing key translated back.'),
  qos: about(qos, 'Default: 1.'),
  retain: about(flag, 'Publishes every message as retained.'),
  ...payloadSteps,
});

const bridge = block({
  url: text.describe('mqtt, mqtts, ws or wss, then ://HOST:PORT, and for WebSocket a path.'),
  username: text.optional(),
  password: about(text, 'Best given as ${env.NAME}.'),
  subscribe: about(list(text), 'MQTT filters to take in. $share/GROUP/FILTER splits one among several gateways.'),
  qos: about(qos, 'Of the subscriptions. Default: 1.'),
  clientId: about(filledText, 'Default: one that stays with the data directory, and differs between gateways.'),
  version: about(oneOf(['5', '3.1.1']), 'Of MQTT. Default: 5, and 3.1.1 if the broker refuses that.'),
  keepalive: about(duration('1s', '18h', false), 'How often a silent link is tested. Default: 30s.'),
  maxInFlight: about(integer(1, 1000), 'Commands that may await acknowledgement. Default: 1000, or 100 at 3.1.1.'),
  ca: about(filledText, "A PEM file with the authority that signed the broker's certificate."),
  cert: about(filledText, 'A PEM file with a client certificate.'),
  key: about(filledText, 'A PEM file with its private key.'),
  alpn: about(list(shortText), 'TLS application protocols to offer, such as [mqtt].'),
});

const upstream = block({
  urls: list(text).describe('amqp:// or amqps:// URLs, tried in turn. Each may carry a login and a vhost.'),
  username: about(text, 'For URLs without a login.'),
  password: about(text, 'For URLs without a login.'),
  gatewayId: about(
    checkedText((id) => (/^[\w.-]{1,64}$/.test(id) ? undefined : 'expected 1 to 64 letters, digits, ., _ and -')),
    'Set where several gateways share one RabbitMQ.',
  ),
  group: about(
    checkedText((name) => (/^[\w-]{1,64}$/.test(name) ? undefined : 'expected 1 to 64 letters, digits, _ and -')),
    'Gateways of one group share their client ids and sessions. Default: default.',
  ),
  heartbeat: about(duration('1s', '1h', false), 'How often a silent link is tested. Default: 10s.'),
  ca: about(filledText, "A PEM file with the authority that signed RabbitMQ's certificate."),
  cert: about(filledText, 'A PEM file with a client certificate.'),
  key: about(filledText, 'A PEM file with its private key.'),
});

/** Limits that a protocol or the store bounds. The others go by the unit in their name. */
const BOUNDED_LIMITS: Partial<Record<LimitName, z.ZodType<number>>> = {
  messageBytes: size('1B', '256MiB'),
  diskReserveBytes: size('0B'),
  sessionExpiry: duration('1s', TEN_YEARS, false),
  channels: integer(1, 65_535),
  // A payload can become a header, one level down in a table.
  nesting: integer(1, MAX_TABLE_DEPTH - 1),
};

function limit(name: LimitName) {
  const byUnit = name.endsWith('Bytes') ? size('1B') : name.endsWith('Ms') ? duration('1ms', '24d') : integer(1);
  const standard = name === 'memoryBytes' ? "a quarter of the process's memory" : DEFAULT_LIMITS[name];
  return about(BOUNDED_LIMITS[name] ?? byUnit, `Default: ${standard === Infinity ? 'none' : standard}.`);
}

function limits(names: readonly LimitName[]) {
  return block(Object.fromEntries(names.map((name) => [name, limit(name)])));
}

/** Not `list`, which would take `deny: #` for an empty one. */
const filters = z.array(checkedText(roleFilterProblem).optional());
const amqpPattern = checkedText(amqpPatternProblem);

const auth = block({
  users: about(
    named(
      block({
        password: about(filledText, 'Best given as ${env.NAME}.'),
        passwordHash: about(checkedText(hashProblem), 'From causeway hash-password.'),
        role,
      }),
    ),
    'Logins by user name. One with only a role has its password in passwordFile.',
  ),
  passwordFile: about(block({ path: filledText, role }), 'Logins from a file that mosquitto_passwd wrote.'),
  certificates: about(block({ role }), "Logins by client certificate. The user name is the certificate's CN."),
  jwt: about(
    block({
      publicKey: about(filledText, 'A PEM file with the key that verifies tokens.'),
      jwksUrl: about(checkedText(serviceUrlProblem), "The provider's keys, in place of publicKey."),
      issuer: about(filledText, "What a token's iss must be."),
      audience: about(filledText, "What a token's aud must include."),
      usernameClaim: about(filledText, 'The claim that holds the user name. Default: sub.'),
      roleClaim: about(filledText, 'The claim that names one of auth.roles, such as realm_access.roles.'),
      role: about(filledText, 'The role of a token whose roleClaim names none.'),
    }),
    'Logins with a JWT as the password.',
  ),
  http: about(
    block({
      url: checkedText(serviceUrlProblem).describe('Gets a POST with the login as JSON, and answers 200 or 401.'),
      headers: about(named(text), 'Sent with each request.'),
      timeout: about(duration('1ms', '1m', false), 'Without an answer by then, the login is refused. Default: 5s.'),
      cache: about(duration('0s', '1d', false), 'How long an accepted login is not asked about again. Default: 30s.'),
      role: about(filledText, 'The role of a login whose answer names none.'),
    }),
    'Logins that a service of your own decides.',
  ),
  anonymous: about(block({ role }), 'Lets in clients that give no login.'),
  roles: about(
    named(
      block({
        publish: about(
          filters,
          'MQTT filters. They may hold ${client.username}, ${client.id} and ${client.claims.NAME}.',
        ),
        subscribe: about(
          filters,
          'MQTT filters. They may hold ${client.username}, ${client.id} and ${client.claims.NAME}.',
        ),
        deny: about(filters, 'Overrides publish and subscribe.'),
        amqp: about(
          block({ configure: amqpPattern.optional(), write: amqpPattern.optional(), read: amqpPattern.optional() }),
          'Regular expressions over the names of exchanges and queues, as in RabbitMQ.',
        ),
        admin: about(
          flagOr(['read', 'metrics']),
          'true: may use the dashboard and the API. read: may look, but not act. metrics: may read /metrics alone.',
        ),
        limits: about(limits(CLIENT_LIMITS), 'Overrides the top-level limits for each client of this role.'),
      }),
    ),
    'A role refuses whatever it does not grant.',
  ),
});

const payload = setting({}, (value) =>
  typeof value === 'string'
    ? fillEnv(value)
    : dataToJson(value).replace(/"(?:\\.|[^"\\])*"/g, (quoted) => JSON.stringify(fillEnv(JSON.parse(quoted)))),
);

const bytesIn = (encoding: 'hex' | 'base64') =>
  setting({ type: 'string' }, (value) => readBytes(readSource(value), encoding) ?? invalid(`this is not ${encoding}`));

const publish = {
  topic: checkedText((topic) => (isTopic(topic) ? undefined : 'expected a topic, which holds no + or #')),
  payload: about(payload, 'Text or a number is sent as written, and anything else as JSON.'),
  payloadHex: about(bytesIn('hex'), 'A binary payload, in place of payload.'),
  payloadBase64: about(bytesIn('base64'), 'A binary payload, in place of payload.'),
  qos: about(qos, 'Default: 1.'),
  retain: flag.optional(),
  from: about(filledText, 'The bridge that it comes through. Default: a device sends it.'),
  clientId: text.optional(),
  username: text.optional(),
  claims: about(named(anyValue), 'What its login says of it, as client.claims.'),
  userProperties: about(named(text), 'MQTT 5 user properties.'),
};

const test = block({
  name: about(text, 'Names the test in the output of causeway check.'),
  given: about(list(block(publish)), 'Earlier publishes, for what rules remember.'),
  ...publish,
  queues: list(text).describe('Exactly the queues that it must reach.'),
  routingKey: about(text, 'One of its messages must have this routing key.'),
  priority: about(integer(0, 255), 'One of its messages must have this priority.'),
  body: about(payload, 'One of its messages must have this body. JSON is compared by value.'),
  messages: about(integer(0), 'The rules must make this many messages of it.'),
});

function directoryProblem(path: string): string | undefined {
  if (path === '') return 'this cannot be empty';
  return /^(~|\$[A-Z_]+)(\/|$)/.test(path) ? 'only a shell knows ~ and $HOME: write ${env.HOME}' : undefined;
}

export const SCHEMA = block({
  listeners: about(list(listener), 'Default: MQTT on 1883, AMQP on 5672 and HTTP on 9672, on 127.0.0.1.'),
  dataDir: about(checkedText(directoryProblem), 'Where messages are stored, relative to this file. Default: ./data.'),
  vhost: about(
    checkedText((name) => (name === '' ? 'this cannot be empty' : lengthProblem(name))),
    'The name of the one AMQP virtual host. Default: /.',
  ),
  exchanges: about(named(exchange), 'Exchanges by name, beside the built-in amq.*.'),
  queues: about(named(queue), 'Durable queues by name.'),
  codecs: about(codecs, 'Codecs by name, beside json, text, bytes, cbor, msgpack, gzip and sparkplug.'),
  tables: about(tables, 'Files that expressions read as tables.NAME[KEY].'),
  rules: about(list(rule), 'Devices to backends. Default: every topic goes to amq.topic.'),
  downlink: about(list(downlink), 'Backends to devices.'),
  presence: about(block({ exchange: shortText.optional() }), 'Publishes <clientId>.online and .offline events.'),
  bridges: about(named(bridge), 'Other MQTT brokers by name, to which the gateway connects as a client.'),
  upstream: about(upstream, 'Moves the exchanges and queues to RabbitMQ.'),
  auth: about(auth, 'Logins and permissions. Without it, only loopback listeners start.'),
  limits: about(limits(Object.keys(DEFAULT_LIMITS) as LimitName[]), 'Bounds on what one peer may use.'),
  tests: about(list(test), 'Publishes and the queues that they must reach. causeway check runs them.'),
});

export type Settings = z.output<typeof SCHEMA>;

/** One entry of a list or of a mapping by name. */
export type Entry<T> = NonNullable<
  NonNullable<T> extends readonly (infer Item)[] ? Item : NonNullable<T>[keyof NonNullable<T>]
>;
