import type { Broker } from '../../broker/broker.js';
import { Table } from '../../broker/table.js';
import { costOf, type Scheduler } from '../../monitor/scheduler.js';
import { LOSSES } from '../downlink/command.js';
import { goesOnWhenLost, type Mailbox } from './mailbox.js';
import type { MessageSource } from './session.js';

/** Empties the mailboxes of sessions that have ended, over many turns, and accounts for each message. */
export class MailboxSweeper {
  readonly #scheduler: Scheduler;
  readonly #source: MessageSource;
  /** Client ids by the keys of mailboxes that are being emptied. */
  readonly #ended: Table;
  #isStopped = false;

  constructor({ storage, monitor }: Broker, source: MessageSource) {
    this.#scheduler = monitor.scheduler;
    this.#source = source;
    this.#ended = new Table(storage, 'mqtt.sessions.ended');
  }

  /** Without `clientId`, it goes on with a sweep that the last run left unfinished. */
  sweep(mailbox: Mailbox, clientId?: string): void {
    mailbox.owner = undefined;
    if (mailbox.count === 0) {
      mailbox.close();
      return;
    }
    if (clientId !== undefined) this.#ended.put(mailbox.key, Buffer.from(clientId));
    const id = clientId ?? this.#ended.get(mailbox.key)?.toString() ?? '';
    this.#scheduler.run('move', this.#removeAll(mailbox, id));
  }

  stop(): void {
    this.#isStopped = true;
  }

  *#removeAll(mailbox: Mailbox, clientId: string): Generator<number> {
    while (mailbox.count > 0 && mailbox.first < mailbox.end) {
      if (this.#isStopped) return;
      const stored = mailbox.get(mailbox.first);
      if (stored) {
        const { slot, publication, isReleased } = stored;
        const loss = publication.qos === 2 && slot.sequence < mailbox.sent ? LOSSES.unconfirmed : LOSSES.sessionEnded;
        mailbox.remove(slot, goesOnWhenLost(publication));
        if (!isReleased) this.#source.lose(clientId, [{ publication, command: undefined, loss }]);
      }
      yield costOf(stored?.slot.row.size ?? 0);
    }
    this.#ended.delete(mailbox.key);
    mailbox.close();
  }
}
