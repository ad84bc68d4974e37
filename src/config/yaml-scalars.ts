// Values that YAML reads without complaint, but not as they were meant.

import { type Document, isPair, isScalar, type Scalar, visit } from 'yaml';
import { ODD_SPACE, ODD_SPACE_MESSAGE } from './yaml-traps.js';

const CURLY_QUOTED = /^[“”„‘’](.*)[“”‘’]$/s;
/** Where a point separates thousands, this is not 60. */
const POINT_THOUSANDS = /^[1-9]\d{0,2}\.000$/;
const INTEGER = /^(?:[-+]?\d+|0x[\da-f]+)$/i;

/**
 * Reports them, and repairs text, so that its fault is not reported a second time as an unknown name. An integer that a
 * double would round becomes a bigint.
 */
export function checkScalars(document: Document, fail: (offset: number, message: string) => void): void {
  visit(document, {
    Scalar(role, scalar, [, , section]) {
      const { value, source = '' } = scalar;
      if (typeof value === 'number' && !Number.isSafeInteger(value) && INTEGER.test(source))
        scalar.value = BigInt(source);
      if (scalar.type !== 'PLAIN' || (isPair(section) && isScalar(section.key) && section.key.value === 'tests'))
        return;
      const message = problemOf(scalar);
      if (message === undefined) return;
      fail(scalar.range?.[0] ?? 0, message);
      if (role !== 'key' && typeof value === 'string') scalar.value = value.trim().replace(CURLY_QUOTED, '$1');
    },
  });
}

function problemOf({ source = '' }: Scalar): string | undefined {
  if (ODD_SPACE.test(source.charAt(0) + source.slice(-1))) return ODD_SPACE_MESSAGE;
  if (CURLY_QUOTED.test(source)) return 'YAML takes curly quotes for part of the text: type plain ones';
  if (POINT_THOUSANDS.test(source)) return 'YAML reads this point as a decimal one: write the number without it';
  return undefined;
}
