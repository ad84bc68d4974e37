// The shape of the settings that read and reshape payloads.

import { fillEnv } from '../rules/environment.js';
import {
  about,
  block,
  duration,
  filledText,
  flag,
  integer,
  invalid,
  named,
  readSource,
  setting,
  TEN_YEARS,
} from './values.js';

/** Any YAML, whose text may hold expressions. It is compiled later. */
const shape = setting({}, (value) => (value === null ? invalid('this has no value') : value));

const codecNames = setting({ type: ['string', 'array'], items: { type: 'string' } }, (value) => {
  const names = [value].flat().map((name) => fillEnv(readSource(name)));
  return names.length > 0 ? names : invalid('expected a codec, or a list of them');
});

const amount = setting({ type: ['number', 'string'] }, (value) => {
  const number = typeof value === 'string' ? Number(fillEnv(value) || 'none') : value;
  return typeof number === 'number' && number >= 0 ? number : invalid('expected a number of at least 0');
});

const span = duration('1ms', TEN_YEARS, false);

export const codecs = named(
  block({
    script: about(filledText, "A LoRaWAN vendor's JavaScript file, with decodeUplink or encodeDownlink."),
    fPort: about(integer(0, 255), 'The port that the script is told, where a call names none. Default: 1.'),
    protobuf: about(filledText, 'A .proto file.'),
    type: about(filledText, 'The message in that file, such as acme.Reading.'),
  }),
);

export const tables = named(
  block({
    path: filledText.describe('A CSV file with a header row, or a .json or .yaml file.'),
    key: about(filledText, 'The column or field by which rows are found. Default: the first column.'),
  }),
);

/** The steps of rules in both directions. */
export const payloadSteps = {
  decode: about(codecNames, 'The codec that gives payload, or several in turn. Default: json.'),
  let: about(named(shape), 'Named values for the expressions of this rule. Each may read those before it.'),
  body: about(shape, 'A new body. A map or a list becomes JSON. Default: the payload, untouched.'),
  encode: about(codecNames, 'The codec that writes the body, or several in turn.'),
};

export const uplinkSteps = {
  schema: about(
    setting({ type: ['string', 'object'] }, (value) =>
      typeof value === 'object' && value !== null && !Array.isArray(value) ? value : fillEnv(readSource(value)),
    ),
    'A JSON Schema that the payload must fit, or the file that holds one.',
  ),
  dedupe: about(
    block({
      key: about(shape, 'What makes two publishes the same. Default: the topic and the payload.'),
      within: span.describe('How long a key is remembered, such as 10m.'),
    }),
    'Passes only the first publish with each key.',
  ),
  forEach: about(shape, 'A list or a map, such as ${payload.readings}. Each item makes one message.'),
  onChange: about(
    block({
      key: about(shape, 'Whose value it is. Default: the topic.'),
      value: about(shape, 'What to compare. Default: the payload, or the item.'),
      by: about(amount, 'How far a number must have moved. Default: any change.'),
      atLeastEvery: about(span, 'After this long, a value passes even if it is the same.'),
    }),
    'Passes a value only if it differs from the last one sent.',
  ),
  silence: about(
    block({
      key: about(shape, 'What to watch. Default: the topic.'),
      after: span.describe('How long it may be quiet, such as 10m.'),
    }),
    'Sends one message when a key goes quiet, and none for its publishes.',
  ),
  persistent: about(flag, 'Sets delivery_mode 2 or 1, whatever the QoS.'),
};
