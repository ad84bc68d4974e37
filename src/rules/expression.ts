import { type ASTNode, Environment, type ParseError } from '@marcbachmann/cel-js';
import { type Compiled, compile, type Names } from './cel/compiler.js';
import type { Run } from './cel/macros.js';
import { spend } from './cel/steps.js';
import type { Type } from './cel/values.js';
import { fillEnvAsLiterals } from './environment.js';
import { LimitError, RuleError, SettingError } from './rule-error.js';

const AWKWARD_FIELD = 'read a field with such a name as payload["battery-level"]';

/** Each is tried on the parser's message, a line break and the expression. */
const SYNTAX_HINTS: readonly (readonly [sign: RegExp, hint: string])[] = [
  [/^Unterminated string/, 'close the quote, or if the text holds " #", put the whole value in quotes'],
  [/^Invalid escape/, 'write a pattern as r"\\d+", or double its backslashes'],
  [/^Unexpected character: [“”‘’]/, 'type plain quotes'],
  [/^Unexpected character: \p{L}|^Expected IDENTIFIER/u, AWKWARD_FIELD],
  [/[^=!<>]=[^=]|[=!]==|<>|\b(and|or|not)\b/, 'the operators are ==, !=, &&, || and !'],
];

/** Only its parser is used: it evaluates by throwing for each missing field, and cannot count its steps. */
const parser = new Environment({ enableOptionalTypes: true });

/** Something that expressions can read from a scope `S`, such as one publish. */
export interface Variable<S> {
  readonly type: Type;
  /** The only fields that it has, where they are known. */
  readonly fields?: readonly string[];
  /** It is a topic or part of one, whose `/` are levels and not text. */
  readonly hasLevels?: boolean;
  /** The variables that it is worked out from. */
  readonly reads?: ReadonlySet<string>;
  /** @throws RuleError */
  read(scope: S): unknown;
}

/** What the expressions of one rule may name. */
export interface Vocabulary<S> {
  readonly variables: ReadonlyMap<string, Variable<S>>;
  /** Compiles a call of a function that depends on the file. */
  readonly call?: Names['call'];
}

export interface Expression<S> {
  /** As it was written. */
  readonly source: string;
  readonly type: Type;
  readonly hasLevels: boolean;
  /** The variables that it may read, directly or not. */
  readonly reads: ReadonlySet<string>;
  /**
   * `undefined` where a field is missing.
   * @throws RuleError
   */
  evaluate(scope: S): unknown;
}

/** An error that says where it arose, and is passed on as it is. */
export class PlacedError extends RuleError {}

/** @throws SettingError */
export function compileExpression<S>(source: string, { variables, call }: Vocabulary<S>): Expression<S> {
  const tree = parse(fillEnvAsLiterals(source));
  const reads = new Set<string>();
  const { type, run } = compile(tree, {
    variable(name, field): Compiled | undefined {
      const variable = variables.get(name);
      const known = variable?.fields;
      if (known && field !== undefined && !known.includes(field)) {
        throw new SettingError(`${name} has no field "${field}"`, { name: field, known });
      }
      if (!variable) return undefined;
      for (const read of [name, ...(variable.reads ?? [])]) reads.add(read);
      return { type: variable.type, run: variable.read as Run };
    },
    call: call ?? (() => undefined),
    unknown: (name) => unknownVariable(name, source, variables.keys()),
  });
  if (type === 'optional') throw new SettingError('.? needs a default, as in payload.?severity.orValue(1)');

  const cost = 1 + source.length / 8;
  const evaluate = (scope: S): unknown => {
    try {
      spend(cost);
      return run(scope);
    } catch (error) {
      if (!(error instanceof RuleError) || error instanceof PlacedError || error instanceof LimitError) throw error;
      throw new PlacedError(`cannot evaluate ${source}: ${error.message}`);
    }
  };
  return { source, type, reads, evaluate, hasLevels: tree.op === 'id' && !!variables.get(tree.args)?.hasLevels };
}

/** CEL reserves words such as `namespace` and `package`, and reads `true` and `null` as values. */
export function isReserved(name: string): boolean {
  try {
    return parser.parse(name).ast.op !== 'id';
  } catch {
    return true;
  }
}

function parse(text: string): ASTNode {
  try {
    return parser.parse(text).ast;
  } catch (error) {
    const { summary } = error as ParseError;
    const hint = SYNTAX_HINTS.find(([sign]) => sign.test(`${summary}\n${text}`))?.[1];
    throw new SettingError(`invalid expression: ${summary}${hint ? `; ${hint}` : ''}`);
  }
}

function unknownVariable(name: string, source: string, known: Iterable<string>): never {
  if (name === 'env') throw new SettingError('write an environment variable as ${env.NAME}, also in an expression');
  if (name === 'item' || name === 'index') throw new SettingError(`${name} is known only after forEach`);
  if (new RegExp(`\\.\\w+(-\\w+)*-${name}\\b`).test(source)) {
    throw new SettingError(`unknown variable "${name}"; ${AWKWARD_FIELD}`);
  }
  throw new SettingError(`unknown variable "${name}"`, { name, known });
}
