import { gzipSync, unzipSync } from 'node:zlib';
import { spend, spendOn } from '../cel/steps.js';
import { parseJson, textOf, toJsonText } from '../json.js';
import { fail, LimitError } from '../rule-error.js';
import { cborCodec, msgpackCodec } from './binary-json.js';
import { bytesOf, type Codec } from './codec.js';
import { sparkplugCodec } from './sparkplug.js';

const GZIP_STEPS = 500;

const JSON_CODEC: Codec = {
  contentType: 'application/json',
  decode: (bytes, { limits }) => parseJson(bytes, limits.nesting),
  encode: (value) => Buffer.from(toJsonText(value)),
};

const TEXT: Codec = { contentType: 'text/plain', decode: textOf, encode: bytesOf };

const BYTES: Codec = { contentType: 'application/octet-stream', decode: (bytes) => bytes, encode: bytesOf };

const GZIP: Codec = {
  contentEncoding: 'gzip',
  decode(bytes, { limits: { messageBytes } }) {
    spend(GZIP_STEPS);
    try {
      return unzipSync(bytes, { maxOutputLength: messageBytes });
    } catch (error) {
      const { code, message } = error as NodeJS.ErrnoException;
      if (code === 'ERR_BUFFER_TOO_LARGE') throw new LimitError('messageBytes', messageBytes, 'it unpacks to more');
      return fail(`the payload is not gzip (${message})`);
    }
  },
  encode(value) {
    const bytes = bytesOf(value);
    spend(GZIP_STEPS);
    spendOn(bytes);
    return gzipSync(bytes);
  },
};

/** Each makes its codec, and only then loads a library. */
export const BUILT_IN_CODECS: ReadonlyMap<string, () => Codec> = new Map([
  ['json', () => JSON_CODEC],
  ['text', () => TEXT],
  ['bytes', () => BYTES],
  ['cbor', cborCodec],
  ['msgpack', msgpackCodec],
  ['gzip', () => GZIP],
  ['sparkplug', sparkplugCodec],
]);
