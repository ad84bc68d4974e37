import { type FieldTable, fingerprint, NO_FIELDS } from '../../message/field-value.js';
import type { Message } from '../../message/message.js';
import { Refusal } from '../refusal.js';
import { SetMap } from '../set-map.js';
import type { BindingSpec } from '../specs.js';
import type { Matcher } from './matcher.js';

const MODES: readonly unknown[] = ['all', 'any', 'all-with-x', 'any-with-x'];

/** Stands for a void argument, which asks only that the header be present. No fingerprint is empty. */
const PRESENT = '';

type Condition = readonly [name: string, print: string];

interface Pattern<B> {
  readonly binding: B;
  /** The conditions under which the pattern is filed. Meeting one of them makes it a candidate. */
  readonly filed: readonly Condition[];
  /** The conditions that a candidate must meet as well. */
  readonly required: readonly Condition[];
}

/** Bindings are filed by header name and value, so a message meets only those that might want it. */
export class HeadersMatcher<B extends BindingSpec> implements Matcher<B> {
  readonly #patterns = new Map<B, Pattern<B>>();
  readonly #byName = new Map<string, SetMap<string, Pattern<B>>>();
  readonly #unconditional = new Set<B>();

  add(binding: B): void {
    const mode = binding.arguments.has('x-match') ? binding.arguments.get('x-match') : 'all';
    if (typeof mode !== 'string' || !MODES.includes(mode)) {
      throw new Refusal('PRECONDITION_FAILED', `Invalid x-match field value; expected ${MODES.join(', ')}`);
    }
    const conditions = [...binding.arguments]
      .filter(([name]) => name !== 'x-match' && (mode.endsWith('-with-x') || !name.startsWith('x-')))
      .map(([name, value]): Condition => [name, value === null ? PRESENT : fingerprint(value)])
      // Filing a binding under its rarest condition keeps the lists of candidates short.
      .sort((a, b) => this.#countFiledUnder(a) - this.#countFiledUnder(b));
    const needsAll = mode.startsWith('all');
    if (needsAll && conditions.length === 0) this.#unconditional.add(binding);
    const required = needsAll ? conditions.splice(1) : [];
    const pattern = { binding, filed: conditions, required };
    this.#patterns.set(binding, pattern);
    for (const [name, print] of conditions) {
      const byValue = this.#byName.get(name) ?? new SetMap();
      byValue.add(print, pattern);
      this.#byName.set(name, byValue);
    }
  }

  remove(binding: B): void {
    const pattern = this.#patterns.get(binding);
    if (!pattern) return;
    this.#patterns.delete(binding);
    this.#unconditional.delete(binding);
    for (const [name, print] of pattern.filed) {
      const byValue = this.#byName.get(name);
      byValue?.remove(print, pattern);
      if (byValue?.size === 0) this.#byName.delete(name);
    }
  }

  match(_routingKey: string, message: Message): B[] {
    const found = [...this.#unconditional];
    const headers = message.properties.headers ?? NO_FIELDS;
    for (const [name, value] of headers) {
      const byValue = this.#byName.get(name);
      if (!byValue) continue;
      collect(byValue.get(PRESENT), headers, found);
      collect(byValue.get(fingerprint(value)), headers, found);
    }
    return found;
  }

  #countFiledUnder([name, print]: Condition): number {
    return this.#byName.get(name)?.get(print)?.size ?? 0;
  }
}

function collect<B>(candidates: ReadonlySet<Pattern<B>> | undefined, headers: FieldTable, found: B[]): void {
  if (!candidates) return;
  for (const { binding, required } of candidates) {
    if (required.every((condition) => meets(headers, condition))) found.push(binding);
  }
}

function meets(headers: FieldTable, [name, print]: Condition): boolean {
  const value = headers.get(name);
  return value !== undefined && (print === PRESENT || print === fingerprint(value));
}
