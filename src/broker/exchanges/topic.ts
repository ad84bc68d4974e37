import { WordTrie } from '../../topic/word-trie.js';
import type { BindingSpec } from '../specs.js';
import type { Matcher } from './matcher.js';

export class TopicMatcher<B extends BindingSpec> implements Matcher<B> {
  readonly #trie = WordTrie.ofBindingKeys<B>();

  add(binding: B): void {
    this.#trie.add(binding.key, binding);
  }

  remove(binding: B): void {
    this.#trie.remove(binding.key, binding);
  }

  match(routingKey: string): readonly B[] {
    return this.#trie.match(routingKey);
  }
}
