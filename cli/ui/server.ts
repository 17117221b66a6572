import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import type { AddressInfo } from 'node:net';
import { Readable } from 'node:stream';
import { serve } from '@hono/node-server';
import { Hono } from 'hono';
import { failureOf, InvalidJobError, SailfanError } from '../../shared/base/errors.js';
import { readDirtyRows } from '../../shared/operations/overview/dirty.js';
import type { Backend } from '../backend/backend.js';
import { createActions } from './actions.js';
import { dirtyCsv } from './csv.js';
import type { Endpoint } from './endpoint.js';
import { onlyFromOwnPages, onlyWithToken, SECURE_HEADERS } from './guards.js';
import { KnownJobs } from './known-jobs.js';
import { createQueries } from './queries.js';
import { Tasks } from './tasks.js';

const HOST = '127.0.0.1';

export interface Dashboard {
  /** It holds the token. */
  readonly url: string;
  /** Returns once what was started from the dashboard, and cannot go on without it, is stopped. */
  close(): Promise<void>;
}

export async function serveDashboard(
  backend: Backend,
  { paths, port = 0 }: { paths: readonly string[]; port?: number },
): Promise<Dashboard> {
  const warehouse = await backend.openWarehouse();
  const { store } = warehouse;
  const knownJobs = await KnownJobs.open(backend, store, paths);
  const tasks = new Tasks(backend);
  const context = { backend, deployment: await backend.describe?.(), ...warehouse, knownJobs, tasks };
  const token = randomBytes(24).toString('base64url');

  const app = new Hono().use(SECURE_HEADERS, onlyFromOwnPages).use('/api/*', onlyWithToken(token));
  for (const [name, query] of Object.entries<Endpoint<never, unknown>>(createQueries(context))) {
    app.get(`/api/${name}`, async ({ req }) =>
      Response.json(await query(req.query() as never, req.raw.signal)),
    );
  }
  for (const [name, action] of Object.entries<Endpoint<never, unknown>>(createActions(context))) {
    app.post(`/api/${name}`, async ({ req }) =>
      Response.json(await action(await req.json<never>(), req.raw.signal)),
    );
  }
  app.get('/api/dirty.csv', async (c) => {
    const { runId = '', table = '' } = c.req.query();
    const csv = dirtyCsv(await readDirtyRows(store, runId, table));
    return c.body(Readable.toWeb(csv) as ReadableStream, 200, { 'Content-Type': 'text/csv; charset=utf-8' });
  });
  app.all('/api/*', (c) =>
    c.json({ name: 'SailfanError', message: 'The dashboard has no such request.' }, 404),
  );
  await addPages(app);
  app.onError((error, c) => c.json(failureOf(error), error instanceof InvalidJobError ? 400 : 500));

  // The AWS SDK and the connectors share this process, and expect Node's own Request and Response.
  const server = serve({ fetch: app.fetch, hostname: HOST, port, overrideGlobalObjects: false });
  await once(server, 'listening').catch((cause: Error) => {
    throw new SailfanError(
      `The dashboard cannot listen: ${cause.message}. Choose another --port, or give none.`,
      { cause },
    );
  });
  return {
    // A browser sends no fragment, so the token reaches no log and no other site.
    url: `http://${HOST}:${(server.address() as AddressInfo).port}/#token=${token}`,
    async close() {
      server.close();
      await tasks.close();
    },
  };
}

/** The build puts these files beside the program. Every address but theirs is a page, which the script draws. */
async function addPages(app: Hono): Promise<void> {
  const files = [
    ['/dashboard.js', 'dashboard.js', 'text/javascript'],
    ['/dashboard.css', 'dashboard.css', 'text/css'],
    ['/icon.svg', 'icon.svg', 'image/svg+xml'],
    ['*', 'index.html', 'text/html'],
  ] as const;
  for (const [path, name, type] of files) {
    const text = await readFile(new URL(name, import.meta.url), 'utf8');
    app.get(path, (c) => c.body(text, 200, { 'Content-Type': `${type}; charset=utf-8` }));
  }
}
