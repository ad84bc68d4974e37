import type { AuthOptions } from '../auth/auth-options.js';
import type { BridgeOptions } from '../bridge/bridge-options.js';
import type { Declarations } from '../broker/specs.js';
import type { Limits } from '../monitor/limits.js';
import type { ListenerOptions } from '../net/listener-options.js';
import type { DownlinkRule } from '../rules/downlink-rule.js';
import type { RuleSet } from '../rules/rule-set.js';
import type { UpstreamOptions } from '../upstream/upstream-options.js';

/** Where a configuration came from, so that it can be read again and compared. */
export interface ConfigSource {
  /** `undefined` unless it was a file. */
  readonly path: string | undefined;
  readonly settings: object;
  /** A digest of each file that it names, by path. */
  readonly files: ReadonlyMap<string, string>;
}

/** A configuration that has passed every check, with its expressions compiled and its files read. */
export interface Config {
  readonly listeners: readonly ListenerOptions[];
  /** Absolute. */
  readonly dataDir: string;
  readonly vhost: string;
  readonly declarations: Declarations;
  readonly rules: RuleSet;
  readonly downlink: readonly DownlinkRule[];
  readonly presence: { readonly exchange: string } | undefined;
  readonly bridges: readonly BridgeOptions[];
  readonly upstream: UpstreamOptions | undefined;
  readonly auth: AuthOptions | undefined;
  readonly limits: Limits;
  readonly source: ConfigSource;
}
