import { createInterface } from 'node:readline/promises';
import { styleText } from 'node:util';
import type { Page } from '../admin/answers.js';

const MAX_ALIGNED_WIDTH = 48;

export interface OutputOptions {
  readonly json?: boolean;
  readonly yes?: boolean;
}

/** Escapes control and direction characters, so that text from a device cannot move the cursor or forge a line. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu, (character) => {
    return `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  });
}

/** Colours text if standard output is a terminal that wants colour. */
export function paint(style: Parameters<typeof styleText>[0], text: string): string {
  return process.stdout.isTTY && process.stdout.hasColors() ? styleText(style, text) : text;
}

/** Prints an answer as JSON, or as the lines that `describe` makes of it, which must be printable already. */
export function print<T>(answer: T, { json }: OutputOptions, describe: (answer: T) => string[]): void {
  console.log(json ? printable(JSON.stringify(answer)) : describe(answer).join('\n'));
}

/** Lines in columns. A title that starts with `>` is that of a column of figures, which is aligned to the right. */
export function table(titles: readonly string[], cells: readonly (readonly string[])[]): string[] {
  const heading = titles.map((title) => title.replace(/^>/, ''));
  const rows = cells.map((row) => row.map(printable));
  const widths = heading.map((title, column) =>
    Math.min(
      rows.reduce((widest, row) => Math.max(widest, row[column]?.length ?? 0), title.length),
      MAX_ALIGNED_WIDTH,
    ),
  );
  const align = (row: readonly string[]) =>
    row
      .map((cell, column) => cell[titles[column]?.startsWith('>') ? 'padStart' : 'padEnd'](widths[column] ?? 0))
      .join('  ')
      .trimEnd();
  return [paint('gray', align(heading)), ...rows.map(align)];
}

/** A value after its label. */
export function labelled(label: string, text: string, width = 10): string {
  return paint('gray', label.padEnd(width)) + printable(text);
}

/** Says so if a page is not the whole list. */
export function pageNote({ total, offset, items }: Page<unknown>): string[] {
  return items.length < total
    ? [`Showing ${items.length} of ${total}, after the first ${offset}: see --limit and --offset.`]
    : [];
}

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
