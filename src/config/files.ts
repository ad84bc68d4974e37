import { isUtf8 } from 'node:buffer';
import { createHash, X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { createSecureContext } from 'node:tls';
import { getSystemErrorMap } from 'node:util';
import type { Path, Report } from './report.js';

type PemKind = 'cert' | 'key' | 'ca';

/** Such as `no such file or directory`. */
export function systemMessage(error: unknown): string {
  const { errno, code } = error as NodeJS.ErrnoException;
  return getSystemErrorMap().get(errno ?? 0)?.[1] ?? code ?? 'unreadable';
}

/** The files that settings name, relative to the configuration. */
export class Files {
  /** Of each file that is named, by path. That of one that cannot be read is empty. */
  readonly digests = new Map<string, string>();

  constructor(
    readonly directory: string,
    readonly report: Report,
  ) {}

  read(path: Path, name: string): Buffer | undefined {
    if (/-----BEGIN|\n/.test(name)) return this.report.error(path, 'expected the path of a file, not its contents');
    const file = resolve(this.directory, name);
    try {
      const contents = readFileSync(file);
      this.digests.set(file, createHash('sha256').update(contents).digest('base64'));
      return contents;
    } catch (error) {
      this.digests.set(file, '');
      return this.report.error(path, `cannot read "${file}": ${systemMessage(error)}`);
    }
  }

  /** Reads the `cert`, `key` and `ca` of the block at `path`, and checks that TLS can use them. */
  readTls(path: Path, names: { readonly [Kind in PemKind]?: string | undefined }): { [Kind in PemKind]?: Buffer } {
    const pems: { [Kind in PemKind]?: Buffer } = {};
    for (const kind of ['cert', 'key', 'ca'] as const) {
      const name = names[kind];
      const pem = name === undefined ? undefined : this.read([...path, kind], name);
      if (!pem) continue;
      if (works(() => createSecureContext({ [kind]: pem }) && (kind === 'key' || new X509Certificate(pem))))
        pems[kind] = pem;
      else
        this.report.error(
          [...path, kind],
          `"${name}" holds no ${kind === 'key' ? 'unencrypted private key' : 'certificate'} in PEM form`,
        );
    }
    if (pems.cert && pems.key && !works(() => createSecureContext(pems))) {
      this.report.error([...path, 'key'], 'this key does not belong to the certificate in cert');
    }
    return pems;
  }
}

function works(attempt: () => unknown): boolean {
  try {
    attempt();
    return true;
  } catch {
    return false;
  }
}

/** A file as editors and spreadsheets save it: UTF-8 or UTF-16, with a byte order mark or without, or Windows-1252. */
export function decodeText(bytes: Buffer): string {
  const [first, second] = bytes;
  if ((first === 0xff && second === 0xfe) || (first && second === 0)) return new TextDecoder('utf-16le').decode(bytes);
  if ((first === 0xfe && second === 0xff) || (first === 0 && second)) return new TextDecoder('utf-16be').decode(bytes);
  return new TextDecoder(isUtf8(bytes) ? 'utf-8' : 'windows-1252').decode(bytes);
}
