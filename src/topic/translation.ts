// MQTT topics and filters to AMQP routing and binding keys, and back. Two laws hold:
// topic -> key -> topic is the identity, and a filter matches a topic exactly when its binding key matches the key.

const ESCAPES: Readonly<Record<string, string>> = { '.': '%2E', '*': '%2A', '%': '%25' };
const UNESCAPES: Readonly<Record<string, string>> = { '%2E': '.', '%2A': '*', '%25': '%' };
const SPECIAL = /[.*%]/;
const SLASH = 0x2f;
const DOT = 0x2e;
const MAX_KEY_LENGTH = 255;

/** Escapes text so that it stays one word of a key. */
export function escapeWord(text: string): string {
  return SPECIAL.test(text) ? text.replace(/[.*%]/g, (special) => ESCAPES[special] as string) : text;
}

/** Messages come in runs with one topic. */
let lastTopic = '';
let lastKey = '';

export function topicToKey(topic: string): string {
  if (topic !== lastTopic) {
    lastKey = translate(topic);
    lastTopic = topic;
  }
  return lastKey;
}

function translate(topic: string): string {
  const escaped = escapeWord(topic);
  if (escaped.length > MAX_KEY_LENGTH) return escaped.replaceAll('/', '.');
  // For a key that can be published, this takes half the time, and gives a flat string that is quicker to read.
  const codes = new Array<number>(escaped.length);
  for (let index = 0; index < escaped.length; index++) {
    const code = escaped.charCodeAt(index);
    codes[index] = code === SLASH ? DOT : code;
  }
  return String.fromCharCode(...codes);
}

export function filterToBindingKey(filter: string): string {
  return topicToKey(filter).replaceAll('+', '*');
}

/** `undefined` for a key that no topic translates to: an empty one, or one that holds `/`, `+`, `#` or NUL. */
export function keyToTopic(key: string): string | undefined {
  if (key === '' || /[/+#\0]/.test(key)) return undefined;
  return key.replaceAll('.', '/').replace(/%(?:2E|2A|25)/g, (escaped) => UNESCAPES[escaped] as string);
}
