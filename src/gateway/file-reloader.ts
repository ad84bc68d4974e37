import type { ReloadAnswer } from '../admin/answers.js';
import { describeChanges } from '../config/changes.js';
import type { Config } from '../config/config.js';
import { loadConfig } from '../config/load.js';
import type { LogFields } from '../monitor/monitor.js';
import type { Parts } from './parts.js';

/** Reads the gateway's file again, for a signal, a save or the API, and logs who asked and what came of it. */
export class FileReloader {
  readonly #parts: Parts;
  readonly #apply: (config: Config) => void;
  #refused: { readonly running: Config; readonly cause: string } | undefined;

  constructor(parts: Parts, apply: (config: Config) => void) {
    this.#parts = parts;
    this.#apply = apply;
  }

  /** Why the file was refused, until a reload succeeds. */
  get refusal(): string | undefined {
    return this.#refused?.running === this.#parts.config ? this.#refused.cause : undefined;
  }

  reload(by: LogFields): ReloadAnswer {
    const { config: running, monitor } = this.#parts;
    const { path } = running.source;
    try {
      if (path === undefined) throw new Error('the gateway was not started from a file');
      const next = loadConfig(path);
      this.#apply(next);
      const changes = describeChanges(running.source, next.source);
      monitor.audit('info', 'configuration reloaded', { ...by, changes });
      return { changes };
    } catch (error) {
      const cause = (error as Error).message;
      if (path !== undefined) this.#refused = { running, cause };
      monitor.audit('error', 'configuration not reloaded: the old one still applies', { ...by, cause });
      return { changes: [], error: cause };
    }
  }
}
