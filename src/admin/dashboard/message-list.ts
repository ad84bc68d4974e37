import type { Fields, MessageAnswer, Page } from '../answers.js';
import { reportFailure } from './actions.js';
import { api } from './api.js';
import { bodyView, bytesOf, describeBody, hexOf } from './body.js';
import { button, card, el, fields, KeyedList, setText } from './dom.js';
import { formatBytes, formatExchange, formatTimestamp, named, pageHref } from './format.js';
import { Pager, type Turn } from './pager.js';

/** A look into a queue. It changes only when asked to, so that a message stays put while it is read. */
export class MessageList {
  readonly element: HTMLElement;
  readonly #queue: string;
  readonly #rows: KeyedList<MessageAnswer>;
  readonly #pager: Pager;
  readonly #age = el('span', { class: 'muted' });
  #shown: readonly MessageAnswer[] = [];
  #loads = 0;

  /** `toolsFor` gives what can be done with one message. */
  constructor(queue: string, toolsFor: (message: MessageAnswer) => HTMLElement[] = explainTopic) {
    const list = el('div', { class: 'messages' });
    this.#queue = queue;
    this.#rows = new KeyedList<MessageAnswer>(
      list,
      ({ position, arrivedAt }) => `${position} ${Math.round(arrivedAt / 1000)}`,
      (message) => ({ element: describeMessage(queue, message, toolsFor(message)), update() {} }),
    );
    this.#pager = new Pager(20, list, (turn) => this.load(turn));
    const refresh = button('Refresh', () => reportFailure(this.load()));
    this.element = card('Messages', [this.#age, refresh], list, this.#pager.element);
  }

  /** Whether it must be loaded again: the list is empty and a queue of this depth is not, or the other way round. */
  isBehind(depth: number): boolean {
    return this.#loads === 0 || (depth === 0) !== (this.#shown.length === 0);
  }

  /** Pages go by the positions of the messages that show, so none is skipped when the queue has moved on. */
  async load(turn?: Turn): Promise<void> {
    const [first, last] = [this.#shown[0]?.position, this.#shown.at(-1)?.position];
    const anchors = { First: {}, Previous: { before: first }, Next: { after: last }, Last: { last: 'true' } };
    const anchor = turn ? anchors[turn] : this.#pager.offset > 0 && { from: first };
    const load = ++this.#loads;
    let page = await this.#ask((first === undefined && turn !== 'Last') || !anchor ? {} : anchor);
    const isShort = turn === 'Previous' && page.offset === 0 && page.items.length < this.#pager.size;
    if (isShort || (page.items.length === 0 && page.total > 0)) page = await this.#ask(isShort ? {} : anchors.Last);
    if (load !== this.#loads) return;
    this.#shown = page.items;
    this.#rows.show(page.items);
    this.#pager.show(page.offset, page.items.length, page.total, 'No messages are waiting.');
    setText(this.#age, `As of ${new Date().toLocaleTimeString()}. Looking does not consume.`);
  }

  #ask(anchor: object): Promise<Page<MessageAnswer>> {
    return api(
      named('queues', this.#queue, 'messages', { limit: `${this.#pager.size}`, bodyBytes: '4096', ...anchor }),
    );
  }
}

function describeMessage(queue: string, message: MessageAnswer, tools: HTMLElement[]): HTMLElement {
  const { position, exchange, routingKey, properties, headers, binary, body } = message;
  const facts = [
    ...(properties.priority === undefined ? [] : [`priority ${properties.priority}`]),
    formatBytes(body.size),
    formatTimestamp(Number(properties.timestamp)) ?? new Date(message.arrivedAt).toLocaleString(),
  ];
  const [reason, rule, topic] = ['causeway-reason', 'causeway-rule', 'mqtt-topic'].map((name) => textIn(headers, name));
  const summary = el(
    'summary',
    {},
    el('b', { class: 'name' }, topic ?? (routingKey || '(no routing key)')),
    el('code', { class: 'excerpt' }, describeBody(body).slice(0, 200)),
    el('span', { class: 'muted' }, facts.join(' · ')),
  );
  if (reason !== undefined) summary.append(el('span', { class: 'reason' }, rule ? `Rule ${rule}: ${reason}` : reason));
  const address = Object.entries({ position, exchange: formatExchange(exchange), routingKey });
  return el(
    'details',
    {},
    summary,
    el(
      'div',
      { class: 'pair' },
      fields([...address, ...marked(properties, binary.properties)]),
      fields(marked(headers, binary.headers)),
    ),
    bodyView(body, named('queues', queue, 'body', { position }), `message-${position}.bin`, tools),
  );
}

/** The API gives bytes as base64, which would pass for text. */
function marked(values: Fields, binary: readonly string[]): [string, unknown][] {
  return Object.entries(values).map(([name, data]) => {
    if (!binary.includes(name)) return [name, data];
    const isPlain = typeof data === 'string';
    return [
      name,
      isPlain ? `hex: ${hexOf(bytesOf({ encoding: 'base64', data }))}` : `${JSON.stringify(data)} (bytes as base64)`,
    ];
  });
}

/** A rule may have changed the body, so only what is set aside can be explained as it arrived. */
function explainTopic({ headers, properties, body }: MessageAnswer): HTMLElement[] {
  const topic = textIn(headers, 'mqtt-topic');
  if (topic === undefined) return [];
  const isWhole = body.encoding === 'utf8' && !body.truncated;
  const href = pageHref('explain', {
    topic,
    payload: isWhole ? body.data : '',
    clientId: textIn(headers, 'mqtt-client-id') ?? '',
    username: textIn(headers, 'mqtt-username') ?? '',
    qos: properties.deliveryMode === 1 ? '0' : '1',
    retain: headers['mqtt-retain'] === true ? 'yes' : 'no',
  });
  return [el('a', { href }, isWhole ? 'Explain this topic and body' : 'Explain this topic')];
}

function textIn(headers: Fields, name: string): string | undefined {
  return typeof headers[name] === 'string' ? headers[name] : undefined;
}
