/** The data directory cannot be used. The message is one line, and says what to do. */
export class StoreError extends Error {}

export const RESTORE_ADVICE = 'Restore a backup, or save what can be read with: causeway repair DIRECTORY';
