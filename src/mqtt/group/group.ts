import { TO_ALL } from '../../broker/group-queues.js';
import { HandOver, type HandOverServices } from './hand-over.js';
import { type GroupOptions, Peers } from './peers.js';
import { PresenceOrder, type PresenceSource } from './presence-order.js';
import { UnclaimedCommands } from './unclaimed-commands.js';

const ROLL_CALL_MS = 2000;

/** Under a steady stream some command is always unclaimed, so a gateway that moves out waits only for the earlier ones. */
const MOVE_OUT_WATCH_MS = 2000;

export interface GroupStatus {
  readonly name: string;
  readonly gatewayId: string;
  readonly peers: readonly { readonly gatewayId: string; readonly isSilent: boolean }[];
  /** Commands that found no device here, and wait for word from the others. */
  readonly unclaimed: number;
  readonly sessionsGiven: number;
  readonly sessionsTaken: number;
}

/** Makes this gateway and the others of its group act as one. They share nothing but RabbitMQ. */
export class Group {
  readonly handOver: HandOver;
  readonly unclaimed: UnclaimedCommands;
  readonly #services: HandOverServices;
  readonly #peers: Peers;
  #movingOutAt = Infinity;

  constructor(
    services: HandOverServices,
    readonly options: GroupOptions,
    presence: PresenceSource,
    left: Set<string>,
  ) {
    const { broker } = services;
    const peers = new Peers(broker, options);
    // After a stop, nothing that was waiting goes on.
    const caughtUp = (): Promise<void> =>
      services.caughtUp().then(() => (peers.isStopped ? new Promise(() => {}) : undefined));
    this.#services = services;
    this.#peers = peers;
    this.handOver = new HandOver({ ...services, caughtUp }, peers, new PresenceOrder(broker, peers, presence, left));
    this.unclaimed = new UnclaimedCommands(broker, peers, caughtUp);
    services.sessions.stores.onCommand = (session, command) => this.handOver.transfer.recorded.note(session, command);
    peers.start();
  }

  status(): GroupStatus {
    const { others, responsive } = this.#peers;
    const { given, taken } = this.handOver.transfer.counts;
    const peers = others.map((gatewayId) => ({ gatewayId, isSilent: !responsive.includes(gatewayId) }));
    return { ...this.options, peers, unclaimed: this.unclaimed.count, sessionsGiven: given, sessionsTaken: taken };
  }

  /** Resolves to the other gateways that answer now. */
  rollCall(): Promise<string[]> {
    const peers = this.#peers;
    return new Promise((resolve) => {
      const finish = (): void => {
        cancel();
        question.giveUp();
        resolve(peers.responsive);
      };
      const question = peers.ask('roll call', null, peers.others, () => question.awaited.size === 0 && finish());
      const cancel = this.#services.broker.monitor.clock.after(peers.others.length > 0 ? ROLL_CALL_MS : 0, finish);
    });
  }

  /** For a gateway that has no connections. It has moved out once nothing is `unsettled`. */
  moveOut(): void {
    this.#movingOutAt = this.#services.broker.monitor.clock.now();
    this.handOver.giveAway([...this.#services.sessions.byId.values()]);
  }

  get unsettled(): number {
    const unclaimed = this.unclaimed.countHeldBefore(this.#movingOutAt + MOVE_OUT_WATCH_MS);
    return this.#services.sessions.byId.size + unclaimed + Number(this.handOver.isPulling);
  }

  leave(): void {
    this.unclaimed.stop();
    this.#peers.leave();
  }

  /** For a gateway that is gone for good. */
  expel(gatewayId: string): void {
    this.#peers.send(TO_ALL, 'leave', gatewayId);
    this.#peers.remove(gatewayId);
  }

  stop(): void {
    this.#services.sessions.stores.onCommand = undefined;
    this.unclaimed.stop();
    this.#peers.stop();
  }
}
