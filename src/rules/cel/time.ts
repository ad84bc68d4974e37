// CEL's timestamps and durations, exact to the nanosecond and free of the host's time zone.

import { fail } from '../rule-error.js';
import { spend } from './steps.js';

export const MILLISECOND = 1_000_000n;
export const SECOND = 1000n * MILLISECOND;
const DAY_MS = 86_400_000;

/** The years 1 to 9999. */
const EARLIEST = -62_135_596_800n * SECOND;
const LATEST = 253_402_300_800n * SECOND - 1n;

const DATE_TIME =
  /^(\d{4})-(\d\d)-(\d\d)(?:[T ](\d\d):(\d\d)(?::(\d\d)(?:[.,](\d{1,9})\d*)?)? ?(Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?)?$/i;
/** As in HTTP and mail: `Mon, 04 Jan 2027 23:30:00 GMT`. */
const MAIL_DATE = /^(?:\w{3}, )?(\d\d?) (\w{3}) (\d{4}) (.+)$/;
const OFFSET = /^([+-]?)(\d\d)(?::?(\d\d))?$/;
const MONTHS = 'Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec'.split(' ');
const WEEKDAYS = 'Sun Mon Tue Wed Thu Fri Sat'.split(' ');

const UNITS = new Map(
  Object.entries({ h: 3600n * SECOND, m: 60n * SECOND, s: SECOND, ms: MILLISECOND, us: 1000n, µs: 1000n, ns: 1n }),
);

/** Looking a moment up in a named zone takes as long as this many steps. */
const ZONE_STEPS = 300;
const zones = new Map<string, Intl.DateTimeFormat>();

export class Timestamp {
  /** @throws RuleError */
  constructor(
    /** Since 1970. */
    readonly nanos: bigint,
  ) {
    if (nanos < EARLIEST || nanos > LATEST) fail('the time is not in the years 1 to 9999');
  }

  /** A fraction is kept to the microsecond, which is all that a double holds of today's times. */
  static ofSeconds(seconds: number): Timestamp {
    if (!Number.isFinite(seconds)) fail('the time is not a number');
    const whole = Math.floor(seconds);
    return new Timestamp(BigInt(whole) * SECOND + BigInt(Math.round((seconds - whole) * 1e6)) * 1000n);
  }

  /** Reads RFC 3339 and its common relatives. A time without a zone is in `zone`. */
  static parse(text: string, zone = 'UTC'): Timestamp {
    const iso = text.replace(MAIL_DATE, (_, day: string, month: string, year: string, rest: string) => {
      return `${year}-${pad(MONTHS.indexOf(month) + 1)}-${day.padStart(2, '0')} ${rest}`;
    });
    const [, year, month, day, hour = '00', minute = '00', second = '00', fraction = '', given] =
      DATE_TIME.exec(iso) ?? fail('expected a time such as 2026-03-01T12:00:00Z');
    const fields = `${year}-${month}-${day}T${hour}:${minute}:${second}`;
    const local = Date.parse(`${fields}Z`);
    // Date rolls 30 February over into March.
    if (Number.isNaN(local) || !new Date(local).toISOString().startsWith(fields)) fail(`there is no ${fields}`);
    const where = given ?? zone;
    const ms = local - offsetMs(where, local - offsetMs(where, local));
    return new Timestamp(BigInt(ms) * MILLISECOND + BigInt(fraction.padEnd(9, '0')));
  }

  /** Whole units since 1970, rounded down. */
  count(unit: bigint): bigint {
    return this.nanos / unit - (this.nanos % unit < 0n ? 1n : 0n);
  }

  /** A date whose UTC fields are what a clock in the zone shows. */
  localTo(zone = 'UTC'): Date {
    const ms = Number(this.count(MILLISECOND));
    return new Date(ms + offsetMs(zone, ms));
  }

  /** RFC 3339 in UTC, with milliseconds, or with as many more digits as it has. */
  toString(): string {
    return `${this.localTo().toISOString().slice(0, 20)}${this.#fraction().replace(/(000){1,2}$/, '')}Z`;
  }

  /** With the conversions of C's `strftime`. */
  format(layout: string, zone?: string): string {
    const date = this.localTo(zone);
    const iso = date.toISOString();
    const minutes = Math.round((date.getTime() - Number(this.count(MILLISECOND))) / 60_000);
    const fields: Record<string, string | undefined> = {
      Y: iso.slice(0, 4),
      y: iso.slice(2, 4),
      m: iso.slice(5, 7),
      d: iso.slice(8, 10),
      H: iso.slice(11, 13),
      M: iso.slice(14, 16),
      S: iso.slice(17, 19),
      L: iso.slice(20, 23),
      f: this.#fraction().slice(0, 6),
      N: this.#fraction(),
      F: iso.slice(0, 10),
      T: iso.slice(11, 19),
      j: pad(dayOfYear(date) + 1, 3),
      a: WEEKDAYS[date.getUTCDay()],
      b: MONTHS[date.getUTCMonth()],
      z: `${minutes < 0 ? '-' : '+'}${pad(Math.trunc(Math.abs(minutes) / 60))}${pad(Math.abs(minutes) % 60)}`,
      s: String(this.count(SECOND)),
      '%': '%',
    };
    spend(100 + layout.length);
    return layout.replace(/%(.?)/gs, (whole, letter: string) => fields[letter] ?? fail(`a time has no ${whole}`));
  }

  #fraction(): string {
    return pad(this.nanos - this.count(SECOND) * SECOND, 9);
  }
}

