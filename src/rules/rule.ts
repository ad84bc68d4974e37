import type { FieldValue } from '../message/field-value.js';
import type { Message } from '../message/message.js';
import { escapeWord, topicToKey } from '../topic/translation.js';
import type { Arrival } from './arrival.js';
import { isMapping, keysOf, lookUp, numberOf, spell, typeOf } from './cel/values.js';
import type { Codec } from './codecs/codec.js';
import { MAX_PROPERTY_BYTES, toMessage } from './envelope.js';
import type { Expression } from './expression.js';
import { type Keyed, Notes, type OnChange } from './filters.js';
import { toField } from './header-value.js';
import type { Change } from './memory.js';
import type { PayloadSchema } from './payload-schema.js';
import { fail, inStep, LimitError, RuleError } from './rule-error.js';
import { type PublishScope, readsPart } from './scope.js';
import type { Body, BodyWriter, Shape } from './shape.js';
import { Template } from './template.js';
import type { StepTrace } from './trace.js';

const NONE: readonly never[] = [];

/** A rule with its expressions compiled. */
export interface RuleSpec {
  readonly name: string;
  /** Its name is only its position. */
  readonly isUnnamed?: boolean;
  /** Of its settings, less its name. */
  readonly fingerprint?: string;
  /** An MQTT filter. */
  readonly filter: string;
  readonly exchange: string;
  /** The bridge whose publishes it is for. Without it, it is for all. */
  readonly from?: string | undefined;
  /** Set where the file names them. They then run even if nothing reads `payload`. */
  readonly decode?: readonly Codec[] | undefined;
  readonly schema?: { readonly check: PayloadSchema; readonly of: readonly Codec[] } | undefined;
  readonly when?: Expression<PublishScope> | undefined;
  readonly dedupe?: Keyed | undefined;
  readonly forEach?: Shape<PublishScope> | undefined;
  readonly onChange?: OnChange | undefined;
  readonly silence?: Keyed | undefined;
  readonly routingKey?: Template<PublishScope> | undefined;
  readonly priority?: Template<PublishScope> | undefined;
  readonly contentType?: Template<PublishScope> | undefined;
  readonly headers?: ReadonlyMap<string, Template<PublishScope> | FieldValue> | undefined;
  readonly body?: BodyWriter<PublishScope> | undefined;
  readonly messageId?: Template<PublishScope> | undefined;
  readonly persistent?: boolean | undefined;
  readonly stop?: boolean | undefined;
}

/** Why a rule passed over a publish: for its `from`, its `when`, or a `forEach` with no parts. */
export type Skip = 'other source' | 'false' | 'missing' | 'empty';

/** What a rule made of a publish whose topic it matches. Nothing has been done about it yet. */
export class Verdict {
  /** All its messages, or else none. The list is empty where the rule has filtered the publish. */
  outcome: readonly Message[] | RuleError | Skip = NONE;
  /** How many messages `dedupe`, `onChange` or `silence` held back. */
  filtered = 0;
  /** What to remember if it is acted on. */
  changes: readonly Change[] = NONE;
  /** The work that it took, as `limits.ruleSteps` counts it. */
  cost = 0;
  /** The step that it has reached, unless the cause of a failure would name it anyway. */
  step: string | undefined;

  constructor(
    readonly rule: Rule,
    readonly trace: readonly StepTrace[] | undefined,
  ) {}
}

/** Turns a publish into AMQP messages. */
export class Rule {
  readonly name: string;
  readonly filter: string;
  readonly exchange: string;
  readonly #headerNames: readonly string[];
  readonly #headers: readonly (Template<PublishScope> | FieldValue)[];
  /** `when` is one or the other. */
  readonly #guard: RuleSpec['when'];
  readonly #partGuard: RuleSpec['when'];
  readonly #remembers: boolean;

  constructor(
    readonly spec: RuleSpec,
    /** Its place among the rules. */
    readonly index: number,
  ) {
    const { when, forEach } = spec;
    this.name = spec.name;
    this.filter = spec.filter;
    this.exchange = spec.exchange;
    this.#headerNames = [...(spec.headers?.keys() ?? [])];
    this.#headers = [...(spec.headers?.values() ?? [])];
    this.#partGuard = when && forEach && readsPart(when) ? when : undefined;
    this.#guard = this.#partGuard ? undefined : when;
    this.#remembers = (spec.dedupe ?? spec.onChange ?? spec.silence) !== undefined;
  }

  apply(arrival: Arrival, scope: PublishScope): Verdict {
    const verdict = new Verdict(this, scope.trace);
    scope.lets = undefined;
    try {
      verdict.outcome = this.#steps(arrival, scope, verdict);
    } catch (error) {
      if (!(error instanceof RuleError)) throw error;
      verdict.outcome = verdict.step ? inStep(verdict.step, error) : error;
      verdict.changes = NONE;
      verdict.filtered = 0;
    }
    return verdict;
  }

  #steps(arrival: Arrival, scope: PublishScope, verdict: Verdict): Verdict['outcome'] {
    const { from, decode, schema, dedupe, forEach } = this.spec;
    if (from !== undefined && from !== arrival.publish.client.bridge) return 'other source';
    if (decode) {
      verdict.step = 'decode';
      const value = scope.payload(decode);
      scope.trace?.push({ step: 'decode', value });
    }
    if (schema) {
      verdict.step = 'schema';
      schema.check(scope.payload(schema.of));
      scope.trace?.push({ step: 'schema', note: 'the payload fits' });
    }
    verdict.step = undefined;
    const skip = this.#guard && skipFor(this.#guard, scope);
    if (skip) return skip;

