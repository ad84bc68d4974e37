import type { Authenticator, Credentials, Login } from '../auth/login.js';
import { ByteReader } from '../message/byte-reader.js';
import { ByteWriter } from '../message/byte-writer.js';
import { readTable } from '../message/field-table.js';
import { type FieldValue, Tagged } from '../message/field-value.js';
import type { Peer } from '../net/link.js';
import { ConnectionError } from './errors.js';

/** Who a connection is: from its login, through each renewal of its token, to its end. */
export class Authentication {
  /** Set once a login has succeeded. */
  login: Login | undefined;
  /** Credentials are being checked. Frames on channel 0 wait meanwhile. */
  isPending = false;
  readonly #auth: Authenticator;
  readonly #fail: (error: unknown) => void;
  #credentials: Credentials | undefined;
  #isReleased = false;

  constructor(auth: Authenticator, fail: (error: unknown) => void) {
    this.#auth = auth;
    this.#fail = fail;
  }

  get hasToken(): boolean {
    return this.login?.principal.startsWith('token:') === true;
  }

  attempt(credentials: Credentials, succeeded: () => void): void {
    this.#credentials = { ...credentials, password: undefined };
    this.isPending = true;
    this.#auth
      .login(credentials)
      .then((login) => {
        this.isPending = false;
        if (this.#isReleased) return;
        this.#adopt(login);
        succeeded();
      })
      .catch(this.#fail);
  }

  /** `connection.update-secret`: the same user, with a new token. */
  renew(password: Buffer, succeeded: () => void): void {
    this.attempt({ ...(this.#credentials as Credentials), password }, succeeded);
  }

  release(): void {
    this.#isReleased = true;
    this.login?.release();
  }

  #adopt(login: Login | undefined): void {
    if (this.login && login?.principal !== this.login.principal) {
      throw new ConnectionError('NOT_ALLOWED', 'New secret was refused, or is that of another user');
    }
    if (!login) throw new ConnectionError('ACCESS_REFUSED', 'Login was refused. For details see the log of Causeway.');
    this.login?.release();
    this.login = login;
    login.watch((reason) => this.#fail(new ConnectionError('CONNECTION_FORCED', reason)));
  }
}

export function mechanismsFor(peer: Peer): string[] {
  return peer.certificateName === undefined ? ['PLAIN', 'AMQPLAIN'] : ['PLAIN', 'AMQPLAIN', 'EXTERNAL'];
}

/** A certificate counts only under EXTERNAL, so that a client with one can still log in as someone else. */
export function readCredentials(mechanism: string, response: Buffer, peer: Peer): Credentials {
  if (!mechanismsFor(peer).includes(mechanism)) {
    throw new ConnectionError('COMMAND_INVALID', `unknown authentication mechanism '${mechanism}'`);
  }
  const isExternal = mechanism === 'EXTERNAL';
  const [username, password] = isExternal ? [] : mechanism === 'PLAIN' ? readPlain(response) : readAmqplain(response);
  return {
    protocol: 'amqp',
    address: peer.address,
    username: isExternal ? undefined : (username?.toString() ?? ''),
    password,
    certificateName: isExternal ? peer.certificateName : undefined,
  };
}

/** RFC 4616: authorization identity, NUL, user name, NUL, password. */
function readPlain(response: Buffer): Buffer[] {
  const first = response.indexOf(0);
  const second = response.indexOf(0, first + 1);
  return second < 0 ? [] : [response.subarray(first + 1, second), response.subarray(second + 1)];
}

/** A field table without its size. */
function readAmqplain(response: Buffer): (Buffer | undefined)[] {
  const sized = new ByteWriter();
  sized.longString(response);
  const table = readTable(new ByteReader(sized.take()), 1);
  return [bytesOf(table.get('LOGIN')), bytesOf(table.get('PASSWORD'))];
}

function bytesOf(value: FieldValue | undefined): Buffer | undefined {
  if (typeof value === 'string') return Buffer.from(value);
  return value instanceof Tagged ? value.bytes : Buffer.isBuffer(value) ? value : undefined;
}
