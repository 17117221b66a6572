import { availableParallelism } from 'node:os';
import { defineConfig, type TestProjectInlineConfiguration } from 'vitest/config';

const NEEDS_ONLY_NODE: TestProjectInlineConfiguration = {
  test: {
    name: 'node',
    include: ['test/**/*.test.ts'],
    setupFiles: 'test/rig/node-only-setup.ts',
    testTimeout: 180_000,
    hookTimeout: 180_000,
  },
};

/** The files named `*.<name>.ts`, which may install and start other programs. */
const needsPrograms = (name: string): TestProjectInlineConfiguration => ({
  test: {
    name,
    include: [`test/**/*.${name}.ts`],
    setupFiles: 'test/rig/file-setup.ts',
    // Whichever test first needs a server also waits for it to be installed.
    testTimeout: 600_000,
    hookTimeout: 600_000,
  },
});

export default defineConfig({
  test: {
    // Trino is 830 MB and Spark is slow to start, so their tests have commands of their own.
    projects: [NEEDS_ONLY_NODE, ...['servers', 'trino', 'spark'].map(needsPrograms)],
    globalSetup: 'test/rig/global-setup.ts',
    // Tests mostly wait for servers, so even two cores keep two workers busy.
    maxWorkers: Math.max(2, Math.min(8, availableParallelism() - 1)),
    teardownTimeout: 60_000,
  },
});
