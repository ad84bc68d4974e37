import { formatAmount } from '../admin/dashboard/format.js';
import { DEFAULT_FILE, draftFile } from '../config/load.js';
import { formatProblem, type Problem } from '../config/report.js';
import { checkDraft } from '../gateway/check.js';
import { paint, printable } from './terminal.js';

export function check(file = DEFAULT_FILE, { json = false, strict = false }): void {
  const draft = draftFile(file);
  const { problems, tests } = checkDraft(draft);
  const errors = problems.filter(({ severity }) => severity === 'error').length;
  const warnings = problems.length - errors;
  const ok = errors === 0 && !(strict && warnings > 0);
  if (!ok) process.exitCode = 1;
  if (json) {
    console.log(printable(JSON.stringify({ file, ok, problems, tests })));
    return;
  }

  for (const problem of problems) console.log(`${coloured(problem)}\n`);
  const { declarations, rules } = draft.config;
  const contents = [
    formatAmount(declarations.exchanges.length, 'exchange'),
    formatAmount(declarations.queues.length, 'queue'),
    formatAmount(rules.all.length, 'rule'),
  ];
  const summary = errors === 0 ? contents : [formatAmount(errors, 'error')];
  if (warnings > 0) summary.push(formatAmount(warnings, 'warning'));
  if (tests.passed + tests.failed > 0)
    summary.push(`${tests.passed} of ${formatAmount(tests.passed + tests.failed, 'test')} passed`);
  console.log(`${printable(file)}: ${ok ? paint('green', 'OK') : paint('red', 'failed')} (${summary.join(', ')})`);
}

function coloured(problem: Problem): string {
  const colour = problem.severity === 'error' ? 'red' : 'yellow';
  const [first = '', ...excerpt] = formatProblem({ ...problem, message: printable(problem.message) })
    .split('\n')
    .map(printable);
  const heading = first.replace(` ${problem.severity}:`, (label) => paint(colour, label));
  return [heading, ...excerpt.map((line) => paint('gray', line))].join('\n');
}
