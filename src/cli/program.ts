// Each command imports what it needs when it runs, so that none pays for loading the others.

import { createRequire } from 'node:module';
import { Command } from 'commander';
import { addConfigCommands } from './config-commands.js';
import { addLiveCommands } from './live-commands.js';
import { addPasswordCommand } from './password-command.js';
import { addServerCommands } from './server-commands.js';
import { printable } from './terminal.js';

const { version } = createRequire(import.meta.url)('../../package.json') as { version: string };

/** SIGHUP is held back until `releaseHangUp` is called, which says whether one has come. */
export async function run(releaseHangUp: () => boolean): Promise<void> {
  const program = new Command('causeway')
    .description('An MQTT bridge gateway with AMQP-style routing.')
    .version(version)
    .option('-c, --config <file>', 'the configuration file (default: ./causeway.yaml, if there is one)')
    .configureHelp({ showGlobalOptions: true })
    .showHelpAfterError('Run with --help for usage.')
    .addHelpText('after', '\nExit codes: 0 success, 1 failure, 2 wrong usage.')
    .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : 2))
    .hook('preSubcommand', (_, command) => {
      if (command.name() !== 'start' && releaseHangUp()) process.kill(process.pid, 'SIGHUP');
    });

  addServerCommands(program, releaseHangUp);
  addConfigCommands(program);
  addLiveCommands(program);
  addPasswordCommand(program);

  try {
    await program.parseAsync();
  } catch (error) {
    console.error((error as Error).message.split('\n').map(printable).join('\n'));
    process.exitCode = 1;
  }
}
