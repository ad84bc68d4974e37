import type { DownlinkRule } from '../rules/downlink-rule.js';
import { Bridge, type BridgeServices, type BridgeStatus } from './bridge.js';
import type { BridgeOptions } from './bridge-options.js';

/** The gateway as a client of other MQTT brokers. */
export class Bridges {
  readonly #services: BridgeServices;
  /** One that a reload removed stays here, stopped, so that one of its name never connects while it still ends. */
  readonly #byName = new Map<string, Bridge>();

  constructor(services: BridgeServices) {
    this.#services = services;
  }

  /** It returns at once, whether or not the brokers can be reached. */
  configure(all: readonly BridgeOptions[], downlink: readonly DownlinkRule[]): void {
    for (const [name, bridge] of this.#byName) {
      if (!all.some((options) => options.name === name)) void bridge.stop(true);
    }
    for (const options of all) {
      const { name } = options;
      const bridge = this.#byName.get(name) ?? new Bridge(this.#services, name);
      this.#byName.set(name, bridge);
      bridge.configure(
        options,
        downlink.filter(({ to }) => to === name),
      );
    }
  }

  status(): BridgeStatus[] {
    return [...this.#byName.values()].flatMap((bridge) => bridge.status() ?? []);
  }

  /** How many commands a rule has sent, if it sends to a bridge. */
  sentBy({ name, to }: DownlinkRule): number | undefined {
    return to === undefined ? undefined : (this.#byName.get(to)?.report.sentByRule.get(name) ?? 0);
  }

  async close(): Promise<void> {
    await Promise.all([...this.#byName.values()].map((bridge) => bridge.stop(false)));
  }
}
