import { Tagged } from '../../../src/message/field-value.js';

/** Scripts of corners that random steps do not reach. `q`, `r` and `x` are names that no other script uses. */
export function edgeCases(q, r, x) {
  const on = (name, fields = {}, channel = 1) => [channel, name, fields];
  const declare = (given = {}, flags = {}) => on('queue.declare', { queue: q, arguments: given, ...flags });
  const exchange = (flags = {}) => on('exchange.declare', { exchange: x, type: 'direct', ...flags });
  const publish = (properties = {}, fields = {}) =>
    on('basic.publish', { routingKey: q, body: 'm', properties, ...fields });
  const get = (queue = q, noAck = false) => on('basic.get', { queue, noAck });
  const consume = (fields = {}, channel = 1) => on('basic.consume', { queue: q, consumerTag: 'c', ...fields }, channel);
  const reject = (deliveryTag, requeue = false) => on('basic.reject', { deliveryTag, requeue });
  const remove = on('queue.delete', { queue: q });
  const other = on('queue.declare', { queue: r });
  const toOther = { 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': r };
  const replies = 'amq.rabbitmq.reply-to';
  const byte = new Tagged('b', Buffer.of(3));
  const quorum = { 'x-queue-type': 'quorum' };
  const earlierDeath = { 'x-first-death-reason': 'expired', 'x-last-death-reason': 'expired' };
  const cases = {};
  const each = (title, values, script) => {
    for (const value of values) cases[`${title} ${JSON.stringify(value)}`] = script(value);
  };

  const limits = ['x-message-ttl', 'x-expires', 'x-max-length', 'x-max-length-bytes', 'x-max-priority'];
  const choices = ['x-overflow', 'x-dead-letter-exchange', 'x-dead-letter-routing-key', 'x-single-active-consumer'];
  each('values of', [...limits, ...choices, 'x-queue-mode', 'x-queue-version', 'x-delivery-limit'], (name) =>
    [-1, 0, 255, 1.5, '1', true, null, 315_360_000_001, ''].flatMap((value) => [declare({ [name]: value }), remove]),
  );
  each(
    'redeclaring with and without',
    [
      { 'x-overflow': 'drop-head' },
      { 'x-max-priority': 0 },
      { 'x-single-active-consumer': false },
      { 'x-queue-mode': 'lazy' },
      { 'x-queue-version': 2 },
      { 'x-queue-type': 'classic' },
      { 'x-max-in-memory-length': 5 },
      { 'x-queue-leader-locator': 'balanced' },
      { 'x-max-age': '1D' },
    ],
    (given) => [declare(), declare(given), remove, declare(given), declare(), declare(given)],
  );
  each(
    'a quorum queue with',
    [{}, { durable: true, autoDelete: true }, { durable: true, exclusive: true }],
    (flags) => [declare(quorum, flags)],
  );
  each('expiration', ['0', '+0', '-0', '00', ' 5', '5 ', '1e5', '315360000000', '315360000001'], (expiration) => [
    declare(),
    publish({ expiration }),
    get(),
  ]);
  each(
    'headers',
    [{ CC: [1, r] }, { BCC: [r] }, { BCC: r }, { CC: null }, { CC: [] }, { CC: [q, r, r] }, {}],
    (headers) => [
      declare(),
      other,
      publish({ headers }),
      get(),
      get(r),
      publish({ headers }, { exchange: 'amq.direct', mandatory: true }),
    ],
  );
  each('dead letters with', [{ CC: [r] }, { CC: ['k'] }, { 'x-death': 'junk' }], (headers) => [
    declare({ 'x-dead-letter-exchange': x }),
    other,
    exchange({ type: 'fanout' }),
    on('queue.bind', { queue: r, exchange: x }),
    publish({ headers, expiration: '90000' }),
    get(),
    reject(1),
    get(r),
    get(r),
  ]);
  each('the default exchange or a built-in one in', ['', 'amq.direct'], (name) => [
    declare(),
    exchange(),
    on('exchange.declare', { exchange: name, passive: true }),
    on('exchange.bind', { destination: name, exchange: x }),
    on('exchange.bind', { destination: x, exchange: name }),
    on('exchange.unbind', { destination: x, exchange: name }),
    on('queue.unbind', { queue: q, exchange: name }),
    on('exchange.delete', { exchange: name }),
  ]);
  each(
    'consumer arguments',
    [{ 'x-priority': 'high' }, { 'x-priority': -1 }, { 'x-stream-offset': 1 }, { x: 1 }],
    (given) => [declare(), consume({ arguments: given })],
  );
  each('a method that only a server sends:', ['basic.get-empty', 'queue.bind-ok', 'channel.open'], (name) => [
    on(name),
  ]);

  return {
    ...cases,
    'a narrow integer argument': [declare({ 'x-max-length': byte }), declare({ 'x-max-length': 3 })],
    'a quorum queue redeclared': [declare(quorum, { durable: true }), declare({}, { durable: true }), remove],
    'a delivery limit': [
      declare({ ...quorum, ...toOther, 'x-delivery-limit': 0 }, { durable: true }),
      other,
      publish(),
      consume(),
      reject(1, true),
      get(r),
      remove,
    ],
    'a count of deliveries': [
      declare({ ...quorum, ...toOther, 'x-delivery-limit': 2 }, { durable: true }),
      other,
      publish(),
      consume(),
      reject(1, true),
      reject(2, true),
      reject(3, true),
      get(r),
      remove,
    ],
    'a republished dead letter': [
      declare(toOther),
      other,
      exchange({ type: 'fanout' }),
      on('queue.bind', { queue: q, exchange: x }),
      publish(
        { headers: { ...earlierDeath, 'x-death': [{ queue: q, reason: 'rejected', count: 4 }] } },
        { exchange: x },
      ),
      get(),
      reject(1),
      get(r),
    ],
    'a republished dead letter that seems to be in a cycle': [
      declare({ ...toOther, 'x-max-length': 0 }),
      other,
      publish({ headers: { ...earlierDeath, 'x-death': [{ queue: r, reason: 'expired', count: 1 }] } }),
      get(r),
    ],
    'acks in a transaction': [
      declare(),
      ...Array(3).fill(publish()),
      on('basic.qos', { prefetchCount: 1 }),
      on('tx.select'),
      consume(),
      ...['tx.rollback', 'tx.commit'].flatMap((end) => [on('basic.ack', { deliveryTag: 1 }), on(end)]),
      on('basic.ack', { deliveryTag: 2 }),
      on('channel.close'),
    ],
    'a new secret': [on('connection.update-secret', { secret: 'guest' })],
    'an unknown queue type': [declare({ 'x-queue-type': 'other' })],
    'an invalid argument in a passive declare': [declare(), declare({ 'x-max-length': -1 }, { passive: true })],
    'an exclusive durable queue': [declare({}, { exclusive: true, durable: true }), declare({}, { exclusive: true })],
    'exclusive after shared': [declare(), declare({}, { exclusive: true })],
    'unbinding the exclusive queue of another': [
      declare({}, { exclusive: true }),
      on('queue.unbind', { queue: q, exchange: 'amq.direct' }, 11),
      on('queue.bind', { queue: q, exchange: x }, 11),
      on('queue.bind', { queue: q, exchange: 'amq.direct' }),
      on('queue.unbind', { queue: q, exchange: 'amq.direct' }, 11),
    ],
    'line breaks in names': [
      on('queue.declare', { queue: `${q}\n` }),
      on('exchange.declare', { exchange: `\r${x}`, type: 'fanout' }),
      on('queue.bind', { queue: `${q}\n`, exchange: `${x}\n` }),
      publish({}, { exchange: x }),
      get(`${q}\n`),
      on('queue.purge', { queue: `${q}\n` }),
      on('queue.delete', { queue: `${q}\r` }),
    ],
    'an empty name with no queue declared': [
      get(''),
      consume({ queue: '' }),
      on('queue.purge'),
      on('queue.delete'),
      on('queue.bind', { exchange: 'amq.direct' }),
      on('queue.declare', { passive: true }),
    ],
    'an empty name means the last queue': [
      declare(),
      on('queue.bind', { exchange: 'amq.direct' }),
      publish({}, { exchange: 'amq.direct' }),
      get(''),
      on('queue.purge'),
      on('queue.declare', { passive: true }),
      on('queue.delete'),
    ],
    'a server-named queue': [on('queue.declare', { exclusive: true }), consume({ queue: '', consumerTag: '' })],
    'no-wait': [
      declare({}, { noWait: true, durable: true }),
      exchange({ noWait: true }),
      on('queue.bind', { queue: q, exchange: x, noWait: true }),
      on('confirm.select', { noWait: true }),
      consume({ noWait: true }),
      publish(),
      on('basic.cancel', { consumerTag: 'c', noWait: true }),
      on('queue.purge', { queue: q, noWait: true }),
      on('queue.delete', { queue: q, noWait: true }),
      on('exchange.delete', { exchange: x, noWait: true }),
    ],
    'exchange equivalence': [
      exchange({ arguments: { other: 1 } }),
      ...[{}, { internal: true }, { autoDelete: true }, { type: 'topic' }].map(exchange),
      exchange({ arguments: { 'alternate-exchange': 'a' } }),
    ],
    'an alternate exchange that is no string': [exchange({ arguments: { 'alternate-exchange': 1 } })],
    'the default exchange as an alternate': [
      declare(),
      exchange({ arguments: { 'alternate-exchange': '' } }),
      publish({}, { exchange: x, mandatory: true }),
    ],
    'bindings that differ in their arguments': [
      declare(),
      exchange(),
      on('queue.bind', { queue: q, exchange: x, routingKey: q, arguments: { a: 1, b: 2 } }),
      on('queue.unbind', { queue: q, exchange: x, routingKey: q }),
      publish({}, { exchange: x }),
      on('queue.unbind', { queue: q, exchange: x, routingKey: q, arguments: { b: 2, a: 1 } }),
      publish({}, { exchange: x }),
    ],
    'a reused consumer tag': [declare(), consume(), consume()],
    'an exclusive consumer of a single-active queue': [
      declare({ 'x-single-active-consumer': true }),
      consume({ exclusive: true }),
      consume({}, 2),
      publish(),
      get(),
    ],
    'get beside an exclusive consumer': [
      declare(),
      publish(),
      publish(),
      on('basic.qos', { prefetchCount: 1 }),
      consume({ exclusive: true }),
      get(),
    ],
    'tag 0': [
      declare(),
      publish(),
      publish(),
      get(),
      get(),
      on('basic.nack', { multiple: true, requeue: true }),
      on('basic.ack', { multiple: true }),
      on('basic.ack'),
    ],
    'a multiple ack of a settled tag': [
      declare(),
      publish(),
      publish(),
      get(),
      get(),
      on('basic.ack', { deliveryTag: 2 }),
      on('basic.ack', { deliveryTag: 2, multiple: true }),
    ],
    'the prefetch of a channel': [
      declare(),
      ...Array(8).fill(publish()),
      on('basic.qos', { prefetchCount: 2, global: true }),
      get(),
      consume(),
      on('basic.qos', { prefetchCount: 3, global: true }),
      on('basic.ack', { deliveryTag: 1 }),
      on('basic.ack', { deliveryTag: 2 }),
      on('basic.qos', { prefetchCount: 1 }),
    ],
    'both kinds of prefetch': [
      declare(),
      ...Array(6).fill(publish()),
      on('basic.qos', { prefetchCount: 2 }),
      on('basic.qos', { prefetchCount: 3, global: true }),
      consume(),
      consume({ consumerTag: 'd' }),
      consume({ consumerTag: 'e', noAck: true }),
    ],
    'recover without requeue': [on('basic.recover')],
    'recover-async': [declare(), publish(), get(), on('basic.recover-async', { requeue: true }), get()],
    immediate: [declare(), publish({}, { immediate: true })],
    'access.request': [on('access.request')],
    'channel.flow on': [on('channel.flow', { active: true })],
    user_id: [declare(), publish({ userId: 'guest' }), publish({ userId: 'other' }), publish({ userId: '' })],
    'odd delivery modes': [declare(), publish({ deliveryMode: 0 }), publish({ deliveryMode: 3 }), get(), get()],
    'a time to live of 0': [
      declare({ 'x-message-ttl': 0, ...toOther }),
      other,
      publish(),
      consume(),
      publish(),
      reject(1, true),
      get(r),
      get(r),
    ],
    'a length limit of 0': [
      declare({ 'x-max-length': 0, ...toOther }),
      other,
      publish(),
      consume(),
      publish(),
      reject(1, true),
    ],
    'a length limit of 0 that rejects': [
      declare({ 'x-max-length': 0, 'x-overflow': 'reject-publish' }),
      on('confirm.select'),
      publish(),
      consume(),
      publish(),
    ],
    'a requeue into a full queue': [
      declare({ 'x-max-length': 1, ...toOther }),
      other,
      publish(),
      get(),
      publish(),
      reject(1, true),
      get(),
      get(r),
    ],
    'dying twice': [
      declare({ 'x-dead-letter-exchange': '' }),
      publish(),
      ...[1, 2, 3].flatMap((tag) => [get(), reject(tag)]),
    ],
    'a transaction into a full queue': [
      declare({ 'x-max-length': 1, 'x-overflow': 'reject-publish' }),
      on('tx.select'),
      publish(),
      publish(),
      on('tx.commit'),
    ],
    'a transaction whose queue goes': [
      declare(),
      on('tx.select'),
      publish({}, { mandatory: true }),
      remove,
      on('tx.commit'),
    ],
    'direct reply-to': [
      declare(),
      on('queue.declare', { queue: replies }),
      on('queue.declare', { queue: `${replies}.none`, passive: true }),
      consume({ queue: replies, noAck: true }),
      publish({ replyTo: replies }),
      get(q, true),
      on('basic.cancel', { consumerTag: 'c' }),
      publish({ replyTo: replies }),
      consume({ queue: replies, noAck: true }),
      consume({ queue: replies, noAck: true, consumerTag: 'd' }),
      get(replies),
      on('queue.delete', { queue: replies }),
    ],
  };
}
