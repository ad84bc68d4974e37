import type { ExplainAnswer, ExplainedRule, ExplainedStep } from '../answers.js';
import { api } from './api.js';
import { card, el, fields } from './dom.js';
import { formatAmount, formatExchange, queueHref } from './format.js';
import type { View } from './view.js';

/** With more rules than this, those that were skipped are folded away. */
const MAX_UNFOLDED = 12;
const MAX_STEPS_SHOWN = 50;
const TONES = { matched: 'good', rejected: 'bad', skipped: '' };

/** Asks where a publish would go. The question is kept in the address, so that it can be passed on. */
export class ExplainForm implements View {
  readonly title = 'Explain';
  readonly element: HTMLElement;
  readonly #inputs = {
    topic: el('input', { required: '', placeholder: 'site/oslo/fridge-1/alarm' }),
    payload: el('textarea', { rows: '6', placeholder: '{"severity": 9}' }),
    clientId: el('input'),
    username: el('input'),
    qos: el('select', {}, ...['0', '1', '2'].map((qos) => el('option', {}, qos))),
    retain: el('select', {}, ...['no', 'yes'].map((answer) => el('option', {}, answer))),
  };
  readonly #result = el('div', { 'aria-live': 'polite' }, el('p', { class: 'muted' }, 'Nothing is published.'));

  constructor(query: URLSearchParams) {
    const { topic, payload, clientId, username, qos, retain } = this.#inputs;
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
      el('button', { type: 'submit' }, 'Explain'),
    );
    form.addEventListener('submit', (event) => {
      event.preventDefault();
      const values = Object.entries(this.#inputs).map(([name, { value }]) => [name, value]);
      history.replaceState(history.state, '', `#explain?${new URLSearchParams(values)}`);
      this.#ask();
    });
    const cards = [card('A publish', [], form), card('Where it would go', [], this.#result)];
    this.element = el('div', { class: 'pair explain' }, ...cards);
    if (topic.value !== '') this.#ask();
  }

  async #ask(): Promise<void> {
    const { topic, payload, clientId, username, qos, retain } = this.#inputs;
    try {
      const answer = await api<ExplainAnswer>('explain', {
        topic: topic.value,
        payload: payload.value,
        clientId: clientId.value || undefined,
        username: username.value || undefined,
        qos: Number(qos.value),
        retain: retain.value === 'yes',
      });
      this.#result.replaceChildren(...describe(answer));
    } catch (error) {
      this.#result.replaceChildren(el('p', { class: 'reason' }, (error as Error).message));
    }
  }
}

function describe({ rules, queues }: ExplainAnswer): HTMLElement[] {
  const links = queues.map((name) => el('a', { href: queueHref(name) }, name));
  const reached = el(
    'p',
    { class: 'reached' },
    el('b', {}, `It reaches ${formatAmount(queues.length, 'queue')}`),
    ...links,
  );
  if (rules.length <= MAX_UNFOLDED) return [reached, ...rules.map(describeRule)];
  const skipped = rules.filter(({ result }) => result === 'skipped');
  const summary = el('summary', {}, `${formatAmount(skipped.length, 'rule')} skipped`);
  const applied = rules.filter(({ result }) => result !== 'skipped');
  return [reached, ...applied.map(describeRule), el('details', {}, summary, ...skipped.map(describeRule))];
}

function describeRule({ name, result, reason, message }: ExplainedRule): HTMLElement {
  const heading = el('header', {}, el('b', {}, name), el('span', { class: `badge ${TONES[result]}` }, result));
  const step = el('div', { class: 'step' }, heading, el('p', { class: 'muted' }, reason));
  if (!message) return step;
  const { exchange, routingKey, priority, headers, bindings, queues } = message;
  step.append(
    fields([
      ['exchange', formatExchange(exchange)],
      ['routing key', routingKey],
      ...(priority === undefined ? [] : [['priority', priority] as const]),
      [
        'headers',
        Object.entries(headers)
          .map(([header, value]) => `${header}: ${JSON.stringify(value)}`)
          .join('\n'),
      ],
      ...bindings.slice(0, MAX_STEPS_SHOWN).map((binding) => ['binding', describeStep(binding)] as const),
      ['queues', queues.join(', ') || 'none: no binding matches'],
    ]),
  );
  return step;
}

function describeStep({ source, kind, destination, key, arguments: headers }: ExplainedStep): string {
  const condition = Object.keys(headers).length > 0 ? JSON.stringify(headers) : key;
  return `${source}${condition && ` [${condition}]`} → ${kind} ${destination}`;
}
