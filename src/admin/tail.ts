import type { ServerResponse } from 'node:http';
import type { DevicePublish } from '../message/device-publish.js';
import type { Cancel, Clock } from '../monitor/clock.js';
import { describeStep } from '../rules/trace.js';
import { isHiddenFrom } from '../topic/filter.js';
import { WordTrie } from '../topic/word-trie.js';
import type { TailEvent } from './answers.js';
import type { GatewayAccess, SeenRoute } from './gateway-access.js';
import { preview } from './preview.js';
import { HttpError, type TailQuery } from './requests.js';

const MAX_WATCHERS = 8;
/** Of one publish, and of the steps of one rule. */
const MAX_ROUTES = 50;
const MAX_EVENTS_PER_SECOND = 1000;
/** Both what one watcher is sent in a second, and what may wait for it. */
const MAX_OUTPUT_BYTES = 1024 * 1024;

/** Shows publishes as they pass. It costs nothing while no one watches, and skips rather than slows. */
export class Tail {
  readonly #uplink: GatewayAccess['uplink'];
  readonly #clock: Clock;
  readonly #watchers = new Set<Watcher>();
  readonly #byFilter = WordTrie.ofFilters<Watcher>();

  constructor(uplink: GatewayAccess['uplink'], clock: Clock) {
    this.#uplink = uplink;
    this.#clock = clock;
  }

  /**
   * Streams one line of JSON for each event, until the client leaves or `revoked` is aborted.
   * @throws HttpError
   */
  watch(query: TailQuery, response: ServerResponse, revoked: AbortSignal): void {
    if (this.#watchers.size >= MAX_WATCHERS) throw new HttpError(429, `${MAX_WATCHERS} tails are open already`);
    const filter = query.filter ?? '#';
    const watcher = new Watcher(query, response, this.#clock);
    const onRevoked = () => watcher.end(String(revoked.reason));
    this.#watchers.add(watcher);
    this.#byFilter.add(filter, watcher);
    this.#uplink.onPublish ??= (publish, routes) => {
      for (const match of this.#byFilter.match(publish.topic)) match.show(publish, routes);
    };
    revoked.addEventListener('abort', onRevoked);
    response.socket?.once('close', () => {
      watcher.stop();
      this.#watchers.delete(watcher);
      this.#byFilter.remove(filter, watcher);
      if (this.#watchers.size === 0) this.#uplink.onPublish = undefined;
    });
  }

  close(): void {
    for (const watcher of this.#watchers) watcher.end('the gateway is stopping');
  }
}

class Watcher {
  readonly #query: TailQuery;
  readonly #response: ServerResponse;
  readonly #clock: Clock;
  #eventsLeft = 0;
  #bytesLeft = 0;
  #skipped = 0;
  #cancelTick: Cancel | undefined;

  constructor(query: TailQuery, response: ServerResponse, clock: Clock) {
    this.#query = query;
    this.#response = response;
    this.#clock = clock;
    response.socket?.setKeepAlive(true, 30_000).setTimeout(0);
    response.writeHead(200, { 'content-type': 'application/x-ndjson', connection: 'close' }).flushHeaders();
    this.#tick();
  }

  show({ client, topic, qos, retain, payload }: DevicePublish, routes: readonly SeenRoute[]): void {
    const { filter, bodyBytes } = this.#query;
    if (filter !== undefined && isHiddenFrom(filter, topic)) return;
    if (this.#eventsLeft-- <= 0 || this.#bytesLeft <= 0) {
      this.#skipped++;
      return;
    }
    const body = preview(payload, bodyBytes);
    const at = this.#clock.wall();
    this.#send({
      type: 'publish',
      at,
      clientId: client.id,
      username: client.username,
      topic,
      qos,
      retain,
      body,
      routes: routes.slice(0, MAX_ROUTES).map((route) => ({
        ...route,
        body: route.body && preview(route.body, bodyBytes),
        steps: route.steps?.length
          ? route.steps.slice(0, MAX_ROUTES).map((step) => describeStep(step, bodyBytes))
          : undefined,
      })),
      ...(routes.length > MAX_ROUTES && { moreRoutes: routes.length - MAX_ROUTES }),
    });
  }

  /** A reader that is behind does not get the reason: waiting for it would keep the connection open. */
  end(reason: string): void {
    const { socket } = this.#response;
    this.#send({ type: 'end', reason });
    this.#response.end();
    socket?.destroy();
    this.stop();
  }

  stop(): void {
    this.#eventsLeft = 0;
    this.#cancelTick?.();
  }

  #tick(): void {
    this.#eventsLeft = MAX_EVENTS_PER_SECOND;
    this.#bytesLeft = MAX_OUTPUT_BYTES - this.#response.writableLength;
    if (this.#skipped > 0 && this.#bytesLeft > 0) {
      this.#send({ type: 'skipped', count: this.#skipped });
      this.#skipped = 0;
    }
    this.#cancelTick = this.#clock.after(1000, () => this.#tick());
  }

  #send(event: TailEvent): void {
    if (this.#response.writableEnded) return;
    const line = Buffer.from(`${JSON.stringify(event)}\n`);
    this.#bytesLeft -= line.length;
    this.#response.write(line);
  }
}
