// A publish that a rule rejected must go back to that rule, whatever was done to the file meanwhile. A rule without a
// name is called after its position, which says nothing once rules move, so it is known by its settings.

import { createHash } from 'node:crypto';
import { inspect } from 'node:util';
import type { RuleIdentity } from '../message/device-publish.js';
import type { Rule } from './rule.js';

export function fingerprintOf(settings: object): string {
  const text = inspect(settings, { depth: null, sorted: true, maxArrayLength: null, maxStringLength: null });
  return createHash('sha256').update(text).digest('base64url').slice(0, 10);
}

/** `matching` are the rules that match the topic. */
export function identify(rule: Rule, matching: readonly Rule[]): RuleIdentity {
  const { name, isUnnamed, fingerprint: own = '' } = rule.spec;
  if (!isUnnamed) return { name };
  const others = matching.filter((other) => other !== rule).map(({ spec }) => spec.fingerprint ?? '');
  return { name, fingerprints: { own, others } };
}

/**
 * The rule of that name or with those settings. Failing that, an unnamed rule that was mended is the only one that
 * matches the topic beside those that did before, and sends to the same exchange, where one is given.
 */
export function recognize(identity: RuleIdentity, matching: readonly Rule[], exchange?: string): Rule | undefined {
  const named = matching.find(({ spec }) => !spec.isUnnamed && spec.name === identity.name);
  // Format 1 kept only the name that the position gave.
  const { fingerprints = /^rule-\d+$/.test(identity.name) ? { own: '', others: [] } : undefined } = identity;
  if (named || !fingerprints) return named;
  const withSettings = (fingerprint: string): Rule | undefined =>
    matching.find(({ spec }) => spec.fingerprint === fingerprint);
  const unchanged = withSettings(fingerprints.own);
  const others = fingerprints.others.map(withSettings);
  if (unchanged || others.includes(undefined)) return unchanged;
  const left = matching.filter((rule) => !others.includes(rule) && rule.exchange === (exchange ?? rule.exchange));
  return left.length === 1 ? left[0] : undefined;
}
