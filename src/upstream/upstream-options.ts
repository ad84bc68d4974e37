/** The `upstream` block, with its files read. */
export interface UpstreamOptions {
  /** `amqp://` or `amqps://`. A URL may carry a login, which wins over the one below, and a vhost. */
  readonly urls: readonly string[];
  readonly username?: string;
  readonly password?: string;
  readonly gatewayId?: string;
  /** Gateways with a `gatewayId` and the same group act as one. */
  readonly group?: string;
  /** PEM, for `amqps`. */
  readonly ca?: Buffer;
  readonly cert?: Buffer;
  readonly key?: Buffer;
  /** The AMQP heartbeat, by which a silently dead link is noticed. */
  readonly heartbeatMs: number;
}
