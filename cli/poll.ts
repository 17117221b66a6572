import { setTimeout as sleep } from 'node:timers/promises';

/** Asks until there is an answer: often at first, for short runs, and then every few seconds. */
export async function poll<T>(ask: () => Promise<T | undefined>): Promise<T> {
  for (let waitMs = 200; ; waitMs = Math.min(3000, waitMs * 1.3)) {
    const answer = await ask();
    if (answer !== undefined) return answer;
    await sleep(waitMs);
  }
}
