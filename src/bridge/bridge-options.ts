/** How to reach a remote MQTT broker. A change to any of it takes a new connection. */
export interface RemoteOptions {
  /** Without a login. */
  readonly url: string;
  readonly username: string | undefined;
  readonly password: string | undefined;
  /** By default it is made from the store's id and the bridge's name. */
  readonly clientId: string | undefined;
  /** The protocol level. By default 5 is tried first, and then 4, which is MQTT 3.1.1. */
  readonly level: Level | undefined;
  readonly keepaliveMs: number;
  readonly tls: { readonly ca?: Buffer; readonly cert?: Buffer; readonly key?: Buffer; ALPNProtocols?: string[] };
}

export const VERSIONS = { 4: '3.1.1', 5: '5' } as const;
export type Level = keyof typeof VERSIONS;

export interface BridgeOptions {
  readonly name: string;
  readonly remote: RemoteOptions;
  /** They may start with `$share/GROUP/`. */
  readonly filters: readonly string[];
  readonly qos: 0 | 1 | 2;
  /** How many commands may await the remote broker's acknowledgement. */
  readonly maxInFlight: number | undefined;
}

/** The filter that topics are matched against, without any `$share/GROUP/`. */
export function unshared(filter: string): string {
  return filter.replace(/^\$share\/[^/+#]+\//, '');
}
