import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';

const SOURCE = fileURLToPath(new URL('../../servers/slow-disk.c', import.meta.url));
const LIBRARY = fileURLToPath(new URL('slow-disk.so', import.meta.url));

/** The environment in which each flush of a program takes this much longer. It needs Linux and a C compiler. */
export function slowDiskEnvironment(flushMs: number): Record<string, string> {
  try {
    execFileSync('cc', ['-O2', '-shared', '-fPIC', '-o', LIBRARY, SOURCE], { stdio: 'pipe' });
  } catch (error) {
    throw new Error(`--slow-disk needs a C compiler named cc: ${(error as Error).message}`);
  }
  // A flush through io_uring would pass the C library by.
  return { LD_PRELOAD: LIBRARY, FLUSH_MICROS: String(Math.round(flushMs * 1000)), UV_USE_IO_URING: '0' };
}
