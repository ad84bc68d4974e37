import { dryRunRouter } from '../broker/router.js';
import { UNROUTED_QUEUE } from '../broker/specs.js';
import type { Draft } from '../config/load.js';
import { type Path, type Problem, type Report, valueAt } from '../config/report.js';
import type { Entry, Settings } from '../config/schema.js';
import { valid } from '../config/values.js';
import { addWarnings } from '../config/warnings.js';
import { type ExplainRequest, type Explanation, explainRules } from './explain.js';

type Test = Entry<Settings['tests']>;

export interface CheckResult {
  /** Errors, warnings and failed tests, in the order of the file. */
  readonly problems: readonly Problem[];
  /** None is run while the rest of the file has errors. */
  readonly tests: { readonly passed: number; readonly failed: number };
}

/** Goes beyond what a start needs: it looks for likely mistakes, and runs the file's `tests`. */
export function checkDraft(draft: Draft): CheckResult {
  const { settings, config, report } = draft;
  addWarnings(draft);
  const router = dryRunRouter(config.declarations);
  const tests = { passed: 0, failed: 0 };
  for (const [index, test] of report.hasErrors ? [] : valid(settings.tests)) {
    const path = ['tests', index];
    for (const [at, queue] of valid(test.queues)) {
      if (!router.queues.has(queue)) report.unknown([...path, 'queues', at], 'queue', queue, router.queues.keys());
    }
    const request = requestOf(test, path, report);
    const failure = report.hasErrorIn(path) ? undefined : failureOf(test, explainRules(config, request, router));
    if (failure) report.error([...path, failure.key], `test "${test.name ?? test.topic}" failed: ${failure.message}`);
    tests[report.hasErrorIn(path) ? 'failed' : 'passed']++;
  }
  return { problems: report.problems, tests };
}

function requestOf({ userProperties, ...test }: Test, path: Path, { source }: Report): ExplainRequest {
  // A device that sends 21.50 does not send 21.5.
  const at = [...path, 'payload'];
  const digits = typeof valueAt(source?.data, at) === 'number' ? source?.spelling?.(at) : undefined;
  return {
    ...test,
    payload: digits ?? test.payload,
    properties: userProperties && { userProperties: Object.fromEntries(valid(userProperties)) },
  };
}

function failureOf(test: Test, { rules, queues }: Explanation): { key: keyof Test; message: string } | undefined {
  const listed = (names: readonly (string | undefined)[]): string =>
    [...new Set(names)]
      .filter((name) => name !== UNROUTED_QUEUE)
      .sort()
      .join(', ') || 'no queue';
  if (listed(test.queues) !== listed(queues)) {
    const reasons = rules.flatMap(({ name, result, reason }) =>
      result === 'rejected' ? ` (rule ${name}: ${reason})` : [],
    );
    return {
      key: 'queues',
      message: `expected ${listed(test.queues)}, but it reached ${listed(queues)}${reasons.join('')}`,
    };
  }
  for (const key of ['routingKey', 'priority'] as const) {
    const found = rules.flatMap(({ message }) => message?.[key] ?? []);
    const wanted = test[key];
    if (wanted !== undefined && !found.includes(wanted)) {
      return { key, message: `expected the ${key} ${wanted}, but found ${found.join(', ') || 'none'}` };
    }
  }
  return undefined;
}
