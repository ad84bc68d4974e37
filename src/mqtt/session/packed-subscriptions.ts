// A map for each of hundreds of thousands of sessions whose clients are away would be a fifth of their memory.

import type { Subscription } from './subscriptions.js';

const MAX_IN_ARRAY = 16;

/** One session's subscriptions: one by itself, a few in an array, or any number by the filter as the client wrote it. */
export type PackedSubscriptions<S> = Subscription<S> | Subscription<S>[] | Map<string, Subscription<S>>;

export function pack<S>(all: Map<string, Subscription<S>>): PackedSubscriptions<S> {
  if (all.size > MAX_IN_ARRAY) return all;
  // `slice` leaves no room to grow.
  const list = [...all.values()].slice();
  return list.length === 1 ? (list[0] as Subscription<S>) : list;
}

export function unpack<S>(all: PackedSubscriptions<S>): Map<string, Subscription<S>> {
  if (all instanceof Map) return all;
  const byFilter = new Map<string, Subscription<S>>();
  for (const one of Array.isArray(all) ? all : [all]) byFilter.set(one.topic, one);
  return byFilter;
}
