// Turns the tree of a CEL expression into closures, and checks its types on the way.

import type { ASTNode } from '@marcbachmann/cel-js';
import { fail, SettingError } from '../rule-error.js';
import { BYTES } from './functions/bytes.js';
import { NUMBERS, TAKES_MANY } from './functions/numbers.js';
import { STANDARD } from './functions/standard.js';
import { compilePattern, PATTERN_ARGUMENT, TAKES_PATTERN, TEXT } from './functions/text.js';
import { type Cell, LOOPS, logic, type Macro, type Run, runLoop, settle, unwrap } from './macros.js';
import {
  type Arithmetic,
  calculate,
  combine,
  negate,
  type Relation,
  relate,
  resultType,
  select,
  selectOptional,
} from './operators.js';
import { dispatch, mayTake, noOverload, type Overload, overloadsOf } from './overloads.js';
import { isNumeric, isRecord, Optional, type Type, TypeName, toKey, typeOf, Uint } from './values.js';

export interface Compiled {
  readonly type: Type;
  readonly run: Run;
  /** Set for a literal. */
  readonly constant?: unknown;
}

/** What an expression may name beyond CEL's own. Both throw `SettingError` for a use that cannot work. */
export interface Names {
  /** `field` is set where the expression reads `name.field`. */
  variable(name: string, field: string | undefined): Compiled | undefined;
  call(name: string, args: readonly Compiled[]): Compiled | undefined;
  /** For a name that is neither a variable nor a type. */
  unknown(name: string): never;
}

const FUNCTIONS = overloadsOf(STANDARD, TEXT, NUMBERS, BYTES);

const TYPES = new Map<string, Type>([
  ...(['bool', 'int', 'uint', 'double', 'string', 'bytes', 'list', 'map', 'type'] as const).map((t) => [t, t] as const),
  ['null_type', 'null'],
  ['optional_type', 'optional'],
  ['google.protobuf.Timestamp', 'timestamp'],
  ['google.protobuf.Duration', 'duration'],
]);

const HAS_FIELDS: readonly Type[] = ['dyn', 'map', 'optional'];

/** @throws SettingError */
export function compile(tree: ASTNode, names: Names): Compiled {
  return new Compiler(names).compile(tree);
}

class Compiler {
  readonly #names: Names;
  /** The variables of the macros around the node at hand, innermost last. */
  readonly #locals: [name: string, cell: Cell][] = [];
  #nodes = 0;

  constructor(names: Names) {
    this.#names = names;
  }

