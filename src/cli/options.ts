// Reading what the options of a command name: numbers, properties, files and the configuration.

import { readFileSync } from 'node:fs';
import { type Command, InvalidArgumentError } from 'commander';
import type { Config } from '../config/config.js';
import { systemMessage } from '../config/files.js';
import { addUserProperty } from '../message/device-publish.js';

export function wholeNumber(text: string): number {
  if (!/^[1-9]\d{0,14}$/.test(text)) throw new InvalidArgumentError('It must be a whole number above 0.');
  return Number(text);
}

export function wholeNumberOrZero(text: string): number {
  if (!/^\d{1,15}$/.test(text)) throw new InvalidArgumentError('It must be a whole number.');
  return Number(text);
}

export function addProperty(text: string, properties: Record<string, string | string[]> = Object.create(null)) {
  const [, name, value] = /^(.*?)=(.*)$/s.exec(text) ?? [];
  if (name === undefined || value === undefined) throw new InvalidArgumentError('Write it as NAME=VALUE.');
  addUserProperty(properties, name, value);
  return properties;
}

/** Reads the file that an option names. Its error is ready to print. */
export function readOptionFile(option: string, path: string): Buffer {
  try {
    return readFileSync(path);
  } catch (error) {
    throw new Error(`${option}: cannot read "${path}": ${systemMessage(error)}`);
  }
}

/** What `-c` names, before or after the command. */
export function configPath(command: Command): string | undefined {
  return command.optsWithGlobals<{ config?: string }>().config;
}

/** For commands other than `start`. They may run in a shell that lacks the gateway's secrets, and need none. */
export async function readConfig(command: Command): Promise<Config> {
  const { loadConfig } = await import('../config/load.js');
  return loadConfig(configPath(command), ['auth', 'upstream', 'bridges']);
}

export async function readListeners(command: Command): Promise<Config['listeners']> {
  const { loadListeners } = await import('../config/load.js');
  return loadListeners(configPath(command));
}
