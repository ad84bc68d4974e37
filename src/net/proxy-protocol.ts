// The PROXY protocol, by which a load balancer names its client before the client's first byte.
//
//   version 1: "PROXY" SP ("TCP4" | "TCP6" | "UNKNOWN") SP source SP destination SP source port SP port CR LF
//   version 2: signature (12), version and command u8, family and transport u8, size u16, and then
//              source, destination, source port u16, port u16, extensions

import { BlockList, isIP, SocketAddress } from 'node:net';
import { ByteReader, MalformedError } from '../message/byte-reader.js';
import type { Endpoint } from './peer.js';

const V1_START = Buffer.from('PROXY ');
const V1_MAX_BYTES = 107;
const V1_LINE = /^PROXY (?:UNKNOWN\b.*|TCP([46]) (\S+) \S+ (\d{1,5}) \d{1,5})$/;
const V2_START = Buffer.from('\r\n\r\n\0\r\nQUIT\n');
const V2_FIXED_BYTES = 16;
const V2_COMMANDS = { local: 0x20, proxy: 0x21 };
const V2_FAMILIES = { tcp4: 0x11, tcp6: 0x21 };

export interface ProxyHeader {
  readonly size: number;
  /** There is none for a proxy's own connection, such as a health check. */
  readonly client: Endpoint | undefined;
}

/**
 * The header at the start of `bytes`, or `undefined` while it is incomplete.
 * @throws MalformedError
 */
export function readProxyHeader(bytes: Buffer): ProxyHeader | undefined {
  const mayStartWith = (start: Buffer): boolean =>
    start.subarray(0, bytes.length).equals(bytes.subarray(0, start.length));
  if (mayStartWith(V1_START)) return readVersion1(bytes);
  if (mayStartWith(V2_START)) return readVersion2(bytes);
  throw new MalformedError('there is no PROXY header: have the proxy send one, or take it out of proxyProtocol');
}

function readVersion1(bytes: Buffer): ProxyHeader | undefined {
  const end = bytes.subarray(0, V1_MAX_BYTES).indexOf('\r\n');
  if (end < 0 && bytes.length < V1_MAX_BYTES) return undefined;
  const [line, family, address, port] = V1_LINE.exec(bytes.toString('latin1', 0, Math.max(end, 0))) ?? [];
  if (!line || (address && (isIP(address) !== Number(family) || Number(port) > 0xffff))) {
    throw new MalformedError('the PROXY line is malformed');
  }
  return { size: end + 2, client: address ? { address, port: Number(port) } : undefined };
}

function readVersion2(bytes: Buffer): ProxyHeader | undefined {
  if (bytes.length < V2_FIXED_BYTES) return undefined;
  const input = new ByteReader(bytes, V2_START.length);
  const [command, family, size] = [input.u8(), input.u8(), V2_FIXED_BYTES + input.u16()];
  if (!Object.values(V2_COMMANDS).includes(command)) throw new MalformedError('the PROXY command is unknown');
  if (bytes.length < size) return undefined;
  if (command === V2_COMMANDS.local || !Object.values(V2_FAMILIES).includes(family)) return { size, client: undefined };
  input.end = size;
  const source = input.slice(family === V2_FAMILIES.tcp4 ? 4 : 16);
  input.skip(source.length);
  return { size, client: { address: addressText(source), port: input.u16() } };
}

function addressText(bytes: Buffer): string {
  if (bytes.length === 4) return bytes.join('.');
  return new SocketAddress({ family: 'ipv6', address: bytes.toString('hex').replace(/.{4}(?!$)/g, '$&:') }).address;
}

/** What is wrong with an entry of `proxyProtocol`, if anything. */
export function networkProblem(network: string): string | undefined {
  const [, address = '', prefix = '0'] = /^([^/]*)(?:\/(\d+))?$/.exec(network) ?? [];
  if (isIP(address) !== 0 && Number(prefix) <= (isIP(address) === 4 ? 32 : 128)) return undefined;
  return 'expected an IP address, or a network such as 10.0.0.0/8';
}

/** Whether an address lies in any of these addresses and networks. */
export function matcherOf(networks: readonly string[]): (address: string) => boolean {
  const familyOf = (address: string) => (isIP(address) === 4 ? 'ipv4' : 'ipv6');
  const list = new BlockList();
  for (const network of networks) {
    const [address = '', prefix] = network.split('/');
    if (prefix === undefined) list.addAddress(address, familyOf(address));
    else list.addSubnet(address, Number(prefix), familyOf(address));
  }
  return (address) => list.check(address, familyOf(address));
}
