import protobuf from 'protobufjs';
import { describe, expect, test, vi } from 'vitest';
import { replay } from '../../../src/gateway/replay.js';
import { manualClock } from '../../support/clock.js';
import { takeAll } from '../../support/core.js';
import { openUplink } from '../../support/uplink.js';

const MINUTE = 60_000;

const file = (rule, key = '#') => ({
  queues: { q: { bindings: [{ exchange: 'amq.topic', key }] } },
  rules: [{ name: 'r', topic: 'd/+id', ...rule }],
});

async function open(settings, options = {}) {
  const clock = options.clock ?? manualClock();
  const core = await openUplink(settings, { ...options, clock });
  return {
    ...core,
    clock,
    async send(topic, ...payloads) {
      for (const payload of payloads) core.publish(topic, payload);
      await core.durable();
      return takeAll(core.queue('q'));
    },
    async pass(ms) {
      clock.advance(ms);
      await core.durable();
      await new Promise(setImmediate);
      return takeAll(core.queue('q'));
    },
    afterCrash: async (downMs = 0) =>
      open(settings, { directory: await core.crashImage(), clock: manualClock(clock.now() + downMs) }),
  };
}

describe('dedupe', () => {
  const rule = { dedupe: { key: '${payload.k}', within: '10m' }, body: '${payload.v}' };

  test('a key is remembered over a reload and a crash, until its time is up', async () => {
    const first = await open(file(rule));
    expect(await first.send('d/1', { k: 1, v: 'a' }, { k: 1, v: 'b' }, { k: 2, v: 'c' })).toEqual(['a', 'c']);
    first.reload(file({ ...rule, priority: 1 }));
    expect(await first.send('d/1', { k: 1, v: 'd' })).toEqual([]);
    expect(first.uplink.counts.get('r')).toMatchObject({ matched: 4, filtered: 2, rejected: 0 });
    expect(first.queue('causeway.unrouted').depth).toBe(0);

    const second = await first.afterCrash(9 * MINUTE);
    expect(await second.send('d/1', { k: 2, v: 'e' })).toEqual([]);
    await second.pass(2 * MINUTE);
    expect(second.uplink.memory.sizeOf([...second.config.rules.spaces.keys()][0])).toBe(0);
    expect(await second.send('d/1', { k: 2, v: 'f' })).toEqual(['f']);
  });

  test('what was rejected or unrouted is not its own duplicate in a replay', async () => {
    const core = await open(file(rule, 'nothing'));
    await core.send('d/1', { k: 1 }, { k: 2, v: 'b' }, { k: 1 });
    core.reload(file({ ...rule, body: '${payload.k}' }));
    expect(await replay(core, { queue: 'rejected' })).toMatchObject({ replayed: 2, failed: 0 });
    await replay(core, { queue: 'unrouted' });
    expect(await core.pass(0)).toEqual(['1', '2']);
  });

  test('a duplicate does not fall through a rule with stop', async () => {
    const settings = file({ dedupe: { within: '1m' }, stop: true });
    settings.rules.push({ name: 'rest', topic: '#' });
    expect(await (await open(settings)).send('d/1', 'a', 'a', 'b')).toEqual(['a', 'b']);
  });

  test('at the limit the oldest key goes, and a rule that is gone leaves nothing in the store', async () => {
    const core = await open(file({}));
    await core.durable();
    const rows = () => core.keys().filter((key) => key.includes('rule')).length;
    core.broker.monitor.limits = { ...core.broker.monitor.limits, ruleKeys: 2 };
    core.reload(file({ dedupe: { within: '1h' } }));
    expect(await core.send('d/1', 'a', 'b', 'c', 'c', 'a')).toEqual(['a', 'b', 'c', 'a']);
    expect(core.broker.monitor.limitHits.get('ruleKeys')).toBe(2);
    await core.durable();
    expect(rows()).toBe(3);
    core.reload(file({}));
    await core.pass(0);
    await vi.waitFor(async () => expect((await core.durable()) && rows()).toBe(0));
  });
});

