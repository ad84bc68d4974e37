import { InvalidArgumentError } from 'commander';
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
