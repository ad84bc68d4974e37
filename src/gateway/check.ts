import { isDeepStrictEqual } from 'node:util';
import { dryRunRouter } from '../broker/router.js';
import { UNROUTED_QUEUE } from '../broker/specs.js';
import type { Draft } from '../config/load.js';
import { type Path, type Problem, type Report, valueAt } from '../config/report.js';
import type { Entry, Settings } from '../config/schema.js';
import { dataToJson } from '../config/table-file.js';
import { valid } from '../config/values.js';
import { addWarnings } from '../config/warnings.js';
import { MAX_TABLE_DEPTH } from '../message/field-table.js';
import { allowSteps } from '../rules/cel/steps.js';
import { parseJson } from '../rules/json.js';
import { type ExplainRequest, type Explanation, explainRules, memoryAfter } from './explain.js';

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
    const given = valid(test.given).map(([at, earlier]) => requestOf(earlier, [...path, 'given', at], report));
    const explained = () => explainRules(config, request, router, memoryAfter(config, given));
    const failure = report.hasErrorIn(path) ? undefined : failureOf(test, request, explained());
    if (failure) report.error([...path, failure.key], `test "${test.name ?? test.topic}" failed: ${failure.message}`);
    tests[report.hasErrorIn(path) ? 'failed' : 'passed']++;
  }
  return { problems: report.problems, tests };
}

function requestOf(
  { userProperties, payloadHex, payloadBase64, ...test }: Entry<Test['given']>,
  path: Path,
  report: Report,
): ExplainRequest {
  const { source } = report;
  if ([test.payload, payloadHex, payloadBase64].filter((given) => given !== undefined).length > 1) {
    report.error(path, 'give only one of payload, payloadHex and payloadBase64');
  }
  // A device that sends 21.50 does not send 21.5.
  const at = [...path, 'payload'];
  const digits = typeof valueAt(source?.data, at) === 'number' ? source?.spelling?.(at) : undefined;
  return {
    ...test,
    payload: payloadHex ?? payloadBase64 ?? digits ?? test.payload,
    claims: test.claims && JSON.parse(dataToJson(test.claims)),
    properties: userProperties && { userProperties: Object.fromEntries(valid(userProperties)) },
  };
}

function failureOf(
  test: Test,
  request: ExplainRequest,
  { rules, queues }: Explanation,
): { key: keyof Test; message: string } | undefined {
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
  const messages = rules.flatMap((rule) => rule.messages ?? []);
  if (test.messages !== undefined && test.messages !== messages.length) {
    return { key: 'messages', message: `expected ${test.messages} messages, but the rules made ${messages.length}` };
  }
  const shown = [...messages, ...rules.flatMap(({ alarm }) => alarm ?? [])];
  for (const key of ['routingKey', 'priority'] as const) {
    const found = shown.flatMap((message) => message[key] ?? []);
    const wanted = test[key];
    if (wanted !== undefined && !found.includes(wanted)) {
      return { key, message: `expected the ${key} ${wanted}, but found ${found.join(', ') || 'none'}` };
    }
  }
  const bodies = shown.map(({ body }) => body?.data ?? String(request.payload ?? ''));
  const { body } = test;
  if (body === undefined || bodies.some((found) => isSameBody(found, body))) return undefined;
  return { key: 'body', message: `expected the body ${body}, but found ${bodies.join(', ') || 'none'}` };
}

/** The order of JSON's fields does not count, but the types of their values do. */
function isSameBody(a: string, b: string): boolean {
  allowSteps(Infinity);
  try {
    return (
      a === b ||
      isDeepStrictEqual(parseJson(Buffer.from(a), MAX_TABLE_DEPTH), parseJson(Buffer.from(b), MAX_TABLE_DEPTH))
    );
  } catch {
    return false;
  }
}
