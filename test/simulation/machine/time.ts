const realSetImmediate = setImmediate;

/** Node runs the promises and ticks that one immediate leaves before it starts the next, even within one batch. */
const BATCH = 256;

/** More events than this without the time moving is a loop that would pin a core. */
const MAX_EVENTS_AT_ONCE = 200_000;

/** Time that jumps from one event to the next. Events of equal time run in the order in which they were set. */
export class VirtualTime {
  /** Milliseconds since the seed began. */
  now = 0;
  /** Latest first. */
  #events = [];

  at(time: number, action: () => void): () => void {
    const event = { time: Math.max(time, this.now), action };
    const events = this.#events;
    let index = events.length;
    for (; index > 0 && events[index - 1].time <= event.time; index--) events[index] = events[index - 1];
    events[index] = event;
    return () => {
      const place = event.action ? events.indexOf(event) : -1;
      if (place >= 0) events.splice(place, 1);
    };
  }

  after(delayMs: number, action: () => void): () => void {
    return this.at(this.now + delayMs, action);
  }

  sleep(delayMs: number): Promise<void> {
    return new Promise((resolve) => this.after(delayMs, resolve));
  }

  /** Runs events until `isOver`, which it asks before each. What an event throws goes to `fail`. */
  run(isOver: () => boolean, fail: (error: Error) => void): Promise<void> {
    let eventsAtOnce = 0;
    const step = () => {
      if (isOver()) return;
      const event = this.#events.pop();
      try {
        if (!event) throw new Error('everything waits, and no timer is set');
        eventsAtOnce = event.time > this.now ? 0 : eventsAtOnce + 1;
        if (eventsAtOnce > MAX_EVENTS_AT_ONCE) throw new Error(`a busy loop runs ${event.action}`);
        const { time, action } = event;
        this.now = time;
        event.action = undefined;
        action();
      } catch (error) {
        fail(error);
      }
    };
    return new Promise((resolve) => {
      const batch = () => {
        if (isOver()) return resolve();
        for (let count = 0; count < BATCH; count++) realSetImmediate(step);
        realSetImmediate(batch);
      };
      batch();
    });
  }
}
