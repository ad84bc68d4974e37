import { Clock } from './clock.js';
import { DEFAULT_LIMITS, type LimitName, type Limits } from './limits.js';
import { MemoryBudget } from './memory.js';
import { Scheduler } from './scheduler.js';
import { systemTime, type TimeSource } from './time-source.js';

export type LogFields = Readonly<Record<string, unknown>>;
export type LogLevel = 'debug' | 'info' | 'warn' | 'error';

/** The part of a pino logger that Causeway uses. */
export type Logger = Record<LogLevel, (fields: LogFields, message: string) => void>;

const WINDOW_MS = 10_000;
const LINES_PER_WINDOW = 10;
const MAX_FIELD_LENGTH = 1024;

/**
 * What every part shares in order to be bounded and observable: the limits, the clock, the scheduler, counters and
 * the log. Counters are plain numbers, which the metrics endpoint reads when it is asked.
 */
export class Monitor {
  /** How often each limit was reached. */
  readonly limitHits = new Map<LimitName, number>();
  /** Messages discarded outside any queue, by reason. A queue counts its own. */
  readonly drops = new Map<string, number>();
  readonly scheduler: Scheduler;
  readonly clock: Clock;
  readonly memory: MemoryBudget;
  readonly #logger: Logger;
  readonly #windows = new Map<string, { endsAt: number; lines: number }>();

  constructor(
    logger: Logger,
    /** Replaced on a reload: read it when needed. */
    public limits: Limits = DEFAULT_LIMITS,
    time: TimeSource = systemTime,
  ) {
    this.scheduler = new Scheduler(time.soon?.bind(time) ?? systemTime.soon);
    this.clock = new Clock(time, this.scheduler);
    this.memory = new MemoryBudget(this);
    this.#logger = logger;
  }

  /**
   * `message` must be a constant, with whatever varies in `fields`. Each message is written at most ten times in
   * ten seconds, so no peer can flood the log; the next line says how many were left out.
   */
  log(level: LogLevel, message: string, fields: LogFields = {}): void {
    const now = this.clock.now();
    let window = this.#windows.get(message);
    let suppressed = 0;
    if (!window || now >= window.endsAt) {
      suppressed = (window?.lines ?? 0) - LINES_PER_WINDOW;
      window = { endsAt: now + WINDOW_MS, lines: 0 };
      this.#windows.set(message, window);
    }
    if (++window.lines > LINES_PER_WINDOW) return;
    const shown = Object.fromEntries(Object.entries(fields).map(([name, value]) => [name, shorten(value)]));
    this.#logger[level](suppressed > 0 ? { ...shown, suppressed } : shown, message);
  }

  /** For what an operator did. Unlike `log`, it never leaves a line out or cuts a field short. */
  audit(level: LogLevel, message: string, fields: LogFields): void {
    this.#logger[level](fields, message);
  }

  /** Counts and logs that `client` reached a limit with `value`. */
  limitReached(name: LimitName, client: string, value: number, limit = this.limits[name], advice?: string): void {
    this.limitHits.set(name, (this.limitHits.get(name) ?? 0) + 1);
    this.log('warn', `limit ${name} reached`, { client, value, limit, ...(advice && { advice }) });
  }

  /** `reason` becomes a metric label, so it must be a constant. */
  dropped(reason: string, count = 1): void {
    this.drops.set(reason, (this.drops.get(reason) ?? 0) + count);
  }
}

function shorten(value: unknown): unknown {
  return typeof value === 'string' && value.length > MAX_FIELD_LENGTH ? `${value.slice(0, MAX_FIELD_LENGTH)}…` : value;
}