  compile(node: ASTNode): Compiled {
    this.#nodes++;
    switch (node.op) {
      case 'value':
        return literal(node.args);
      case 'id':
        return this.#name(node.args);
      case '.':
      case '.?':
        return this.#field(node);
      case '[]':
      case '[?]':
        return this.#index(node.op === '[?]', this.compile(node.args[0]), this.compile(node.args[1]));
      case 'list':
        return list(this.#all(node.args));
      case 'map':
        return map(this.#all(node.args.flat()));
      case 'call':
        return this.#call(node.args[0], node.args[1]);
      case 'rcall':
        return this.#method(...node.args);
      case '?:':
        return choice(this.#condition(node.args[0]), this.compile(node.args[1]), this.compile(node.args[2]));
      case '||':
      case '&&':
        return {
          type: 'bool',
          run: logic(node.op === '||', this.#condition(node.args[0]), this.#condition(node.args[1])),
        };
      case '!_':
        return not(this.#condition(node.args));
      case '-_':
        return minus(this.compile(node.args));
      default:
        return binary(node.op, this.compile(node.args[0]), this.compile(node.args[1]));
    }
  }

  #all(nodes: readonly ASTNode[]): Compiled[] {
    return nodes.map((node) => this.compile(node));
  }

  #condition(node: ASTNode): Run {
    const { type, run } = this.compile(node);
    return type === 'bool' || type === 'dyn' ? run : invalid(`expected true or false, but found ${type}`);
  }

  #name(name: string, field?: string): Compiled {
    const cell = this.#locals.findLast(([local]) => local === name)?.[1];
    if (cell) return { type: 'dyn', run: () => cell.value };
    return this.#names.variable(name, field) ?? typeNamed(name) ?? this.#names.unknown(name);
  }

  #field(node: ASTNode & { op: '.' | '.?' }): Compiled {
    const [owner, name] = node.args;
    const named = typeNamed(pathOf(node)?.join('.'));
    if (named) return named;
    const { type, run } = owner.op === 'id' ? this.#name(owner.args, name) : this.compile(owner);
    if (!HAS_FIELDS.includes(type)) invalid(`${type} has no field "${name}"`);
    if (node.op === '.?' || type === 'optional' || name in Object.prototype) {
      return this.#index(node.op === '.?', { type, run }, literal(name));
    }
    return {
      type: 'dyn',
      run(scope) {
        const value = run(scope);
        return isRecord(value) ? value[name] : select(value, name);
      },
    };
  }

  #index(isOptional: boolean, owner: Compiled, key: Compiled): Compiled {
    const isByPosition =
      (owner.type === 'list' || owner.type === 'bytes') && (key.type === 'dyn' || isNumeric(key.type));
    if (!isByPosition && !HAS_FIELDS.includes(owner.type)) invalid(`no such overload: ${owner.type}[${key.type}]`);
    const type = isOptional || owner.type === 'optional' ? 'optional' : 'dyn';
    return { type, run: both(owner.run, key.run, isOptional ? selectOptional : select) };
  }

  #call(name: string, nodes: readonly ASTNode[]): Compiled {
    const [first] = nodes;
    if (name === 'has' && first && nodes.length === 1) return this.#has(first);
    const args = this.#all(nodes);
    const own = this.#names.call(name, args);
    return own ?? call(name, TAKES_MANY.test(name) && args.length > 1 ? [list(args)] : args);
  }

  #has(node: ASTNode): Compiled {
    if (node.op !== '.' && node.op !== '[]') invalid('has() takes a field, as in has(payload.door)');
    const [from, field] = node.args;
    const name = typeof field === 'string' ? field : undefined;
    const owner = from.op === 'id' ? this.#name(from.args, name) : this.compile(from);
    const key = typeof field === 'string' ? literal(field) : this.compile(field);
    return { type: 'bool', run: both(owner.run, key.run, (a, b) => selectOptional(a, b) !== Optional.NONE) };
  }

  #method(name: string, receiver: ASTNode, nodes: readonly ASTNode[]): Compiled {
    const qualified = receiver.op === 'id' ? `${receiver.args}.${name}` : '';
    if (FUNCTIONS.has(qualified)) return this.#call(qualified, nodes);
    const [first, second, third] = nodes;
    if (qualified === 'cel.bind' && first && second && third) return this.#bind(first, this.compile(second).run, third);
    if (receiver.op === 'id' && [...FUNCTIONS.keys()].some((known) => known.startsWith(`${receiver.args}.`))) {
      if (!FUNCTIONS.has(`.${name}`) && !LOOPS.has(name) && !/^(or|opt)/.test(name)) unknownFunction(qualified);
    }
    const owner = this.compile(receiver);
    const macro = LOOPS.get(name);
    if (macro?.variables[nodes.length]) return this.#loop(name, macro, owner, nodes);
    if (owner.type === 'optional' || owner.type === 'dyn') {
      if (/^or(Value)?$/.test(name) && first && !second) return fallback(name, owner, this.compile(first));
      if (/^opt(Flat)?Map$/.test(name) && first && second) return this.#mapOptional(name, owner, first, second);
    }
    return call(`.${name}`, [owner, ...this.#all(nodes)]);
  }

  #loop(name: string, macro: Macro, range: Compiled, nodes: readonly ASTNode[]): Compiled {
    if (!['dyn', 'list', 'map'].includes(range.type)) invalid(`${name}() takes a list or a map, not ${range.type}`);
    const count = macro.variables[nodes.length] as number;
    const before = this.#nodes;
    return this.#within(nodes.slice(0, count), ([first, second]) => {
      const last = nodes.at(-1) as ASTNode;
      const filter = nodes.length - count > 1 ? this.#condition(nodes[count] as ASTNode) : undefined;
      const step = macro.type === 'bool' || name === 'filter' ? this.#condition(last) : this.compile(last).run;
      const loop = { range: range.run, first: first as Cell, second, filter, step, cost: 1 + this.#nodes - before };
      return { type: macro.type, run: runLoop(macro, loop) };
    });
  }

  #bind(variable: ASTNode, value: Run, body: ASTNode): Compiled {
    return this.#within([variable], (cells) => {
      const cell = cells[0] as Cell;
      const { type, run } = this.compile(body);
      return {
        type,
        run(scope) {
          cell.value = value(scope);
          const result = run(scope);
          cell.value = undefined;
          return result;
        },
      };
    });
  }

  #mapOptional(name: string, owner: Compiled, variable: ASTNode, body: ASTNode): Compiled {
    const held: Cell = { value: undefined };
    const { run } = this.#bind(variable, () => held.value, body);
    const then = (value: unknown, scope: unknown): unknown => {
      if (value === undefined) return Optional.NONE;
      held.value = value;
      const result = run(scope);
      return name === 'optMap' && result !== undefined ? new Optional(result) : result;
    };
    return { type: 'optional', run: unwrap(name, owner.run, then) };
  }

  #within(variables: readonly ASTNode[], build: (cells: Cell[]) => Compiled): Compiled {
    const cells = variables.map((variable) => {
      const cell = { value: undefined };
      this.#locals.push([variable.op === 'id' ? variable.args : invalid('expected the name of a variable'), cell]);
      return cell;
    });
    const compiled = build(cells);
    this.#locals.length -= cells.length;
    return compiled;
  }
}

