import type { Limits } from '../monitor/limits.js';
import { covers, intersect, matchesFilter } from '../topic/filter.js';
import type { RoleOptions } from './auth-options.js';
import { ADMIN_RIGHTS, type AdminRight, type Credentials } from './login.js';
import { NamePattern } from './name-pattern.js';
import { fillIn, hasPlaceholder, type Names } from './placeholders.js';

type Filters = readonly string[];

const ACCESSES = ['configure', 'write', 'read'] as const;
type Access = (typeof ACCESSES)[number];

/** The usual ways to write an AMQP pattern that matches no name. */
const NO_NAME = /^(\^\$)?$/;

/** By a role's overrides, so that all its clients share one merged object. */
const mergedLimits = new WeakMap<Partial<Limits>, { readonly base: Limits; readonly merged: Limits }>();

/** A role with one client's names filled in. */
export class Grants {
  /** The highest of `ADMIN_RIGHTS` that it has, or -1. */
  readonly #adminRank: number;
  readonly #limits: Partial<Limits> | undefined;
  readonly #publish: Filters;
  readonly #subscribe: Filters;
  readonly #deny: Filters;
  readonly #amqp: Readonly<Record<Access, NamePattern | undefined>> | undefined;

  constructor({ admin, publish, subscribe, deny, amqp, limits }: RoleOptions, names: Names) {
    this.#limits = limits;
    this.#adminRank = admin ? ADMIN_RIGHTS.indexOf(admin === true ? 'act' : admin) : -1;
    this.#publish = fillAll(publish, names, fillGrant);
    this.#subscribe = fillAll(subscribe, names, fillGrant);
    this.#deny = fillAll(deny, names, fillDeny);
    this.#amqp = amqp && {
      configure: fillPattern(amqp.configure, names),
      write: fillPattern(amqp.write, names),
      read: fillPattern(amqp.read, names),
    };
  }

  limitsOver(base: Limits): Limits {
    if (!this.#limits) return base;
    const known = mergedLimits.get(this.#limits);
    if (known?.base === base) return known.merged;
    const merged = { ...base, ...this.#limits };
    mergedLimits.set(this.#limits, { base, merged });
    return merged;
  }

  mayAdminister(right: AdminRight): boolean {
    return this.#adminRank >= ADMIN_RIGHTS.indexOf(right);
  }

  mayPublish(topic: string): boolean {
    return this.#allows(this.#publish, topic);
  }

  /** Takes a filter or a topic. */
  maySubscribe(filter: string): boolean {
    return this.#allows(this.#subscribe, filter);
  }

  denies(filter: string): boolean {
    for (const denied of this.#deny) if (covers(denied, filter)) return true;
    return false;
  }

  mayAccess(access: Access, name: string): boolean {
    return this.#amqp?.[access]?.test(name) ?? false;
  }

  /** Whether a connection of this protocol can still do all that `earlier` allowed it. */
  keeps(earlier: Grants, protocol: Credentials['protocol']): boolean {
    if (protocol === 'http') return this.#adminRank >= earlier.#adminRank;
    if (protocol === 'amqp') {
      return ACCESSES.every((access) => includesPattern(this.#amqp?.[access], earlier.#amqp?.[access]));
    }
    return (
      earlier.#publish.every((filter) => this.#keepsFilter(this.#publish, filter, earlier)) &&
      earlier.#subscribe.every((filter) => this.#keepsFilter(this.#subscribe, filter, earlier))
    );
  }

  #keepsFilter(granted: Filters, filter: string, earlier: Grants): boolean {
    if (earlier.denies(filter)) return true;
    const taken = this.#deny.flatMap((denied) => intersect(denied, filter) ?? []);
    return isGranted(granted, filter) && taken.every((part) => earlier.denies(part));
  }

  #allows(granted: Filters, filter: string): boolean {
    return isGranted(granted, filter) && !this.denies(filter);
  }
}

function isGranted(granted: Filters, filter: string): boolean {
  for (const grant of granted) if (matchesFilter(grant, filter)) return true;
  return false;
}

/** Filters without placeholders are shared by every client of the role. */
function fillAll(templates: Filters, names: Names, fill: typeof fillGrant): Filters {
  if (!templates.some(hasPlaceholder)) return templates;
  // `slice` drops the spare room that a growing array is given.
  return templates.flatMap((template) => fill(template, names) ?? []).slice();
}

/** A name that is missing, or would be read as a wildcard, as several levels or as a `$` topic, grants nothing. */
function fillGrant(template: string, names: Names): string | undefined {
  const filter = fillIn(template, names, (name) => (name && !/[/+#]/.test(name) ? name : undefined));
  return template.startsWith('${') && filter?.startsWith('$') ? undefined : filter;
}

/** A deny takes the widest reading of such a name: a level that holds a wildcard is one, and no name is any name. */
function fillDeny(template: string, names: Names): string {
  const levels = (fillIn(template, names, (name) => name || '+') as string).split('/');
  const open = levels.findIndex((level) => level.includes('#'));
  if (open >= 0) levels.splice(open, levels.length, '#');
  return levels.map((level) => (level.includes('+') ? '+' : level)).join('/');
}

/** As in RabbitMQ, a pattern is not anchored, and an empty one grants nothing. */
function fillPattern(template: string, names: Names): NamePattern | undefined {
  const source = fillIn(template, names, (name) => (name ? `(?:${name.replace(/\W/g, escapeUnit)})` : undefined));
  return source === undefined || NO_NAME.test(source) ? undefined : new NamePattern(source);
}

function escapeUnit(unit: string): string {
  return `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
}

function includesPattern(present: NamePattern | undefined, earlier: NamePattern | undefined): boolean {
  return !earlier || !!present?.includes(earlier);
}
