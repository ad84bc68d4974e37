import type { Command } from 'commander';
import { configPath, readConfig } from './options.js';
import { print, printable } from './terminal.js';

export function addServerCommands(program: Command, releaseHangUp: () => boolean): void {
  program
    .command('start')
    .description('run the gateway; SIGHUP reloads the configuration, and SIGTERM stops it')
    .argument('[file]', 'the file to run (default: what -c names, or ./causeway.yaml)')
    .option('--watch', 'reload whenever the file, or a file that it names, is saved')
    .action(async (file: string | undefined, { watch = false }, command: Command) => {
      const { start } = await import('./start.js');
      await start(file ?? configPath(command), watch, releaseHangUp);
    });

  program
    .command('backup')
    .description('copy the store, consistently, even while the gateway runs')
    .argument('<directory>', 'where to put the copy; to restore it, make it the dataDir')
    .option('--json', 'print the result as JSON')
    .action(async (directory: string, options, command: Command) => {
      const { backUp } = await import('../store/copies.js');
      const bytes = await backUp((await readConfig(command)).dataDir, directory);
      print({ directory, bytes }, options, () => [printable(`Backed up ${mebibytes(bytes)} to ${directory}.`)]);
    });

  program
    .command('repair')
    .description('save all that can be read from a damaged store into a new one; the original is not changed')
    .argument('<directory>', 'where to put the new store; to use it, make it the dataDir')
    .option('--json', 'print the result as JSON')
    .action(async (directory: string, options, command: Command) => {
      const { repair } = await import('../store/repair.js');
      const { records, strays, losses } = await repair((await readConfig(command)).dataDir, directory);
      const lines = [
        `Saved ${records} records to ${directory}. To use them, make that the dataDir.`,
        ...(strays > 0 ? [`${strays} were found without the index, so some messages may be delivered again.`] : []),
        ...(losses.length > 0 ? losses.map((loss) => `Not saved: ${loss}.`) : ['Nothing was lost.']),
      ];
      print({ directory, records, strays, losses }, options, () => lines.map(printable));
    });

  program
    .command('compact')
    .description("give the store's free space back to the file system; the gateway must be stopped")
    .option('--json', 'print the result as JSON')
    .action(async (options, command: Command) => {
      const { compact } = await import('../store/copies.js');
      const sizes = await compact((await readConfig(command)).dataDir);
      const text = `Compacted the store from ${mebibytes(sizes.beforeBytes)} to ${mebibytes(sizes.afterBytes)}.`;
      print(sizes, options, () => [text]);
    });
}

function mebibytes(bytes: number): string {
  return `${(bytes / 2 ** 20).toFixed(1)} MiB`;
}
