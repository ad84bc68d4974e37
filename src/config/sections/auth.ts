import type { AuthOptions, RoleOptions, UserOptions } from '../../auth/auth-options.js';
import { parsePasswordFile } from '../../auth/password-file.js';
import { publicKeyProblem } from '../../auth/validation.js';
import type { Files } from '../files.js';
import type { Report } from '../report.js';
import type { Entry, Settings } from '../schema.js';
import { valid } from '../values.js';

type AuthSettings = NonNullable<Settings['auth']>;

export function buildAuth({ auth }: Settings, files: Files, report: Report): AuthOptions | undefined {
  if (!auth) return undefined;
  checkRoles(auth, report);
  const { certificates, anonymous } = auth;
  const passwordFile = buildPasswordFile(auth, files, report);
  const jwt = buildJwt(auth, files, report);
  const http = buildService(auth, report);
  return {
    users: new Map(valid(auth.users).flatMap(([name, user]) => buildUser(name, user, auth, passwordFile, report))),
    roles: new Map(valid(auth.roles).map(([name, role]) => [name, buildRole(role)])),
    ...(passwordFile && { passwordFile }),
    ...(certificates && { certificates }),
    ...(jwt && { jwt }),
    ...(http && { http }),
    ...(anonymous && { anonymous }),
  };
}

function checkRoles(auth: AuthSettings, report: Report): void {
  const roles = auth.roles ?? {};
  const check = (path: string[], role: string | undefined): void => {
    if (role === undefined || Object.hasOwn(roles, role)) return;
    report.unknown(['auth', ...path, 'role'], 'role', role, Object.keys(roles));
  };
  for (const [name, { role }] of valid(auth.users)) check(['users', name], role);
  for (const way of ['passwordFile', 'certificates', 'jwt', 'http', 'anonymous'] as const)
    check([way], auth[way]?.role);
}

/** A name with only a role that the password file lacks is left out, so that taking it from the file locks it out. */
function buildUser(
  name: string,
  { password, passwordHash, role }: Entry<AuthSettings['users']>,
  auth: AuthSettings,
  file: AuthOptions['passwordFile'],
  report: Report,
): [string, UserOptions][] {
  const path = ['auth', 'users', name];
  const isFromFile = password === undefined && passwordHash === undefined && auth.passwordFile !== undefined;
  if ((password === undefined) === (passwordHash === undefined) && !isFromFile && !report.hasErrorIn(path)) {
    const other = password === undefined ? ', unless auth.passwordFile has its password' : '';
    report.error(path, `a user needs either password or passwordHash${other}`, 'key');
  }
  const hash = isFromFile ? file?.hashes.get(name) : passwordHash;
  if (hash !== undefined) return [[name, { passwordHash: hash, role }]];
  return password === undefined ? [] : [[name, { password, role }]];
}

function buildRole({
  publish,
  subscribe,
  deny,
  amqp,
  admin = false,
  limits,
}: Entry<AuthSettings['roles']>): RoleOptions {
  const filters = (written: typeof publish): string[] => valid(written).map(([, filter]) => filter);
  const { configure = '^$', write = '^$', read = '^$' } = amqp ?? {};
  return {
    publish: filters(publish),
    subscribe: filters(subscribe),
    deny: filters(deny),
    admin,
    ...(limits && { limits: Object.fromEntries(valid(limits)) }),
    ...(amqp && { amqp: { configure, write, read } }),
  };
}

function buildPasswordFile({ passwordFile }: AuthSettings, files: Files, report: Report): AuthOptions['passwordFile'] {
  const at = ['auth', 'passwordFile', 'path'];
  const contents = passwordFile && files.read(at, passwordFile.path);
  if (!contents) return undefined;
  const { hashes, problems } = parsePasswordFile(contents.toString());
  for (const { line, message } of problems) report.error(at, `${passwordFile.path}:${line}: ${message}`);
  return { hashes, role: passwordFile.role };
}

function buildJwt({ jwt }: AuthSettings, files: Files, report: Report): AuthOptions['jwt'] {
  const path = ['auth', 'jwt'];
  if (!jwt) return undefined;
  if (!report.hasErrorIn(path) && (jwt.publicKey === undefined) === (jwt.jwksUrl === undefined)) {
    return report.error(path, 'tokens need either publicKey or jwksUrl', 'key');
  }
  if (!report.hasErrorIn(path) && jwt.role === undefined && jwt.roleClaim === undefined) {
    report.error(path, 'tokens need a role, a roleClaim or both', 'key');
  }
  if (jwt.publicKey === undefined) return jwt;
  const at = [...path, 'publicKey'];
  const publicKey = files.read(at, jwt.publicKey)?.toString();
  if (publicKey === undefined) return undefined;
  const problem = publicKeyProblem(publicKey);
  return problem === undefined ? { ...jwt, publicKey } : report.error(at, problem);
}

function buildService({ http }: AuthSettings, report: Report): AuthOptions['http'] {
  if (!http) return undefined;
  const { url, role, timeout = 5000, cache = 30_000 } = http;
  const headers = valid(http.headers);
  for (const [name, value] of headers) {
    if (/^[\w!#$%&'*+.^`|~-]+$/.test(name) && /^[\t -~]*$/.test(value)) continue;
    report.error(['auth', 'http', 'headers', name], 'a header has a name without spaces, and one line of ASCII', 'key');
  }
  return { url, role, timeoutMs: timeout, cacheMs: cache, headers: Object.fromEntries(headers) };
}
