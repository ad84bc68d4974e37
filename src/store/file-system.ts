import { spawnSync } from 'node:child_process';
import { closeSync, fsyncSync, openSync, statfsSync } from 'node:fs';

const USUAL_BLOCK_BYTES = 4096;
const blockSizes = new Map<string, number>();

/** The size of the file system that holds `path`, and what it has left. */
export function roomAt(path: string): { availableBytes: number; diskBytes: number } {
  const { bavail, blocks, bsize } = statfsSync(path);
  const blockBytes = bsize <= USUAL_BLOCK_BYTES ? bsize : (blockSizes.get(path) ?? askBlockBytes(path, blocks));
  return { availableBytes: bavail * blockBytes, diskBytes: blocks * blockBytes };
}

/**
 * Blocks are counted in units of `frsize`, which Node does not report. `bsize` is only the best size for a transfer:
 * the same on ZFS, but 256 times as much on virtiofs. `df` knows, and without it the lower guess is the safe one.
 */
function askBlockBytes(path: string, blocks: number): number {
  const { stdout } = spawnSync('df', ['-kP', '--', path], { encoding: 'utf8', timeout: 2000 });
  const kibibytes = Number(/(\d+) +\d+ +\d+ +\d+%/.exec(stdout ?? '')?.[1]);
  const isKnown = kibibytes > 0 && blocks > 0;
  const bytes = isKnown ? 2 ** Math.round(Math.log2((kibibytes * 1024) / blocks)) : USUAL_BLOCK_BYTES;
  blockSizes.set(path, bytes);
  return bytes;
}

/** Windows flushes only a file that is open for writing. */
export function flushFile(path: string): void {
  flush(path, 'r+');
}

/** Makes the names in a directory last. Windows has no call for it, and NTFS journals them. */
export function flushDirectory(path: string): void {
  if (process.platform !== 'win32') flush(path, 'r');
}

function flush(path: string, flags: string): void {
  const file = openSync(path, flags);
  try {
    fsyncSync(file);
  } finally {
    closeSync(file);
  }
}
