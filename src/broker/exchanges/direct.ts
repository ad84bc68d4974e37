import { SetMap } from '../set-map.js';
import type { BindingSpec } from '../specs.js';
import type { Matcher } from './matcher.js';

export class DirectMatcher<B extends BindingSpec> implements Matcher<B> {
  readonly #byKey = new SetMap<string, B>();

  add(binding: B): void {
    this.#byKey.add(binding.key, binding);
  }

  remove(binding: B): void {
    this.#byKey.remove(binding.key, binding);
  }

  match(routingKey: string): B[] {
    return [...(this.#byKey.get(routingKey) ?? [])];
  }
}
