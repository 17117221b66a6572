import { setTimeout as sleep } from 'node:timers/promises';
import { InvalidArgumentError, Option } from 'commander';

const UNIT_MS: Readonly<Record<string, number>> = { s: 1000, m: 60_000, h: 3_600_000 };
const MOST_MS = 24 * UNIT_MS.h!;

export const everyOption = new Option(
  '--every <interval>',
  'repeat the run until stopped, as in 10s, 5m or 1h',
)
  .conflicts(['at', 'refresh', 'force', 'fromHive', 'resume'])
  .argParser((text) => {
    const [, count, unit = ''] = /^(\d+) ?([smh])$/i.exec(text.trim()) ?? [];
    const intervalMs = Number(count) * UNIT_MS[unit.toLowerCase()]!;
    if (intervalMs > 0 && intervalMs <= MOST_MS) return intervalMs;
    throw new InvalidArgumentError('Give a number and a unit, from 1s to 24h, as in 10s or 5m.');
  });

/** Starts `run` once in each interval, or as soon as a longer one has ended, until the signal says to stop. */
export async function repeat(
  run: () => Promise<void>,
  intervalMs: number,
  signal: AbortSignal,
): Promise<void> {
  while (!signal.aborted) {
    const dueAtMs = performance.now() + intervalMs;
    await run();
    await sleep(Math.max(0, dueAtMs - performance.now()), undefined, { signal }).catch(() => {});
  }
}
