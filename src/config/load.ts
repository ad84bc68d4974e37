import { existsSync, readFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { DEFAULT_LIMITS } from '../monitor/limits.js';
import type { Config } from './config.js';
import { Files, systemMessage } from './files.js';
import { formatProblem, type Problem, Report } from './report.js';
import type { Settings } from './schema.js';
import { buildAuth } from './sections/auth.js';
import { buildBridges } from './sections/bridges.js';
import { ExchangeNames } from './sections/exchange-names.js';
import { buildListeners } from './sections/listeners.js';
import { Mapping } from './sections/mapping.js';
import { buildDownlink, buildRules, DEFAULT_EXCHANGE } from './sections/rules.js';
import { buildTopology } from './sections/topology.js';
import { buildUpstream } from './sections/upstream.js';
import { validate } from './validate.js';
import { valid } from './values.js';
import { parseYaml } from './yaml-source.js';

export const DEFAULT_FILE = 'causeway.yaml';

/** Its message lists every problem as `FILE:LINE:COLUMN`, ready to print. */
export class ConfigError extends Error {
  override readonly name = 'ConfigError';

  constructor(readonly problems: readonly Problem[]) {
    super(problems.map(formatProblem).join('\n'));
  }
}

/** What could be made of a configuration. It is fit to run only if the report has no errors. */
export interface Draft {
  readonly settings: Settings;
  readonly config: Config;
  readonly report: Report;
}

/** `causeway.yaml`, if the working directory has one. */
export function defaultFile(): string | undefined {
  return existsSync(DEFAULT_FILE) ? DEFAULT_FILE : undefined;
}

/**
 * Reads and checks a file. Errors in the `unused` sections are passed over, which leaves it unfit to run.
 * @throws ConfigError
 */
export function loadConfig(path = defaultFile(), unused: readonly (keyof Settings)[] = []): Config {
  const isUnused = (setting: string) => unused.some((section) => setting.startsWith(`${section}.`));
  return path === undefined ? parseConfig({}) : accept(draftFile(path), isUnused);
}

/**
 * Where a gateway that runs this file listens. It may run an older version, so only errors that bear on the addresses count.
 * @throws ConfigError
 */
export function loadListeners(path = defaultFile()): Config['listeners'] {
  const isHarmless = (setting: string) => /^(?!listeners)\w+[.[]|^listeners\[\d+\]\.(cert|key|ca)$/.test(setting);
  return (path === undefined ? parseConfig({}) : accept(draftFile(path), isHarmless)).listeners;
}

/**
 * Checks YAML text, or an object of the same shape. Paths in it are relative to `directory`.
 * @throws ConfigError
 */
export function parseConfig(source: string | object, directory = process.cwd()): Config {
  return accept(draft(source, directory));
}

export function draftFile(path: string): Draft {
  const report = new Report(path);
  let text = '';
  try {
    text = new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(path));
  } catch (error) {
    const hint = existsSync(path) ? '' : '; causeway init writes one';
    report.error(
      [],
      error instanceof TypeError
        ? 'the file is not UTF-8: save it as UTF-8'
        : `cannot read it: ${systemMessage(error)}${hint}`,
    );
  }
  return draft(text, dirname(path), report, path);
}

export function draft(
  source: string | object,
  directory: string,
  report = new Report('configuration'),
  path?: string,
): Draft {
  report.source = typeof source === 'string' ? parseYaml(source, report) : { data: source, locate: () => undefined };
  const settings = validate(report.source?.data ?? null, report);
  const files = new Files(directory, report);
  const presence = settings.presence && { exchange: settings.presence.exchange ?? DEFAULT_EXCHANGE };
  if (presence) new ExchangeNames(settings, report).checkPublishable(['presence', 'exchange'], presence.exchange);
  const limits = { ...DEFAULT_LIMITS, ...Object.fromEntries(valid(settings.limits)) };
  const mapping = new Mapping(settings, limits, files);
  const config = {
    listeners: buildListeners(settings, files, report),
    dataDir: resolve(directory, settings.dataDir ?? 'data'),
    vhost: settings.vhost ?? '/',
    declarations: buildTopology(settings, report),
    rules: buildRules(settings, mapping),
    downlink: buildDownlink(settings, mapping),
    presence,
    bridges: buildBridges(settings, files, report),
    upstream: buildUpstream(settings, files, report),
    auth: buildAuth(settings, files, report),
    limits,
    source: { path, settings, files: files.digests },
  };
  return { settings, config, report };
}

function accept({ config, report }: Draft, isHarmless?: (setting: string) => boolean): Config {
  const errors = report.problems.filter(({ severity }) => severity === 'error');
  if (errors.some(({ path }) => !isHarmless?.(path))) throw new ConfigError(errors);
  return config;
}
