import { createInterface } from 'node:readline/promises';
import { type OutputOptions, printable } from './terminal.js';

/**
 * Says what is about to be destroyed, and asks, unless `--yes` was given.
 * @throws unless the answer is yes.
 */
export async function confirm(consequence: string, { yes }: OutputOptions): Promise<void> {
  if (yes) return;
  if (!process.stdin.isTTY) throw new Error(`${consequence}\nNothing was done. Pass --yes to go ahead.`);
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  // Ctrl+C and Ctrl+D are a no.
  const ended = new Promise<string>((resolve) => terminal.once('close', () => resolve('')));
  const asked = terminal.question(`${printable(consequence)} Go ahead? [y/N] `).catch(() => '');
  const answer = await Promise.race([asked, ended]);
  terminal.close();
  if (!/^y(es)?$/i.test(answer.trim())) throw new Error('Nothing was done.');
}
