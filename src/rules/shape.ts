// A value that the file spells out, with expressions anywhere in it: a `body`, or an entry of `let`.

import { fromInteger, isRecord, type Type, typeOf } from './cel/values.js';
import { bytesOf, type Codec, type CodecContext, isStructured } from './codecs/codec.js';
import type { Vocabulary } from './expression.js';
import { toJsonText } from './json.js';
import { fail, LimitError } from './rule-error.js';
import { Template } from './template.js';

export interface Shape<S> {
  readonly type: Type;
  readonly reads: ReadonlySet<string>;
  readonly hasLevels: boolean;
  /** `undefined` where a field is missing. A map leaves such an entry out, and a list holds null. */
  value(scope: S): unknown;
  /** The same as JSON, without making the maps and lists on the way. */
  json(scope: S): string | undefined;
}

/** A message's new content. */
export interface Body {
  readonly bytes: Buffer;
  readonly contentType: string | undefined;
  readonly contentEncoding: string | undefined;
}

const JSON_TYPE = 'application/json';

/** `leaf` compiles each text, and is told the keys that lead to it. */
export function compileShape<S>(
  written: unknown,
  leaf: (source: string, path: readonly (string | number)[]) => Template<S> | undefined,
  path: readonly (string | number)[] = [],
): Shape<S> {
  if (Array.isArray(written)) return listShape(written.map((item, at) => compileShape(item, leaf, [...path, at])));
  if (isRecord(written)) {
    return mapShape(Object.entries(written).map(([key, item]) => [key, compileShape(item, leaf, [...path, key])]));
  }
  const template = typeof written === 'string' ? leaf(written, path) : undefined;
  if (template) return templateShape(template);
  const constant = typeof written === 'bigint' ? fromInteger(written) : (written ?? null);
  return {
    type: typeOf(constant),
    reads: new Set(),
    hasLevels: false,
    value: () => constant,
    json: () => toJsonText(constant),
  };
}

/** The shape that is one expression. */
export function expressionShape<S>(source: string, vocabulary: Vocabulary<S>): Shape<S> {
  return templateShape(new Template(`\${${source}}`, vocabulary));
}

function templateShape<S>(template: Template<S>): Shape<S> {
  const { only, reads } = template;
  const value = only ? only.evaluate : (scope: S) => template.value(scope);
  const json = (scope: S): string | undefined => {
    const result = value(scope);
    return result === undefined ? undefined : toJsonText(result);
  };
  return { type: only?.type ?? 'string', reads, hasLevels: only?.hasLevels ?? false, value, json };
}

function listShape<S>(items: readonly Shape<S>[]): Shape<S> {
  return {
    type: 'list',
    reads: new Set(items.flatMap(({ reads }) => [...reads])),
    hasLevels: false,
    value: (scope) => items.map((item) => item.value(scope) ?? null),
    json: (scope) => `[${items.map((item) => item.json(scope) ?? 'null').join()}]`,
  };
}

function mapShape<S>(entries: readonly (readonly [string, Shape<S>])[]): Shape<S> {
  const fields = entries.map(([key, shape]) => ({ key, shape, label: `${JSON.stringify(key)}:` }));
  return {
    type: 'map',
    reads: new Set(fields.flatMap(({ shape }) => [...shape.reads])),
    hasLevels: false,
    value(scope) {
      const map = new Map<string, unknown>();
      for (const { key, shape } of fields) {
        const value = shape.value(scope);
        if (value !== undefined) map.set(key, value);
      }
      return map;
    },
    json(scope) {
      let text = '';
      for (const { label, shape } of fields) {
        const value = shape.json(scope);
        if (value !== undefined) text += `${text ? ',' : '{'}${label}${value}`;
      }
      return text ? `${text}}` : '{}';
    },
  };
}

/** A rule's `body` and `encode`. */
export class BodyWriter<S extends CodecContext> {
  constructor(
    readonly shape: Shape<S>,
    readonly codecs: readonly Codec[],
  ) {}

  /**
   * `progress` is told when the encoding begins.
   * @throws RuleError
   */
  write(scope: S, progress: { step: string | undefined }): Body {
    const body = this.#write(scope, progress);
    const { messageBytes } = scope.limits;
    if (body.bytes.length > messageBytes) throw new LimitError('messageBytes', messageBytes, 'it is larger');
    return body;
  }

  #write(scope: S, progress: { step: string | undefined }): Body {
    const { shape, codecs } = this;
    if (codecs.length === 0 && shape.type === 'map') {
      const json = shape.json(scope) ?? missing();
      return { bytes: Buffer.from(json), contentType: JSON_TYPE, contentEncoding: undefined };
    }
    let value = shape.value(scope);
    if (value === undefined) missing();
    let contentType = isStructured(value) ? JSON_TYPE : undefined;
    let contentEncoding: string | undefined;
    if (codecs.length > 0) progress.step = 'encode';
    for (const codec of codecs) {
      value = codec.encode(value, scope);
      contentType = codec.contentType ?? contentType;
      contentEncoding = codec.contentEncoding;
    }
    return { bytes: bytesOf(value), contentType, contentEncoding };
  }
}

function missing(): never {
  return fail('it reads a field that is missing');
}
