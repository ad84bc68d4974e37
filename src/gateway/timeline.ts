import { unlessDamaged } from '../broker/backlog/unless-damaged.js';
import { Table } from '../broker/table.js';
import type { Cancel, Moment } from '../monitor/clock.js';
import type { Monitor } from '../monitor/monitor.js';
import type { Store } from '../store/store.js';

const CHECK_MS = 250;

/** The two times drift apart by less than this unless the system's clock was set. */
const STEP_MS = 1000;

/** While the store is in use, the stored moment is never older than this. */
const REFRESH_MS = 10_000;

/**
 * Carries the gateway's time across restarts, by storing a recent moment in both of the clock's times. Only the wall
 * time since that moment counts as time spent down, so a step of the system's clock during a run has no effect on
 * stored deadlines after the next start either. Returns the way to stop.
 */
export function continueTimeline(store: Store, monitor: Monitor): () => void {
  const { clock } = monitor;
  const table = new Table(store, 'clock');
  const stored = unlessDamaged(() => table.get('moment'));
  if (stored) clock.continueFrom(JSON.parse(stored.toString()));
  let last: Moment;
  let totalBytes: number;
  let cancel: Cancel;

  const note = (): void => {
    last = { now: clock.now(), wall: clock.wall() };
    table.put('moment', Buffer.from(JSON.stringify(last)));
    ({ totalBytes } = store);
  };
  const check = (): void => {
    const stepMs = clock.toWall(last.now) - last.wall;
    const hasStepped = Math.abs(stepMs) > STEP_MS;
    if (hasStepped) monitor.log('info', 'the system clock was set, which changes no deadline', { stepMs });
    if (hasStepped || (store.totalBytes !== totalBytes && clock.now() - last.now > REFRESH_MS)) note();
    cancel = clock.after(CHECK_MS, check);
  };
  note();
  check();
  return () => {
    cancel();
    note();
  };
}
