import { draft } from '../load.js';

/** What an import could not carry over. */
export class Notes {
  readonly all = new Set<string>();

  add(subject: string, problem: string): void {
    this.all.add(`${subject}: ${problem}`);
  }

  /** Whether these settings pass every check. If not, `subject` is noted as left out, with the first error. */
  passesCheck(subject: string, settings: object): boolean {
    // The file would read it as an expression or an environment variable.
    const problem = JSON.stringify(settings).includes('${')
      ? 'the file has no way to write ${ as plain text'
      : draft(settings, '.').report.problems.find(({ severity }) => severity === 'error')?.message;
    if (problem !== undefined) this.add(subject, `left out, since ${problem}`);
    return problem === undefined;
  }
}
