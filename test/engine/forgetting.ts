import { createHash, createHmac } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { TransientError } from '../../shared/base/errors.js';
import { eraseStep } from '../../shared/operations/erase/erase.js';
import { planErase } from '../../shared/operations/erase/plan-erase.js';
import { findRollbacks, rollBack } from '../../shared/operations/rollback.js';
import { ID, TEXT } from './memory-source.js';
import type { World } from './world.js';

// For the tests of `erase` and of masks that reach back.

export const INCREMENTAL = { incremental: { column: 'id' } };
export const APPEND = { write_mode: 'append' };

export const md5 = (text: string) => createHash('md5').update(text).digest('hex');
export const hashed = (text: string, key = 'a key for the masks of these tests') =>
  createHmac('sha256', key).update(text).digest('hex');

/** Rows of an id, an email and a town. */
export const people = (...rows: any[][]) => ({ fields: [ID, TEXT('email'), TEXT('town')], rows });

/** The keys of all that is stored or staged with a text in its name or its bytes. The world's files are not compressed. */
export async function holding(world: World, text: string): Promise<string[]> {
  const keys = [];
  for (const key of await world.store.listKeys('')) {
    if (key.includes(text) || (await world.store.get(key)).includes(text)) keys.push(key);
  }
  const partitions = [...(world.catalog?.tables.values() ?? [])].flatMap((table: any) => [
    ...table.partitions.values(),
  ]);
  return [
    ...keys,
    ...partitions.map(({ location }) => location).filter((location) => location.includes(text)),
  ];
}

/** The same for the files and folders of a directory. */
export function filesHolding(folder: string, text: string): string[] {
  return readdirSync(folder, { recursive: true, withFileTypes: true })
    .map((entry) => ({ isFile: entry.isFile(), path: join(entry.parentPath, entry.name) }))
    .filter(({ isFile, path }) => path.includes(text) || (isFile && readFileSync(path).includes(text)))
    .map(({ path }) => path);
}

export async function dirtyRows(world: World): Promise<any[]> {
  const files = await Promise.all(
    (await world.store.listKeys('.sailfan/quarantine/')).map((key) => world.store.get(key)),
  );
  return files.flatMap((file) =>
    String(file)
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line)),
  );
}

/** As the command does it, in steps that each do the least that they can. `call` makes one call of a process. */
export async function erase(job, where: string, call, { tables = undefined, isDryRun = false } = {}) {
  const plan = await call((services) => planErase({ job, tables, where }, services));
  const found = {};
  for (const erasure of plan.erasures) {
    let result: any = { status: 'again' };
    while (result.status === 'again')
      result = await call((services) =>
        eraseStep({ ...erasure, isDryRun, progress: result.progress }, 0, services),
      );
    found[erasure.table.table] = result.progress.found;
  }
  return { ...plan, found };
}

export async function undoLastRun(world: World, settings = {}) {
  for (const rollback of await findRollbacks({ job: world.job(settings) }, world.services()))
    await rollBack(rollback, world.services());
}

/** The services of a process that dies after some operations on the Store and the catalog. */
export function killedAfter(world: World, operationCount: number) {
  const around = (_operation, _key, run) =>
    operationCount-- > 0 ? run() : Promise.reject(new TransientError('Killed.'));
  return world.services({
    store: world.store.through(around),
    openCatalog: async () => world.catalog.through(around),
  });
}

/** Does a piece of work with a kill after each number of operations in turn, until it ends unharmed. */
export async function killAnywhere(
  attempt: (operationCount: number) => Promise<{ wasKilled: boolean }>,
  stride = 1,
): Promise<number> {
  let operationCount = 0;
  while ((await attempt(operationCount)).wasKilled) operationCount += stride;
  return operationCount;
}

export const wasKilled = (work: Promise<unknown>) =>
  work.then(
    () => false,
    (error) => (error instanceof TransientError ? true : Promise.reject(error)),
  );
