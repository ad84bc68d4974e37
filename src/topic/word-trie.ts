class Node<T> {
  /** Most nodes have one word below them at most. It is kept apart, to be compared with no map and no copy. */
  word = '';
  child: Node<T> | undefined;
  otherWords: Map<string, Node<T>> | undefined;
  one: Node<T> | undefined;
  many: Node<T> | undefined;
  /** Likewise, most patterns have one value. */
  value: T | undefined;
  otherValues: Set<T> | undefined;
  /** The last step of a match that reached this node. */
  step = 0;

  constructor(readonly repeats: boolean) {}

  get isLeaf(): boolean {
    return !this.child && !this.otherWords && !this.one && !this.many;
  }
}

/**
 * Patterns of words, with a wildcard for one word and `#` for any number: AMQP binding keys or MQTT filters.
 * A match advances the set of live nodes one word at a time, so it visits each node at most once per word,
 * however many `#` a pattern holds. The empty string has no words; every other empty word counts.
 */
export class WordTrie<T> {
  readonly #root = new Node<T>(false);
  readonly #separator: string;
  readonly #separatorCode: number;
  readonly #one: string;
  #step = 0;
  #matchStart = 0;
  /** The nodes that are live after the current word, and those that were before it. Both are reused. */
  #live: Node<T>[] = [];
  #liveCount = 0;
  #earlier: Node<T>[] = [];
  /** Messages come in runs with one topic, so the last answer is kept until a pattern changes. */
  #lastText: string | undefined;
  #lastFound: readonly T[] = [];

  private constructor(separator: string, one: string) {
    this.#separator = separator;
    this.#separatorCode = separator.charCodeAt(0);
    this.#one = one;
  }

  static ofBindingKeys<T>(): WordTrie<T> {
    return new WordTrie('.', '*');
  }

  /** The caller applies `isHiddenFrom` to topics that start with `$`. */
  static ofFilters<T>(): WordTrie<T> {
    return new WordTrie('/', '+');
  }

  add(pattern: string, value: T): void {
    this.#forget();
    let node = this.#root;
    for (const word of this.#split(pattern)) {
      node = this.#child(node, word) ?? (this.#link(node, word, new Node(word === '#')) as Node<T>);
    }
    if (node.value === value || node.otherValues?.has(value)) return;
    if (node.value === undefined) node.value = value;
    else node.otherValues = (node.otherValues ?? new Set()).add(value);
  }

  remove(pattern: string, value: T): void {
    this.#forget();
    const path: [parent: Node<T>, word: string][] = [];
    let node = this.#root;
    for (const word of this.#split(pattern)) {
      const child = this.#child(node, word);
      if (!child) return;
      path.push([node, word]);
      node = child;
    }
    if (node.value === value) node.value = undefined;
    else if (node.otherValues?.delete(value) && node.otherValues.size === 0) node.otherValues = undefined;
    for (const [parent, word] of path.reverse()) {
      if (node.value !== undefined || node.otherValues || !node.isLeaf) return;
      this.#link(parent, word, undefined);
      node = parent;
    }
  }

  /** The values of each pattern that matches, in no particular order. */
  match(text: string): readonly T[] {
    if (text !== this.#lastText) {
      this.#lastFound = this.#search(text);
      this.#lastText = text;
    }
    return this.#lastFound;
  }

  #forget(): void {
    this.#lastText = undefined;
    this.#lastFound = [];
  }

  #search(text: string): T[] {
    const found: T[] = [];
    this.#matchStart = ++this.#step;
    this.#liveCount = 0;
    this.#enter(this.#root, found);
    for (let start = 0; text !== '' && start <= text.length && this.#liveCount > 0; ) {
      let end = start;
      while (end < text.length && text.charCodeAt(end) !== this.#separatorCode) end++;
      this.#advance(text, start, end, found);
      start = end + 1;
    }
    for (let index = 0; index < this.#liveCount; index++) collect(this.#live[index] as Node<T>, found);
    return found;
  }

  #advance(text: string, start: number, end: number, found: T[]): void {
    const nodes = this.#live;
    const count = this.#liveCount;
    this.#live = this.#earlier;
    this.#earlier = nodes;
    this.#liveCount = 0;
    this.#step++;
    let word: string | undefined;
    for (let index = 0; index < count; index++) {
      const node = nodes[index] as Node<T>;
      if (node.repeats) this.#enter(node, found);
      if (node.one) this.#enter(node.one, found);
      if (node.child && node.word.length === end - start && text.startsWith(node.word, start)) {
        this.#enter(node.child, found);
      } else if (node.otherWords) {
        word ??= text.slice(start, end);
        this.#enter(node.otherWords.get(word), found);
      }
    }
  }

  #enter(first: Node<T> | undefined, found: T[]): void {
    // `#` also matches no word at all, so entering a node enters the `#` below it.
    for (let node = first; node && node.step !== this.#step; node = node.many) {
      // A final `#` matches whatever follows: it is collected once, and need not be followed.
      if (!node.repeats || !node.isLeaf) this.#live[this.#liveCount++] = node;
      else if (node.step < this.#matchStart) collect(node, found);
      node.step = this.#step;
    }
  }

  #split(pattern: string): string[] {
    return pattern === '' ? [] : pattern.split(this.#separator);
  }

  #child(node: Node<T>, word: string): Node<T> | undefined {
    if (word === '#') return node.many;
    if (word === this.#one) return node.one;
    return node.child && node.word === word ? node.child : node.otherWords?.get(word);
  }

  #link(node: Node<T>, word: string, child: Node<T> | undefined): Node<T> | undefined {
    if (word === '#') node.many = child;
    else if (word === this.#one) node.one = child;
    else if (child ? !node.child : node.child && node.word === word) [node.word, node.child] = [word, child];
    else if (child) node.otherWords = (node.otherWords ?? new Map()).set(word, child);
    else if (node.otherWords?.delete(word) && node.otherWords.size === 0) node.otherWords = undefined;
    return child;
  }
}

function collect<T>(node: Node<T>, found: T[]): void {
  if (node.value !== undefined) found.push(node.value);
  if (node.otherValues) for (const value of node.otherValues) found.push(value);
}
