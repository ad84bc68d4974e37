// What the expressions of a rule are evaluated against, and the variables that read it.

import type { Claims, Device, DeviceProperties, DevicePublish } from '../message/device-publish.js';
import { MAX_TABLE_DEPTH } from '../message/field-table.js';
import type { Limits } from '../monitor/limits.js';
import { type Codec, type CodecContext, toInput } from './codecs/codec.js';
import { PlacedError, type Variable } from './expression.js';
import { parseJson, textOf } from './json.js';
import type { Memory } from './memory.js';
import { LimitError, RuleError } from './rule-error.js';
import type { Shape } from './shape.js';
import type { StepTrace } from './trace.js';

/** One message before the rules. They take it in turn, and share what is decoded of it. */
export class Scope<Input = unknown> implements CodecContext {
  item: unknown;
  index: unknown;
  /** The values of the rule's `let`, by position, and of those that differ from part to part. */
  lets: unknown[] | undefined;
  partLets: unknown[] | undefined;
  /** Set while someone watches. */
  trace: StepTrace[] | undefined;
  /** Most payloads are decoded in one way only, which then takes no map. */
  #codecs: readonly Codec[] | undefined;
  #payload: unknown;
  #others: Map<readonly Codec[] | undefined, unknown> | undefined;

  constructor(
    readonly input: Input,
    readonly bytes: Buffer,
    readonly topic: string | undefined,
    readonly limits: Limits,
    readonly memory: Memory,
  ) {}

  /**
   * The bytes after these codecs in turn, worked out once for each list of them.
   * @throws RuleError
   */
  payload(codecs: readonly Codec[]): unknown {
    if (codecs !== this.#codecs) {
      const payload = this.#others?.has(codecs) ? this.#others.get(codecs) : this.#decode(codecs);
      if (this.#codecs) this.#others = (this.#others ?? new Map()).set(this.#codecs, this.#payload);
      this.#codecs = codecs;
      this.#payload = payload;
    }
    if (this.#payload instanceof RuleError) throw this.#payload;
    return this.#payload;
  }

  #decode(codecs: readonly Codec[]): unknown {
    try {
      let value: unknown = this.bytes;
      for (const codec of codecs) value = codec.decode(value === this.bytes ? this.bytes : toInput(value), this);
      return value;
    } catch (error) {
      // The next rule has steps of its own.
      if (!(error instanceof RuleError) || (error instanceof LimitError && error.limit === 'ruleSteps')) throw error;
      return error instanceof LimitError ? error : new PlacedError(error.message);
    }
  }
}

export type PublishScope = Scope<DevicePublish>;

type Variables<S> = ReadonlyMap<string, Variable<S>>;

export function payloadVariables(codecs: readonly Codec[]): Variables<Scope> {
  return new Map<string, Variable<Scope>>([
    ['payload', { type: 'dyn', read: (scope) => scope.payload(codecs) }],
    ['payloadText', { type: 'string', read: ({ bytes }) => textOf(bytes) }],
    ['payloadBytes', { type: 'bytes', read: ({ bytes }) => bytes }],
  ]);
}

/** What a rule with `forEach` sees of each part. */
export const PART_VARIABLES: Variables<Scope> = new Map<string, Variable<Scope>>([
  ['item', { type: 'dyn', read: ({ item }) => item }],
  ['index', { type: 'dyn', read: ({ index }) => index }],
]);

export function readsPart({ reads }: { readonly reads: ReadonlySet<string> }): boolean {
  return reads.has('item') || reads.has('index');
}

/** An entry of `let`, which is worked out when it is first read. */
export function letVariable<S extends Scope>(
  name: string,
  position: number,
  shape: Shape<S>,
  hasParts: boolean,
): Variable<S> {
  const cache = hasParts && readsPart(shape) ? 'partLets' : 'lets';
  const workOut = (scope: S): unknown => {
    try {
      const value = shape.value(scope);
      scope.trace?.push({ step: `let ${name}`, value });
      return value;
    } catch (error) {
      if (!(error instanceof RuleError)) throw error;
      return error instanceof LimitError ? error : new PlacedError(`let ${name}: ${error.message}`);
    }
  };
  return {
    type: shape.type,
    reads: shape.reads,
    hasLevels: shape.hasLevels,
    read(scope) {
      const values = scope[cache] ?? [];
      scope[cache] = values;
      if (!(position in values)) values[position] = workOut(scope);
      if (values[position] instanceof RuleError) throw values[position];
      return values[position];
    },
  };
}

const PROPERTY_NAMES = [
  'contentType',
  'correlationData',
  'messageExpiryInterval',
  'payloadFormatIndicator',
  'responseTopic',
  'userProperties',
] as const satisfies readonly (keyof DeviceProperties)[];

/** What every rule sees of a publish, beside its payload and the rule's named wildcards. */
export const PUBLISH_VARIABLES: Variables<PublishScope> = new Map<string, Variable<PublishScope>>([
  ['topic', { type: 'string', hasLevels: true, read: ({ input }) => input.topic }],
  ['qos', { type: 'int', read: ({ input }) => BigInt(input.qos) }],
  ['retain', { type: 'bool', read: ({ input }) => input.retain }],
  [
    'client',
    {
      type: 'dyn',
      fields: ['id', 'username', 'claims', 'bridge'],
      read: ({ input: { client } }) => ({
        id: client.id,
        username: client.username,
        claims: claimsOf(client),
        bridge: client.bridge,
      }),
    },
  ],
  ['properties', { type: 'dyn', fields: PROPERTY_NAMES, read: ({ input }) => propertiesOf(input) }],
]);

const parsedClaims = new WeakMap<Claims, unknown>();

/** As expressions see any JSON. It is worked out once for each login. */
function claimsOf({ claims }: Device): unknown {
  if (!claims) return undefined;
  if (!parsedClaims.has(claims))
    parsedClaims.set(claims, parseJson(Buffer.from(JSON.stringify(claims)), MAX_TABLE_DEPTH));
  return parsedClaims.get(claims);
}

function propertiesOf({ properties = {} }: DevicePublish): Map<string, unknown> {
  const visible = new Map<string, unknown>();
  for (const name of PROPERTY_NAMES) if (properties[name] !== undefined) visible.set(name, properties[name]);
  return visible.set('userProperties', new Map(Object.entries(properties.userProperties ?? {})));
}
