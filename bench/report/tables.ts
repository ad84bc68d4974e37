import { FIGURES, type Figure } from '../figures.js';
import type { Contender } from '../trial.js';
import { type Goal, WORKLOADS, type Workload } from '../workloads.js';
import { byDisk, CONTENDERS, formatNumber, type Results, type Run } from './results.js';

const COLUMNS: readonly Figure[] = ['rate', 'p50Ms', 'p99Ms', 'cpuMicros', 'loadMicros', 'peakMiB', 'backlog'];

/** Markdown, padded so that it reads well in a terminal too. */
export function renderTables(results: Results): string {
  const measured = WORKLOADS.flatMap((workload) =>
    (Object.keys(CONTENDERS) as Contender[])
      .filter((who) => results.rounds(workload.name, who).length > 0)
      .map((who) => ({
        label: [workload.name, CONTENDERS[who]],
        errors: results.rounds(workload.name, who).flatMap(({ error }) => error ?? []),
        cell: (figure: Figure) => formatNumber(results.median(workload.name, who, figure)),
      })),
  );
  const others = (Object.keys(FIGURES) as Figure[]).filter((figure) => !COLUMNS.includes(figure));
  return [
    table(
      'Comparisons',
      ['Workload', 'Figure', 'Against'],
      ['Causeway', 'Other', 'Times better', 'Floor', 'Aim', 'Reached'],
      WORKLOADS.flatMap((workload) => workload.goals.flatMap((goal) => comparison(results, workload, goal))),
    ),
    table(
      'Measurements',
      ['Workload', 'Server'],
      COLUMNS.map((figure) => FIGURES[figure]),
      measured.filter(({ cell }) => COLUMNS.some(cell)).map(({ label, cell }) => [...label, ...COLUMNS.map(cell)]),
    ),
    table(
      'Other figures',
      ['Workload', 'Server', 'Figure'],
      ['Value'],
      measured.flatMap(({ label, cell }) =>
        others.filter(cell).map((figure) => [...label, FIGURES[figure], cell(figure)]),
      ),
    ),
    table(
      'Failures',
      ['Workload', 'Server', 'Error'],
      [],
      measured.flatMap(({ label, errors }) => errors.map((error) => [...label, error.replace(/[\s|]+/g, ' ')])),
    ),
    renderRuns(results.runs),
  ].join('');
}

/** For the manual: the comparisons alone, and a row for each that failed. Those made on a slow disk have a column for each. */
export function renderSummary(runs: readonly Run[]): string {
  const disks = [...byDisk(runs)];
  const rows = WORKLOADS.flatMap((workload) =>
    workload.goals.flatMap((goal) => {
      const { figure, floor = NaN, aim = NaN } = goal;
      const cells = disks.map(([ms, results]) => {
        if (results.rounds(workload.name, 'causeway').some(({ error }) => error)) return '**failed**';
        const verdict = results.verdict(workload, goal);
        if (!verdict) return '';
        const [value, reference, ratio] = [verdict.value, verdict.reference, verdict.ratio].map(formatNumber);
        return `${value} : ${reference} = **${ratio}**${ms === workload.slowDisk && verdict.ratio < floor ? ' ✗' : ''}`;
      });
      const goals = [floor, aim].map(formatNumber).filter(Boolean).join(', ');
      const row = (shown: string[]) => [workload.title, FIGURES[figure], describe(goal), ...shown, goals];
      return cells.some(Boolean)
        ? [{ cells, row, isFastOnly: cells.every((cell, at) => !cell || disks[at]?.[0] === 0) }]
        : [];
    }),
  );
  const columns = disks.map(([ms]) => (ms === 0 ? 'Fast disk' : `${ms} ms flushes`));
  const part = (title: string, isFastOnly: boolean): string => {
    const width = isFastOnly ? 1 : columns.length;
    const shown = rows
      .filter((one) => one.isFastOnly === isFastOnly)
      .map(({ cells, row }) => row(cells.slice(0, width)));
    return table(title, ['Workload', 'Figure', 'Against'], [...columns.slice(0, width), 'Floor, aim'], shown);
  };
  return part('On a fast disk', true) + part('On slower disks', false) + renderRuns(runs);
}

function renderRuns(runs: readonly Run[]): string {
  const rows = runs.map(({ command, setting }) => [`\`${command}\``, setting]);
  return table('Runs', ['Command', 'Setting'], [], rows);
}

function comparison(results: Results, workload: Workload, goal: Goal): string[][] {
  const verdict = results.verdict(workload, goal);
  if (!verdict) return [];
  const { value, reference, ratio } = verdict;
  const { figure, floor = NaN, aim = NaN } = goal;
  const reached = ratio >= aim ? 'aim' : ratio >= floor ? 'floor' : ratio < floor ? '**no**' : '';
  const numbers = [value, reference, ratio, floor, aim].map(formatNumber);
  return [[`${workload.title} (${workload.name})`, FIGURES[figure], describe(goal), ...numbers, reached]];
}

function describe({ against }: Goal): string {
  if ('limit' in against) return 'a limit';
  if ('peer' in against) return CONTENDERS[against.peer];
  return 'workload' in against ? `Causeway, ${against.workload}` : FIGURES[against.figure];
}

function table(title: string, textColumns: string[], numberColumns: string[], rows: string[][]): string {
  if (rows.length === 0) return '';
  const head = [...textColumns, ...numberColumns];
  const widths = head.map((name, column) => Math.max(name.length, ...rows.map((row) => row[column]?.length ?? 0)));
  const isText = (column: number) => column < textColumns.length;
  const pad = (cell: string, column: number) => cell[isText(column) ? 'padEnd' : 'padStart'](widths[column] ?? 0);
  const rule = widths.map((width, column) => (isText(column) ? '' : ':').padStart(width, '-'));
  return `### ${title}\n\n${[head, rule, ...rows].map((row) => `| ${row.map(pad).join(' | ')} |\n`).join('')}\n`;
}
