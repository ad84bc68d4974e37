// Sparkplug B. After its birth, a node may leave out each metric's name and type, so births are remembered.

import type { Long, Type } from 'protobufjs';
import { spend } from '../cel/steps.js';
import { fromInteger, isMapping, lookUp, type Mapping } from '../cel/values.js';
import type { Change, Entry, Memory, Space } from '../memory.js';
import { fail, RuleError } from '../rule-error.js';
import type { Codec } from './codec.js';
import { decodeMessage, encodeMessage, fromLong, protobuf, toScalar } from './protobuf.js';
import { DATA_TYPES, readValue, SCHEMA, type Wire, writeValue } from './sparkplug-values.js';

export const BIRTHS: Space = { id: 'sparkplug', step: 'sparkplug', keepMs: Infinity };

const TOPIC = /^spBv1\.0\/([^/]+)\/[ND](BIRTH|DATA|CMD|DEATH)\/([^/]+)(\/[^/]+)?$/;
const NOT_SPARKPLUG = 'the payload is not Sparkplug B';

/** A metric of a birth, as it is stored. A member of a template is named `template/member`. */
type Declared = [name: string, datatype: number, alias?: string];

/** What a birth declared. An alias is under its number, and a name under its text. */
type Birth = ReadonlyMap<bigint | string, Declared>;

const parsedBirths = new WeakMap<Entry, Birth>();
let payloadType: Type | undefined;

function wireType(): Type {
  payloadType ??= protobuf().parse(SCHEMA).root.lookupType('Payload');
  return payloadType;
}

export function sparkplugCodec(): Codec {
  const type = wireType();
  return {
    contentType: 'application/x-protobuf',
    decode(bytes, { topic = '', memory }) {
      const payload = decodeMessage(type, bytes, NOT_SPARKPLUG) as Wire;
      const [, group, kind, node, device = ''] = TOPIC.exec(topic) ?? [];
      const birth = kind === undefined || kind === 'BIRTH' ? undefined : birthOf(memory, `${group}/${node}${device}`);
      const metrics = readMetrics(payload, '', (key) => birth?.get(key));
      return Object.assign(addSentFields(payload, ['timestamp', 'seq', 'uuid', 'body']), { metrics });
    },
    encode: (value) => encodeMessage(type, writePayload(value)),
  };
}

/** What there is to remember of a publish, if it is a birth. It replaces the earlier birth of its node or device. */
export function learnBirth(topic: string, bytes: Buffer, memory: Memory): Change | undefined {
  const [, group, kind, node, device = ''] = TOPIC.exec(topic) ?? [];
  if (kind !== 'BIRTH') return undefined;
  const declare = ({ metrics = [] }: Wire, prefix: string): Declared[] =>
    metrics.flatMap((metric): Declared[] => {
      const name = prefix + metric.name;
      const members = metric.templateValue ? declare(metric.templateValue, `${name}/`) : [];
      const datatype = metric.datatype ?? 0;
      return [
        Object.hasOwn(metric, 'alias') ? [name, datatype, `${fromLong(metric.alias as Long)}`] : [name, datatype],
        ...members,
      ];
    });
  let declared: Declared[] = [];
  try {
    declared = declare(decodeMessage(wireType(), bytes, NOT_SPARKPLUG) as Wire, '');
  } catch (error) {
    // The old aliases no longer hold, so they go all the same.
    if (!(error instanceof RuleError)) throw error;
  }
  return { space: BIRTHS, key: `${group}/${node}${device}`, at: memory.now(), value: JSON.stringify(declared) };
}

function birthOf(memory: Memory, owner: string): Birth | undefined {
  const entry = memory.get(BIRTHS, owner);
  if (!entry || parsedBirths.has(entry)) return entry && parsedBirths.get(entry);
  const birth = new Map<bigint | string, Declared>();
  for (const declared of JSON.parse(entry.value as string) as Declared[]) {
    birth.set(declared[0], declared);
    if (declared[2] !== undefined) birth.set(BigInt(declared[2]), declared);
  }
  parsedBirths.set(entry, birth);
  return birth;
}

function readMetrics({ metrics = [] }: Wire, prefix: string, find: (key: bigint | string) => Declared | undefined) {
  return metrics.map((metric): Record<string, unknown> => {
    spend(30);
    const alias = Object.hasOwn(metric, 'alias') ? fromLong(metric.alias as Long) : undefined;
    const declared = metric.name ? find(prefix + metric.name) : alias === undefined ? undefined : find(alias);
    if (!metric.name && !declared) {
      fail(alias === undefined ? 'a metric has neither name nor alias' : `no birth has named the alias ${alias}`);
    }
    const name = metric.name || (declared as Declared)[0].slice(prefix.length);
    const datatype = metric.datatype || declared?.[1] || 0;
    const { templateValue: template, properties } = metric;
    const read = addSentFields(metric, ['alias', 'timestamp', 'isHistorical', 'isTransient'], {
      name,
      type: DATA_TYPES[datatype] ?? 'Unknown',
      value: template
        ? readTemplate(template, readMetrics(template, `${prefix}${name}/`, find))
        : readValue(metric, datatype),
    });
    if (properties) read.properties = readValue({ propertysetValue: properties }, 0);
    return read;
  });
}

function readTemplate(template: Wire, metrics: unknown): Record<string, unknown> {
  const parameters = new Map(template.parameters?.map((given) => [given.name, readValue(given, given.datatype ?? 0)]));
  return addSentFields(template, ['version', 'templateRef', 'isDefinition'], { metrics, parameters });
}

/** Adds those of the named fields that were sent. */
function addSentFields(
  wire: Wire,
  names: readonly string[],
  fields: Record<string, unknown> = {},
): Record<string, unknown> {
  for (const name of names) {
    if (!Object.hasOwn(wire, name)) continue;
    const value = wire[name];
    fields[name] =
      typeof value === 'object' && !(value instanceof Uint8Array) ? fromInteger(fromLong(value as Long)) : value;
  }
  return fields;
}

function writePayload(payload: unknown): object {
  const metrics = isMapping(payload) ? lookUp(payload, 'metrics') : undefined;
  if (!Array.isArray(metrics) || !metrics.every(isMapping)) fail('Sparkplug takes a map with a list of metrics');
  return {
    ...scalars(payload as Mapping, { timestamp: 'uint64', seq: 'uint64', uuid: 'string', body: 'bytes' }),
    metrics: metrics.map((metric) => ({
      ...scalars(metric, { name: 'string', alias: 'uint64', timestamp: 'uint64' }),
      ...writeValue(lookUp(metric, 'value') ?? null, lookUp(metric, 'type')),
    })),
  };
}

function scalars(map: Mapping, types: Readonly<Record<string, string>>): object {
  const given = Object.entries(types).filter(([name]) => (lookUp(map, name) ?? null) !== null);
  return Object.fromEntries(given.map(([name, type]) => [name, toScalar(type, lookUp(map, name), name)]));
}
