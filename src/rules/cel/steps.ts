// No payload can hang a rule: all work that grows with its input is counted in steps, each about one operator's worth.
// Rules run one at a time and to their end, so one counter serves them all.

import { LimitError } from '../rule-error.js';

/** Text and bytes are scanned and copied this many to a step. */
export const BYTES_PER_STEP = 16;

const steps = { allowed: Infinity, spent: 0 };

/** Starts the count for one rule and one message. */
export function allowSteps(allowed: number): void {
  steps.allowed = allowed;
  steps.spent = 0;
}

export function stepsLeft(): number {
  return steps.allowed - steps.spent;
}

/** @throws LimitError */
export function spend(count: number): void {
  steps.spent += count;
  if (steps.spent > steps.allowed) throw new LimitError('ruleSteps', steps.allowed, 'the rule takes more steps');
}

/** Spends what it takes to go over a value once, without what it holds. */
export function spendOn(value: unknown): void {
  if (typeof value === 'string' || value instanceof Uint8Array) spend(value.length / BYTES_PER_STEP);
  else if (Array.isArray(value)) spend(value.length);
}