/** The names in `a.b.c`, if that is all there is to the expression. */
function pathOf(node: ASTNode): string[] | undefined {
  if (node.op === 'id') return [node.args];
  return node.op === '.' ? pathOf(node.args[0])?.concat(node.args[1]) : undefined;
}

function invalid(message: string): never {
  throw new SettingError(`invalid expression: ${message}`);
}

function unknownFunction(name: string): never {
  const known = [...FUNCTIONS.keys(), ...[...LOOPS.keys(), 'orValue'].map((macro) => `.${macro}`)];
  throw new SettingError(`unknown function "${name}"`, { name, known });
}

/** The parser has a class of its own for unsigned integers. */
function literal(written: unknown): Compiled {
  const constant = typeOf(written) === 'type' ? new Uint((written as Uint).value) : written;
  return { type: typeOf(constant), constant, run: () => constant };
}

function typeNamed(name: string | undefined): Compiled | undefined {
  const type = TYPES.get(name ?? '');
  const value = type && new TypeName(type);
  return value && { type: 'type', run: () => value };
}

/** Applies an operator, unless an operand is missing. */
function both(left: Run, right: Run, apply: (a: unknown, b: unknown) => unknown): Run {
  return (scope) => {
    const a = left(scope);
    const b = a === undefined ? undefined : right(scope);
    return b === undefined ? undefined : apply(a, b);
  };
}

/** Evaluates them all, unless one is missing. */
export function valuesOf(items: readonly Compiled[], scope: unknown): unknown[] | undefined {
  const values = new Array<unknown>(items.length);
  for (let index = 0; index < items.length; index++) {
    values[index] = (items[index] as Compiled).run(scope);
    if (values[index] === undefined) return undefined;
  }
  return values;
}

function list(items: readonly Compiled[]): Compiled {
  if (items.some(({ constant }) => constant === undefined)) return { type: 'list', run: (s) => valuesOf(items, s) };
  return literal(items.map(({ constant }) => constant));
}

