import type { BridgeAnswer, ReloadAnswer, UpstreamAnswer } from '../answers.js';
import { actionButton } from './actions.js';
import { api } from './api.js';
import { Chart } from './chart.js';
import { card, el, KeyedList, type Row, setText } from './dom.js';
import {
  formatAmount,
  formatBytes,
  formatCount,
  formatDuration,
  formatRate,
  formatReload,
  queueHref,
} from './format.js';
import { RoutingGraph } from './graph.js';
import type { Snapshot } from './snapshot.js';
import { createTiles, type Tile } from './tiles.js';
import { type Trouble, troublesOf } from './troubles.js';
import type { View } from './view.js';

const MAX_UNFOLDED = 6;
const MAX_LISTED = 100;

export class Overview implements View {
  readonly title = 'Overview';
  readonly #verdict = el('h2');
  readonly #troubles = troubleList();
  readonly #moreTroubles = troubleList();
  readonly #moreLabel = el('summary', { class: 'plain' });
  readonly #more = el('details', { hidden: '' }, this.#moreLabel, this.#moreTroubles.parent);
  readonly #tiles = createTiles();
  readonly #graph = new RoutingGraph();
  readonly #throughput = new Chart('Throughput', ['Received', 'Delivered'], formatRate);
  readonly #depth = new Chart('Depth', ['Waiting', 'Unacknowledged'], formatCount);
  readonly #reload = actionButton('Reload the configuration', async () =>
    formatReload(await api<ReloadAnswer>('reload', {})).join('\n'),
  );
  readonly element = el(
    'div',
    { class: 'view' },
    card(this.#verdict, [this.#reload], this.#troubles.parent, this.#more),
    this.#tiles.parent,
    this.#graph.element,
    el('div', { class: 'pair' }, this.#throughput.element, this.#depth.element),
  );

  /** Called with each snapshot, whichever view is open, so that the charts go on. */
  record({ status, perSecond, lastRates }: Snapshot): void {
    const isAfterGap = Number.isNaN(perSecond.in);
    this.#throughput.add(status.now, lastRates, isAfterGap, [perSecond.in, perSecond.out]);
    this.#depth.add(status.now, [status.totals.depth, status.totals.unacked], isAfterGap);
  }

  show(snapshot: Snapshot): void {
    const troubles = troublesOf(snapshot);
    const calm = Number.isNaN(snapshot.perSecond.in) ? 'Waiting for figures…' : 'Nothing needs attention';
    setText(this.#verdict, troubles.length > 0 ? 'What is wrong' : calm);
    this.#troubles.show(troubles.slice(0, MAX_UNFOLDED));
    this.#moreTroubles.show(troubles.slice(MAX_UNFOLDED, MAX_LISTED));
    this.#more.hidden = troubles.length <= MAX_UNFOLDED;
    const listed = troubles.length > MAX_LISTED ? `, of which the worst ${MAX_LISTED - MAX_UNFOLDED} are listed` : '';
    setText(this.#moreLabel, `${formatCount(Math.max(troubles.length - MAX_UNFOLDED, 0))} more${listed}`);
    this.#tiles.show(tilesOf(snapshot));
    this.#graph.show(snapshot, troubles);
    if (Number.isNaN(snapshot.perSecond.in)) this.#throughput.blank();
  }

  refresh(): Promise<void> {
    return this.#graph.refresh();
  }
}

function troubleList(): KeyedList<Trouble> {
  const create = (): Row<Trouble> => {
    const [words, link] = [el('span'), el('a', { class: 'remedy' })];
    const element = el('li', {}, words, link);
    return {
      element,
      update({ tone, text, link: [label, href] = ['', ''] }) {
        element.className = `trouble ${tone}`;
        setText(words, text);
        setText(link, label);
        link.hidden = href === '';
        link.setAttribute('href', href);
      },
    };
  };
  // The figures in a text change from one reading to the next.
  const keyOf = ({ node, text }: Trouble) => `${node} ${text.replace(/[\d.,]+/g, '')}`;
  return new KeyedList(el('ul', { class: 'troubles' }), keyOf, create);
}

function tilesOf({ status, perSecond }: Snapshot): Tile[] {
  const { totals, mqtt, amqp, upstream } = status;
  return [
    {
      label: 'Received',
      value: formatRate(perSecond.in),
      note: `${formatCount(mqtt.received + amqp.received)} in all`,
    },
    { label: 'Delivered', value: formatRate(perSecond.out), note: formatAmount(amqp.connections, 'AMQP connection') },
    {
      label: 'Waiting',
      value: formatCount(totals.depth),
      note: `${formatBytes(totals.bytes)} in ${formatAmount(totals.queues, 'queue')}`,
      href: '#queues',
    },
    { label: 'Devices', value: formatCount(mqtt.connections), note: 'online now', href: '#devices' },
    {
      label: 'Rejected',
      value: formatCount(totals.rejected),
      note: 'kept, with the reason',
      href: queueHref('causeway.rejected'),
      tone: totals.rejected > 0 ? 'bad' : undefined,
    },
    {
      label: 'Unrouted',
      value: formatCount(totals.unrouted),
      note: 'wanted by no one',
      href: queueHref('causeway.unrouted'),
      tone: totals.unrouted > 0 ? 'warn' : undefined,
    },
    ...(upstream ? [upstreamTile(upstream)] : []),
    ...status.bridges.map(bridgeTile),
  ];
}

function bridgeTile({ name, isConnected, problems, counts }: BridgeAnswer): Tile {
  return {
    label: `Bridge ${name}`,
    value: isConnected ? 'connected' : 'connecting',
    note: `${formatCount(counts.received)} in, ${formatCount(counts.sent)} out`,
    tone: isConnected && problems.length === 0 ? undefined : 'warn',
  };
}

function upstreamTile({ state, outboxes }: UpstreamAnswer): Tile {
  const depth = outboxes.reduce((sum, outbox) => sum + outbox.depth, 0);
  const ageMs = Math.max(0, ...outboxes.map((outbox) => outbox.ageMs));
  const note = `${formatCount(depth)} to send${ageMs >= 1000 ? `, for ${formatDuration(ageMs)}` : ''}`;
  return { label: 'Upstream', value: state, note, tone: state === 'connected' ? undefined : 'warn' };
}
