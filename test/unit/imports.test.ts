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

const files = readdirSync('src', { recursive: true }).filter((file) => file.endsWith('.ts'));
const read = (file) => readFileSync(join('src', file), 'utf8');

const imports = files.flatMap((file) =>
  [...read(file).matchAll(/(?:from |import ?\(?)'([^']+)'/g)].map(([, name]) => ({
    file,
    name,
    from: partOf(file),
    to: name.startsWith('.') ? partOf(normalize(join(dirname(file), name))) : undefined,
  })),
);

/** One circle for each import that closes one. Imports of types count, since a reader must follow them too. */
function circles() {
  const found = [];
  const done = new Set();
  const visit = (path) => {
    const file = path.at(-1);
    if (path.indexOf(file) < path.length - 1) found.push(path.slice(path.indexOf(file)).join(' > '));
    else if (!done.has(file)) {
      for (const { name } of imports.filter((entry) => entry.file === file && entry.to)) {
        visit([...path, join(dirname(file), name).replace(/\.js$/, '.ts')]);
      }
      done.add(file);
    }
  };
  for (const file of files) visit([file]);
  return found;
}

describe('imports', () => {
  it('form no circle', () => {
    expect(circles()).toEqual([]);
  });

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

describe('timers and the time', () => {
  const DIRECT_USE =
    /(?<![.\w])set(Timeout|Interval|Immediate)\(|Date\.now|new Date\(\)|performance\.now|hrtime|node:timers/;
  /** The source of the clock, and code that runs outside a gateway: commands, the browser, and a child process. */
  const OUTSIDE = /^(monitor.time-source|cli.|admin.dashboard[^-]|store.inspection-process)/;
  /** One stops a script within a synchronous call, where a simulated clock stands still. One holds the script's prelude. */
  const SANDBOX = /^rules.codecs.(sandbox|script)\.ts/;

  it('come from the clock only', () => {
    expect(files.filter((file) => !OUTSIDE.test(file) && !SANDBOX.test(file) && DIRECT_USE.test(read(file)))).toEqual(
      [],
    );
  });
});
