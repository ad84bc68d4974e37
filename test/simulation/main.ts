import './machine/system.js';
import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { parseArgs } from 'node:util';
import { realNow } from './machine/system.js';

const USAGE = `npm run simulate -- [options]
  --seeds N       how many seeds to run (300)
  --from N        the first of them (1)
  --seed N        one seed, with its configuration and the digest of its history
  --with A,B      adds these features or faults to every seed
  --without A,B   takes these out of every seed
  --only A,B      runs these and no others
  --history       prints all of the history, not only what bears on the failure
  --digests       prints the digest of each seed's history
  --keep-going    lists every failing seed in a line, and does not stop at the first`;

const SHORT_HISTORY_LINES = 40;

const text = { type: 'string' } as const;
const flag = { type: 'boolean' } as const;
const { values: options } = parseArgs({
  options: {
    seeds: text,
    from: text,
    seed: text,
    with: text,
    without: text,
    only: text,
    history: flag,
    digests: flag,
    'keep-going': flag,
    help: flag,
  },
});

/** A first `import()` takes real time, during which virtual time would run on. So all that are in the source come first. */
async function preload(): Promise<void> {
  const root = new URL('../../src/', import.meta.url);
  for (const file of readdirSync(root, { recursive: true }).filter((name) => name.endsWith('.js'))) {
    const url = new URL(file, root);
    for (const [, name] of readFileSync(url, 'utf8').matchAll(/\bimport\('([^']+)'\)/g)) {
      await import(name.startsWith('.') ? new URL(name, url).href : name);
    }
  }
}

function digestOf({ history }): string {
  const lines = history.map(({ at, text }) => `${at} ${text}`);
  return createHash('sha256').update(lines.join('\n')).digest('hex').slice(0, 12);
}

function describe(world): string {
  const { failure, history, seed, parts } = world;
  const subjects = failure?.subjects ?? [];
  const bears = (entry) => !entry.subjects[0] || entry.subjects.some((subject) => subjects.includes(subject));
  const shown = options.history ? history : history.filter(bears).slice(-SHORT_HISTORY_LINES);
  return [
    `Seed ${seed}, with ${[...parts].join(', ')}`,
    ...(options.seed ? [JSON.stringify(world.config)] : []),
    ...shown.map(({ at, text }) => `${(at / 1000).toFixed(4).padStart(9)} s  ${text}`),
    `History ${digestOf(world)}, of ${history.length} events`,
    failure ? `FAILED: ${failure.subjects ? failure.message : failure.stack}` : 'Passed.',
  ].join('\n');
}

await preload();
const { PARTS, partsOf, simulate } = await import('./run.js');
const [added, removed, only] = [options.with, options.without, options.only].map((names) => names?.split(','));
const unknown = [added, removed, only].flat().find((name) => name && !PARTS.has(name));
const first = Number(options.seed ?? options.from ?? 1);
const count = options.seed ? 1 : Number(options.seeds ?? 300);
if (options.help || unknown || !Number.isInteger(first) || !(count >= 1)) {
  console.log(`${USAGE}\n\nFeatures and faults: ${[...PARTS.keys()].join(', ')}`);
  process.exit(options.help ? 0 : 2);
}

const began = realNow();
const totals = { seeds: 0, failed: 0, messages: 0, crashes: 0 };
for (let seed = first; seed < first + count && (totals.failed === 0 || options['keep-going']); seed++) {
  const names = only ?? [...partsOf(seed), ...(added ?? [])].filter((name) => !removed?.includes(name));
  const world = await simulate(seed, new Set(names));
  if (options.digests) console.log(`${seed} ${digestOf(world)}`);
  totals.seeds++;
  totals.failed += Number(world.failure !== undefined);
  totals.messages += world.model.messages.filter(({ acknowledgedAt }) => acknowledgedAt !== undefined).length;
  totals.crashes += world.model.crashes.length;
  if (world.failure && options['keep-going'])
    console.log(`${seed}: ${world.failure.message.split('\n')[0]} [${names}]`);
  else if (world.failure || options.seed) console.log(describe(world));
}
const { seeds, failed, messages, crashes } = totals;
const seconds = ((realNow() - began) / 1000).toFixed(1);
console.log(
  `${seeds} seeds, ${failed} failed: ${messages} acknowledged messages and ${crashes} crashes in ${seconds} s`,
);
if (failed > 0 && !options.seed) console.log('To see a seed again, give the same options with --seed N.');
process.exitCode = failed > 0 ? 1 : 0;
