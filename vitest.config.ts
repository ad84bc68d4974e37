import { defineConfig } from 'vitest/config';

const timeouts = { testTimeout: 30_000, hookTimeout: 30_000, expect: { poll: { timeout: 10_000, interval: 10 } } };

export default defineConfig({
  test: {
    maxWorkers: 2,
    projects: [
      { test: { name: 'unit', include: ['test/unit/**/*.test.ts'], isolate: false, ...timeouts } },
      { test: { name: 'e2e', include: ['test/e2e/**/*.test.ts'], isolate: false, ...timeouts } },
      { test: { name: 'simulation', include: ['test/simulation/*.test.ts'], ...timeouts, testTimeout: 180_000 } },
      // These need programs that npm does not install: see .ci/run.
      {
        test: {
          name: 'peers',
          include: ['test/peers/**/*.test.ts'],
          ...timeouts,
          testTimeout: 180_000,
          hookTimeout: 180_000,
        },
      },
    ],
  },
});
