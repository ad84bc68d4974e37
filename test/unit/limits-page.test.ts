import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { DEFAULT_LIMITS } from '../../src/monitor/limits.js';

const UNITS = { KiB: 1024, MiB: 1024 * 1024, s: 1000 };

test('the manual states every limit with its default', () => {
  const page = readFileSync(new URL('../../docs/reference/limits.md', import.meta.url), 'utf8');
  const rows = page.matchAll(/^\| `(\w+)` \| (\S+) (\w*)/gm);
  const stated = [...rows].map(([, name, amount, unit]) => [
    name,
    ['none', 'unset'].includes(amount) ? Infinity : Number(amount.replaceAll(',', '')) * (UNITS[unit] ?? 1),
  ]);
  expect(Object.fromEntries(stated)).toEqual(DEFAULT_LIMITS);
});
