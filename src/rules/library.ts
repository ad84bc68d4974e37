import { createRequire } from 'node:module';

/** Loads a package when a file first needs it. It is synchronous because `reload` is. */
export const library = createRequire(import.meta.url);
