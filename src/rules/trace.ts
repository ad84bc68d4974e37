import { allowSteps } from './cel/steps.js';
import { bufferOf } from './cel/values.js';
import { toJsonText } from './json.js';
import { RuleError } from './rule-error.js';

const MAX_SHOWN_LENGTH = 2000;
const STEPS_TO_SHOW = 50_000;

/** What one step of a rule did, for `explain` and `tail`: a value that it gave, or else a note. */
export interface StepTrace {
  readonly step: string;
  readonly value?: unknown;
  readonly note?: string;
}

/** Values are put in words only here, since a tail shows few of the publishes that it sees. */
export function describeStep(
  { step, value, note }: StepTrace,
  maxLength = MAX_SHOWN_LENGTH,
): { step: string; result: string } {
  const result = note ?? show(value);
  const end = note === undefined ? Math.min(maxLength, MAX_SHOWN_LENGTH) : MAX_SHOWN_LENGTH;
  return { step, result: result.length > end ? `${result.slice(0, end)}…` : result };
}

function show(value: unknown): string {
  if (value === undefined) return 'missing';
  if (value instanceof Uint8Array) return `0x${bufferOf(value).toString('hex', 0, MAX_SHOWN_LENGTH)}`;
  try {
    allowSteps(STEPS_TO_SHOW);
    return toJsonText(value);
  } catch (error) {
    if (!(error instanceof RuleError)) throw error;
    return 'more than can be shown';
  }
}
