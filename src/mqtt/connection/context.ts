import type { Authenticator } from '../../auth/login.js';
import type { Storage } from '../../broker/storage.js';
import type { Monitor } from '../../monitor/monitor.js';
import type { Dispatcher } from '../dispatcher.js';
import type { Group } from '../group/group.js';
import type { Sessions } from '../session/sessions.js';
import type { SystemTopics } from '../system-topics.js';
import type { Hooks } from './hooks.js';
import type { PublishRates } from './publish-rate.js';

/** What all connections share. */
export interface Context {
  readonly monitor: Monitor;
  readonly storage: Storage;
  readonly auth: Authenticator;
  readonly hooks: Hooks | undefined;
  readonly rates: PublishRates;
  readonly sessions: Sessions;
  /** Replaced on a reload. */
  group: Group | undefined;
  readonly dispatcher: Dispatcher;
  readonly systemTopics: SystemTopics;
  readonly counts: Record<'connections' | 'connects' | 'received' | 'sent' | 'receivedBytes' | 'sentBytes', number>;
}
