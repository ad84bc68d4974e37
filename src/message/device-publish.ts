/** What a token or a login service says of a client, as JSON. */
export type Claims = Readonly<Record<string, unknown>>;

/** Who published. One object lasts for the whole connection. */
export interface Device {
  readonly id: string;
  /** Set only when a login proved it. */
  readonly username: string | undefined;
  /** Set where the publish came from another broker, through the bridge of this name. */
  readonly bridge?: string | undefined;
  readonly claims?: Claims | undefined;
}

/** The MQTT 5 properties that travel with a message, under the names that mqtt-packet gives them. */
export interface DeviceProperties {
  readonly payloadFormatIndicator?: boolean;
  /** Seconds. */
  readonly messageExpiryInterval?: number;
  readonly contentType?: string;
  readonly responseTopic?: string;
  readonly correlationData?: Buffer;
  /** An array for a repeated name. The object has no prototype, since its names come from the wire. */
  readonly userProperties?: Readonly<Record<string, string | string[]>>;
}

/** Where an AMQP RPC server sends the answer to a device's request. */
export interface ReplyAddress {
  readonly replyTo: string;
  /** Takes the place of the Correlation Data, when set. */
  readonly correlationId: string | undefined;
}

/** An MQTT publish or will, as the rules see it. */
export interface DevicePublish {
  readonly client: Device;
  readonly topic: string;
  readonly payload: Buffer;
  readonly qos: 0 | 1 | 2;
  readonly retain: boolean;
  readonly properties: DeviceProperties | undefined;
  /** Set for a publish with a Response Topic. */
  readonly reply: ReplyAddress | undefined;
}

/** Names the rule that rejected a publish, wherever it moves in the file. */
export interface RuleIdentity {
  readonly name: string;
  /** For a rule with no name of its own: of its settings, and of those of the other rules that matched the topic. */
  readonly fingerprints?: { readonly own: string; readonly others: readonly string[] };
}

/** A name that is repeated gathers its values in an array. */
export function addUserProperty(pairs: Record<string, string | string[]>, name: string, value: string): void {
  const earlier = pairs[name];
  if (Array.isArray(earlier)) earlier.push(value);
  else pairs[name] = earlier === undefined ? value : [earlier, value];
}
