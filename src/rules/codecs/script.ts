// A LoRaWAN vendor's JavaScript codec, with the interface of the LoRa Alliance's TS013 or one of its two forerunners.

import { createRequire } from 'node:module';
import { allowSteps, spend } from '../cel/steps.js';
import { isRecord } from '../cel/values.js';
import { parseJson, toJsonText } from '../json.js';
import { library } from '../library.js';
import { fail, RuleError, SettingError } from '../rule-error.js';
import type { Codec, CodecContext } from './codec.js';
import { type ReadFile, Sandbox } from './sandbox.js';

const CALL_STEPS = 1000;

/**
 * The whole file runs for each call, as on a network server, so that its variables start afresh. It stays on the first
 * line, which keeps its line numbers. Its functions may be declared, exported, or bundled into a variable `driver`.
 */
const wrap = (source: string, setUp: string): string => `(function (load) { return function (text) { \
var input = JSON.parse(text), module = { exports: {} }, quiet = function () {}, call = input.call; \
globalThis.console = { log: quiet, info: quiet, warn: quiet, error: quiet, debug: quiet }; \
var own = load.call(globalThis, module, module.exports), found = Object.assign({}, own.driver, module.exports); \
for (var name in own) if (own[name]) found[name] = own[name]; \
input = Object.assign({ variables: {} }, input.options, input.given); \
input.recvTime = input.recvTime === undefined ? new Date() : new Date(input.recvTime); \
return JSON.stringify((${ENTRY_POINTS})[call](), function (key, value) { \
return typeof value === 'bigint' ? String(value) : ArrayBuffer.isView(this[key]) ? Array.from(this[key]) : value; }) || 'null'; }; })\
(function (module, exports) { ${source.replace(/^#!.*|^export (?=function|const|let|var)/gm, '')}
;return { driver: typeof driver === 'object' && driver, ${FUNCTIONS.map((name) => `${name}: typeof ${name} === 'function' && ${name}`).join(', ')} }; }, ${setUp})`;

const FUNCTIONS = ['decodeUplink', 'encodeDownlink', 'Decode', 'Encode', 'Decoder', 'Encoder'];

const ENTRY_POINTS = `{
  check: () => ({ data: ${JSON.stringify(FUNCTIONS)}.some((name) => found[name]) }),
  decode: () => found.decodeUplink ? found.decodeUplink(input)
    : found.Decode ? { data: found.Decode(input.fPort, input.bytes, input.variables) }
    : found.Decoder ? { data: found.Decoder(input.bytes, input.fPort) } : { errors: ['it has no decodeUplink'] },
  encode: () => found.encodeDownlink ? found.encodeDownlink(input)
    : found.Encode ? { bytes: found.Encode(input.fPort, input.data, input.variables) }
    : found.Encoder ? { bytes: found.Encoder(input.data, input.fPort) } : { errors: ['it has no encodeDownlink'] },
}`.replaceAll('\n', '');

/** An expression that gives the sandbox Node's `Buffer`, in plain JavaScript. Some network servers have it. */
function defineBuffer(read: ReadFile): string {
  const { resolve } = createRequire(library.resolve('buffer/'));
  const exportsOf = (name: string): string => `((exports, require) => { ${read(resolve(name))}\n return exports; })`;
  const imports = `{ 'base64-js': ${exportsOf('base64-js')}({}), ieee754: ${exportsOf('ieee754')}({}) }`;
  return `globalThis.Buffer = ${exportsOf('buffer/')}({}, (name) => (${imports})[name]).Buffer`;
}

interface Script {
  readonly source: string;
  readonly fileName: string;
  /** Serves where a call gives none. */
  readonly fPort: number;
}

/** @throws SettingError */
export function scriptCodec(
  { source, fileName, fPort }: Script,
  limits: CodecContext['limits'],
  read: ReadFile,
): Codec {
  const sandbox = new Sandbox(wrap(source, /\bBuffer\b/.test(source) ? defineBuffer(read) : ''), fileName, read);
  const run = (call: string, given: object, options: unknown): Readonly<Record<string, unknown>> => {
    spend(CALL_STEPS);
    const withPort = toJsonText(options ?? {}).replace(/^\{(\}?)/, (_, end) => `{"fPort":${fPort}${end || ','}`);
    const output = sandbox.call(`{"call":"${call}","given":${toJsonText(given)},"options":${withPort}}`);
    const result = parseJson(Buffer.from(output), limits.nesting);
    if (!isRecord(result)) fail(`${fileName} returned no object`);
    const errors = [result.errors ?? []].flat().map((error) => (typeof error === 'string' ? error : toJsonText(error)));
    return errors.length > 0 ? fail(`${fileName}: ${errors.join('; ')}`) : result;
  };

  try {
    allowSteps(limits.ruleSteps);
    if (!run('check', {}, {}).data) fail('it has neither decodeUplink nor encodeDownlink');
  } catch (error) {
    throw error instanceof RuleError ? new SettingError(`cannot use ${fileName}: ${error.message}`) : error;
  }

  return {
    contentType: 'application/octet-stream',
    decode(bytes, _, options) {
      spend(bytes.length * 8);
      return run('decode', { bytes: [...bytes] }, options).data ?? fail(`${fileName} returned no data`);
    },
    encode(data, _, options) {
      const { bytes } = run('encode', { data }, options);
      const isBytes = Array.isArray(bytes) && bytes.every((byte) => typeof byte === 'number');
      return isBytes ? Buffer.from(bytes) : fail(`${fileName} returned no bytes`);
    },
  };
}
