import type { BindingSpec } from '../specs.js';
import type { Matcher } from './matcher.js';

export class FanoutMatcher<B extends BindingSpec> implements Matcher<B> {
  readonly #bindings = new Set<B>();

  add(binding: B): void {
    this.#bindings.add(binding);
  }

  remove(binding: B): void {
    this.#bindings.delete(binding);
  }

  match(): B[] {
    return [...this.#bindings];
  }
}
