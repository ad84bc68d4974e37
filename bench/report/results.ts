import { type Figure, type Figures, RATES } from '../figures.js';
import type { Contender } from '../trial.js';
import type { Goal, Workload } from '../workloads.js';

export interface Outcome {
  readonly workload: string;
  readonly contender: Contender;
  readonly figures?: Figures;
  readonly error?: string;
}

/** What `--json` saves. */
export interface Run {
  readonly command: string;
  readonly setting: string;
  /** Milliseconds added to each flush. */
  readonly slowDisk: number;
  readonly outcomes: Outcome[];
}

export interface Verdict {
  readonly value: number;
  readonly reference: number;
  /** How many times better the value is than the reference. */
  readonly ratio: number;
}

export const CONTENDERS: Record<Contender, string> = {
  causeway: 'Causeway',
  rabbitmq: 'RabbitMQ classic',
  quorum: 'RabbitMQ quorum',
  mosquitto: 'Mosquitto',
};

/** The outcomes of several runs. Where two measured the same workload on the same contender, the later one counts. */
export class Results {
  readonly runs: readonly Run[];

  constructor(runs: readonly Run[]) {
    this.runs = runs;
  }

  rounds(name: string, who: Contender): Outcome[] {
    const matches = ({ workload, contender }: Outcome) => workload === name && contender === who;
    return this.runs.findLast(({ outcomes }) => outcomes.some(matches))?.outcomes.filter(matches) ?? [];
  }

  /** NaN if it was not measured. */
  median(name: string, who: Contender, figure: Figure): number {
    return median(this.rounds(name, who).map(({ figures }) => figures?.[figure] ?? NaN));
  }

  /** Undefined unless both sides were measured. */
  verdict({ name }: Workload, goal: Goal): Verdict | undefined {
    const value = this.median(name, 'causeway', goal.figure);
    const reference = this.#reference(name, goal);
    const ratio = RATES.includes(goal.figure) ? value / reference : reference / value;
    return Number.isNaN(ratio) ? undefined : { value, reference, ratio };
  }

  #reference(name: string, { figure, against }: Goal): number {
    if ('limit' in against) return against.limit;
    if ('peer' in against) return this.median(name, against.peer, figure);
    if ('workload' in against) return this.median(against.workload, 'causeway', figure);
    return this.median(name, 'causeway', against.figure);
  }
}

/** The results for each time that was added to a flush, from the fastest disk on. */
export function byDisk(runs: readonly Run[]): Map<number, Results> {
  const disks = [...new Set(runs.map(({ slowDisk }) => slowDisk))].sort((a, b) => a - b);
  return new Map(disks.map((ms) => [ms, new Results(runs.filter(({ slowDisk }) => slowDisk === ms))]));
}

/** Of the finite values. NaN if there is none. */
export function median(values: readonly number[]): number {
  const sorted = values.filter(Number.isFinite).sort((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return ((sorted[Math.floor(middle)] ?? NaN) + (sorted[Math.ceil(middle)] ?? NaN)) / 2;
}

/** Three significant digits, which is more than runs agree on. */
export function formatNumber(value: number): string {
  return Number.isNaN(value) ? '' : value.toLocaleString('en-US', { maximumSignificantDigits: 3 });
}
