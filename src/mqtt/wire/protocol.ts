export type QoS = 0 | 1 | 2;

/** The first byte of each packet, with its required flags. A PUBLISH has flags of its own in the low four bits. */
export const Header = {
  connect: 0x10,
  connack: 0x20,
  publish: 0x30,
  puback: 0x40,
  pubrec: 0x50,
  pubrel: 0x62,
  pubcomp: 0x70,
  subscribe: 0x82,
  suback: 0x90,
  unsubscribe: 0xa2,
  unsuback: 0xb0,
  pingreq: 0xc0,
  pingresp: 0xd0,
  disconnect: 0xe0,
} as const;

/** MQTT 3.1 reserves no flags, so its packets are read as if they had the ones that later versions require. */
export function withRequiredFlags(header: number): number {
  const flagged = (header & 0xf0) | 0x02;
  const isFlagged = flagged === Header.pubrel || flagged === Header.subscribe || flagged === Header.unsubscribe;
  return isFlagged ? flagged : header & 0xf0;
}

/** MQTT 5 reason codes. Those from `failure` on are failures. */
export const Reason = {
  success: 0x00,
  noMatchingSubscribers: 0x10,
  noSubscriptionExisted: 0x11,
  failure: 0x80,
  malformedPacket: 0x81,
  protocolError: 0x82,
  unsupportedVersion: 0x84,
  clientIdNotValid: 0x85,
  badCredentials: 0x86,
  notAuthorized: 0x87,
  serverUnavailable: 0x88,
  serverBusy: 0x89,
  shuttingDown: 0x8b,
  badAuthenticationMethod: 0x8c,
  keepAliveTimeout: 0x8d,
  sessionTakenOver: 0x8e,
  filterInvalid: 0x8f,
  topicInvalid: 0x90,
  packetIdNotFound: 0x92,
  receiveMaximumExceeded: 0x93,
  topicAliasInvalid: 0x94,
  packetTooLarge: 0x95,
  quotaExceeded: 0x97,
  administrativeAction: 0x98,
} as const;

/** The CONNACK return codes of MQTT 3.1 and 3.1.1, as indexes into the reason codes that replaced them. */
export const RETURN_CODES: readonly number[] = [
  Reason.success,
  Reason.unsupportedVersion,
  Reason.clientIdNotValid,
  Reason.serverUnavailable,
  Reason.badCredentials,
  Reason.notAuthorized,
];

export const MAX_PACKET_BYTES = 2 ** 28 + 4;
export const MAX_STRING_BYTES = 0xffff;
export const MAX_PACKET_ID = 0xffff;
export const NEVER_EXPIRES = 0xffff_ffff;

/** What Causeway announces to MQTT 5 clients. */
export const RECEIVE_MAXIMUM = 8192;
export const TOPIC_ALIAS_MAXIMUM = 128;

export const NO_BYTES: Buffer = Buffer.alloc(0);

/** A packet that ends its connection. */
export class ProtocolError extends Error {
  constructor(
    message: string,
    readonly code: number = Reason.protocolError,
  ) {
    super(message);
  }
}
