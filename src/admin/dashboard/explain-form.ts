import type { ExplainAnswer, ExplainedMessage, ExplainedRule, ExplainedStep, StoredExplainAnswer } from '../answers.js';
import { actionButton } from './actions.js';
import { api, apiBytes } from './api.js';
import { textOf } from './body.js';
import { card, el, fields, select } from './dom.js';
import { describeOutcome, formatAmount, formatBody, formatExchange, named, queueHref } from './format.js';
import { sendForm } from './send-form.js';
import type { View } from './view.js';

/** With more rules than this, those that were skipped are folded away. */
const MAX_UNFOLDED = 12;
const MAX_STEPS_SHOWN = 50;
const TONES = { matched: 'good', filtered: '', rejected: 'bad', skipped: '' };

/** Asks where a publish would go, or sends it. The question is kept in the address, so that it can be passed on. */
export class ExplainForm implements View {
  readonly title = 'Explain';
  readonly element: HTMLElement;
  readonly #inputs = {
    topic: el('input', { required: '', placeholder: 'site/oslo/fridge-1/alarm' }),
    payload: el('textarea', { rows: '6', placeholder: '{"severity": 9}' }),
    encoding: select('Written as', { utf8: 'text', base64: 'base64' }),
    clientId: el('input'),
    username: el('input'),
    qos: el('select', {}, ...['0', '1', '2'].map((qos) => el('option', {}, qos))),
    retain: el('select', {}, ...['no', 'yes'].map((answer) => el('option', {}, answer))),
  };
  readonly #result = el('div', { 'aria-live': 'polite' }, el('p', { class: 'muted' }, 'Nothing is published.'));

  constructor(query: URLSearchParams) {
    const { topic, payload, encoding, clientId, username, qos, retain } = this.#inputs;
    qos.value = '1';
    for (const [name, input] of Object.entries(this.#inputs)) input.value = query.get(name) ?? input.value;
    const form = el(
      'form',
      { spellcheck: 'false', autocapitalize: 'off' },
      el('label', { class: 'wide' }, 'Topic', topic),
      el('label', { class: 'wide' }, 'Payload', payload),
      el('label', {}, 'Client id', clientId),
      el('label', {}, 'User', username),
      el('label', {}, 'QoS', qos),
      el('label', {}, 'Retain', retain),
      el('label', {}, 'Written as', encoding),
      el(
        'p',
        { class: 'tools wide' },
        el('button', { type: 'submit' }, 'Explain'),
        actionButton('Publish', () => this.#publish()),
      ),
    );
    form.addEventListener('submit', (event) => {
      event.preventDefault();
      const values = Object.entries(this.#inputs).map(([name, { value }]) => [name, value]);
      history.replaceState(history.state, '', `#explain?${new URLSearchParams(values)}`);
      this.#show(api('explain', this.#request()));
    });
    const forms = el('div', { class: 'view' }, card('A publish', [], form), sendForm());
    this.element = el('div', { class: 'pair explain' }, forms, card('Where it goes', [], this.#result));
    const [queue, position] = [query.get('queue'), query.get('position')];
    if (queue !== null && position !== null) this.#show(this.#askAbout(queue, position));
    else if (topic.value !== '') this.#show(api('explain', this.#request()));
  }

  #request(): object {
    const { topic, payload, encoding, clientId, username, qos, retain } = this.#inputs;
    return {
      topic: topic.value,
      payload: payload.value,
      encoding: encoding.value,
      clientId: clientId.value || undefined,
      username: username.value || undefined,
      qos: Number(qos.value),
      retain: retain.value === 'yes',
    };
  }

  /** The gateway explains a message that was set aside from its own record, and the form gets what it can hold of it. */
  async #askAbout(queue: string, position: string): Promise<ExplainAnswer> {
    const answer = await api<StoredExplainAnswer>(named('queues', queue, 'explain', { position }));
    const bytes = await apiBytes(named('queues', queue, 'body', { position }));
    const text = textOf(bytes);
    const values: Record<string, unknown> = {
      ...answer.publish,
      retain: answer.publish.retain ? 'yes' : 'no',
      payload: text ?? btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join('')),
      encoding: text === undefined ? 'base64' : 'utf8',
    };
    for (const [name, input] of Object.entries(this.#inputs)) input.value = String(values[name] ?? '');
    return answer;
  }

  async #publish(): Promise<string> {
    const answer = await api<ExplainAnswer>('publish', this.#request());
    this.#result.replaceChildren(...describe(answer));
    return `Published to ${answer.topic}.`;
  }

  #show(answer: Promise<ExplainAnswer>): void {
    answer
      .then(describe, (error: Error) => [el('p', { class: 'reason' }, error.message)])
      .then((content) => this.#result.replaceChildren(...content));
  }
}

function describe(answer: ExplainAnswer): HTMLElement[] {
  const { rules, queues, refusal, assumptions } = answer;
  const [first = '', ...others] = describeOutcome(answer);
  const links = queues.map((name) => el('a', { href: queueHref(name) }, name));
  const headline = refusal === undefined ? `It reaches ${formatAmount(queues.length, 'queue')}` : first;
  const reached = el(
    'div',
    { class: 'outcome' },
    el('p', { class: 'reached' }, el('b', {}, headline), ...links),
    ...others.map((text) => el('p', {}, text)),
    ...assumptions.map((text) => el('p', { class: 'muted' }, `Assumed: ${text}`)),
  );
  if (rules.length <= MAX_UNFOLDED) return [reached, ...rules.map(describeRule)];
  const skipped = rules.filter(({ result }) => result === 'skipped');
  const summary = el('summary', {}, `${formatAmount(skipped.length, 'rule')} skipped`);
  const applied = rules.filter(({ result }) => result !== 'skipped');
  return [reached, ...applied.map(describeRule), el('details', {}, summary, ...skipped.map(describeRule))];
}

function describeRule({ name, result, reason, steps, messages = [], moreMessages, alarm }: ExplainedRule): HTMLElement {
  const heading = el('header', {}, el('b', {}, name), el('span', { class: `badge ${TONES[result]}` }, result));
  const rule = el('div', { class: 'step' }, heading, el('p', { class: 'muted' }, reason));
  if (steps) rule.append(fields(steps.map(({ step, result: value }) => [step, value])));
  for (const [index, message] of (alarm ? [alarm] : messages).entries()) {
    if (messages.length > 1)
      rule.append(el('p', { class: 'muted' }, `Message ${index + 1} of ${messages.length + (moreMessages ?? 0)}`));
    rule.append(describeMessage(message));
  }
  return rule;
}

function describeMessage({
  exchange,
  routingKey,
  priority,
  headers,
  body,
  bindings,
  queues,
}: ExplainedMessage): HTMLElement {
  return fields([
    ['exchange', formatExchange(exchange)],
    ['routing key', routingKey],
    ...(priority === undefined ? [] : [['priority', priority] as const]),
    [
      'headers',
      Object.entries(headers)
        .map(([header, value]) => `${header}: ${JSON.stringify(value)}`)
        .join('\n'),
    ],
    ...(body ? [['body', formatBody(body)] as const] : []),
    ...bindings.slice(0, MAX_STEPS_SHOWN).map((binding) => ['binding', describeStep(binding)] as const),
    ['queues', queues.join(', ') || 'none: no binding matches'],
  ]);
}

function describeStep({ source, kind, destination, key, arguments: headers }: ExplainedStep): string {
  const condition = Object.keys(headers).length > 0 ? JSON.stringify(headers) : key;
  return `${source}${condition && ` [${condition}]`} → ${kind} ${destination}`;
}
