// JSON as devices really send it, read and written with every integer exact.

import { randomBytes } from 'node:crypto';
import { spend, spendOn } from './cel/steps.js';
import {
  bufferOf,
  fromInteger,
  isMapping,
  isRecord,
  keysOf,
  lookUp,
  Optional,
  spell,
  typeOf,
  Uint,
} from './cel/values.js';
import { fail, LimitError } from './rule-error.js';

const QUOTE = 0x22;
const BACKSLASH = 0x5c;
/** With bit 0x20 set, `[` and `]` become `{` and `}`. */
const OPEN = 0x7b;
const CLOSE = 0x7d;

/** Spelt out, so that the search can skip ahead sixteen characters at a time. */
const SIXTEEN_DIGITS = new RegExp('\\d'.repeat(16));
const LONG_INTEGER = /(?:^|[^\w."])\d{16}/;

/** The start of a string, or a value that `JSON.parse` would round or refuse: how C, Python and Arduino print NaN. */
const TO_MEND = /"|(?<![\w.+-])(?:(-?[1-9]\d{15,39})|[-+]?(?:nan(?:\(\w{0,8}\))?|inf(?:inity)?|ovf))(?![\w.])/gi;

/** A long integer passes through `JSON.parse` as text that starts so. No device can guess it. */
const INTEGER_MARK = `${randomBytes(9).toString('hex')}:`;

const NEEDS_ESCAPE = /["\\]|[^ -\ud7ff]/;

/** Without the byte order mark that .NET and PowerShell write, and the NUL with which C ends its text. */
export function textOf(payload: Buffer): string {
  let end = payload.length;
  while (payload[end - 1] === 0) end--;
  const hasMark = payload[0] === 0xef && payload[1] === 0xbb && payload[2] === 0xbf;
  return payload.toString(undefined, hasMark ? 3 : 0, end);
}

export function tooDeep(maxDepth: number): LimitError {
  return new LimitError('nesting', maxDepth, 'the payload is nested deeper');
}

/** @throws RuleError */
export function parseJson(payload: Buffer, maxDepth: number): unknown {
  const text = textOf(payload);
  if (text.length > maxDepth * 2 && opensMoreThan(text, maxDepth) && isDeeperThan(payload, maxDepth)) {
    throw tooDeep(maxDepth);
  }
  let value = SIXTEEN_DIGITS.test(text) && LONG_INTEGER.test(text) ? undefined : tryParse(text);
  if (value === undefined) {
    const mended = mend(text);
    value = tryParse(mended);
    if (mended.includes(INTEGER_MARK)) value = restoreIntegers(value);
  }
  return value === undefined ? fail('the payload is not JSON') : value;
}

function tryParse(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

function mend(whole: string): string {
  // Firmware may send all of a buffer, with what an earlier and longer message left after the NUL.
  const nul = whole.indexOf('\0');
  const text = nul > 0 && /[}\]]$/.test(whole.slice(0, nul).trimEnd()) ? whole.slice(0, nul) : whole;
  let mended = '';
  let end = 0;
  TO_MEND.lastIndex = 0;
  for (let match = TO_MEND.exec(text); match; match = TO_MEND.exec(text)) {
    let at = TO_MEND.lastIndex;
    if (match[0] === '"') {
      while (at < text.length && text.charCodeAt(at) !== QUOTE) at += text.charCodeAt(at) === BACKSLASH ? 2 : 1;
      TO_MEND.lastIndex = at + 1;
    } else {
      spend(20);
      // In brackets, so that it is still refused where a name should stand.
      mended += text.slice(end, match.index) + (match[1] ? `["${INTEGER_MARK}${match[1]}"]` : 'null');
      end = at;
    }
  }
  return mended + text.slice(end);
}

function restoreIntegers(value: unknown): unknown {
  if (Array.isArray(value)) {
    const [first] = value;
    const isMarked = typeof first === 'string' && first.startsWith(INTEGER_MARK);
    return isMarked ? fromInteger(BigInt(first.slice(INTEGER_MARK.length))) : value.map(restoreIntegers);
  }
  if (!isRecord(value)) return value;
  for (const name in value) {
    if (typeof value[name] === 'object') (value as Record<string, unknown>)[name] = restoreIntegers(value[name]);
  }
  return value;
}

/** Counting brackets is far quicker than pairing them, and settles most payloads. */
function opensMoreThan(json: string, max: number): boolean {
  let count = 0;
  for (let at = json.indexOf('['); at >= 0 && count <= max; at = json.indexOf('[', at + 1)) count++;
  for (let at = json.indexOf('{'); at >= 0 && count <= max; at = json.indexOf('{', at + 1)) count++;
  return count > max;
}

function isDeeperThan(json: Buffer, maxDepth: number): boolean {
  let depth = 0;
  for (let at = 0; at < json.length; at++) {
    const byte = json[at] as number;
    if (byte === QUOTE) {
      for (at++; at < json.length && json[at] !== QUOTE; at++) if (json[at] === BACKSLASH) at++;
    } else if ((byte | 0x20) === OPEN) {
      if (++depth > maxDepth) return true;
    } else if ((byte | 0x20) === CLOSE) {
      depth--;
    }
  }
  return false;
}

/**
 * Bytes become base64, a time becomes RFC 3339, and NaN and the infinities become null. With `isSorted`, equal values
 * give equal text, whatever the order of their keys.
 * @throws RuleError
 */
export function toJsonText(value: unknown, isSorted = false): string {
  spend(2);
  if (typeof value === 'string') {
    spendOn(value);
    return NEEDS_ESCAPE.test(value) ? JSON.stringify(value) : `"${value}"`;
  }
  if (typeof value === 'number') return Number.isFinite(value) ? `${value}` : 'null';
  if (value === null || value === undefined) return 'null';
  if (typeof value !== 'object' || value instanceof Uint) return `${value}`;
  let text = '';
  if (Array.isArray(value)) {
    for (const item of value) text += `${text && ','}${toJsonText(item, isSorted)}`;
    return `[${text}]`;
  }
  if (isMapping(value)) {
    for (const key of isSorted ? keysOf(value).sort() : keysOf(value)) {
      text += `${text && ','}${toJsonText(String(key))}:${toJsonText(lookUp(value, key), isSorted)}`;
    }
    return `{${text}}`;
  }
  if (value instanceof Optional) return toJsonText(value.value, isSorted);
  const spelt = value instanceof Uint8Array ? bufferOf(value).toString('base64') : spell(value);
  return toJsonText(spelt ?? fail(`JSON has no ${typeOf(value)}`));
}
