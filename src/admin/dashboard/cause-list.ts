import type { GroupAnswer, GroupsAnswer, MessageAnswer } from '../answers.js';
import { actionButton, notify } from './actions.js';
import { api } from './api.js';
import { card, el, setText } from './dom.js';
import { formatAmount, formatCount, pageHref } from './format.js';
import {
  countChosen,
  formatDiscarding,
  formatProgress,
  formatReplay,
  type ReplayChoice,
  runReplay,
} from './replay-client.js';
import type { Snapshot } from './snapshot.js';
import { Table } from './table.js';

/** Grouping reads the whole queue, so it is done at most this share of the time. */
const MAX_BUSY_SHARE = 0.05;
const GATEWAY = { ask: api, sleep: (ms: number) => new Promise<void>((resolve) => setTimeout(resolve, ms)) };

type Choice = Pick<ReplayChoice, 'group' | 'position'>;

/** What is set aside in one of the two queues, grouped by cause, with ways to replay or discard it. */
export class CauseList {
  readonly element: HTMLElement;
  readonly #queue: string;
  readonly #onChanged: () => Promise<void>;
  readonly #includeExpired = el('input', { type: 'checkbox' });
  readonly #progress = el('p', { class: 'notice', role: 'status' });
  readonly #rest = el('p', { class: 'muted' });
  readonly #table = new Table<GroupAnswer>(
    [
      { title: 'Cause', look: 'name', text: ({ cause }) => cause },
      {
        title: 'Going to',
        look: 'name',
        text: ({ rule, destination }) => (destination === 'rule' ? `rule ${rule}` : destination),
      },
      { title: 'Messages', look: 'number', text: ({ count }) => formatCount(count) },
      { title: 'Expired', look: 'number', text: ({ expired }) => formatCount(expired) },
      { title: 'Since', look: 'number', text: ({ oldestAt }) => new Date(oldestAt).toLocaleString() },
    ],
    ({ id }) => id,
    { tools: (current) => this.#buttons(() => ({ group: current().id })) },
  );
  /** The counts of the queue when it was last grouped. */
  #version = '';
  #nextLoadAt = 0;

  /** `queue` is `rejected` or `unrouted`. */
  constructor(queue: string, onChanged: () => Promise<void>) {
    this.#queue = queue;
    this.#onChanged = onChanged;
    const option = el('label', { class: 'action tools' }, this.#includeExpired, 'Include expired');
    const all = actionButton('Replay all', () => this.#run({}));
    this.element = card('Causes', [option, all], this.#progress, this.#table.element, this.#rest);
  }

  toolsFor({ position, headers }: MessageAnswer): HTMLElement[] {
    const href = pageHref('explain', { queue: `causeway.${this.#queue}`, position });
    const link = 'causeway-qos' in headers ? [el('a', { href }, 'Explain this message')] : [];
    return [...link, ...this.#buttons(() => ({ position }))];
  }

  /** A replay shows here whoever started it, and after the page is loaded again. */
  show({ status: { replay }, queues }: Snapshot): void {
    const run = replay?.queue === this.#queue ? replay : undefined;
    const outcome =
      run && (run.isRunning ? formatProgress(run) : `Last time: ${run.error ?? formatReplay(run).join('\n')}`);
    setText(this.#progress, outcome ?? '');
    const queue = queues.find(({ name }) => name === `causeway.${this.#queue}`);
    const version = `${queue?.depth} ${queue?.counts.published}`;
    if (version === this.#version || run?.isRunning || performance.now() < this.#nextLoadAt) return;
    this.#version = version;
    this.#load().catch(() => {
      this.#version = '';
    });
  }

  async #load(): Promise<GroupsAnswer> {
    const began = performance.now();
    this.#nextLoadAt = Infinity;
    try {
      const answer = await api<GroupsAnswer>(`replay/${this.#queue}`);
      const { groups, others } = answer;
      this.#table.show(groups);
      const rest = others > 0 ? `And ${formatAmount(others, 'message')} with other causes.` : '';
      setText(this.#rest, groups.length === 0 ? 'Nothing is set aside.' : rest);
      return answer;
    } finally {
      this.#nextLoadAt = began + (performance.now() - began) / MAX_BUSY_SHARE;
    }
  }

  #buttons(chosen: () => Choice): HTMLElement[] {
    return [
      actionButton('Replay', () => this.#run(chosen())),
      actionButton('Discard', () => this.#run(chosen(), true)),
    ];
  }

  async #run(chosen: Choice, discard = false): Promise<undefined> {
    const choice = { queue: this.#queue, ...chosen, discard, includeExpired: this.#includeExpired.checked };
    const count = chosen.position === undefined ? countChosen(await this.#load(), choice) : 1;
    const expired = choice.includeExpired ? ', expired or not' : '';
    const replaying = `This puts ${formatAmount(count, 'message')} through again${expired}.`;
    if (!confirm(`${discard ? formatDiscarding(count, this.#queue) : replaying} Go ahead?`)) return;
    // No more is discarded than was agreed to.
    const request = discard ? { ...choice, limit: Math.max(count, 1) } : choice;
    const answer = await runReplay(GATEWAY, request, (run) => notify(formatProgress(run)));
    notify(formatReplay(answer).join('\n'), answer.failed > 0 ? 'bad' : 'good');
    await Promise.allSettled([this.#load(), this.#onChanged()]);
  }
}
