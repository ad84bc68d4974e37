// The commands' own timers, on the gateway's source of time.

import { type Cancel, keepingAlive, systemTime } from '../monitor/time-source.js';

/** It does not keep the process alive. */
export function after(delayMs: number, action: () => void): Cancel {
  return systemTime.at(systemTime.now() + delayMs, action);
}

/** It does not keep the process alive. */
export function every(periodMs: number, action: () => void): Cancel {
  const tick = (): void => {
    cancel = after(periodMs, tick);
    action();
  };
  let cancel = after(periodMs, tick);
  return () => cancel();
}

export function sleep(delayMs: number): Promise<void> {
  return keepingAlive(new Promise((resolve) => after(delayMs, resolve)));
}
