// A topic filter stands for a set of topics, and a topic is the filter that matches only itself.

const SLASH = 0x2f;
const PLUS = 0x2b;
const HASH = 0x23;

/** [MQTT-4.7.3-1] [MQTT-4.7.3-2] [MQTT-3.3.2-2] */
export function isTopic(topic: string): boolean {
  return topic !== '' && !/[+#\0]/.test(topic);
}

/** [MQTT-4.7.1-1] [MQTT-4.7.1-2] A wildcard fills its level, and `#` comes last. */
export function isFilter(filter: string): boolean {
  return filter !== '' && !/\0|[^/][+#]|\+[^/]|#./s.test(filter);
}

/** [MQTT-4.7.2-1] A filter that starts with a wildcard does not match a topic that starts with `$`. */
export function isHiddenFrom(filter: string, topic: string): boolean {
  return topic[0] === '$' && (filter[0] === '+' || filter[0] === '#');
}

/** For one filter: `WordTrie` matches many at once. Given a filter as `topic`, it must match all of that. */
export function matchesFilter(filter: string, topic: string): boolean {
  return !isHiddenFrom(filter, topic) && covers(filter, topic);
}

/** Whether `outer` matches every topic that `inner` does, `$` topics too. It allocates nothing. */
export function covers(outer: string, inner: string): boolean {
  let at = 0;
  for (let index = 0; index < outer.length; index++) {
    const wanted = outer.charCodeAt(index);
    if (wanted === HASH) return true;
    if (wanted === PLUS) {
      for (; at < inner.length; at++) {
        const found = inner.charCodeAt(at);
        if (found === SLASH) break;
        if (found === HASH) return false;
      }
    } else if (at === inner.length) {
      // [MQTT-4.7.1-2] `a/#` also matches `a`.
      return wanted === SLASH && outer[index + 1] === '#';
    } else if (wanted !== inner.charCodeAt(at++)) return false;
  }
  return at === inner.length;
}

/** The filter of the topics that both match, if there are any. */
export function intersect(first: string, second: string): string | undefined {
  const [left, right] = [first.split('/'), second.split('/')];
  const levels: string[] = [];
  for (let index = 0; index < Math.max(left.length, right.length); index++) {
    const [one, other] = [left[index], right[index]];
    if (one === '#') return [...levels, ...right.slice(index)].join('/');
    if (other === '#') return [...levels, ...left.slice(index)].join('/');
    if (one === undefined || other === undefined) return undefined;
    if (one !== other && one !== '+' && other !== '+') return undefined;
    levels.push(one === '+' ? other : one);
  }
  return levels.join('/');
}

/** Only the gateway publishes there. */
export function isSystemTopic(topic: string): boolean {
  return topic[0] === '$' && (topic === '$SYS' || topic.startsWith('$SYS/'));
}
