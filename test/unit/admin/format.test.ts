import { expect, test } from 'vitest';
import { formatBytes, formatDuration, formatRate, formatTimestamp } from '../../../src/admin/dashboard/format.js';
import { Rates } from '../../../src/admin/dashboard/rates.js';

test('sizes, rates and durations take the unit that suits them', () => {
  expect([0, 1023, 1536, 50 * 2 ** 20].map(formatBytes)).toEqual(['0 B', '1,023 B', '1.5 KiB', '50 MiB']);
  expect([0, 0.26, 9.99, 12_345.6].map(formatRate)).toEqual(['0/s', '0.26/s', '10/s', '12,346/s']);
  expect([-5, 59_999, 61_000, 3_660_000, 90_000_000].map(formatDuration)).toEqual([
    '0s',
    '59s',
    '1m 1s',
    '1h 1m',
    '1d 1h',
  ]);
});

/** The rate after each second, for a counter that grows by these amounts. */
function ratesOf(growth) {
  const rates = new Rates();
  let count = 1000;
  return [0, ...growth].map((events, second) => {
    count += events;
    rates.add(second * 1000, [['counter', count]]);
    return formatRate(rates.of('counter'));
  });
}

const every = (seconds, events, times) => Array.from({ length: seconds * times }, (_, n) => (n % seconds ? 0 : events));

test('a fast counter is followed at once, up and down', () => {
  expect(ratesOf([0, 100, 100, 300, 0, 0])).toEqual(['–', '0/s', '100/s', '100/s', '300/s', '0/s', '0/s']);
});

test.each([
  [7, 1, '0.14/s'],
  [60, 1, '0.017/s'],
  [5, 100, '20/s'],
])('every %i s, %i events give a steady %s, and then none', (seconds, events, rate) => {
  const shown = ratesOf([...every(seconds, events, 20), ...every(seconds, 0, 1)]);
  expect(new Set(shown.slice(seconds + 1, 20 * seconds))).toEqual(new Set([rate]));
  expect(shown.at(-1)).toBe('0/s');
});

test('one event alone does not pass for a flow for long', () => {
  expect(ratesOf(every(20, 1, 1)).at(-1)).toBe('0/s');
});

test('a counter that has started again has no rate until it is read once more', () => {
  expect(ratesOf([20, -1020, 30])).toEqual(['–', '20/s', '–', '30/s']);
});

test('a timestamp is read in the unit that gives a likely date', () => {
  const shown = [1, 1e3, 1e6, 1e9].map((unit) => formatTimestamp(1_800_000_000 * unit));
  expect(new Set(shown)).toEqual(new Set([new Date(1_800_000_000_000).toLocaleString()]));
  expect(formatTimestamp(Number.NaN)).toBeUndefined();
});
