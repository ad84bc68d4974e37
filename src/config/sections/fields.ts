import type { FieldValue } from '../../message/field-value.js';
import { fillEnv } from '../../rules/environment.js';
import { toField } from '../../rules/header-value.js';
import { RuleError } from '../../rules/rule-error.js';
import type { Path, Report } from '../report.js';
import { invalid, lengthProblem, valid } from '../values.js';

/** A mapping of the file as an AMQP table. */
export function buildFields(
  path: Path,
  written: Record<string, unknown> | undefined,
  report: Report,
): Map<string, FieldValue> {
  const fields = new Map<string, FieldValue>();
  for (const [name, value] of valid(written)) {
    checkSpelling([...path, name], value, report);
    report.attempt([...path, name], () => fields.set(fieldName(name), constantField(value)));
  }
  return fields;
}

/** A field takes any type, so no schema notices where YAML has made text into something else. */
export function checkSpelling(path: Path, value: unknown, report: Report): void {
  if (value !== null && typeof value !== 'number' && typeof value !== 'bigint') return;
  const written = report.source?.spelling?.(path);
  if (written === '') {
    report.error(path, 'this has no value: one that starts with # needs quotes, and null is written as null');
  } else if (/^[-+]?0\d|\.\d+0$/.test(written ?? '') && written !== String(value)) {
    report.warn(path, 'YAML reads this as a number, and does not keep all its digits: put text in quotes');
  }
}

/** @throws SettingError */
export function fieldName(name: string): string {
  const problem = lengthProblem(name);
  return problem === undefined ? name : invalid(`the name is too long: ${problem}`);
}

/** @throws SettingError */
export function constantField(value: unknown): FieldValue {
  try {
    return toField(withEnv(value));
  } catch (error) {
    throw error instanceof RuleError ? invalid(error.message) : error;
  }
}

function withEnv(value: unknown): unknown {
  if (typeof value === 'string') {
    return /\$\{(?!\s*env\.)/.test(value) ? invalid('only ${env.NAME} works here, not an expression') : fillEnv(value);
  }
  if (Array.isArray(value)) return value.map(withEnv);
  if (value === null || Object.getPrototypeOf(value) !== Object.prototype) return value;
  return new Map(Object.entries(value as object).map(([name, item]) => [fieldName(name), withEnv(item)]));
}
