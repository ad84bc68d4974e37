// Rules that read and reshape a 1 KB JSON report. A peer passes the same bodies on untouched.

import { STAMP } from '../load/ledger.js';
import { flow, ONE_RULE, type Scenario } from './flow.js';

const REPORTS = { bytes: 1024, isReport: true };

const rule = (name: string, steps: object) => ({ ...ONE_RULE.rules[0], name, ...steps });

export const twoLoops = flow(REPORTS, {
  rules: [rule('loops', { when: 'payload.readings.all(r, r.ok) && payload.readings.exists(r, r.celsius > 8)' })],
});

export const absentFields = flow(REPORTS, {
  rules: [
    ...['smoke', 'gas', 'leak', 'tamper', 'frost'].map((field) => rule(field, { when: `payload.${field} > 0` })),
    rule('severity', { when: 'payload.severity >= 3' }),
  ],
});

export const newBody: Scenario = (trial) => {
  const body = { id: '${payload.id}', site: '${payload.site}', celsius: '${payload.readings[0].celsius}' };
  const deliveredBytes = JSON.stringify({ id: STAMP, site: 'oslo', celsius: 4.5 }).length;
  const load = trial.contender === 'causeway' ? { ...REPORTS, deliveredBytes } : REPORTS;
  return flow(load, { rules: [rule('body', { body })] })(trial);
};

/** Every body is new, so each step stores a key for each publish and holds none back. */
const STEPS = {
  dedupe: [rule('dedupe', { dedupe: { within: '1h' } })],
  onChange: [rule('onChange', { onChange: {} })],
  silence: [rule('all', {}), rule('silence', { silence: { after: '1h' }, body: '' })],
};

/** Over a million topics. */
export function remembering(step: keyof typeof STEPS): Scenario {
  return (trial) => flow({ sensors: trial.scaled(10_000) }, { rules: STEPS[step] })(trial);
}
