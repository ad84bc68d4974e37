import type { Message } from '../../message/message.js';
import type { BindingSpec } from '../specs.js';

/** The bindings of one exchange, indexed as its type needs. */
export interface Matcher<B extends BindingSpec> {
  add(binding: B): void;
  remove(binding: B): void;
  /** Appends the bindings that select this message. A binding may be appended more than once. */
  match(routingKey: string, message: Message, found: B[]): void;
}
