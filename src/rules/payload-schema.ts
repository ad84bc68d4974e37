// JSON Schema, by Ajv.

import { posix } from 'node:path';
import type { AnySchema, ErrorObject, Options, ValidateFunction } from 'ajv';
import { spend } from './cel/steps.js';
import { bufferOf, isMapping, isRecord, keysOf, lookUp, spell } from './cel/values.js';
import { library } from './library.js';
import { linearRegex } from './regex.js';
import { fail, SettingError } from './rule-error.js';

/** @throws RuleError that names the field. */
export type PayloadSchema = (payload: unknown) => void;

/** Devices choose the text, so patterns run in linear time, as in expressions. */
const regExp = Object.assign(
  (source: string) => {
    const pattern = linearRegex(source);
    return { test: (text: string) => pattern.test(text), toString: () => source };
  },
  { code: 'linearRegex' },
);

/** Like any validator, it passes over keywords and formats that it does not know. */
const OPTIONS: Options = {
  strict: false,
  logger: false,
  ownProperties: true,
  multipleOfPrecision: 9,
  code: { regExp },
};

/**
 * `read` gives the schema in a file that `$ref` names, relative to this one.
 * @throws SettingError
 */
export function compileSchema(schema: unknown, read: (name: string) => unknown): PayloadSchema {
  const validate = compile(schema, read);
  return (payload) => {
    let isValid: boolean;
    try {
      isValid = validate(toPlain(payload));
    } catch (error) {
      if (!(error instanceof RangeError)) throw error;
      fail('it refers to itself without end');
    }
    if (!isValid) fail(describe(validate.errors ?? []));
  };
}

function compile(schema: unknown, read: (name: string) => unknown): ValidateFunction {
  const { $schema = '', $id = '' } = isRecord(schema) ? schema : {};
  const [, draft] = /(draft-0\d|2019-09|2020-12)/.exec(String($schema)) ?? [];
  // Without a name, only a list under `items` tells an older draft.
  const isOld = draft ? draft.startsWith('draft') : JSON.stringify(schema).includes('"items":[');
  const Ajv = library(isOld ? 'ajv' : draft === '2019-09' ? 'ajv/dist/2019' : 'ajv/dist/2020').default;
  const ajv: import('ajv').Ajv = library('ajv-formats').default(new Ajv(OPTIONS));
  const own = (given: unknown) => (isRecord(given) ? { ...given, $schema: undefined } : given) as AnySchema;
  const base = String($id).replace(/[^/]*$/, '');
  for (const added = new Set<string>(); ; ) {
    try {
      ajv.removeSchema(String($id) || 'none');
      return ajv.compile(own(schema));
    } catch (error) {
      const { missingSchema: name, message } = error as Error & { missingSchema?: string };
      const found = name && name !== $id && !added.has(name) && read(posix.normalize(name.replace(base, '')));
      if (!found) throw new SettingError(`cannot use this JSON Schema: ${message}`);
      added.add(name);
      ajv.addSchema(own(found), name, undefined, false);
    }
  }
}

/** As it would be in JSON. What is so already is not copied. */
function toPlain(value: unknown): unknown {
  spend(2);
  if (typeof value === 'bigint') return Number(value);
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.some(isOdd) ? value.map(toPlain) : value;
  if (value instanceof Uint8Array) return bufferOf(value).toString('base64');
  if (!isMapping(value)) return spell(value);
  return isOdd(value) ? Object.fromEntries(keysOf(value).map((key) => [key, toPlain(lookUp(value, key))])) : value;
}

function isOdd(value: unknown): boolean {
  spend(1);
  if (typeof value !== 'object' || value === null) return typeof value === 'bigint';
  return Array.isArray(value) ? value.some(isOdd) : !isRecord(value) || Object.values(value).some(isOdd);
}

/** Of the branches of an `anyOf`, the one that got furthest says most. */
function describe(errors: readonly ErrorObject[]): string {
  const { instancePath, params, keyword, message } = errors.reduce((best, error) =>
    error.instancePath.length > best.instancePath.length ? error : best,
  );
  const extra = params.additionalProperty ?? params.unevaluatedProperty;
  const names = instancePath
    .split('/')
    .slice(1)
    .map((name) => name.replaceAll('~1', '/').replaceAll('~0', '~'));
  const path = [...names, ...[params.missingProperty ?? extra ?? []].flat()]
    .map((name) => (/^\d+$/.test(name) ? `[${name}]` : /^\w+$/.test(name) ? `.${name}` : `[${JSON.stringify(name)}]`))
    .join('');
  if (params.missingProperty !== undefined) return `payload${path} is missing`;
  if (extra !== undefined) return `payload${path} is not allowed`;
  return `payload${path} ${keyword === 'enum' ? `must be one of ${JSON.stringify(params.allowedValues)}` : message}`;
}
