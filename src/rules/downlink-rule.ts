import { type FieldValue, isList, isTable, NO_FIELDS, Tagged } from '../message/field-value.js';
import type { Message } from '../message/message.js';
import type { Limits } from '../monitor/limits.js';
import { isTopic } from '../topic/filter.js';
import { keyToTopic } from '../topic/translation.js';
import { allowSteps } from './cel/steps.js';
import type { Codec } from './codecs/codec.js';
import type { Variable, Vocabulary } from './expression.js';
import { NO_MEMORY } from './memory.js';
import { inStep, RuleError, SettingError } from './rule-error.js';
import { Scope } from './scope.js';
import type { BodyWriter } from './shape.js';
import { Template } from './template.js';

const MAX_TOPIC_BYTES = 65_535;

export type CommandScope = Scope<Message>;

/** What a downlink rule makes of a message. */
export interface DeviceCommand {
  readonly topic: string;
  readonly payload: Buffer;
  readonly contentType: string | undefined;
}

/** A compiled `downlink` entry: it consumes a queue and publishes to devices. */
export interface DownlinkRule {
  readonly name: string;
  readonly queue: string;
  /** The bridge that it publishes through, in place of the gateway's own subscribers. */
  readonly to?: string | undefined;
  readonly qos: 0 | 1 | 2;
  readonly retain: boolean;
  /** What to publish for a message, or why there is nothing. */
  apply(message: Message): DeviceCommand | { readonly problem: string };
}

/** What a downlink rule sees of a message, beside its payload. */
export const COMMAND_VARIABLES = new Map<string, Variable<CommandScope>>([
  ['routingKey', { type: 'string', read: ({ input }) => input.routingKey }],
  ['topic', { type: 'string', hasLevels: true, read: ({ input }) => translated(input) }],
  ['words', { type: 'list', read: ({ input }) => translated(input).split('/') }],
  ['exchange', { type: 'string', read: ({ input }) => input.exchange }],
  ['headers', { type: 'dyn', read: ({ input }) => plain(input.properties.headers ?? NO_FIELDS) }],
]);

interface DownlinkSteps {
  readonly decode: readonly Codec[] | undefined;
  /** Without one, a message goes to its routing key translated back. */
  readonly topic: ((scope: CommandScope) => string) | undefined;
  readonly body: BodyWriter<CommandScope> | undefined;
}

export function compileDownlink(
  { decode, topic: topicOf, body }: DownlinkSteps,
  limits: Limits,
): DownlinkRule['apply'] {
  return (message) => {
    const progress: { step: string | undefined } = { step: 'decode' };
    try {
      const scope = new Scope(message, message.body, undefined, limits, NO_MEMORY);
      allowSteps(limits.ruleSteps);
      if (decode) scope.payload(decode);
      progress.step = undefined;
      const topic = topicOf ? topicOf(scope) : translated(message);
      if (!body) return { topic, payload: message.body, contentType: message.properties.contentType };
      progress.step = 'body';
      const { bytes, contentType, contentEncoding } = body.write(scope, progress);
      // MQTT has no content encoding.
      return { topic, payload: bytes, contentType: contentEncoding ? `application/${contentEncoding}` : contentType };
    } catch (error) {
      if (!(error instanceof RuleError)) throw error;
      return { problem: (progress.step ? inStep(progress.step, error) : error).message };
    }
  };
}

/** @throws SettingError */
export function compileTopic(source: string, vocabulary: Vocabulary<CommandScope>): DownlinkSteps['topic'] {
  const template = new Template(source, vocabulary);
  const outline = template.parts.map((part) => (typeof part === 'string' ? part : 'x')).join('');
  if (!isTopic(outline)) throw new SettingError('expected a topic, which holds no + or #');
  return (scope) => {
    const topic = template.text(scope, placeInTopic);
    if (topic === '') throw new RuleError('the topic is empty');
    if (topic[0] === '$' && outline[0] !== '$') throw new RuleError('a value cannot start the topic with $');
    if (Buffer.byteLength(topic) > MAX_TOPIC_BYTES) throw new RuleError('the topic is too long for MQTT');
    return topic;
  };
}

function translated({ routingKey }: Message): string {
  const topic = keyToTopic(routingKey);
  if (topic === undefined) throw new RuleError('the routing key has no topic: it is empty, or holds /, + or #');
  return topic;
}

/** MQTT has no escapes, so a value that would add a level or a wildcard is refused. */
function placeInTopic(text: string, hasLevels: boolean): string {
  if (!hasLevels && /[/+#\0]/.test(text)) throw new RuleError('a value in the topic holds /, + or #');
  return text;
}

function plain(value: FieldValue): unknown {
  if (isList(value)) return value.map(plain);
  if (isTable(value)) return new Map([...value].map(([name, item]) => [name, plain(item)]));
  return value instanceof Tagged ? value.value : value;
}
