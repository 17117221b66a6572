import { devNull } from 'node:os';

/**
 * Holds this process and its children to Node alone, so that a test which needs another program fails on
 * every machine, and not only on those that lack it.
 */
export function forbidPrograms(): void {
  process.env.RIG_NODE_ONLY = 'true';
  // An empty PATH would stand for the working folder.
  process.env.PATH = devNull;
}

/** Throws if `forbidPrograms` was called. */
export function checkProgramsAllowed(name: string): void {
  if (!process.env.RIG_NODE_ONLY) return;
  throw new Error(
    `This test needs ${name}, but a *.test.ts file may need only Node. ` +
      'Move it to a *.servers.ts file, which "npm run test:servers" runs.',
  );
}
