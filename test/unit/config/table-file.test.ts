import { expect, test } from 'vitest';
import { parseTable } from '../../../src/config/table-file.js';

test('a title above the header is named, and not taken for the header', () => {
  expect(() => parseTable('t.csv', 'Sensors,,\n,,\nid,site,name\n7,oslo,a\n', undefined)).toThrow(
    'row 1 of t.csv names only one of its columns',
  );
  expect(parseTable('t.csv', 'id,,\n7,,\n', undefined)).toEqual(new Map([['7', { id: '7' }]]));
});
