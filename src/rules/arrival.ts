import type { Claims, Device, DeviceProperties, DevicePublish } from '../message/device-publish.js';
import { MAX_TABLE_DEPTH } from '../message/field-table.js';
import { PlacedError, type Variable } from './expression.js';
import { parseJson, textOf } from './json.js';
import { newMessageId } from './message-id.js';
import { LimitError, RuleError } from './rule-error.js';

/** One publish on its way through the rules. */
export class Arrival {
  #payload: unknown;
  #messages = 0;

  constructor(
    readonly publish: DevicePublish,
    /** Seconds since 1970. */
    readonly timestamp: number,
    readonly maxNesting: number,
    /** The id that it had already, where it is being replayed. */
    readonly messageId?: string,
  ) {}

  /**
   * Parsed on first use.
   * @throws RuleError
   */
  get payload(): unknown {
    if (this.#payload === undefined) {
      try {
        this.#payload = parseJson(this.publish.payload, this.maxNesting);
      } catch (error) {
        if (!(error instanceof RuleError)) throw error;
        this.#payload = error instanceof LimitError ? error : new PlacedError(error.message);
      }
    }
    if (this.#payload instanceof RuleError) throw this.#payload;
    return this.#payload;
  }

  /** Each message gets its own, since consumers use the id to drop duplicates. */
  nextMessageId(): string | Buffer {
    if (this.messageId === undefined) return newMessageId();
    return ++this.#messages === 1 ? this.messageId : `${this.messageId}.${this.#messages}`;
  }
}

const PROPERTY_NAMES = [
  'contentType',
  'correlationData',
  'messageExpiryInterval',
  'payloadFormatIndicator',
  'responseTopic',
  'userProperties',
] as const satisfies readonly (keyof DeviceProperties)[];

/** What every rule's expressions see, beside its own named wildcards. */
export const PUBLISH_VARIABLES: ReadonlyMap<string, Variable<Arrival>> = new Map<string, Variable<Arrival>>([
  ['topic', { type: 'string', hasLevels: true, read: ({ publish }) => publish.topic }],
  ['qos', { type: 'int', read: ({ publish }) => BigInt(publish.qos) }],
  ['retain', { type: 'bool', read: ({ publish }) => publish.retain }],
  [
    'client',
    {
      type: 'dyn',
      fields: ['id', 'username', 'claims', 'bridge'],
      read: ({ publish: { client } }) => ({
        id: client.id,
        username: client.username,
        claims: claimsOf(client),
        bridge: client.bridge,
      }),
    },
  ],
  ['properties', { type: 'dyn', fields: PROPERTY_NAMES, read: ({ publish }) => propertiesOf(publish) }],
  ['payload', { type: 'dyn', read: (arrival) => arrival.payload }],
  ['payloadText', { type: 'string', read: ({ publish }) => textOf(publish.payload) }],
  ['payloadBytes', { type: 'bytes', read: ({ publish }) => publish.payload }],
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
