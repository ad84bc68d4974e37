import { statSync } from 'node:fs';
import { every } from './timers.js';

const POLL_MS = 200;

/**
 * Calls `onSaved` when one of the files has changed and has then stood still for a moment, since an editor may write
 * in several steps. It polls, because file events miss a replaced symbolic link and the mounts of a container.
 * The first file is the configuration: while that is empty or missing, it is taken to be in the middle of a save.
 */
export function watchFiles(paths: () => readonly string[], onSaved: () => void): void {
  let seen = new Map(paths().map((path) => [path, versionOf(path)]));
  let isPending = false;
  const poll = (): void => {
    const present = new Map(paths().map((path) => [path, versionOf(path)]));
    // A newly named file counts too, since it may have been saved after it was read.
    const hasChanged = [...present].some(([path, version]) => seen.get(path) !== version);
    const isSettled = isPending && !hasChanged && present.values().next().value !== undefined;
    seen = present;
    isPending = !isSettled && (isPending || hasChanged);
    if (isSettled) onSaved();
  };
  every(POLL_MS, poll);
}

function versionOf(path: string): string | undefined {
  try {
    const { ino, size, mtimeMs, ctimeMs } = statSync(path);
    return size === 0 ? undefined : `${ino} ${size} ${mtimeMs} ${ctimeMs}`;
  } catch {
    return undefined;
  }
}
