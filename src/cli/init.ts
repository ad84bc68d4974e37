import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { shellQuoted } from '../admin/dashboard/format.js';
import { systemMessage } from '../config/files.js';
import { DEFAULT_FILE } from '../config/load.js';

const STARTER = new URL('../../config/starter.yaml', import.meta.url);

export function init(path = DEFAULT_FILE, { force = false }): void {
  const starter = readFileSync(STARTER);
  try {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, starter, { flag: force ? 'w' : 'wx' });
  } catch (error) {
    const { code, syscall } = error as NodeJS.ErrnoException;
    if (code === 'EEXIST' && syscall === 'open') throw new Error(`${path} exists already: add --force to replace it`);
    throw new Error(`cannot write ${path}: ${systemMessage(error)}`);
  }
  const option = path === DEFAULT_FILE ? '' : ` -c ${shellQuoted(path)}`;
  console.log(`Wrote ${path}. Next:
  causeway explain${option} sensors/kitchen/alarm --payload '{"severity":9}'
  causeway start${option}`);
}
