/** The longest delay that `setTimeout` takes. */
const MAX_TIMEOUT_MS = 2 ** 31 - 1;

export type Cancel = () => void;

/** Where a gateway gets its time. With one of your own, a test can pass a time to live without waiting for it. */
export interface TimeSource {
  /** Milliseconds that never run backwards. Without `wall`, they also serve as the time since 1970. */
  now(): number;
  /** Calls `action` once `now()` has reached `time`, however far off, and never synchronously. */
  at(time: number, action: () => void): Cancel;
  /** Milliseconds since 1970, which may jump either way. */
  wall?(): number;
  /** Calls `action` at the end of this turn of the event loop. */
  soon?(action: () => void): void;
}

/** The only reader of the system's clocks. Its timers do not keep the process alive. */
export const systemTime = {
  now: () => performance.now(),
  at(time, action) {
    const arm = (): NodeJS.Timeout =>
      setTimeout(fire, Math.min(Math.max(Math.ceil(time - performance.now()), 0), MAX_TIMEOUT_MS)).unref();
    const fire = (): void => {
      if (performance.now() >= time) action();
      else timer = arm();
    };
    let timer = arm();
    return () => clearTimeout(timer);
  },
  wall: () => Date.now(),
  soon: (action) => void setImmediate(action),
} satisfies Required<TimeSource>;

/** Keeps the process alive until `work` is done, for a start or a stop that may be waiting on nothing but a timer. */
export function keepingAlive<T>(work: Promise<T>): Promise<T> {
  const timer = setInterval(() => {}, MAX_TIMEOUT_MS);
  return work.finally(() => clearInterval(timer));
}
