import { isFilter } from '../topic/filter.js';
import type { Variable } from './expression.js';
import { SettingError } from './rule-error.js';
import type { PublishScope } from './scope.js';

/** An MQTT filter whose wildcards may carry names: `site/+site/#rest`. */
export interface TopicPattern {
  /** Without the names. */
  readonly filter: string;
  readonly wildcards: ReadonlyMap<string, Variable<PublishScope>>;
}

/** @throws SettingError */
export function parseTopicPattern(text: string): TopicPattern {
  const wildcards = new Map<string, Variable<PublishScope>>();
  const levels = text.split('/').map((level, index) => {
    const [, sign, name] = /^([+#])([^+#]+)$/.exec(level) ?? [];
    if (sign === undefined || name === undefined) return level;
    if (!/^[A-Za-z]\w*$/.test(name)) {
      throw new SettingError(`"${name}" cannot name a wildcard: use a letter, then letters, digits and _`);
    }
    if (wildcards.has(name)) throw new SettingError(`two wildcards are named "${name}"`);
    const hasLevels = sign === '#';
    wildcards.set(name, { type: 'string', hasLevels, read: ({ input }) => levelOf(input.topic, index, hasLevels) });
    return sign;
  });
  const filter = levels.join('/');
  if (!isFilter(filter)) {
    throw new SettingError('expected an MQTT filter such as site/+/#: + and # fill a whole level, and # comes last');
  }
  return { filter, wildcards };
}

function levelOf(topic: string, index: number, toEnd: boolean): string {
  let start = 0;
  for (let level = 0; level < index; level++) {
    start = topic.indexOf('/', start) + 1;
    // `a/#` also matches `a`.
    if (start === 0) return '';
  }
  const end = toEnd ? -1 : topic.indexOf('/', start);
  return end < 0 ? topic.slice(start) : topic.slice(start, end);
}
