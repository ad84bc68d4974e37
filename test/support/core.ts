import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { Broker } from '../../src/broker/broker.js';
import { Message } from '../../src/message/message.js';
import { Monitor } from '../../src/monitor/monitor.js';
import { openStore, openStoreOn } from '../../src/store/open-store.js';
import { tempDirectory } from './directory.js';

const EVERY_KEY = { start: Buffer.of(0), end: Buffer.of(0xff), limit: Infinity };

/** A store and a broker with no listeners. `queues` maps the names of durable queues to their arguments. */
export async function openCore(queues = {}, { directory = tempDirectory(), clock = undefined, disk = undefined } = {}) {
  const logs = [];
  const log = (fields, msg) => logs.push({ msg, ...fields });
  const monitor = new Monitor({ debug: log, info: log, warn: log, error: log }, undefined, clock);
  const opened = await (disk ? openStoreOn(disk.mount(), monitor) : openStore(directory, monitor));
  const { store } = opened;
  monitor.scheduler.follow(store);
  const specs = Object.entries(queues).map(([name, given]) => {
    return { name, durable: true, autoDelete: false, arguments: new Map(Object.entries(given)) };
  });
  const broker = new Broker(store, monitor, { exchanges: [], queues: specs, bindings: [] });
  let closing: Promise<void> | undefined;
  const close = () => {
    broker.stop();
    monitor.scheduler.stop();
    closing ??= opened.close();
    return closing;
  };
  onTestFinished(close);
  const durable = () => new Promise((resolve) => store.whenDurable(resolve));
  return {
    directory,
    store,
    broker,
    logs,
    close,
    durable,
    /** Reports the store as behind, full or neither, whatever its real state. */
    press(pressure) {
      Object.defineProperty(store, 'pressure', { get: () => pressure, set() {}, configurable: true });
      monitor.scheduler.charge('send', 0);
    },
    queue: (name) => broker.router.queue(name),
    keys: () => store.keys(EVERY_KEY),
    /** The directory that a crash just after the next commit would leave. */
    async crashImage() {
      await durable();
      const image = tempDirectory();
      for (const name of ['causeway.mdb-journal', 'causeway.mdb']) cpSync(join(directory, name), join(image, name));
      return image;
    },
  };
}

export function message(body, properties = {}) {
  return Message.of('', 'key', properties, Buffer.from(body));
}

/** Takes and acknowledges everything; a redelivered body ends in `*`. */
export function takeAll(queue) {
  const taken = [];
  for (let delivery = queue.get(); delivery; delivery = queue.get()) {
    taken.push(delivery.message.body.toString() + (delivery.redelivered ? '*' : ''));
    delivery.ack();
  }
  return taken;
}
