import { readFileSync, writeFileSync } from 'node:fs';
import { systemMessage } from '../config/files.js';
import { parseDefinitions } from '../config/import/definitions.js';
import { type Imported, importDefinitions } from '../config/import/import.js';
import { printable } from './terminal.js';

export function importFile(path: string, { output, vhost }: { output?: string; vhost?: string }): void {
  const { yaml, notes } = convert(path, vhost);
  const lines = notes.length === 0 ? [] : ['Not carried over:', ...notes.map((note) => `- ${printable(note)}`)];
  const comments = ["From an export of RabbitMQ's definitions.", ...lines].map((line) => `# ${line}\n`);
  const text = `${comments.join('')}\n${yaml}`;
  try {
    // It holds password hashes.
    if (output !== undefined) writeFileSync(output, text, { flag: 'wx', mode: 0o600 });
  } catch (error) {
    throw new Error(`cannot write ${output}: ${systemMessage(error)}`);
  }
  console.log(output === undefined ? text.trimEnd() : `Wrote ${printable(output)}.`);
  console.error(lines.join('\n') || 'Everything was carried over.');
}

function convert(path: string, vhost: string | undefined): Imported {
  try {
    return importDefinitions(parseDefinitions(readFileSync(path === '-' ? 0 : path)), vhost);
  } catch (error) {
    const isOfSystem = (error as NodeJS.ErrnoException).syscall !== undefined;
    throw new Error(`cannot import ${path}: ${isOfSystem ? systemMessage(error) : (error as Error).message}`);
  }
}
