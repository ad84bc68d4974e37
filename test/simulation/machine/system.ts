// Replaces what the process takes from the operating system: timers, the time, chance and TCP. It is done here, and not
// through options of the gateway, so that amqplib, mqtt and aedes are simulated too, and no test can reach a real
// socket. Load it before anything else, since libraries keep references to what they find.

import crypto from 'node:crypto';
import http from 'node:http';
import { syncBuiltinESMExports } from 'node:module';
import net from 'node:net';
import { Network } from './network.js';
import { randomFor } from './random.js';
import { VirtualTime } from './time.js';

/** The wall time at which every seed begins. */
export const EPOCH = Date.UTC(2030, 0, 1);

export const realNow = performance.now.bind(performance);

let time = new VirtualTime();
let random = randomFor('');
let network = new Network(time, random);

/** Starts again, with nothing left of the last seed. */
export function boot(seed: number) {
  network.close();
  time = new VirtualTime();
  random = randomFor(`${seed} system`);
  network = new Network(time, randomFor(`${seed} network`));
  return { time, network };
}

function timer(delayMs: number, action: () => void, repeats = false) {
  const owner = time;
  let cancel = () => {};
  const handle = {
    close: () => cancel(),
    refresh() {
      cancel();
      cancel = owner.after(delayMs, () => {
        if (repeats) handle.refresh();
        action();
      });
      return handle;
    },
    ref: () => handle,
    unref: () => handle,
  };
  return handle.refresh();
}

const clear = (handle) => handle?.close?.();

Object.assign(globalThis, {
  setTimeout: (action, ms, ...rest) => timer(Math.max(ms || 1, 1), () => action(...rest)),
  setInterval: (action, ms, ...rest) => timer(Math.max(ms || 1, 1), () => action(...rest), true),
  setImmediate: (action, ...rest) => timer(0, () => action(...rest)),
  clearTimeout: clear,
  clearInterval: clear,
  clearImmediate: clear,
});
Date.now = () => EPOCH + Math.floor(time.now);
performance.now = () => time.now;
Math.random = () => random.fraction();

function randomBytes(size: number): Buffer {
  const bytes = Buffer.allocUnsafe(size);
  for (let index = 0; index < size; index++) bytes[index] = random.below(256);
  return bytes;
}

Object.assign(crypto, {
  randomBytes,
  randomUUID: () =>
    randomBytes(16)
      .toString('hex')
      .replace(/(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-'),
});

for (const module of [net, http]) {
  const { createServer } = module;
  module.createServer = (...given) => network.adopt(createServer(...given));
}
net.connect = net.createConnection = (...given) => {
  const socket = network.connect(typeof given[0] === 'object' ? given[0] : { port: given[0], host: given[1] });
  return typeof given.at(-1) === 'function' ? socket.once('connect', given.at(-1)) : socket;
};
syncBuiltinESMExports();
