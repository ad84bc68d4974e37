import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmdirSync, statfsSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { MiB } from '../servers/server.js';
import type { Trial } from '../trial.js';

/** A file system of its own for as long as the trial lasts. It is a tmpfs, and mounting it takes root. */
export class Volume {
  readonly directory = mkdtempSync(join(tmpdir(), 'causeway-volume-'));

  constructor(trial: Trial, sizeMiB: number) {
    trial.defer(() => rmdirSync(this.directory));
    execFileSync('mount', ['-t', 'tmpfs', '-o', `size=${sizeMiB}m`, 'tmpfs', this.directory], { stdio: 'pipe' });
    trial.defer(() => execFileSync('umount', ['--lazy', this.directory]));
  }

  usedMiB(): number {
    const { blocks, bfree, bsize } = statfsSync(this.directory);
    return ((blocks - bfree) * bsize) / MiB;
  }
}
