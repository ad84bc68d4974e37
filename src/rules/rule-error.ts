import type { LimitName } from '../monitor/limits.js';

/** A rule cannot be applied to one message. Its text becomes the `causeway-reason` header. */
export class RuleError extends Error {
  constructor(message: string) {
    // A device can cause one with every publish, and a stack trace would cost more than all the rest.
    const { stackTraceLimit } = Error;
    Error.stackTraceLimit = 0;
    super(message);
    Error.stackTraceLimit = stackTraceLimit;
  }
}

/** A message took a rule past one of the `limits`. */
export class LimitError extends RuleError {
  constructor(
    readonly limit: LimitName,
    readonly max: number,
    what: string,
  ) {
    super(`${what} than limits.${limit} (${max})`);
  }
}

/** Text in the configuration does not mean anything. */
export class SettingError extends Error {
  constructor(
    message: string,
    /** A name that was not recognised, and the names that would have been. */
    readonly unknown?: { readonly name: string; readonly known: Iterable<string> },
  ) {
    super(message);
  }
}

export function fail(message: string): never {
  throw new RuleError(message);
}

/** The same failure, with the name of the step before its cause. */
export function inStep(step: string, cause: RuleError): RuleError {
  const error = cause instanceof LimitError ? new LimitError(cause.limit, cause.max, '') : new RuleError('');
  error.message = `${step}: ${cause.message}`;
  return error;
}
