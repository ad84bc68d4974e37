import type { DeviceAnswer, DeviceDetail, Page, StatusAnswer } from '../admin/answers.js';
import { describeDevice, formatCount, formatDuration, formatForgetting, named } from '../admin/dashboard/format.js';
import type { GatewayClient } from './gateway-client.js';
import { confirm, labelled, type OutputOptions, pageNote, print, printable, table } from './terminal.js';

interface ListOptions extends OutputOptions {
  readonly state: string;
  readonly sort: string;
  readonly limit: number;
  readonly offset?: number;
}

export async function listDevices(client: GatewayClient, search: string, options: ListOptions): Promise<void> {
  const { state, sort, limit, offset = 0 } = options;
  const query = new URLSearchParams({ search, state, sort, limit: `${limit}`, offset: `${offset}` });
  const page = await client.ask<Page<DeviceAnswer>>(`devices?${query}`);
  const { now } = await client.ask<StatusAnswer>('status');
  const rows = page.items.map((device) => [
    ...[device.clientId, device.isOnline ? 'online' : 'offline', device.username ?? '-', device.address ?? '-'],
    ...[device.subscriptions, device.queued, device.missed].map(formatCount),
    formatDuration(now - device.lastActiveAt),
    device.leftBecause ?? '-',
  ]);
  const titles = [
    'CLIENT ID',
    'STATE',
    'USER',
    'ADDRESS',
    '>SUBSCRIPTIONS',
    '>BACKLOG',
    '>MISSED',
    '>IDLE',
    'LAST LEFT',
  ];
  print(page, options, () => (page.total === 0 ? ['No device matches.'] : [...table(titles, rows), ...pageNote(page)]));
}

export async function showDevice(client: GatewayClient, id: string, options: OutputOptions): Promise<void> {
  const device = await client.ask<DeviceDetail>(named('devices', id));
  const { now } = await client.ask<StatusAnswer>('status');
  const filters = device.filters.map(({ filter, qos }) => ['subscription', `${filter} (QoS ${qos})`] as const);
  const rows = [['client id', id] as const, ...describeDevice(device, now), ...filters];
  print(device, options, () => rows.map(([label, text]) => labelled(label, text, 14)));
}

export async function kickDevice(client: GatewayClient, id: string, options: OutputOptions): Promise<void> {
  print(await client.ask(named('devices', id, 'kick'), {}), options, () => [`Disconnected ${printable(id)}.`]);
}

export async function forgetDevice(client: GatewayClient, id: string, options: OutputOptions): Promise<void> {
  await confirm(formatForgetting(await client.ask<DeviceDetail>(named('devices', id))), options);
  print(await client.ask(named('devices', id, 'forget'), {}), options, () => [`Forgot ${printable(id)}.`]);
}
