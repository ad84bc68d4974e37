// A problem shows its line of the file. What of a line may be shown is decided from the text alone, since the YAML
// may be broken, its indentation wrong, and the key of a password misspelt.

const SECRET_WORD = /\bpa?s+w|\bpass\b|\bpwd?\b|secret|token|authorization|api.?key|-----BEGIN|\$\w+\$/i;
const URL_LOGIN_OR_ANCHOR = /:\S*@|[:-]\s+&\w+\s+\S/;
const KEY = /^[\s-]*["']?([\w.-]+)["']?:(?=\s|$)/;

/** Sections in which `users` is just a name. */
const ROUTING_SECTION = /^(exchanges|queues|rules|downlink|tests)$/;
const OTHER_SECTION = /^(listeners|dataDir|presence|limits|auth|roles|passwordFile|certificates|jwt|anonymous)$/;
const PUBLIC_KEY = /^(role|gatewayId|group|heartbeat|username|ca|cert|subscribe|qos|clientId|version|keepalive)$/;

/** For each line, whether it may hold a password, a hash or a key. */
export function secretLines(lines: readonly string[]): boolean[] {
  let isRouting = false;
  /** The indentation of the `users` or `upstream` that is open, and of the line that spoke of a secret. */
  let blockDepth: number | undefined;
  let wordDepth: number | undefined;

  return lines.map((line) => {
    const key = KEY.exec(line)?.[1] ?? '';
    // The dash of a list item counts as indentation, since a list may start in the column of its key.
    const depth = line.search(/[^\s-]/);
    const hasWord = SECRET_WORD.test(line);
    if (depth >= 0 && line[depth] !== '#') {
      if (depth === 0) isRouting = ROUTING_SECTION.test(key);
      if (depth <= (blockDepth ?? 0) && (ROUTING_SECTION.test(key) || OTHER_SECTION.test(key))) blockDepth = undefined;
      if (!isRouting && /^(users?|upstream|bridges|http|x-.*)$/i.test(key)) blockDepth ??= depth;
      if (wordDepth === undefined || depth <= wordDepth) wordDepth = hasWord && !isRouting ? depth : undefined;
    }
    if (hasWord || URL_LOGIN_OR_ANCHOR.test(line) || wordDepth !== undefined) return true;
    return blockDepth !== undefined && !(PUBLIC_KEY.test(key) && !line.includes(','));
  });
}

/** The line up to its first key. */
export function hideValues(line: string): string {
  const start = (KEY.exec(line) ?? /^[\s-]*/.exec(line))?.[0] ?? '';
  return start.length === line.trimEnd().length ? start : `${start}${start.endsWith(':') ? ' ' : ''}(hidden)`;
}
