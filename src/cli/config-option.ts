import type { Command } from 'commander';
import type { Config } from '../config/config.js';

/** What `-c` names, before or after the command. */
export function configPath(command: Command): string | undefined {
  return command.optsWithGlobals<{ config?: string }>().config;
}

/** For commands other than `start`. They may run in a shell that lacks the gateway's secrets, and need none. */
export async function readConfig(command: Command): Promise<Config> {
  const { loadConfig } = await import('../config/load.js');
  return loadConfig(configPath(command), ['auth', 'upstream', 'bridges']);
}
