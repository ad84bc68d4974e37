import { card, el, setText, svg } from './dom.js';
import { formatDuration } from './format.js';

const MIN_WINDOW_MS = 10_000;
const MAX_WINDOW_MS = 5 * 60_000;
const COMPACT = new Intl.NumberFormat('en', { notation: 'compact' });

interface Point {
  readonly at: number;
  /** `NaN` where it is not known. */
  readonly values: readonly number[];
  /** Nothing is known of the time before it, so no line leads to it. */
  readonly isAfterGap: boolean;
}

/** Lines over the last few minutes. The legend reads the newest point, or the one under the pointer. */
export class Chart {
  readonly element: HTMLElement;
  readonly #format: (value: number) => string;
  readonly #series;
  readonly #ticks = [1, 0.5, 0].map((share) => ({ share, label: el('span') }));
  readonly #since = el('span');
  readonly #cursor = svg('path', { class: 'cursor' });
  #points: Point[] = [];
  #readings: readonly number[] = [];
  /** From 0 at the left to 1 at the right. */
  #pointer: number | undefined;

  constructor(title: string, names: readonly string[], format: (value: number) => string) {
    this.#format = format;
    this.#series = names.map((name, index) => ({
      name,
      tone: `series-${index}`,
      reading: el('b'),
      area: svg('path', { class: 'area' }),
      line: svg('path', { class: 'line' }),
    }));
    const plot = svg(
      'svg',
      { viewBox: '0 0 100 100', preserveAspectRatio: 'none', role: 'img', 'aria-label': `${title} over time` },
      svg('path', { class: 'grid', d: 'M0 0H100M0 50H100M0 100H100' }),
      ...this.#series.map(({ tone, area, line }) => svg('g', { class: tone }, area, line)),
      this.#cursor,
    );
    plot.addEventListener('pointermove', ({ offsetX }) => this.#pointAt(offsetX / plot.clientWidth));
    plot.addEventListener('pointerleave', () => this.#pointAt(undefined));
    const legend = this.#series.map(({ name, tone, reading }) =>
      el('span', { class: `legend ${tone}` }, name, reading),
    );
    const values = el('div', { class: 'values' }, ...this.#ticks.map(({ label }) => label));
    const times = el('div', { class: 'times' }, this.#since, el('span', {}, 'now'));
    this.element = card(title, legend, el('div', { class: 'chart' }, values, plot, times));
  }

  /** `readings` are what the legend says of the present, where that is an average. */
  add(at: number, values: readonly number[], isAfterGap: boolean, readings = values): void {
    this.#readings = readings;
    if (this.#points.at(-1)?.at !== at) {
      this.#points = this.#points.filter((point) => point.at < at && point.at >= at - MAX_WINDOW_MS);
      this.#points.push({ at, values, isAfterGap });
    }
    this.#draw();
  }

  /** The legend no longer says anything of the present. */
  blank(): void {
    this.#readings = this.#readings.map(() => Number.NaN);
    this.#draw();
  }

  #pointAt(share: number | undefined): void {
    this.#pointer = share;
    this.#draw();
  }

  #draw(): void {
    const points = this.#points;
    const [first, last] = [points[0], points.at(-1)];
    if (!first || !last) return;
    const windowMs = Math.max(last.at - first.at, MIN_WINDOW_MS);
    const top = roundUp(Math.max(...points.flatMap(({ values }) => values.map((value) => value || 0))));
    const x = ({ at }: Point) => 100 - ((last.at - at) / windowMs) * 100;
    const picked = points.find((point) => x(point) >= (this.#pointer ?? 1) * 100) ?? last;
    for (const [index, { line, area, reading }] of this.#series.entries()) {
      const runs = runsOf(points, index).map((run) => ({
        path: `M${run.map((point) => `${x(point)} ${100 - ((point.values[index] ?? 0) / top) * 100}`).join('L')}`,
        left: x(run[0] as Point),
      }));
      line.setAttribute('d', runs.map(({ path }) => path).join(''));
      area.setAttribute('d', runs.map(({ path, left }) => `${path}V100H${left}Z`).join(''));
      setText(reading, this.#format((this.#pointer === undefined ? this.#readings : picked.values)[index] ?? 0));
    }
    this.#cursor.setAttribute('d', this.#pointer === undefined ? '' : `M${x(picked)} 0V100`);
    for (const { share, label } of this.#ticks) setText(label, COMPACT.format(top * share));
    setText(this.#since, `${formatDuration(windowMs)} ago`);
  }
}

/** The stretches in which one series was measured without a gap. */
function runsOf(points: readonly Point[], series: number): Point[][] {
  const runs: Point[][] = [[]];
  for (const point of points) {
    const isKnown = !Number.isNaN(point.values[series]);
    if (point.isAfterGap || !isKnown) runs.push([]);
    if (isKnown) runs.at(-1)?.push(point);
  }
  return runs.filter((run) => run.length > 0);
}

/** A round number above `value` whose half is round too. */
function roundUp(value: number): number {
  const unit = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return ([...(unit > 1 ? [1.2, 1.6] : []), 2, 4, 6, 8].find((step) => step * unit > value) ?? 10) * unit;
}
