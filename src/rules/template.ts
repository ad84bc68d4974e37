import { spell } from './cel/values.js';
import { fillEnv, QUOTED } from './environment.js';
import { compileExpression, type Expression, type Vocabulary } from './expression.js';
import { RuleError, SettingError } from './rule-error.js';

const BRACE_OR_QUOTED = new RegExp(`[{}]|${QUOTED.source}`, 'gs');

/** Turns the text of one `${…}` into what may stand in its place. */
export type Placer = (text: string, hasLevels: boolean) => string;

/** Text with `${…}` expressions in it. `${env.NAME}` is text, fixed at load. */
export class Template<S> {
  readonly parts: readonly (string | Expression<S>)[];
  /** Set where the template is exactly one expression. */
  readonly only: Expression<S> | undefined;
  /** Set where the template holds no expression. */
  readonly constant: string | undefined;
  /** The variables that it may read. */
  readonly reads: ReadonlySet<string>;

  /** @throws SettingError */
  constructor(source: string, vocabulary: Vocabulary<S>) {
    const parts: (string | Expression<S>)[] = [];
    let textStart = 0;
    for (let open = source.indexOf('${'); open >= 0; ) {
      const end = closingBrace(source, open + 1) + 1;
      const inner = source.slice(open + 2, end - 1).trim();
      if (!/^env\.\w+$/.test(inner)) {
        parts.push(fillEnv(source.slice(textStart, open)), compileExpression(inner, vocabulary));
        textStart = end;
      }
      open = source.indexOf('${', end);
    }
    this.parts = [...parts, fillEnv(source.slice(textStart))].filter((part) => part !== '');
    this.reads = new Set(parts.flatMap((part) => (typeof part === 'string' ? [] : [...part.reads])));
    const [first = ''] = this.parts;
    this.only = this.parts.length === 1 && typeof first !== 'string' ? first : undefined;
    this.constant = this.parts.length <= 1 && typeof first === 'string' ? first : undefined;
  }

  /** Exactly one expression keeps its type. `undefined` where a field is missing or null. */
  value(scope: S): unknown {
    if (this.only) return this.only.evaluate(scope) ?? undefined;
    const text = this.#render(scope, asIs);
    return typeof text === 'string' ? text : undefined;
  }

  /** @throws RuleError where a field is missing. */
  text(scope: S, place: Placer): string {
    const text = this.#render(scope, place);
    if (typeof text !== 'string') throw new RuleError(`${text.source} is missing`);
    return text;
  }

  /** Returns the text, or the expression that had no value. */
  #render(scope: S, place: Placer): string | Expression<S> {
    let text = '';
    for (const part of this.parts) {
      if (typeof part === 'string') {
        text += part;
        continue;
      }
      const value = part.evaluate(scope);
      if (value === undefined || value === null) return part;
      text += place(typeof value === 'string' ? value : (spell(value) ?? unspellable(part)), part.hasLevels);
    }
    return text;
  }
}

function asIs(text: string): string {
  return text;
}

function unspellable({ source }: { source: string }): never {
  throw new RuleError(`${source} is not text, a number or a boolean`);
}

function closingBrace(source: string, open: number): number {
  let depth = 0;
  for (const { 0: token, index } of source.slice(open).matchAll(BRACE_OR_QUOTED)) {
    if (token === '{') depth++;
    else if (token === '}' && --depth === 0) return open + index;
  }
  throw new SettingError('a ${ has no closing }');
}