/** Takes keys and values in turn. */
function map(items: readonly Compiled[]): Compiled {
  return {
    type: 'map',
    run(scope) {
      const values = valuesOf(items, scope);
      if (!values) return undefined;
      const entries = new Map<unknown, unknown>();
      for (let index = 0; index < values.length; index += 2) {
        const key = toKey(values[index]);
        if (typeof key === 'object' || typeof key === 'number') fail(`a map cannot have a key of type ${typeOf(key)}`);
        if (entries.has(key)) fail('a map cannot have a key twice');
        entries.set(key, values[index + 1]);
      }
      return entries;
    },
  };
}

function choice(condition: Run, yes: Compiled, no: Compiled): Compiled {
  return {
    type: yes.type === no.type ? yes.type : 'dyn',
    run(scope) {
      const holds = settle(condition(scope));
      return holds === undefined ? undefined : (holds ? yes : no).run(scope);
    },
  };
}

function not(condition: Run): Compiled {
  return {
    type: 'bool',
    run(scope) {
      const holds = settle(condition(scope));
      return holds === undefined ? undefined : !holds;
    },
  };
}

function minus({ type, run, constant }: Compiled): Compiled {
  if (type !== 'dyn' && type !== 'int' && type !== 'double') invalid(`no such overload: -${type}`);
  if (typeof constant === 'number' || (typeof constant === 'bigint' && constant >= 0n)) return literal(-constant);
  return { type, run: both(run, () => true, negate) };
}

function binary(operator: Arithmetic | Relation, left: Compiled, right: Compiled): Compiled {
  const type = resultType(operator, left.type, right.type);
  if (!type) {
    const isNumberAndText =
      [left, right].some((a) => a.type === 'string') && [left, right].some((a) => isNumeric(a.type));
    const hint = isNumberAndText ? '; convert one side with double() or string()' : '';
    invalid(`no such overload: ${left.type} ${operator} ${right.type}${hint}`);
  }
  if (type === 'string') return { type, run: both(left.run, right.run, (a, b) => combine('+', a, b)) };
  if (type !== 'bool')
    return { type, run: both(left.run, right.run, (a, b) => calculate(operator as Arithmetic, a, b)) };
  // A payload's numbers are doubles, and two of a kind compare far more quickly.
  const bound = typeof right.constant === 'bigint' ? Number(right.constant) : undefined;
  const run = Number.isSafeInteger(bound) && operator !== 'in' ? () => bound : right.run;
  return { type, run: both(left.run, run, (a, b) => relate(operator as Relation, a, b)) };
}

function fallback(name: string, owner: Compiled, other: Compiled): Compiled {
  const then = (value: unknown, scope: unknown): unknown =>
    value === undefined ? other.run(scope) : name === 'or' ? new Optional(value) : value;
  return { type: name === 'or' ? 'optional' : 'dyn', run: unwrap(name, owner.run, then) };
}

function call(name: string, given: readonly Compiled[]): Compiled {
  const types = given.map(({ type }) => type);
  const overloads = (FUNCTIONS.get(name) ?? unknownFunction(name)).filter((overload) => mayTake(overload, types));
  const { result } = (overloads[0] ?? invalid(noOverload(name, types))) as Overload;
  const args = TAKES_PATTERN.test(name) ? given.with(PATTERN_ARGUMENT, pattern(given[PATTERN_ARGUMENT])) : given;
  return {
    type: overloads.every((overload) => overload.result === result) ? result : 'dyn',
    run(scope) {
      const values = valuesOf(args, scope);
      return values && dispatch(name, overloads, values);
    },
  };
}

function pattern(given: Compiled | undefined): Compiled {
  if (typeof given?.constant !== 'string') {
    throw new SettingError('this function takes a pattern in quotes, so that a device cannot choose it');
  }
  const regex = compilePattern(given.constant);
  return { type: 'dyn', run: () => regex };
}
