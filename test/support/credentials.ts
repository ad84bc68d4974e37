import { generateKeyPairSync } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { SignJWT } from 'jose';

/** Written by mosquitto_passwd 2.0: dev1/secret1 with PBKDF2, dev2/secret2 with SHA-512, and a name outside ASCII. */
export const PASSWORD_FILE = fileURLToPath(new URL('../fixtures/mosquitto.passwd', import.meta.url));

export function tlsPath(file) {
  return fileURLToPath(new URL(`../fixtures/tls/${file}`, import.meta.url));
}

export function pem(name) {
  return readFileSync(tlsPath(`${name}.pem`));
}

export function keyPair(name) {
  return { cert: pem(name), key: readFileSync(tlsPath(`${name}.key`)) };
}

/** A new key, and a way to sign tokens with it. */
export function tokenIssuer(alg = 'ES256', type = 'ec', keyOptions = { namedCurve: 'P-256' }) {
  const { publicKey, privateKey } = generateKeyPairSync(type, keyOptions);
  return {
    publicKey: publicKey.export({ type: 'spki', format: 'pem' }),
    sign: (claims, header = {}) => new SignJWT(claims).setProtectedHeader({ alg, ...header }).sign(privateKey),
  };
}

export function basic(username, password) {
  return { authorization: `Basic ${Buffer.from(`${username}:${password}`).toString('base64')}` };
}