export class Duration {
  /** @throws RuleError */
  constructor(readonly nanos: bigint) {
    if (BigInt.asIntN(64, nanos) !== nanos) fail('the duration is longer than 292 years');
  }

  /** As in `1h30m` and `-0.5s`. */
  static parse(text: string): Duration {
    let nanos = 0n;
    const amounts = text.slice(0, 200).replace(/^[-+]/, '');
    const rest = amounts.replace(/(?=\.?\d)(\d*)(?:\.(\d*))?([nuµm]?s|m|h)/gy, (_, whole, fraction = '', unit) => {
      nanos += (BigInt(whole + fraction) * (UNITS.get(unit) as bigint)) / 10n ** BigInt(fraction.length);
      return '';
    });
    if (amounts === '' || (rest !== '' && amounts !== '0')) fail('expected a duration such as 90s or 1h30m');
    return new Duration(text[0] === '-' ? -nanos : nanos);
  }

  toString(): string {
    const size = this.nanos < 0n ? -this.nanos : this.nanos;
    return `${this.nanos < 0n ? '-' : ''}${size / SECOND}${`.${pad(size % SECOND, 9)}`.replace(/\.?0*$/, '')}s`;
  }
}

/** From 0. */
export function dayOfYear(date: Date): number {
  return Math.floor((date.getTime() - new Date(date).setUTCMonth(0, 1)) / DAY_MS);
}

/** How far a zone, given by name or as `+01:00`, is ahead of UTC at a moment. */
function offsetMs(zone: string, atMs: number): number {
  if (/^(Z|UTC|GMT)$/i.test(zone)) return 0;
  const [, sign, hours, minutes = '0'] = OFFSET.exec(zone) ?? [];
  if (hours !== undefined) {
    if (Number(hours) > 23 || Number(minutes) > 59) fail(`there is no offset ${zone}`);
    return (sign === '-' ? -60_000 : 60_000) * (Number(hours) * 60 + Number(minutes));
  }
  spend(ZONE_STEPS);
  const shown = namedZone(zone.toLowerCase()).format(atMs);
  const [, side, h = 0, m = 0, s = 0] = /GMT([+-])(\d+):(\d+)(?::(\d+))?/.exec(shown) ?? [];
  return (side === '-' ? -1000 : 1000) * (Number(h) * 3600 + Number(m) * 60 + Number(s));
}

function namedZone(timeZone: string): Intl.DateTimeFormat {
  let format = zones.get(timeZone);
  if (format) return format;
  spend(ZONE_STEPS * 20);
  try {
    format = new Intl.DateTimeFormat('en-US', { timeZone, timeZoneName: 'longOffset' });
  } catch {
    return fail('expected a time zone such as Europe/Oslo or +01:00');
  }
  zones.set(timeZone, format);
  return format;
}

function pad(number: number | bigint, digits = 2): string {
  return String(number).padStart(digits, '0');
}
