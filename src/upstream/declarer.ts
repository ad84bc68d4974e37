import type { Channel, ChannelModel } from 'amqplib';
import { unlessDamaged } from '../broker/backlog/unless-damaged.js';
import { DefinitionTable } from '../broker/definitions.js';
import { bindingId } from '../broker/exchanges/exchange.js';
import { RETRY_ARGUMENTS } from '../broker/queue-options.js';
import { RefusalCode } from '../broker/refusal.js';
import {
  type BindingSpec,
  type Declarations,
  type DeclaredExchange,
  type DeclaredQueue,
  REPLIES_QUEUE,
} from '../broker/specs.js';
import type { Storage } from '../broker/storage.js';
import type { FieldTable } from '../message/field-value.js';
import { toAmqplibTable } from './amqplib-table.js';
import { causeOf, replyCodeOf } from './dial.js';
import { DELIVERY_LIMIT, NO_DELIVERY_LIMIT } from './plan.js';
import { entityName } from './remote-routes.js';
import type { UpstreamReport } from './report.js';
import { without } from './split.js';

interface Refused {
  readonly code: number;
  readonly cause: string;
}

/** One thing to declare. It is not tried while an entity that it `needs` is missing. */
interface Step {
  readonly subject: string;
  /** What must take no messages until this is done. */
  readonly entity: string;
  readonly needs: readonly string[];
  run(): Promise<Refused | undefined>;
}

/** Brings the topology on RabbitMQ in line with the file. One refusal does not keep the rest from being declared. */
export class Declarer {
  readonly #model: ChannelModel;
  readonly #report: UpstreamReport;
  /**
   * The bindings that this gateway has made, so that it can remove them once the file drops them. Damage here leaves
   * a binding behind, and holds up no message.
   */
  readonly #made: DefinitionTable<BindingSpec>;
  readonly #uncounted = new Set<string>();
  #channel: Channel | undefined;
  #remaining: Step[] = [];
  #raised = new Set<string>();

