// QuickJS in WebAssembly. Code in it has no way to reach the host: only text goes in and comes out.

import type { QuickJSContext, QuickJSEmscriptenModule, QuickJSHandle } from 'quickjs-emscripten-core';
import { spend, stepsLeft } from '../cel/steps.js';
import { library } from '../library.js';
import { fail } from '../rule-error.js';

const ENGINE = '@jitl/quickjs-wasmfile-release-sync';

/** In pages of 64 KiB. The engine and its stack take the first 6 MiB. */
const MEMORY = { initial: 256, maximum: 512 };
const STACK_BYTES = 96 * 1024;

/** QuickJS asks whether to go on after 10,000 calls and loops, each of which takes about as long as two steps. */
const STEPS_PER_POLL = 20_000;

/** Steps cannot see a slow built-in, such as the sorting of a long list. This is real time, whatever the clock. */
const MAX_MS = 250;

/** Node has it, but only the DOM's types declare it. */
declare const WebAssembly: Record<'Module' | 'Instance' | 'Memory', new (...args: unknown[]) => object>;

/** Reads the engine's WebAssembly file, since `rules` does no I/O. */
export type ReadFile = (path: string) => Buffer;

let compiled: object | undefined;

/** One function from text to text, with a memory of its own. */
export class Sandbox {
  readonly #source: string;
  readonly #fileName: string;
  readonly #read: ReadFile;
  #running: { readonly context: QuickJSContext; readonly main: QuickJSHandle } | undefined;
  #polls = 0;
  #deadline = 0;

  /** `source` is an expression that gives the function. */
  constructor(source: string, fileName: string, read: ReadFile) {
    this.#read = read;
    this.#source = source;
    this.#fileName = fileName;
  }

  /** @throws RuleError */
  call(input: string): string {
    let problem: string;
    try {
      const { context, main } = this.#running ?? this.#start();
      this.#polls = 0;
      this.#deadline = performance.now() + MAX_MS;
      const result = context.newString(input).consume((text) => context.callFunction(main, context.undefined, text));
      const output = context.unwrapResult(result).consume(context.getString.bind(context));
      spend(this.#polls * STEPS_PER_POLL);
      return output;
    } catch (error) {
      problem = describe(error as Error);
    }
    // After anything but a script's ordinary exception, its memory may be full or its stack torn.
    if (!/^(Type|Reference|Syntax|URI)?Error: /.test(problem) || problem.includes('memory')) this.#running = undefined;
    spend(this.#polls * STEPS_PER_POLL);
    return fail(problem.includes('interrupted') ? `${this.#fileName} ran for more than ${MAX_MS} ms` : problem);
  }

  #start(): { context: QuickJSContext; main: QuickJSHandle } {
    this.#polls = 0;
    const context = newContext(this.#read);
    context.runtime.setMaxStackSize(STACK_BYTES);
    const main = context.unwrapResult(context.evalCode(this.#source, this.#fileName, { type: 'global' }));
    // QuickJS's count of operations carries over between calls, so even the shortest call may be polled once.
    context.runtime.setInterruptHandler(
      () => ++this.#polls * STEPS_PER_POLL > stepsLeft() || (this.#polls > 1 && performance.now() > this.#deadline),
    );
    this.#running = { context, main };
    return this.#running;
  }
}

function describe({ name, message, cause }: Error): string {
  const place = /[^\s(]+:\d+/.exec((cause as Error | undefined)?.stack ?? '');
  return `${name}: ${message || 'out of memory'}${place ? ` at ${place[0]}` : ''}`;
}

/**
 * The library's own loader is asynchronous, and a reload is not. Given an instance, its module has every export at
 * once. That is why both packages are pinned.
 */
function newContext(read: ReadFile): QuickJSContext {
  const { QuickJSWASMModule } = library('quickjs-emscripten-core') as typeof import('quickjs-emscripten-core');
  compiled ??= new WebAssembly.Module(read(library.resolve(`${ENGINE}/wasm`)));
  const module = {
    type: 'sync',
    wasmMemory: new WebAssembly.Memory(MEMORY),
    printErr() {},
    instantiateWasm: (imports: object, done: (instance: object) => void) =>
      done(new WebAssembly.Instance(compiled, imports)),
  } as unknown as QuickJSEmscriptenModule;
  library(`${ENGINE}/emscripten-module`)(module);
  const { QuickJSFFI } = library(`${ENGINE}/ffi`);
  return new QuickJSWASMModule(module, new QuickJSFFI(module)).newContext();
}
