import type { SendAnswer } from '../answers.js';
import { actionButton, notify } from './actions.js';
import { api } from './api.js';
import { card, el } from './dom.js';
import { formatSent } from './format.js';

/** Sends a message to an exchange, as a backend would. */
export function sendForm(): HTMLElement {
  const exchange = el('input', { placeholder: 'the default exchange' });
  const routingKey = el('input');
  const body = el('textarea', { rows: '3' });
  const send = actionButton('Send', async () => {
    const request = { exchange: exchange.value.trim(), routingKey: routingKey.value.trim(), payload: body.value };
    const answer = await api<SendAnswer>('publish', request);
    notify(formatSent(answer), answer.queues.length === 0 || answer.refused.length > 0 ? 'bad' : 'good');
    return undefined;
  });
  const form = el(
    'form',
    { spellcheck: 'false', autocapitalize: 'off' },
    el('label', {}, 'Exchange', exchange),
    el('label', {}, 'Routing key', routingKey),
    el('label', { class: 'wide' }, 'Body', body),
    send,
  );
  const element = card('A message to an exchange', [], form);
  element.classList.add('action');
  return element;
}
