import { existsSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { orderLines } from './shop.js';
import type { Site } from './site.js';

/** A watermark holds a hash of each file's absolute path, so no placeholder can stand for this one. */
export const INBOX = '/tmp/sailfan-stored-inbox';

/** Links `INBOX` to the site's own folder for the time of `work`. Test runs on one machine take turns. */
export async function withInbox(site: Site, work: () => Promise<void>): Promise<void> {
  for (;;) {
    try {
      symlinkSync(site.folder, INBOX);
      break;
    } catch (error: any) {
      if (error.code !== 'EEXIST') throw error;
      // A link that leads nowhere was left by a test run that was killed.
      if (existsSync(INBOX)) await setTimeout(100);
      else rmSync(INBOX, { force: true });
    }
  }
  await work().finally(() => rmSync(INBOX));
}

/** The watermark also holds a hash of each file's size and time, so these are always the same. */
export function deliverOrders(site: Site, first: number, last: number): void {
  const text = `${orderLines(first, last).join('\n')}\n`;
  site.write(join('logs', `from-${first}.jsonl`), text, new Date('2025-06-01T00:00:00Z'));
}
