// Follows each page whose `console` blocks say `causeway start`, as a reader would: its first YAML block becomes
// causeway.yaml, and each command must succeed and print the lines shown, where `…` stands for any text. A network
// namespace of its own lets a page use the default ports.

import { execFile } from 'node:child_process';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { filesOf } from '../support/config-check.js';
import { tempDirectory } from '../support/directory.js';

const DOCS = fileURLToPath(new URL('../../docs', import.meta.url));
const MAIN = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));
const START = 'causeway start';
const MARK = '<<next>>';

const PRELUDE = `set -e
ip link set lo up
causeway() { "${process.execPath}" "${MAIN}" "$@"; }
start() {
  causeway start >gateway.log 2>&1 &
  until causeway status >/dev/null 2>&1; do kill -0 $! || { cat gateway.log >&2; exit 1; }; sleep 0.1; done
}`;

const blocksOf = (text, kind) => [...text.matchAll(new RegExp(`^\`\`\`${kind}\n(.*?)^\`\`\``, 'gms'))].map((m) => m[1]);

const pages = readdirSync(DOCS, { recursive: true, encoding: 'utf8' })
  .filter((name) => name.endsWith('.md'))
  .map((name) => {
    const text = readFileSync(join(DOCS, name), 'utf8');
    const steps = blocksOf(text, 'console')
      .flatMap((block) => block.split(/^\$ /m).slice(1))
      .map((step) => step.trim().split('\n'));
    return { name, yaml: blocksOf(text, 'yaml')[0], files: filesOf(text), steps };
  })
  .filter(({ steps }) => steps.some(([command]) => command === START));

const patternOf = (line) => new RegExp(line.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&').replaceAll('…', '.*'));

test('the guides are among the pages that run', () => {
  expect(pages.map(({ name }) => name)).toEqual(
    expect.arrayContaining(['guides/from-nothing.md', 'guides/from-rabbitmq.md', 'set-aside.md']),
  );
});

test.each(pages)('$name does what it says', async ({ yaml, files, steps }) => {
  const cwd = tempDirectory();
  writeFileSync(join(cwd, 'causeway.yaml'), yaml);
  for (const [name, contents] of files) writeFileSync(join(cwd, name), contents);
  const commands = steps.map(([command]) => `${command === START ? 'start' : command}\necho '${MARK}'`);
  const isolated = ['--net', '--pid', '--mount-proc', '--kill-child', 'bash', '-c', [PRELUDE, ...commands].join('\n')];
  const { stdout } = await promisify(execFile)('unshare', isolated, { cwd, timeout: 25_000, killSignal: 'SIGKILL' });

  const outputs = stdout.split(MARK);
  expect(outputs).toHaveLength(steps.length + 1);
  for (const [index, [command, ...lines]] of steps.entries()) {
    for (const line of lines) expect(outputs[index], command).toMatch(patternOf(line));
  }
});
