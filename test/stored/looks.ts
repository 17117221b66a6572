// What a user sees of a site: its rows and its dashboard.

import { once } from 'node:events';
import { onTestFinished } from 'vitest';
import { startSailfan } from '../cli/sailfan.js';
import { duckdb } from '../rig/readers.js';
import type { Site } from './site.js';

export function lakeOrders(site: Site, folder = 'warehouse/lake/orders') {
  return duckdb(`SELECT id, email, total, placed FROM '${site.folder}/${folder}/**/*.parquet' ORDER BY id`);
}

/** Starts `sailfan ui` until the test ends. The result asks its API, as in `get('runs?job=orders&limit=9')`. */
export async function openDashboard(site: Site): Promise<(request: string) => Promise<any>> {
  const { child, ended } = await startSailfan(['ui', 'job.json', '--json'], site.nextCommand());
  onTestFinished(async () => {
    child.kill();
    await ended;
  });
  const [printed] = await Promise.race([
    once(child.stdout, 'data'),
    ended.then(({ stderr }) => [JSON.stringify({ url: `The dashboard ended: ${stderr}` })]),
  ]);
  const { origin, hash } = new URL(JSON.parse(printed).url);
  const headers = { authorization: `Bearer ${hash.replace('#token=', '')}` };
  return async (request) => {
    const response = await fetch(`${origin}/api/${request}`, { headers });
    if (!response.ok) throw new Error(`${request} gave ${response.status}: ${await response.text()}`);
    return request.includes('.csv') ? response.text() : response.json();
  };
}
