#!/usr/bin/env node
// SIGHUP ends a process that does not listen for it, and a supervisor may send it at any moment after
// `causeway start`. So this file listens first, and loads everything else afterwards.

let hasHungUp = false;
const note = (): void => {
  hasHungUp = true;
};
process.on('SIGHUP', note);

const { run } = await import('./program.js');
await run(() => {
  process.off('SIGHUP', note);
  return hasHungUp;
});
