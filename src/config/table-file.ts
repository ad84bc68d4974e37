// A file for `tables`: rows by their key, which is always text.

import { isScalar, parseDocument, visit } from 'yaml';
import { allowSteps } from '../rules/cel/steps.js';
import { isMapping, keysOf, lookUp, type Mapping, spell } from '../rules/cel/values.js';
import { adopt } from '../rules/codecs/codec.js';
import { parseJson, toJsonText } from '../rules/json.js';
import { library } from '../rules/library.js';
import { RuleError, SettingError } from '../rules/rule-error.js';
import { invalid } from './values.js';

const MAX_DEPTH = 100;

/** @throws SettingError */
export function parseTable(name: string, text: string, key: string | undefined): Mapping {
  if (/\.(xlsx?|ods|numbers)$/i.test(name)) invalid('a table is CSV, JSON or YAML: save the spreadsheet as CSV');
  if (!/\.(json|ya?ml)$/i.test(name)) return parseCsv(name, text, key);
  const data = parseData(name, text, key);
  if (isMapping(data)) return new Map(keysOf(data).map((own) => [String(own), lookUp(data, own)]));
  if (!Array.isArray(data) || !data.every(isMapping)) return invalid(`${name} must hold a mapping, or a list of them`);
  if (key === undefined) invalid(`${name} holds a list: say which field is the key`);
  const keyOf = (row: Mapping): string | undefined => spell(lookUp(row, key) ?? null);
  return index(
    name,
    data.map((row, at) => ({ row, key: keyOf(row), place: `entry ${at + 1}` })),
    key,
  );
}

/**
 * JSON or YAML, with exact integers. Keys stay as they are written, and so does the field named `key`: 0150 is not 150.
 * @throws SettingError
 */
export function parseData(name: string, text: string, key?: string): unknown {
  allowSteps(Infinity);
  try {
    // YAML reads JSON too, and says where it is wrong, but takes a hundred times as long.
    if (/\.json$/i.test(name)) return parseJson(Buffer.from(text), MAX_DEPTH);
  } catch (error) {
    if (!(error instanceof RuleError)) throw error;
  }
  const document = parseDocument(text, { stringKeys: true, intAsBigInt: true, merge: true });
  const [error] = document.errors;
  if (error) invalid(`cannot read ${name}: ${error.message.split(':\n')[0]}`);
  visit(document, {
    Pair(_, pair) {
      const isKey = isScalar(pair.key) && pair.key.value === key;
      if (isKey && isScalar(pair.value) && pair.value.value !== null) pair.value.value = pair.value.source;
    },
  });
  try {
    return adopt(document.toJS(), MAX_DEPTH);
  } catch (cause) {
    return invalid(`cannot read ${name}: ${(cause as Error).message}`);
  }
}

/** What `parseData` or the configuration's YAML gave, as JSON. `JSON.stringify` refuses a long integer. */
export function dataToJson(data: unknown): string {
  allowSteps(Infinity);
  return toJsonText(adopt(data, Infinity));
}

/** Cells are text, and an empty one is a missing field. The key is the first column, unless it is named. */
function parseCsv(name: string, whole: string, key: string | undefined): Mapping {
  const { parse } = library('csv-parse/sync') as typeof import('csv-parse/sync');
  const [hint = '', given] = /^"?sep=(.)"?\r?\n/i.exec(whole) ?? [];
  const text = whole.slice(hint.length);
  const heading =
    text
      .trimStart()
      .replace(/"[^"]*"/g, '')
      .split(/[\r\n]/, 1)[0] ?? '';
  const count = (sign: string): number => heading.split(sign).length;
  const delimiter = given ?? [',', ';', '\t', '|'].reduce((best, sign) => (count(sign) > count(best) ? sign : best));
  let records: string[][];
  try {
    const options = { delimiter, record_delimiter: ['\r\n', '\n', '\r'], relax_quotes: true, relax_column_count: true };
    records = parse(text, { ...options, trim: true });
  } catch (error) {
    return invalid(`cannot read ${name}: ${(error as Error).message}`);
  }
  const [header, ...lines] = records
    .map((cells, at) => ({ cells, place: `row ${at + 1}` }))
    .filter(({ cells }) => cells.some(Boolean));
  const columns = header?.cells ?? invalid(`${name} is empty: its first row must name the columns`);
  const twice = columns.find((column, at) => column && columns.indexOf(column) < at);
  if (twice) invalid(`${name} has two columns named "${twice}"`);
  if (columns.filter(Boolean).length === 1 && lines.some(({ cells }) => cells.filter(Boolean).length > 1))
    invalid(`${header?.place} of ${name} names only one of its columns: if it is a title, remove it`);
  const column = key ?? (columns[0] as string);
  if (!columns.includes(column))
    throw new SettingError(`${name} has no column "${column}"`, { name: column, known: columns });
  const rows = lines.map(({ cells, place }) => {
    if (cells.slice(columns.length).some(Boolean)) invalid(`${place} of ${name} has more cells than there are columns`);
    const row = Object.fromEntries(columns.flatMap((title, at) => (title && cells[at] ? [[title, cells[at]]] : [])));
    return { row, key: row[column], place };
  });
  return index(name, rows, column);
}

function index(
  name: string,
  rows: readonly { row: Mapping; key: string | undefined; place: string }[],
  field: string,
): Mapping {
  const table = new Map<string, Mapping>();
  for (const { row, key, place } of rows) {
    if (!key) invalid(`${place} of ${name} has no ${field}`);
    if (/^\d[.,]\d+E\+\d+$/.test(key)) {
      invalid(`${place} of ${name} has the key ${key}, which a spreadsheet has rounded: format that column as text`);
    }
    if (table.has(key)) invalid(`${place} of ${name} repeats the key "${key}"`);
    table.set(key, row);
  }
  return table;
}
