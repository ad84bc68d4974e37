import { readFileSync, writeFileSync } from 'node:fs';
import { basename } from 'node:path';
import { renderChart } from './chart.js';
import { byDisk, Results, type Run } from './results.js';
import { renderSummary } from './tables.js';

const [OPEN, CLOSE] = ['<!-- results -->', '<!-- /results -->'];

/** Replaces what stands between a Markdown page's markers, and writes the chart beside the page. */
export function updatePage(path: string, runs: readonly Run[]): void {
  const page = readFileSync(path, 'utf8');
  const [start, end] = [page.indexOf(OPEN), page.indexOf(CLOSE)];
  if (start < 0 || end < start) throw new Error(`${path} needs the lines ${OPEN} and ${CLOSE}`);
  const chart = `${path.replace(/\.md$/, '')}.svg`;
  writeFileSync(chart, renderChart(byDisk(runs).get(0) ?? new Results([])));
  const image = `![Causeway beside RabbitMQ's classic queues, on a fast disk](${basename(chart)})`;
  const tables = renderSummary(runs).replace(/ +/g, ' ').replace(/-{4,}/g, '---');
  writeFileSync(path, `${page.slice(0, start)}${OPEN}\n\n${image}\n\n${tables}${page.slice(end)}`);
}
