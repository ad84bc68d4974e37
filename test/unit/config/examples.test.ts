import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { jsonSchema } from '../../../src/config/json-schema.js';
import { filesOf, problemsOf, supply, uncomment } from '../../support/config-check.js';

const ROOT = new URL('../../../', import.meta.url);

const read = (path) => readFileSync(new URL(path, ROOT), 'utf8');
const list = (folder, ending) =>
  readdirSync(new URL(folder, ROOT), { recursive: folder === 'docs/' })
    .filter((name) => name.endsWith(ending))
    .map((name) => folder + name);

const blocks = [...list('./', 'README.md'), ...list('docs/', '.md')].flatMap((page) =>
  [...read(page).matchAll(/^ *```ya?ml\n(.*?)^ *```/gms)].map(([, yaml], index) => [
    `${page}, block ${index + 1}`,
    yaml,
    filesOf(read(page)),
  ]),
);

test.each(list('config/', '.yaml'))('%s passes check with no warning, also with its comments switched on', (path) => {
  for (const yaml of [read(path), uncomment(read(path))]) expect(problemsOf(yaml, supply(yaml))).toEqual([]);
});

test.each(blocks)('%s passes check', (_, yaml, files) => {
  expect(problemsOf(yaml, supply(yaml, files)).filter((problem) => problem.includes(' error: '))).toEqual([]);
});

test('config/causeway.schema.json is what `causeway schema` prints', () => {
  expect(JSON.parse(read('config/causeway.schema.json'))).toEqual(JSON.parse(JSON.stringify(jsonSchema())));
});

test('the manual names every setting', () => {
  const manual = list('docs/', '.md').map(read).join();
  const settings = new Set();
  JSON.stringify(jsonSchema(), (key, value) => {
    if (key === 'properties') for (const name of Object.keys(value)) settings.add(name);
    return value;
  });
  expect(settings.size).toBeGreaterThan(50);
  expect([...settings].filter((name) => !new RegExp(`\\b${name}\\b`).test(manual))).toEqual([]);
});
