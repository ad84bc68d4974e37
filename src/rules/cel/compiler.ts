// Walks the tree of a CEL expression, resolving its names and macros, and has a closure built for each node.

import type { ASTNode } from '@marcbachmann/cel-js';
import { compileCall, FUNCTIONS, unknownFunction } from './calls.js';
import {
  binary,
  type Compiled,
  conditional,
  fallback,
  invalid,
  list,
  literal,
  map,
  minus,
  not,
  withOperands,
} from './closures.js';
import { TAKES_MANY } from './functions/numbers.js';
import { type Cell, LOOPS, logical, type Macro, type Run, runLoop, unwrap } from './macros.js';
import { select, selectOptional } from './operators.js';
import { isNumeric, isRecord, Optional, type Type, TypeName } from './values.js';

export type { Compiled };

/** What an expression may name beyond CEL's own. Both throw `SettingError` for a use that cannot work. */
export interface Names {
  /** `field` is set where the expression reads `name.field`. */
  variable(name: string, field: string | undefined): Compiled | undefined;
  call(name: string, args: readonly Compiled[]): Compiled | undefined;
  /** For a name that is neither a variable nor a type. */
  unknown(name: string): never;
}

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
        return conditional(this.#condition(node.args[0]), this.compile(node.args[1]), this.compile(node.args[2]));
      case '||':
      case '&&':
        return {
          type: 'bool',
          run: logical(node.op === '||', this.#condition(node.args[0]), this.#condition(node.args[1])),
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
    return { type, run: withOperands(owner.run, key.run, isOptional ? selectOptional : select) };
  }

  #call(name: string, nodes: readonly ASTNode[]): Compiled {
    const [first] = nodes;
    if (name === 'has' && first && nodes.length === 1) return this.#has(first);
    const args = this.#all(nodes);
    const own = this.#names.call(name, args);
    return own ?? compileCall(name, TAKES_MANY.test(name) && args.length > 1 ? [list(args)] : args);
  }

  #has(node: ASTNode): Compiled {
    if (node.op !== '.' && node.op !== '[]') invalid('has() takes a field, as in has(payload.door)');
    const [from, field] = node.args;
    const name = typeof field === 'string' ? field : undefined;
    const owner = from.op === 'id' ? this.#name(from.args, name) : this.compile(from);
    const key = typeof field === 'string' ? literal(field) : this.compile(field);
    return { type: 'bool', run: withOperands(owner.run, key.run, (a, b) => selectOptional(a, b) !== Optional.NONE) };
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
    return compileCall(`.${name}`, [owner, ...this.#all(nodes)]);
  }

  #loop(name: string, macro: Macro, range: Compiled, nodes: readonly ASTNode[]): Compiled {
    if (!['dyn', 'list', 'map'].includes(range.type)) invalid(`${name}() takes a list or a map, not ${range.type}`);
    const count = macro.variables[nodes.length] as number;
    const before = this.#nodes;
    return this.#withLocals(nodes.slice(0, count), ([first, second]) => {
      const last = nodes.at(-1) as ASTNode;
      const filter = nodes.length - count > 1 ? this.#condition(nodes[count] as ASTNode) : undefined;
      const step = macro.type === 'bool' || name === 'filter' ? this.#condition(last) : this.compile(last).run;
      const loop = { range: range.run, first: first as Cell, second, filter, step, cost: 1 + this.#nodes - before };
      return { type: macro.type, run: runLoop(macro, loop) };
    });
  }

  #bind(variable: ASTNode, value: Run, body: ASTNode): Compiled {
    return this.#withLocals([variable], (cells) => {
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

  #withLocals(variables: readonly ASTNode[], build: (cells: Cell[]) => Compiled): Compiled {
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

function typeNamed(name: string | undefined): Compiled | undefined {
  const type = TYPES.get(name ?? '');
  const value = type && new TypeName(type);
  return value && { type: 'type', run: () => value };
}
