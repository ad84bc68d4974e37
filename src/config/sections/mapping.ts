// What uplink and downlink rules share: the file's `codecs` and `tables`, and the steps that read and write a payload.

import { existsSync, readFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import type { Limits } from '../../monitor/limits.js';
import { isRecord } from '../../rules/cel/values.js';
import { BUILT_IN_CODECS } from '../../rules/codecs/built-in.js';
import type { Codec } from '../../rules/codecs/codec.js';
import { CodecSet } from '../../rules/codecs/codec-set.js';
import { protobufCodec } from '../../rules/codecs/protobuf.js';
import { scriptCodec } from '../../rules/codecs/script.js';
import { isReserved, type Variable, type Vocabulary } from '../../rules/expression.js';
import { compileSchema, type PayloadSchema } from '../../rules/payload-schema.js';
import { letVariable, payloadVariables, type Scope } from '../../rules/scope.js';
import { BodyWriter, compileShape, expressionShape, type Shape } from '../../rules/shape.js';
import { Template } from '../../rules/template.js';
import { decodeText, type Files } from '../files.js';
import type { Path, Report } from '../report.js';
import type { Entry, Settings } from '../schema.js';
import { dataToJson, parseData, parseTable } from '../table-file.js';
import { invalid, valid } from '../values.js';
import { checkSpelling } from './fields.js';

type Steps = Pick<Entry<Settings['downlink']>, 'decode' | 'let' | 'body' | 'encode'>;

export class Mapping {
  readonly codecs: CodecSet;
  readonly report: Report;
  readonly #files: Files;
  readonly #tables: Variable<Scope>;
  readonly #schemas = new Map<unknown, PayloadSchema | undefined>();

  constructor(
    settings: Settings,
    readonly limits: Limits,
    files: Files,
  ) {
    this.#files = files;
    this.report = files.report;
    const codecs = Object.entries(settings.codecs ?? {});
    this.codecs = new CodecSet(codecs.map(([name, entry]) => [name, entry && this.#codec(name, entry)]));
    const tables = new Map(valid(settings.tables).map(([name, entry]) => [name, this.#table(name, entry)]));
    this.#tables = { type: 'map', fields: Object.keys(settings.tables ?? {}), read: () => tables };
  }

  /** The codecs that give a rule its `payload`. */
  decoders(path: Path, { decode = ['json'] }: Steps): readonly Codec[] {
    return this.report.attempt([...path, 'decode'], () => this.codecs.chain(decode)) ?? [];
  }

  /** What a rule's expressions may name: the payload, the tables, `own`, and then each entry of its `let`. */
  vocabulary<S extends Scope>(
    path: Path,
    steps: Steps & { forEach?: unknown },
    own: Iterable<readonly [string, Variable<S>]>,
  ): Vocabulary<S> {
    const variables = new Map<string, Variable<S>>([
      ...payloadVariables(this.decoders(path, steps)),
      ['tables', this.#tables],
      ...own,
    ]);
    const vocabulary = { variables, call: this.codecs.call };
    for (const [position, [name, written]] of valid(steps.let).entries()) {
      const at = [...path, 'let', name];
      if (!/^[A-Za-z_]\w*$/.test(name)) this.report.error(at, 'a name is a letter, then letters, digits and _', 'key');
      else if (variables.has(name) || isReserved(name))
        this.report.error(at, `"${name}" is taken in expressions`, 'key');
      else
        variables.set(
          name,
          letVariable(name, position, this.shape(at, written, vocabulary), steps.forEach !== undefined),
        );
    }
    return vocabulary;
  }

  shape<S>(path: Path, written: unknown, vocabulary: Vocabulary<S>): Shape<S> {
    const check = (value: unknown, at: Path): void => {
      if (String(at.at(-1)).includes('${'))
        this.report.error(at, 'a key is plain text: make the whole map an expression, as in "${{index: item}}"', 'key');
      if (typeof value !== 'object' || value === null) checkSpelling(at, value, this.report);
      else for (const [key, item] of Object.entries(value)) check(item, [...at, Array.isArray(value) ? +key : key]);
    };
    check(written, path);
    const shape = compileShape(written, (source, at) =>
      this.report.attempt([...path, ...at], () => new Template(source, vocabulary)),
    );
    return this.report.hasErrorIn(path) ? { ...shape, type: 'dyn' } : shape;
  }

  /** With `encode` alone, the body is the payload. */
  body<S extends Scope>(path: Path, { body, encode }: Steps, vocabulary: Vocabulary<S>): BodyWriter<S> | undefined {
    if (body === undefined && encode === undefined) return undefined;
    const shape =
      body === undefined ? expressionShape('payload', vocabulary) : this.shape([...path, 'body'], body, vocabulary);
    return new BodyWriter(shape, this.report.attempt([...path, 'encode'], () => this.codecs.chain(encode ?? [])) ?? []);
  }

  /** `given` is the name of a file, or the schema itself. */
  schema(path: Path, given: string | object): PayloadSchema | undefined {
    const read = (name: string): unknown => {
      const text = this.#textIfThere(path, name);
      return text === undefined ? undefined : JSON.parse(dataToJson(parseData(name, text)));
    };
    const compile = (): PayloadSchema | undefined => {
      if (typeof given !== 'string') return compileSchema(JSON.parse(dataToJson(given)), read);
      if (!this.#files.read(path, given)) return undefined;
      const schema = read(given);
      if (!isRecord(schema)) invalid(`${given} holds no JSON Schema`);
      return compileSchema(schema, (name) => read(join(dirname(given), name)));
    };
    if (!this.#schemas.get(given)) this.#schemas.set(given, this.report.attempt(path, compile));
    return this.#schemas.get(given);
  }

  #codec(name: string, { script, fPort, protobuf, type }: Entry<Settings['codecs']>): Codec | undefined {
    const path = ['codecs', name];
    const { report } = this;
    if (BUILT_IN_CODECS.has(name)) return report.error(path, `"${name}" is built in: choose another name`, 'key');
    if (script !== undefined && protobuf === undefined && type === undefined) {
      const at = [...path, 'script'];
      const source = this.#text(at, script);
      if (source === undefined) return undefined;
      return report.attempt(at, () =>
        scriptCodec({ source, fileName: script, fPort: fPort ?? 1 }, this.limits, readFileSync),
      );
    }
    if (protobuf !== undefined && type !== undefined && script === undefined && fPort === undefined) {
      const at = [...path, 'protobuf'];
      if (!this.#files.read(at, protobuf)) return undefined;
      return report.attempt(at, () => protobufCodec(protobuf, type, (file) => this.#textIfThere(at, file)));
    }
    return report.hasErrorIn(path) ? undefined : report.error(path, 'a codec has either script, or protobuf and type');
  }

  #table(name: string, { path: file, key }: Entry<Settings['tables']>): unknown {
    const path = ['tables', name, 'path'];
    const text = this.#text(path, file);
    return text === undefined ? undefined : this.report.attempt(path, () => parseTable(file, text, key));
  }

  #text(path: Path, name: string): string | undefined {
    const bytes = this.#files.read(path, name);
    return bytes && decodeText(bytes);
  }

  #textIfThere(path: Path, name: string): string | undefined {
    return existsSync(resolve(this.#files.directory, name)) ? this.#text(path, name) : undefined;
  }
}
