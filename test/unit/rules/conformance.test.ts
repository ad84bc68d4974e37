// CEL's own conformance cases (cel-spec, Apache 2.0), from the package @bufbuild/cel-spec.

import { tests } from '@bufbuild/cel-spec/testdata/conformance.js';
import { expect, test } from 'vitest';
import { allowSteps } from '../../../src/rules/cel/steps.js';
import { isMapping, keysOf, lookUp, toKey, Uint } from '../../../src/rules/cel/values.js';
import { compileExpression } from '../../../src/rules/expression.js';
import { RuleError, SettingError } from '../../../src/rules/rule-error.js';

const SUITES =
  `basic bindings_ext comparisons conversions encoders_ext fields fp_math integer_math lists logic macros macros2
  math_ext optionals parse string string_ext timestamps`.split(/\s+/);

/** Rules have no protobuf messages, containers or dotted variables. */
const NEEDS_MORE = /TestAllTypes|google\.protobuf\.\w+\s*\{|@type|"a\.b(\.c)?":/;

/** Where rules part from the standard, by suite/section/name. */
const DIFFERENCES = [
  // Refused when the file loads, though another operand would have decided.
  /unbound_is_runtime_error|short_circuit_type_|receiver_function_names/,
  // Integers and doubles mix and compare exactly, and text that spells a number serves as one.
  /_big_(lossy_)?double|double_int_min_range|mod_not_support|\/dyn_error/,
  /indexof_binary_both_invalid_arguments|replace_ternary_invalid_argument_4|split_binary_invalid_argument_2/,
  // Whatever a device sends in place of a map has no fields.
  /map_null_entry_no_such_key|map_present_key_invalid_field/,
  // trim() takes a byte order mark, and format() gives a time its milliseconds.
  /unicode_no_trim|timestamp support for|support for timestamp|list support for string/,
  // The parser lacks .5, `quoted` fields, [?a], br'' and UTF-8 in b''.
  /\/not_gt_double$|quoted_map_fields|optional_chaining_1[2-6]|map_optional_entry_has|bytes_literals\/(upper_)?raw/,
  /self_eval_bytes_escape|\/eq_bytes$|\/not_ne_bytes$/,
];

const READERS = {
  int64Value: BigInt,
  uint64Value: (digits) => new Uint(BigInt(digits)),
  doubleValue: Number,
  nullValue: () => null,
  bytesValue: (text) => Buffer.from(text, 'base64'),
  listValue: ({ values = [] }) => values.map(fromProto),
  mapValue: ({ entries = [] }) => new Map(entries.map(({ key, value }) => [toKey(fromProto(key)), fromProto(value)])),
  typeValue: (name) => ({ type: name.replace(/_type$|^google\.protobuf\./, '').toLowerCase() }),
};

function fromProto(value) {
  const [[kind, content]] = Object.entries(value);
  return READERS[kind] ? READERS[kind](content) : content;
}

function plain(value) {
  if (value instanceof Uint8Array) return { bytes: [...value] };
  if (Array.isArray(value)) return value.map(plain);
  if (isMapping(value)) return new Map(keysOf(value).map((key) => [key, plain(lookUp(value, key))]));
  return value?.type ? new Map([['type', value.type]]) : value;
}

/** A missing field is one of the standard's errors. */
function run({ expr, bindings = {} }) {
  const variables = Object.entries(bindings).map(([name, { value }]) => [
    name,
    { type: 'dyn', read: () => fromProto(value) },
  ]);
  try {
    allowSteps(Infinity);
    const value = compileExpression(expr, { variables: new Map(variables) }).evaluate(undefined);
    return value === undefined ? 'error' : plain(value);
  } catch (error) {
    if (!(error instanceof RuleError || error instanceof SettingError)) throw error;
    return 'error';
  }
}

test.each(SUITES)('%s', (name) => {
  const cases = tests.suites
    .find((suite) => suite.name === name)
    .suites.flatMap((section) =>
      section.tests.map(({ original }) => [`${name}/${section.name}/${original.name}`, original]),
    )
    .filter(([, given]) => !given.container && !NEEDS_MORE.test(JSON.stringify(given)))
    .filter(([path]) => !DIFFERENCES.some((known) => known.test(path)));
  expect(cases.length).toBeGreaterThan(0);
  for (const [path, given] of cases) {
    const wanted = given.evalError
      ? 'error'
      : plain(fromProto(given.value ?? given.typedResult?.result ?? { boolValue: true }));
    expect(run(given), `${path}: ${given.expr}`).toEqual(wanted);
  }
});

test.each([
  ['%.1f', '1.25', '1.2'],
  ['%.1f', '-1.25', '-1.2'],
  ['%.1f', '1.75', '1.8'],
  ['%.1f', '0.45', '0.5'],
  ['%.1f', '1.2500000000000002', '1.3'],
  ['%.0f', '20.5', '20'],
  ['%.1f', '9007199254740993', '9007199254740993.0'],
  ['%.0f', '1e21', '1000000000000000000000'],
  ['%.1e', '1250.0', '1.2e+03'],
  ['%.0e', '2.5', '2e+00'],
  ['%.1e', '1251.0', '1.3e+03'],
])('format rounds only an exact half to the even digit: %s of %s is %s', (layout, number, text) => {
  expect(run({ expr: `"${layout}".format([${number}])` })).toBe(text);
});
