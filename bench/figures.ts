/** Everything that a workload can measure, with its label. */
export const FIGURES = {
  rate: 'msg/s',
  p50Ms: 'p50 ms',
  p99Ms: 'p99 ms',
  cpuMicros: 'server µs/msg',
  loadMicros: 'load µs/msg',
  peakMiB: 'peak MiB',
  backlog: 'backlog',
  worstMs: 'worst latency, ms',
  fillRate: 'acknowledged msg/s',
  bareRate: 'msg/s of a bare subscriber',
  firstDeliveryMs: 'first delivery after SIGKILL, ms',
  storeMiB: 'store, MiB',
  halfwayStoreMiB: 'store at half time, MiB',
  writtenKiB: 'KiB written per message',
  passedMiB: 'bodies passed, MiB',
  declareMs: 'declaring, ms',
  startMs: 'start-up, ms',
  idleMiB: 'resident when idle, MiB',
  tookMs: 'duration, ms',
  connectRate: 'connects/s',
  connectMicros: 'server µs/connect',
  uplinkMicros: 'µs per gateway for each publish of the group',
  downlinkMicros: 'µs per gateway for each command of the group',
  connectionKiB: 'KiB per idle connection',
  firstWaveMiB: 'memory after the first wave, MiB',
  thirdWaveMiB: 'memory after the third wave, MiB',
  lastWaveMiB: 'memory after the last wave, MiB',
};

export type Figure = keyof typeof FIGURES;
export type Figures = Partial<Record<Figure, number>>;

/** For every other figure, less is better. */
export const RATES: readonly Figure[] = ['rate', 'fillRate', 'bareRate', 'connectRate'];
