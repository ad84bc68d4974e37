import { type Compiled, valuesOf } from '../cel/closures.js';
import { isMapping } from '../cel/values.js';
import { fail, SettingError } from '../rule-error.js';
import { BUILT_IN_CODECS } from './built-in.js';
import { type Codec, type CodecContext, toInput } from './codec.js';

/** Stands in for a codec that has errors, so that they are reported once. Such a file never runs. */
const FAULTY: Codec = { decode: () => fail('the codec has errors'), encode: () => fail('the codec has errors') };

/** The codecs of one file, by name. */
export class CodecSet {
  readonly #codecs: Map<string, Codec>;
  readonly #chains = new Map<string, readonly Codec[]>();

  constructor(own: Iterable<readonly [name: string, codec: Codec | undefined]> = []) {
    this.#codecs = new Map([...own].map(([name, codec]) => [name, codec ?? FAULTY]));
  }

  /** Whether the file has named it so far. */
  uses(name: string): boolean {
    return this.#codecs.has(name);
  }

  /**
   * The same names give the same list, by which rules share what they decode.
   * @throws SettingError
   */
  chain(names: readonly string[]): readonly Codec[] {
    const key = JSON.stringify(names);
    const chain = this.#chains.get(key) ?? names.map((name) => this.#get(name));
    this.#chains.set(key, chain);
    return chain;
  }

  /** Compiles `decode(codec, bytes, options)` and `encode(codec, value, options)`. */
  readonly call = (name: string, [first, ...args]: readonly Compiled[]): Compiled | undefined => {
    if (name !== 'decode' && name !== 'encode') return undefined;
    if (!first || args.length < 1 || args.length > 2) {
      throw new SettingError(
        `${name}() takes a codec's name, a value and maybe options: ${name}("cbor", payloadBytes)`,
      );
    }
    const fixed = typeof first.constant === 'string' ? this.#get(first.constant) : undefined;
    const operands = [first, ...args];
    const run = (scope: unknown): unknown => {
      const [chosen, value, options] = valuesOf(operands, scope) ?? [];
      if (value === undefined || (value === null && name === 'decode')) return undefined;
      if (options !== undefined && !isMapping(options)) fail('the options must be a map');
      const codec = fixed ?? this.#codecs.get(chosen as string) ?? fail(`the file has no codec "${chosen}"`);
      const context = scope as CodecContext;
      return name === 'decode' ? codec.decode(toInput(value), context, options) : codec.encode(value, context, options);
    };
    return { type: name === 'decode' ? 'dyn' : 'bytes', run };
  };

  #get(name: string): Codec {
    const codec = this.#codecs.get(name) ?? BUILT_IN_CODECS.get(name)?.();
    if (!codec) {
      throw new SettingError(`unknown codec "${name}"`, {
        name,
        known: new Set([...this.#codecs.keys(), ...BUILT_IN_CODECS.keys()]),
      });
    }
    this.#codecs.set(name, codec);
    return codec;
  }
}
