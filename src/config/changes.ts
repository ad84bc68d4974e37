import { isDeepStrictEqual } from 'node:util';
import type { ConfigSource } from './config.js';

/** Mappings whose entries are named one by one. Any other setting is named as a whole. */
const OPENED = /^(\w+|auth\.(users|roles))$/;

/** What differs between two versions of a configuration, such as `added queues.orders`. No value is quoted. */
export function describeChanges(before: ConfigSource, after: ConfigSource): string[] {
  const files = [...after.files].filter(([path, digest]) => (before.files.get(path) ?? digest) !== digest);
  return [...compare('', before.settings, after.settings), ...files.map(([path]) => `changed the file ${path}`)];
}

function* compare(path: string, before: unknown, after: unknown): Generator<string> {
  if (isDeepStrictEqual(before, after)) return;
  const [old, next] = [entriesOf(before), entriesOf(after)];
  const isOpened = old && next && old.size + next.size > 0 && (path === '' || OPENED.test(path));
  if (!isOpened) {
    yield `${before === undefined ? 'added' : after === undefined ? 'removed' : 'changed'} ${path}`;
    return;
  }
  for (const name of new Set([...old.keys(), ...next.keys()])) {
    yield* compare(path === '' ? name : `${path}.${name}`, old.get(name), next.get(name));
  }
  const orderIn = (entries: typeof old, other: typeof old) => [...entries.keys()].filter((name) => other.has(name));
  if (Array.isArray(after) && !isDeepStrictEqual(orderIn(old, next), orderIn(next, old))) yield `reordered ${path}`;
}

/** A mapping by its keys, or a list by the names of its items if they all have one. */
function entriesOf(value: unknown): Map<string, unknown> | undefined {
  if (value === undefined) return new Map();
  if (typeof value !== 'object' || value === null) return undefined;
  if (!Array.isArray(value)) return new Map(Object.entries(value));
  return value.every((item) => typeof item?.name === 'string')
    ? new Map(value.map((item) => [item.name, item]))
    : undefined;
}
