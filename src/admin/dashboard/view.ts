import type { Snapshot } from './snapshot.js';

/** One page of the dashboard. */
export interface View {
  readonly title: string;
  readonly element: HTMLElement;
  /** Called with each snapshot while it is open, and with one that has no rates when the gateway falls silent. */
  show?(snapshot: Snapshot): void;
  /** Asks for what a snapshot lacks. It is called after `show`, for as long as the gateway answers. */
  refresh?(snapshot: Snapshot): Promise<void>;
  /** The user has come back to it. */
  resume?(): void;
}
