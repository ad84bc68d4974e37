import type { Message } from '../../message/message.js';
import type { BindingSpec } from '../specs.js';

/** The bindings of one exchange, indexed as its type needs. */
export interface Matcher<B extends BindingSpec> {
  add(binding: B): void;
  remove(binding: B): void;
  /** The bindings that select this message. One may be listed more than once. */
  match(routingKey: string, message: Message): readonly B[];
}
