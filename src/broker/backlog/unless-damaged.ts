import { DamagedError, UnreadableError } from '../storage.js';

/** For reads that only serve to free space. What damage hides stays in the file, rather than stop a commit. */
export function unlessDamaged<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (error instanceof DamagedError) return undefined;
    throw error;
  }
}

/** Returns the error if what is read is lost for good, so that the caller can go on without it. */
export function orLoss<T>(read: () => T): T | DamagedError {
  try {
    return read();
  } catch (error) {
    if (isLoss(error)) return error;
    throw error;
  }
}

export function isLoss(error: unknown): error is DamagedError {
  return error instanceof DamagedError && !(error instanceof UnreadableError);
}
