/** Choices that depend on nothing but the name (the mulberry32 generator, seeded with the name's FNV-1a hash). */
export function randomFor(name: string) {
  let state = [...name].reduce((hash, letter) => Math.imul(hash ^ letter.charCodeAt(0), 0x01000193), 0x811c9dc5);
  const fraction = () => {
    state = (state + 0x6d2b79f5) | 0;
    let mixed = Math.imul(state ^ (state >>> 15), state | 1);
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61);
    return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32;
  };
  const below = (bound: number) => Math.floor(fraction() * bound);
  return {
    fraction,
    below,
    /** Both ends included. */
    between: (low: number, high: number) => low + below(high - low + 1),
    chance: (odds: number) => fraction() < odds,
    pick: <T>(items: readonly T[]) => items[below(items.length)],
  };
}
