import { execFile } from 'node:child_process';
import { accessSync, constants } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { RESTORE_ADVICE, StoreError } from './store-error.js';

const PROGRAM = fileURLToPath(new URL('../../dist/store/inspection-process.js', import.meta.url));

/**
 * lmdb knows its readers by process id, so it refuses a process whose id a reader in another container has. The
 * program then ends with this code, and the next one has another id.
 */
export const EXIT_CANNOT_READ = 75;
const ATTEMPTS = 3;

export interface Inspection {
  /** For how long to follow its index, at most. With 0, a gateway may be writing to it. */
  readonly budgetMs: number;
  /** Check every record, its checksum too. */
  readonly isThorough?: boolean;
  /** Write a consistent copy without free pages there. */
  readonly copyTo?: string;
}

/**
 * Checks that a store's file can be used. lmdb trusts its file, and a truncated or overwritten one can kill whoever
 * reads it, so a process of its own does the reading.
 * @throws StoreError
 */
export async function inspect(path: string, inspection: Inspection, shownAs = path): Promise<void> {
  accessSync(path, constants.R_OK | constants.W_OK);
  const problem = await runProgram(path, inspection, ATTEMPTS);
  if (problem === '') return;
  const advice = problem.startsWith('is damaged') ? `. ${RESTORE_ADVICE}` : '';
  throw new StoreError(`the store ${shownAs} ${problem}${advice}`);
}

function runProgram(path: string, inspection: Inspection, attempts: number): Promise<string> {
  return new Promise((resolve, reject) => {
    // Options meant for this process, such as a debugger's port, are not for that one.
    const env = { ...process.env, NODE_OPTIONS: '' };
    execFile(process.execPath, [PROGRAM, path, JSON.stringify(inspection)], { env }, (error, stdout) => {
      if (error?.code === EXIT_CANNOT_READ && attempts > 1) resolve(runProgram(path, inspection, attempts - 1));
      else if (!error || stdout) resolve(stdout);
      else if (error.signal === 'SIGBUS') resolve('is damaged: it is truncated, or cannot be read');
      else if (error.signal === 'SIGSEGV' || error.signal === 'SIGABRT')
        resolve('is damaged: its index is overwritten');
      else reject(error);
    });
  });
}
