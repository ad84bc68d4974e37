import { copyFileSync, mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { onTestFinished, vi } from 'vitest';
import { draft } from '../../src/config/load.js';
import { checkDraft } from '../../src/gateway/check.js';
import { PASSWORD_FILE, tlsPath, tokenIssuer } from './credentials.js';
import { tempDirectory } from './directory.js';

/** Sets environment variables until the test ends. */
export function setEnv(variables) {
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value);
  onTestFinished(() => vi.unstubAllEnvs() && undefined);
}

/** What `causeway check` finds, each as `LINE:COLUMN severity: message`. */
export function problemsOf(yaml, directory = tlsPath('')) {
  const { problems } = checkDraft(draft(yaml, directory));
  return problems.map(({ line, column, severity, message }) => `${line}:${column} ${severity}: ${message}`);
}

/** The scripts and tables that a page gives: each block follows a line that says "as `NAME`". */
export function filesOf(page) {
  return [...page.matchAll(/ as `([\w.-]+)`.*\n\n```(?:js|csv)\n([\s\S]*?)^```/gm)].map(([, name, text]) => [
    name,
    text,
  ]);
}

/** Sets the variables that an example names, and returns a directory with the files that it names. */
export function supply(yaml, files = []) {
  const directory = tempDirectory();
  for (const [name, contents] of files) writeFileSync(join(directory, name), contents);
  for (const [, name] of yaml.matchAll(/\$\{env\.(\w+)\}/g)) {
    setEnv({ [name]: /URL/.test(name) ? 'amqp://127.0.0.1:5672' : '10' });
  }
  const fixtures = {
    cert: tlsPath('server.pem'),
    key: tlsPath('server.key'),
    ca: tlsPath('ca.pem'),
    path: PASSWORD_FILE,
  };
  for (const [, key, file] of yaml.matchAll(
    /\b(cert|key|ca|path|publicKey): ([\w./-]*(?:\.pem|\.key|\.crt|passwd))\b/g,
  )) {
    const path = join(directory, file);
    mkdirSync(dirname(path), { recursive: true });
    if (key === 'publicKey') writeFileSync(path, tokenIssuer().publicKey);
    else copyFileSync(fixtures[key], path);
  }
  return directory;
}

/** Switches on the settings that an example has commented out, and leaves its prose. */
export function uncomment(yaml) {
  return yaml.replace(/^( *)# (?=[a-z]\w*:|- | {2})/gm, '$1');
}