describe('onChange', () => {
  test('it compares with the last value sent, also after a crash', async () => {
    const first = await open(file({ onChange: { value: '${payload}', by: 5, atLeastEvery: '15m' } }));
    expect(await first.send('d/1', 100, 103, 104, 105, 101, '"100.5"', 'null', 'null', 105)).toEqual([
      '100',
      '105',
      'null',
      '105',
    ]);
    expect(await first.send('d/2', 105)).toEqual(['105']);
    const second = await first.afterCrash(14 * MINUTE);
    expect(await second.send('d/1', 106)).toEqual([]);
    await second.pass(MINUTE);
    expect(await second.send('d/1', 106, 106)).toEqual(['106']);
  });

  test('by is exact for a 64-bit counter', async () => {
    const rig = await open(file({ onChange: { value: '${payload}', by: 5 } }));
    const counts = ['1800000000000000000', '1800000000000000004', '1800000000000000005', '7'];
    expect(await rig.send('d/1', ...counts)).toEqual([counts[0], counts[2], '7']);
  });

  test('without by, any change counts, and the order of fields does not', async () => {
    const core = await open(file({ onChange: { value: '${payload}' } }));
    const big = ['1800000000000000123', '1800000000000000124'];
    expect(await core.send('d/1', '{"a":1,"b":2}', '{"b":2,"a":1}', ...big)).toEqual(['{"a":1,"b":2}', ...big]);
  });

  test('the entries of a map have keys of their own, and the items of a list share one', async () => {
    const core = await open(file({ forEach: '${payload}', onChange: {}, body: '${index}=${item}' }));
    expect(await core.send('d/1', { a: 1, b: 1 }, { a: 1, b: 2 })).toEqual(['a=1', 'b=1', 'b=2']);
    expect(await core.send('d/1', [1, 1, 2, 1])).toEqual(['0=1', '2=2', '3=1']);
  });
});

describe('silence', () => {
  const settings = file({ silence: { key: '${id}', after: '10m' }, body: '${id} last said ${payloadText}' });

  test('it fires once for each key that goes quiet, and again after it has come back', async () => {
    const core = await open(settings);
    expect([
      ...(await core.send('d/1', 'a')),
      ...(await core.send('d/2', 'b')),
      ...(await core.pass(9 * MINUTE)),
    ]).toEqual([]);
    await core.send('d/1', 'c');
    core.reload(settings);
    expect(await core.pass(MINUTE)).toEqual(['2 last said b']);
    expect(await core.pass(60 * MINUTE)).toEqual(['1 last said c']);
    expect(await (await core.afterCrash()).pass(60 * MINUTE)).toEqual([]);
    await core.send('d/1', 'd');
    expect(await core.pass(10 * MINUTE)).toEqual(['1 last said d']);
    expect(core.queue('causeway.unrouted').depth).toBe(0);
  });

  test('time that the gateway was down does not count', async () => {
    const first = await open(settings);
    await first.send('d/1', 'a');
    const second = await first.afterCrash(60 * MINUTE);
    expect(await second.pass(9 * MINUTE)).toEqual([]);
    expect(await second.pass(MINUTE)).toEqual(['1 last said a']);
  });

  test('an alarm that no queue takes is kept', async () => {
    const core = await open({ ...settings, queues: { q: {} } });
    await core.send('d/1', 'a');
    await core.pass(10 * MINUTE);
    core.reload(settings);
    await replay(core, { queue: 'unrouted' });
    expect(takeAll(core.queue('q'))).toEqual(['1 last said a']);
  });
});

