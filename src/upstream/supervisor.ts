import { setMaxListeners } from 'node:events';
import { Backoff, MAX_DELAY_MS } from '../monitor/backoff.js';
import type { Clock } from '../monitor/clock.js';
import { type Connection, causeOf, dial, isOverContent, publicUrl } from './dial.js';
import { type LinkPlan, type LinkServices, UpstreamLink } from './upstream-link.js';
import type { UpstreamOptions } from './upstream-options.js';

/** After this many, a message may be the cause, though the node gave no reason. */
const MAX_EARLY_LOSSES = 3;

/** Keeps a link going: it tries each of the URLs in turn, and backs off once all have failed. */
export class Supervisor {
  readonly #services: LinkServices;
  readonly #backoff: Backoff;
  readonly #clock: Clock;
  #plan: LinkPlan;
  #link: UpstreamLink | undefined;
  #sockets: AbortController | undefined;
  #attempts = 0;
  #hasConnected = false;
  #isIsolating = false;
  /** How many links in a row were lost soon after they began to send. */
  #earlyLosses = 0;
  #isClosed = false;

  constructor(
    services: LinkServices,
    readonly options: UpstreamOptions,
    plan: LinkPlan,
  ) {
    this.#services = services;
    this.#clock = services.broker.monitor.clock;
    this.#backoff = new Backoff(this.#clock);
    this.#plan = plan;
  }

  get state(): 'connecting' | 'connected' | 'blocked' {
    if (!this.#link) return 'connecting';
    return this.#link.isBlocked ? 'blocked' : 'connected';
  }

  get link(): UpstreamLink | undefined {
    return this.#link;
  }

  get url(): string {
    return publicUrl(this.#address);
  }

  get #address(): string {
    return this.options.urls[this.#attempts % this.options.urls.length] as string;
  }

  configure(plan: LinkPlan): void {
    this.#plan = plan;
    this.#link?.configure(plan);
  }

  async start(): Promise<void> {
    const startedAt = this.#clock.now();
    for (let tries = this.options.urls.length; tries > 0 && !this.#isClosed; tries--) {
      const cause = await this.#runLink().catch((error) => error);
      this.#sockets?.abort();
      this.#link = undefined;
      if (this.#isClosed) return;
      const { report } = this.#services;
      report.forgetAllBut(this.options.urls.map(publicUrl));
      report.raise(this.url, cause ? causeOf(cause) : 'the connection was closed');
      this.#attempts++;
    }
    if (!this.#isClosed) this.#backoff.retry(() => this.start(), this.#clock.now() - startedAt);
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    this.#backoff.cancel();
    await this.#link?.close();
    this.#sockets?.abort();
    this.#services.report.forgetAllBut([]);
  }

  /** Resolves or rejects with what ended it. */
  async #runLink(): Promise<unknown> {
    const { broker, report } = this.#services;
    this.#sockets = new AbortController();
    const { signal } = this.#sockets;
    setMaxListeners(0, signal);
    const dialFor = (purpose: string): Promise<Connection> => dial(this.#address, this.options, purpose, signal);
    const publishing = await dialFor('publishing');
    const lostEarly = new Promise<never>((_, reject) => publishing.model.once('close', reject));
    const consuming = await Promise.race([dialFor('consuming'), lostEarly]);
    signal.throwIfAborted();

    if (this.#hasConnected) report.counts.reconnects++;
    this.#hasConnected = true;
    report.forgetAllBut([]);
    broker.monitor.log('info', 'upstream connected', { url: this.url });
    const connectedAt = this.#clock.now();
    const dialOwn = this.#isIsolating ? () => dialFor('publishing one outbox') : undefined;
    const link = new UpstreamLink(this.#services, { publishing, consuming, dialOwn }, this.#plan);
    this.#link = link;
    const cause = await link.lost;
    const hasLasted = this.#clock.now() - connectedAt > MAX_DELAY_MS;
    this.#earlyLosses = link.wasSending && !hasLasted ? this.#earlyLosses + 1 : 0;
    this.#isIsolating = isOverContent(cause) || this.#earlyLosses >= MAX_EARLY_LOSSES;
    // A node that takes connections only to drop them is not tried at full speed.
    if (hasLasted) this.#backoff.reset();
    return cause;
  }
}
