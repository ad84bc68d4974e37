const MAX_LISTED = 24;

/** The known name that `name` is most likely a slip for. */
export function closest(name: string, known: Iterable<string>): string | undefined {
  const typed = fold(name);
  let best: string | undefined;
  let bestDistance = Math.min(Math.round(typed.length / 3), 3) + 1;
  for (const candidate of known) {
    const folded = fold(candidate);
    const isPart = typed.length >= 3 && (folded.startsWith(typed) || folded.endsWith(typed));
    const distance = Math.min(editDistance(typed, folded), isPart ? 1.5 : Infinity);
    if (distance < bestDistance && distance < typed.length) [best, bestDistance] = [candidate, distance];
  }
  return best;
}

/** Ends a message about an unknown name with the likely fix, or else with the choices. */
export function suggest(name: string, known: Iterable<string>): string {
  const names = [...known].filter((candidate) => candidate !== '');
  const likely = closest(name, names);
  if (likely !== undefined) return `; did you mean ${likely}?`;
  return names.length === 0 || names.length > MAX_LISTED ? '' : `; expected one of ${names.join(', ')}`;
}

/** Case, separators and RabbitMQ's `x-` do not count: `x-max-priority` is `maxPriority`. */
function fold(name: string): string {
  return name
    .normalize('NFKC')
    .toLowerCase()
    .replace(/^x-|[-_\s]/g, '');
}

/** Insertions, deletions, replacements and swaps of neighbours. */
function editDistance(a: string, b: string): number {
  if (Math.abs(a.length - b.length) > 3) return Infinity;
  const rows = [Array.from({ length: b.length + 1 }, (_, j) => j)];
  const at = (i: number, j: number): number => rows[i]?.[j] ?? Infinity;
  for (let i = 1; i <= a.length; i++) {
    const row = [i];
    rows.push(row);
    for (let j = 1; j <= b.length; j++) {
      const swap = a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1] ? at(i - 2, j - 2) + 1 : Infinity;
      row.push(Math.min(at(i - 1, j) + 1, at(i, j - 1) + 1, at(i - 1, j - 1) + Number(a[i - 1] !== b[j - 1]), swap));
    }
  }
  return at(a.length, b.length);
}
