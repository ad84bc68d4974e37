import { type FieldValue, isList, isTable, NO_FIELDS, Tagged } from '../message/field-value.js';
import type { Message } from '../message/message.js';
import { isTopic } from '../topic/filter.js';
import { keyToTopic } from '../topic/translation.js';
import { allowSteps } from './cel/steps.js';
import type { Variable } from './expression.js';
import { RuleError, SettingError } from './rule-error.js';
import { Template } from './template.js';

const MAX_TOPIC_BYTES = 65_535;

/** A compiled `downlink` entry: it consumes a queue and publishes to devices. */
export interface DownlinkRule {
  readonly name: string;
  readonly queue: string;
  /** The bridge that it publishes through, in place of the gateway's own subscribers. */
  readonly to?: string | undefined;
  readonly qos: 0 | 1 | 2;
  readonly retain: boolean;
  /** The topic to publish a message on, or why it has no valid one. */
  topic(message: Message): string | { readonly problem: string };
}

interface Command {
  readonly message: Message;
}

const VARIABLES = new Map<string, Variable<Command>>([
  ['routingKey', { type: 'string', read: ({ message }) => message.routingKey }],
  ['topic', { type: 'string', hasLevels: true, read: ({ message }) => translated(message) }],
  ['words', { type: 'list', read: ({ message }) => translated(message).split('/') }],
  ['exchange', { type: 'string', read: ({ message }) => message.exchange }],
  ['headers', { type: 'dyn', read: ({ message }) => plain(message.properties.headers ?? NO_FIELDS) }],
]);

/**
 * Compiles a downlink `topic`. Without one, a message goes to its routing key translated back.
 * @throws SettingError
 */
export function compileDownlinkTopic(source: string | undefined, maxSteps = Infinity): DownlinkRule['topic'] {
  const template = source === undefined ? undefined : new Template(source, { variables: VARIABLES });
  const outline = template?.parts.map((part) => (typeof part === 'string' ? part : 'x')).join('');
  if (outline !== undefined && !isTopic(outline)) throw new SettingError('expected a topic, which holds no + or #');
  const mayBeReserved = outline?.startsWith('$');

  return (message) => {
    try {
      if (!template) return translated(message);
      allowSteps(maxSteps);
      const topic = template.text({ message }, placeInTopic);
      if (topic === '') return { problem: 'the topic is empty' };
      if (topic[0] === '$' && !mayBeReserved) return { problem: 'a value cannot start the topic with $' };
      return Buffer.byteLength(topic) > MAX_TOPIC_BYTES ? { problem: 'the topic is too long for MQTT' } : topic;
    } catch (error) {
      if (error instanceof RuleError) return { problem: error.message };
      throw error;
    }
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
