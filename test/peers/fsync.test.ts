import { readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { expect, it } from 'vitest';
import { amqpChannel, mqttClient } from '../support/clients.js';
import { tempDirectory } from '../support/directory.js';
import { ONE_QUEUE } from '../support/fleet.js';
import { spawnGateway } from '../support/gateway.js';

const hex = (bytes) => Buffer.from(bytes).toString('hex').replace(/../g, '\\x$&');

/** The calls of all threads, each with the lines on which it began and returned. */
function readTrace(path) {
  const calls = [];
  const unfinished = new Map();
  for (const [line, entry] of readFileSync(path, 'utf8').split('\n').entries()) {
    const [, thread, text = ''] = /^(\d+) +(.*)/.exec(entry) ?? [];
    const call = text.startsWith('<...') ? unfinished.get(thread) : { text: '', began: line };
    if (call.began === line) calls.push(call);
    call.text += text;
    if (text.endsWith('<unfinished ...>')) unfinished.set(thread, call);
    else call.returned = line;
  }
  return calls;
}

it('writes each acknowledgement only after the fsync of its message has returned', async () => {
  const directory = tempDirectory();
  const trace = join(directory, 'trace');
  const calls = 'trace=openat,write,writev,pwrite64,pwritev,fsync,fdatasync';
  // Slowing each fsync gives an early acknowledgement every chance to show.
  const wrapper = [
    'strace',
    '-f',
    '-xx',
    '-s',
    '65536',
    '-e',
    calls,
    '-e',
    'inject=fdatasync:delay_enter=20000',
    '-o',
    trace,
  ];
  const gateway = await spawnGateway(ONE_QUEUE, { directory, wrapper });
  const device = await mqttClient(gateway.url('mqtt'));
  const channel = await amqpChannel(gateway.url('amqp'));
  const acknowledgements = new Map();
  for (let n = 1; n <= 5; n++) {
    for (const [qos, type] of [
      [1, 0x40],
      [2, 0x50],
    ]) {
      await device.publishAsync('t', `qos ${qos} number ${n}`, { qos });
      const id = device.getLastMessageId();
      acknowledgements.set(`qos ${qos} number ${n}`, [type, 2, id >> 8, id & 0xff]);
    }
    channel.sendToQueue('q', Buffer.from(`confirm number ${n}`));
    await channel.waitForConfirms();
    acknowledgements.set(`confirm number ${n}`, [0, 60, 0, 80, 0, 0, 0, 0, 0, 0, 0, n]);
  }
  await gateway.kill('SIGTERM');

  const all = readTrace(trace);
  const fileOf = ({ text, began }) => {
    const ending = `= ${/\((\d+)/.exec(text)[1]}`;
    const opened = all.findLast(
      (call) => call.began < began && call.text.startsWith('openat') && call.text.endsWith(ending),
    );
    return basename(Buffer.from(/"(.*)"/.exec(opened.text)[1].replaceAll('\\x', ''), 'hex').toString());
  };
  const flushed = all.filter(({ text }) => /^fsync\(\d+.*= 0/.test(text)).map(fileOf);
  expect(flushed, 'the new data directory, and the one that names it').toEqual(
    expect.arrayContaining(['data', basename(directory)]),
  );
  const next = (line, test) => all.find(({ began, text }) => began > line && test(text));
  for (const [body, bytes] of acknowledgements) {
    const written = next(0, (text) => text.includes(hex(body)));
    const synced = next(written.returned, (text) => /^fdatasync\(.*= 0/.test(text));
    expect([written, synced].map(fileOf), body).toEqual(['causeway.mdb-journal', 'causeway.mdb-journal']);
    const acknowledged = next(0, (text) => /^writev?\(/.test(text) && text.length < 200 && text.includes(hex(bytes)));
    expect(acknowledged.began, body).toBeGreaterThan(synced.returned);
  }
});