    const notes = this.#remembers ? new Notes(scope, forEach !== undefined) : undefined;
    if (notes) verdict.changes = notes.changes;
    if (dedupe) {
      verdict.step = 'dedupe';
      if (notes?.isDuplicate(dedupe)) {
        verdict.filtered++;
        return NONE;
      }
    }
    if (forEach) return this.#split(forEach, arrival, scope, verdict, notes);
    const message = this.#part(arrival, scope, verdict, notes, undefined);
    return message ? [message] : NONE;
  }

  #split(
    forEach: Shape<PublishScope>,
    arrival: Arrival,
    scope: PublishScope,
    verdict: Verdict,
    notes?: Notes,
  ): Verdict['outcome'] {
    verdict.step = 'forEach';
    const whole = forEach.value(scope) ?? fail('it reads a field that is missing');
    const keys = isMapping(whole) ? keysOf(whole) : undefined;
    const { length } =
      keys ?? (Array.isArray(whole) ? whole : fail(`expected a list or a map, but found ${typeOf(whole)}`));
    const { parts, messageBytes } = scope.limits;
    if (length > parts) throw new LimitError('parts', parts, 'there are more parts');
    scope.trace?.push({ step: 'forEach', note: `${length} part${length === 1 ? '' : 's'}` });

    const messages: Message[] = [];
    const baseId = arrival.nextMessageId().toString();
    let skip: Skip = 'empty';
    let bytes = 0;
    for (let position = 0; position < length; position++) {
      scope.index = keys ? keys[position] : BigInt(position);
      scope.item = keys ? lookUp(whole as Map<unknown, unknown>, scope.index) : (whole as unknown[])[position];
      scope.partLets = undefined;
      verdict.step = undefined;
      const skipped = this.#partGuard && skipFor(this.#partGuard, scope);
      const message = skipped ? undefined : this.#part(arrival, scope, verdict, notes, { baseId, position });
      skip = skipped ?? skip;
      if (!message) continue;
      messages.push(message);
      bytes += message.size;
      verdict.step = 'forEach';
      if (bytes > messageBytes && messages.length > 1) {
        throw new LimitError('messageBytes', messageBytes, 'the parts together are larger');
      }
    }
    return messages.length + verdict.filtered > 0 ? messages : skip;
  }

  /** `undefined` where it is held back. */
  #part(
    arrival: Arrival,
    scope: PublishScope,
    verdict: Verdict,
    notes: Notes | undefined,
    part: Part | undefined,
  ): Message | undefined {
    const { onChange, silence, routingKey, priority, contentType, persistent } = this.spec;
    if (onChange) {
      verdict.step = 'onChange';
      if (!notes?.hasChanged(onChange)) {
        verdict.filtered++;
        return undefined;
      }
    }
    const body = this.#body(scope, verdict);
    const messageId = this.#messageId(scope, verdict, part);
    verdict.step = undefined;
    const message = toMessage(arrival, {
      exchange: this.exchange,
      routingKey: routingKey ? routingKey.text(scope, placeInKey) : topicToKey(arrival.publish.topic),
      priority: priority && toPriority(priority.value(scope)),
      contentType: contentType && toContentType(contentType.value(scope)),
      headerNames: this.#headerNames,
      headerValues: this.#headers.length === 0 ? NONE : this.#headerValues(scope),
      body,
      isPersistent: persistent,
      messageId,
    });
    if (!silence) return message;
    verdict.step = 'silence';
    notes?.watch(silence, message);
    verdict.filtered++;
    return undefined;
  }

  #body(scope: PublishScope, verdict: Verdict): Body | undefined {
    verdict.step = 'body';
    return this.spec.body?.write(scope, verdict);
  }

  /** Parts differ in their ids, unless the rule's own id reads the part and so sees to that. */
  #messageId(scope: PublishScope, verdict: Verdict, part: Part | undefined): string | undefined {
    const { messageId } = this.spec;
    verdict.step = 'messageId';
    const value = messageId?.value(scope);
    const own = value === undefined ? undefined : (spell(value) ?? fail(`expected text, but found ${typeOf(value)}`));
    if (!part || (own && messageId && readsPart(messageId))) return own || undefined;
    return `${own || part.baseId}:${part.position}`;
  }

  #headerValues(scope: PublishScope): (FieldValue | undefined)[] {
    return this.#headers.map((header) => {
      if (!(header instanceof Template)) return header;
      const value = header.value(scope);
      return value === undefined || typeof value === 'string' ? value : toField(value, { left: MAX_PROPERTY_BYTES });
    });
  }
}

interface Part {
  readonly baseId: string;
  readonly position: number;
}

function skipFor(when: Expression<PublishScope>, scope: PublishScope): Skip | undefined {
  const holds = when.evaluate(scope);
  if (holds === undefined || holds === null) return 'missing';
  if (holds === false) return 'false';
  return holds === true ? undefined : fail(`when gave neither true nor false: ${when.source}`);
}

function placeInKey(text: string, hasLevels: boolean): string {
  return hasLevels ? topicToKey(text) : escapeWord(text);
}

/** @throws RuleError */
export function toPriority(value: unknown): number | undefined {
  if (value === undefined) return undefined;
  const number = Number(numberOf(value));
  if (Number.isNaN(number)) throw new RuleError('the priority is not a number');
  return Math.min(Math.max(Math.trunc(number), 0), 255);
}

function toContentType(value: unknown): string | undefined {
  if (value === undefined || typeof value === 'string') return value;
  throw new RuleError('the content type is not text');
}
