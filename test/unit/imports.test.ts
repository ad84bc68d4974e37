import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, normalize, sep } from 'node:path';
import { describe, expect, it } from 'vitest';

/** From the top down. A folder may import only from rows below its own. */
const LAYERS = [
  ['cli'],
  ['index'],
  ['gateway'],
  ['config'],
  ['bridge'],
  ['mqtt', 'amqp', 'upstream', 'admin', 'store'],
  ['auth', 'net'],
  ['rules', 'broker'],
  ['message', 'topic', 'monitor'],
];

/** `cli` has a client of each protocol for `causeway demo`. */
const PACKAGE_USERS = { aedes: ['mqtt'], lmdb: ['store'], amqplib: ['upstream', 'cli'], mqtt: ['bridge', 'cli'] };

const partOf = (path) => path.split(sep)[0].replace(/\.[jt]s$/, '');
const layerOf = (part) => LAYERS.findIndex((layer) => layer.includes(part));

const imports = readdirSync('src', { recursive: true })
  .filter((file) => file.endsWith('.ts'))
  .flatMap((file) =>
    [...readFileSync(join('src', file), 'utf8').matchAll(/(?:from |import ?\(?)'([^']+)'/g)].map(([, name]) => ({
      file,
      name,
      from: partOf(file),
      to: name.startsWith('.') ? partOf(normalize(join(dirname(file), name))) : undefined,
    })),
  );

describe('imports', () => {
  it('point down only', () => {
    expect(new Set(readdirSync('src').map(partOf))).toEqual(new Set(LAYERS.flat()));
    expect(imports.filter(({ from, to }) => to && to !== from && layerOf(to) <= layerOf(from))).toEqual([]);
  });

  it.each(Object.entries(PACKAGE_USERS))('of %s stay in %s', (name, users) => {
    const found = imports.filter((entry) => entry.name.split('/')[0] === name).map(({ from }) => from);
    expect(new Set(found)).toEqual(new Set(users));
  });

  it('bring no I/O into the rules or the broker', () => {
    const core = imports.filter(({ from }) => ['rules', 'broker', 'message', 'topic'].includes(from));
    expect(core.filter(({ name }) => /^node:(fs|net|tls|http|child_process)/.test(name))).toEqual([]);
  });
});