describe('Sparkplug B', () => {
  const FIELDS = { intValue: 10, longValue: 11 };

  /** Written field by field, so that the test does not share the gateway's schema. */
  function payload(...metrics) {
    const out = protobuf.Writer.create();
    for (const { name, alias, datatype, float, bytes, isNull, ...integers } of metrics) {
      out.uint32(0x12).fork();
      if (name) out.uint32(0x0a).string(name);
      if (alias !== undefined) out.uint32(0x10).uint64(alias);
      if (datatype) out.uint32(0x20).uint32(datatype);
      if (isNull) out.uint32(0x38).bool(true);
      for (const [field, value] of Object.entries(integers)) out.uint32(FIELDS[field] << 3).uint64(value);
      if (float) out.uint32((12 << 3) | 5).float(float);
      if (bytes) out.uint32((16 << 3) | 2).bytes(Buffer.from(bytes, 'hex'));
      out.ldelim();
    }
    return Buffer.from(out.finish());
  }

  const settings = file({
    topic: 'spBv1.0/+/DDATA/+/+',
    decode: 'sparkplug',
    forEach: '${payload.metrics}',
    body: ['${item.name}', '${item.value}'],
  });

  test.each([
    [{ datatype: 1, intValue: 0xfe }, '-2'],
    [{ datatype: 2, intValue: 0xfffffffe }, '-2'],
    [{ datatype: 7, intValue: 0xfffffffe }, '4294967294'],
    [{ datatype: 7, longValue: 0xfffffffe }, '4294967294'],
    [{ datatype: 4, longValue: '18446744073709551614' }, '-2'],
    [{ datatype: 8, longValue: '18446744073709551614' }, '18446744073709551614'],
    [{ datatype: 3, intValue: 0 }, '0'],
    [{ datatype: 9, float: 21.3 }, '21.3'],
    [{ datatype: 3, isNull: true }, 'null'],
    [{ datatype: 23, bytes: 'feff0100' }, '[-2,1]'],
    [{ datatype: 32, bytes: '03000000a0' }, '[true,false,true]'],
    [{ datatype: 33, bytes: '61000062' + '00' }, '["a","","b"]'],
  ])('%j is %s', async (metric, value) => {
    const core = await open(settings);
    expect(await core.send('spBv1.0/g/DDATA/n/d', payload({ name: 'm', ...metric }))).toEqual([`["m",${value}]`]);
  });

  test('names and types come from the latest birth of that device, which no rule need match, and survive a crash', async () => {
    const data = payload({ alias: 0, intValue: 0xfffffffe });
    const first = await open(settings);
    await first.send(
      'spBv1.0/g/DBIRTH/n/d',
      payload({ name: 'old', alias: 0, datatype: 7 }),
      payload({ name: 't', alias: 0, datatype: 3 }),
    );
    const second = await first.afterCrash();
    expect(await second.send('spBv1.0/g/DDATA/n/d', data, payload({ name: 't', intValue: 0xffffffff }))).toEqual([
      '["t",-2]',
      '["t",-1]',
    ]);
    expect(await second.send('spBv1.0/g/DDATA/other/d', data)).toEqual([]);
    expect(second.logs.at(-1).reason).toBe('decode: no birth has named the alias 0');
  });

  test('a command is written with the types that it names', async () => {
    const metrics = '{"metrics": [{"name": "m", "type": "Int16", "value": -2}]}';
    const core = await open(file({ body: `\${hex.encode(encode("sparkplug", ${metrics}))}` }));
    expect(await core.send('d/1', '')).toEqual([
      payload({ name: 'm', datatype: 2, intValue: 0xfffffffe }).toString('hex'),
    ]);
  });
});

test('a publish with many parts spends the turn, so that one device cannot hold up the rest', async () => {
  const { publish, broker } = await open(file({ forEach: '${payload}', body: '${item}' }));
  publish('d/1', [1, 2]);
  expect(broker.monitor.scheduler.pauseReason('ingest')).toBeUndefined();
  publish('d/1', Array(500).fill(1));
  expect(broker.monitor.scheduler.pauseReason('ingest')).toBe('turn spent');
});
