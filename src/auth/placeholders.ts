import type { Claims } from '../message/device-publish.js';

/** What `${client.username}`, `${client.id}` and `${client.claims.NAME}` stand for in a role. */
export interface Names {
  readonly username: string | undefined;
  readonly id: string | undefined;
  readonly claims?: Claims | undefined;
}

const PLACEHOLDER = /\$\{\s*client\.(username|id|claims(?:\.[\w-]+)+|claims\[(?:"[^"]+"|'[^']+')\])\s*\}/g;

export function hasPlaceholder(template: string): boolean {
  return template.search(PLACEHOLDER) >= 0;
}

/** Puts what `write` makes of each name in its place. `undefined` if `write` gives that for any of them. */
export function fillIn(
  template: string,
  names: Names,
  write: (name: string | undefined) => string | undefined,
): string | undefined {
  // Splitting leaves the captured keys at the odd places. Joining gives a flat string, which is the quickest to scan.
  const parts = template.split(PLACEHOLDER).map((part, index) => (index % 2 ? write(nameFor(part, names)) : part));
  return parts.includes(undefined) ? undefined : parts.join('');
}

function nameFor(key: string, names: Names): string | undefined {
  if (key === 'username' || key === 'id') return names[key];
  return claimText(names.claims, key.replace(/^claims(\.|\[.)|["']\]$/g, ''));
}

/** The claim of this name, which may be a URL with dots in it, or else the one at this path. */
export function claimAt(claims: Claims | undefined, path: string): unknown {
  const member = (parent: unknown, name: string): unknown =>
    typeof parent === 'object' && parent && Object.hasOwn(parent, name) ? (parent as Claims)[name] : undefined;
  return member(claims, path) ?? path.split('.').reduce(member, claims);
}

/** Only text and numbers can name something. */
export function claimText(claims: Claims | undefined, path: string): string | undefined {
  const value = claimAt(claims, path);
  return (typeof value === 'string' && value !== '') || typeof value === 'number' ? String(value) : undefined;
}