  constructor(model: ChannelModel, storage: Storage, report: UpstreamReport) {
    this.#model = model;
    this.#report = report;
    this.#made = new DefinitionTable(storage, 'upstream-bindings', [
      'source',
      'destinationKind',
      'destination',
      'key',
      'arguments',
    ]);
  }

  /** The exchanges and queues that are not yet as the file wants them. */
  get unfinished(): string[] {
    return this.#remaining.map(({ entity }) => entity);
  }

  /**
   * Declares everything, or without an argument only what was refused before.
   * @throws if the connection is lost.
   */
  async declare(declarations?: Declarations): Promise<void> {
    const steps = declarations ? this.#stepsFor(declarations) : this.#remaining;
    const remaining: Step[] = [];
    const raised = new Set<string>();
    for (const step of steps) {
      if (!step.needs.some((entity) => raised.has(entity))) {
        const refused = await step.run();
        if (!refused) {
          this.#report.resolve(step.subject);
          continue;
        }
        this.#report.raise(step.subject, refused.cause);
        raised.add(step.subject);
      }
      remaining.push(step);
    }
    for (const subject of this.#raised) if (!raised.has(subject)) this.#report.forget(subject);
    this.#raised = raised;
    this.#remaining = remaining;
    if (declarations) await this.#unbindAllBut(declarations.bindings);
  }

  /** The messages that wait in a queue, or `undefined` if RabbitMQ does not say. */
  async depthOf(queue: string): Promise<number | undefined> {
    if (this.#uncounted.has(queue)) return undefined;
    try {
      const channel = (await this.#model.createChannel()).on('error', () => {});
      const { messageCount } = await channel.checkQueue(queue);
      channel.close().catch(() => {});
      return messageCount;
    } catch (error) {
      if (replyCodeOf(error) === RefusalCode.ACCESS_REFUSED) this.#uncounted.add(queue);
      return undefined;
    }
  }

  #stepsFor({ exchanges, queues, bindings }: Declarations): Step[] {
    const own = (entity: string, run: Step['run']): Step => ({ subject: entity, entity, needs: [], run });
    const exchangeSteps = exchanges.map((spec) => own(entityName('exchange', spec.name), () => this.#exchange(spec)));
    const bindingSteps = bindings.map((spec) => {
      const source = entityName('exchange', spec.source);
      const needs = [source, entityName(spec.destinationKind, spec.destination)];
      return { subject: bindingName(spec), entity: source, needs, run: () => this.#bind(spec) };
    });
    // RabbitMQ drops what a backend publishes to an exchange that has no bindings yet. So the queues, which take
    // long to make, come first, and each binding follows the last exchange that it needs.
    const places = new Map(exchangeSteps.map(({ entity }, index) => [entity, index]));
    const placeOf = ({ entity, needs }: Step): number =>
      Math.max(...[entity, ...needs].map((name) => places.get(name) ?? -1));
    return [
      ...queues.map((spec) => own(entityName('queue', spec.name), () => this.#queue(spec))),
      ...[...exchangeSteps, ...bindingSteps].sort((a, b) => placeOf(a) - placeOf(b)),
    ];
  }

  async #exchange(spec: DeclaredExchange): Promise<Refused | undefined> {
    const { name, type, durable, autoDelete, internal } = spec;
    const check = (): Promise<Refused | undefined> => this.#check((channel) => channel.checkExchange(name));
    if (spec.passive) return check();
    const options = { durable, autoDelete, internal, arguments: toAmqplibTable(spec.arguments) };
    const refused = await this.#ask((channel) => channel.assertExchange(name, type, options));
    return refused?.code === RefusalCode.ACCESS_REFUSED && !(await check()) ? undefined : refused;
  }

  async #queue(spec: DeclaredQueue): Promise<Refused | undefined> {
    const { name, durable, autoDelete } = spec;
    const { table, unsupported } = supportedArguments(spec, this.#model.connection.serverProperties);
    if (unsupported) this.#report.warnOfUnsupported(name, unsupported);
    const options = { durable, autoDelete, arguments: toAmqplibTable(table) };
    const refused = await this.#ask((channel) => channel.assertQueue(name, options));
    if (refused?.cause.includes(DELIVERY_LIMIT) && table.get(DELIVERY_LIMIT) === NO_DELIVERY_LIMIT) {
      const again = await this.#queue({ ...spec, arguments: without(table, DELIVERY_LIMIT) });
      if (!again) this.#report.warnOfDeliveryLimit(name);
      return again;
    }
    // The file does not describe the reply queue, so whichever exists will do.
    const mayExist = refused?.code === RefusalCode.ACCESS_REFUSED || (refused && name.startsWith(REPLIES_QUEUE));
    return mayExist && !(await this.#check((channel) => channel.checkQueue(name))) ? undefined : refused;
  }

  /**
   * RabbitMQ 4.2.6 and 4.3.0 want `configure` for a passive declare, and 4.2.7 and 4.3.1 any permission on the entity.
   * What may not be checked is taken to exist: if it does not, its use fails, and the messages wait.
   */
  async #check(question: (channel: Channel) => Promise<unknown>): Promise<Refused | undefined> {
    const refused = await this.#ask(question);
    return refused?.code === RefusalCode.ACCESS_REFUSED ? undefined : refused;
  }

  #bind(spec: BindingSpec): Promise<Refused | undefined> {
    unlessDamaged(() => this.#made.put(bindingId(spec), spec));
    return this.#change(spec.destinationKind === 'queue' ? 'bindQueue' : 'bindExchange', spec);
  }

  async #unbindAllBut(bindings: readonly BindingSpec[]): Promise<void> {
    const wanted = new Set(bindings.map(bindingId));
    const made = unlessDamaged(() => [...this.#made.all()]) ?? [];
    for (const spec of made.filter((old) => !wanted.has(bindingId(old)))) {
      const refused = await this.#change(spec.destinationKind === 'queue' ? 'unbindQueue' : 'unbindExchange', spec);
      this.#made.delete(bindingId(spec));
      if (refused && refused.code !== RefusalCode.NOT_FOUND)
        this.#report.warnOfLeftBinding(bindingName(spec), refused.cause);
    }
  }

  #change(method: `${'' | 'un'}bind${'Queue' | 'Exchange'}`, spec: BindingSpec): Promise<Refused | undefined> {
    const table = toAmqplibTable(spec.arguments);
    return this.#ask((channel) => channel[method](spec.destination, spec.source, spec.key, table));
  }

  /** A refusal closes the channel, so the next question opens another. */
  async #ask(question: (channel: Channel) => Promise<unknown>): Promise<Refused | undefined> {
    this.#channel ??= (await this.#model.createChannel()).on('error', () => {});
    try {
      await question(this.#channel);
      return undefined;
    } catch (error) {
      this.#channel = undefined;
      const code = replyCodeOf(error);
      if (code === undefined) throw error;
      return { code, cause: causeOf(error) };
    }
  }
}

/** The arguments to declare a queue with on this server, and what of the queue's options it will not honour. */
function supportedArguments(
  { arguments: table }: DeclaredQueue,
  { product, version }: { readonly product: string; readonly version: string },
): { table: FieldTable; unsupported?: string } {
  const hasRetry = RETRY_ARGUMENTS.some((name) => table.has(name));
  if (!hasRetry && !table.has(DELIVERY_LIMIT)) return { table };
  if (table.get('x-queue-type') !== 'quorum') {
    const unsupported = 'RabbitMQ has retry and deliveryLimit only for queues of type: quorum';
    return { table: without(table, DELIVERY_LIMIT, ...RETRY_ARGUMENTS), unsupported };
  }
  // An older one keeps the arguments and ignores them, so the queue is still equivalent after an upgrade.
  const isOld = product === 'RabbitMQ' && version.localeCompare('4.3', 'en', { numeric: true }) < 0;
  return hasRetry && isOld ? { table, unsupported: `retry needs RabbitMQ 4.3, and this is ${version}` } : { table };
}

function bindingName({ source, destinationKind, destination, key }: BindingSpec): string {
  return `binding '${key}' from exchange '${source}' to ${entityName(destinationKind, destination)}`;
}
