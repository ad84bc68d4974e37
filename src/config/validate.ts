import type { z } from 'zod';
import { EXCHANGE_TYPES } from '../broker/specs.js';
import type { SettingError } from '../rules/rule-error.js';
import { explainError, type Path, type Report, valueAt } from './report.js';
import { SCHEMA, type Settings } from './schema.js';
import { closest, suggest } from './suggestion.js';
import { NO_SPACE_AFTER_COLON, ODD_SPACE, ODD_SPACE_MESSAGE } from './yaml-traps.js';

const GLUED_KEY = /^\w+:[^/]/;

/** Words from other tools that are not misspellings, by the key that they stand for. */
const SYNONYMS = Object.entries({
  key: /^(routing|binding)_?key$|^pattern$/i,
  filter: /^topic$/i,
  topic: /^(filter|match|source|topic_?filter)$/i,
  when: /^(if|condition|where)$/i,
  queues: /^expect/i,
  deadLetterExchange: /^dlx$/i,
  messageBytes: /^max_?(message|packet|payload)_?(size|bytes)$/i,
  rules: /^(routes|routing)$/i,
});

/** A top-level key that starts so is ignored. It is a place to define YAML anchors. */
export const EXTENSION_KEY = /^x-/;

/**
 * Reports what does not fit the schema, and returns the rest, so that later checks can find their problems in the
 * same run. A faulty setting is left out; if its entry cannot do without it, so is the entry.
 */
export function validate(written: unknown, report: Report): Settings {
  const entries = Object.entries(copyOf(written, report) ?? {});
  // A section whose lines are all commented out is not there.
  const isThere = (key: string, value: unknown): boolean => value !== null || !Object.hasOwn(SCHEMA.out.shape, key);
  const data = Object.fromEntries(entries.filter(([key, value]) => isThere(key, value) && !EXTENSION_KEY.test(key)));
  for (let isFirst = true; ; isFirst = false) {
    const result = SCHEMA.safeParse(data, { jitless: true });
    if (result.success) return result.data;
    const { issues } = result.error;
    if (isFirst) for (const issue of issues) describe(issue, data, report);
    for (const issue of issues) leaveOut(issue, data);
  }
}

function copyOf(written: unknown, report: Report): object | null | undefined {
  // A URL or a Map has no entries, so it would pass for an empty configuration.
  if (written !== null && Object.prototype.toString.call(written) !== '[object Object]')
    return report.error([], 'expected settings such as listeners:, queues: and rules:');
  try {
    return structuredClone(written) as object | null;
  } catch {
    return report.error([], 'settings are plain data: write an expression as text, not as a function');
  }
}

function describe(issue: z.core.$ZodIssue, data: object, report: Report): void {
  const path = issue.path as Path;
  const name = path.findLast((step) => typeof step === 'string');
  const parent = valueAt(data, path.slice(0, -1));
  const value = typeof parent === 'string' ? parent : valueAt(data, path);
  if (issue.code === 'unrecognized_keys') {
    for (const key of issue.keys) reportKey(path, key, issue.message.split(','), report);
  } else if (value === undefined) {
    const isMisspelt = Object.keys(parent ?? {}).some((key) => closest(meantBy(key, [String(name)]), [String(name)]));
    if (!isMisspelt) report.error(path, `${name} is missing${name === 'type' ? suggest('', EXCHANGE_TYPES) : ''}`);
  } else if (value === null) {
    report.error(path, `${name} has no value; one that starts with # needs quotes, as in "#"`);
  } else if (issue.code === 'invalid_type') {
    const expected = issue.expected === 'array' ? 'a list, as [a, b] or lines that start with -' : mappingAt(path);
    report.error(
      path,
      typeof value === 'string' && GLUED_KEY.test(value) ? NO_SPACE_AFTER_COLON : `expected ${expected}`,
    );
  } else {
    report.error(path, explainError((issue as z.core.$ZodIssueCustom).params?.error as SettingError));
  }
}

function mappingAt([section, name, ...rest]: Path): string {
  const mapping = 'a mapping of key: value';
  if (section === 'presence') return `${mapping}; {} takes the defaults`;
  if ((section !== 'queues' && section !== 'exchanges') || rest.length > 0) return mapping;
  const example = section === 'queues' ? '{ maxLength: 1000 }' : '{ type: topic }';
  if (name === undefined) return `${mapping}, with no dashes, such as NAME: ${example}`;
  return `${mapping}, such as ${example}; if this is an option, indent it further than the name above it`;
}

function reportKey(path: Path, key: string, known: readonly string[], report: Report): void {
  // In `{ password: a,b }` or `{ password:a }`, the password has become a key.
  const mayBeSecret = GLUED_KEY.test(key) || (known.includes('password') && closest(key, known) === undefined);
  let message = `unknown key${mayBeSecret ? '' : ` "${key}"`}${hintFor(key, known)}`;
  if (GLUED_KEY.test(key)) message = NO_SPACE_AFTER_COLON;
  if (ODD_SPACE.test(key)) message = ODD_SPACE_MESSAGE;
  report.add('error', mayBeSecret ? path : [...path, key], message, report.source?.locate([...path, key], 'key'));
}

function hintFor(key: string, known: readonly string[]): string {
  if (key === 'durable' && known.includes('local')) return '; all that the file declares is durable';
  if (/^queues?$/.test(key) && known.includes('when')) return '; a rule names an exchange, to which queues are bound';
  if (/^(host|port)$/.test(key) && known.includes('url')) return '; a listener is a URL, such as mqtt://127.0.0.1:1883';
  return suggest(meantBy(key, known), known);
}

function meantBy(key: string, known: readonly string[]): string {
  return SYNONYMS.find(([name, words]) => known.includes(name) && words.test(key))?.[0] ?? key;
}

function leaveOut(issue: z.core.$ZodIssue, data: object): void {
  let path = issue.path as Path;
  if (issue.code === 'unrecognized_keys') {
    for (const key of issue.keys) Reflect.deleteProperty(Object(valueAt(data, path)), key);
    return;
  }
  if (valueAt(data, path) === undefined) path = path.slice(0, -1);
  Reflect.set(Object(valueAt(data, path.slice(0, -1))), path.at(-1) as string, undefined);
}
