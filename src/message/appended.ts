/**
 * For lists that are made for each message and seldom hold more than one item. The first `push` to an empty array
 * makes room for seventeen.
 */
export function appended<T>(list: T[] | undefined, item: T): T[] {
  if (!list) return [item];
  list.push(item);
  return list;
}
