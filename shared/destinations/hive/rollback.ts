import { sumOf, unique } from '../../base/collections.js';
import { CommitRefusedError, InvalidJobError } from '../../base/errors.js';
import type { TableName } from '../../contracts/catalog.js';
import type { Job } from '../../contracts/job.js';
import type { LakeServices } from '../../contracts/services.js';
import type { StoredObject } from '../../contracts/store.js';
import { ASIDE_SUFFIX, tableKeys, tableLabel } from '../../store/paths.js';
import { markUndone } from '../../store/undone.js';
import { advance, type Proposal } from './advance.js';
import { tablesOfJob } from './job-tables.js';
import { LakeTable } from './lake-table.js';
import { checkCanRestore } from './lost-files.js';
import { partitionOfSlice, type Change, type Manifest } from './manifest.js';
import { publish, tryPublishPending } from './publish.js';

/** One commit that can be undone. */
export interface Rollback {
  readonly table: TableName;
  readonly version: number;
  readonly runId: string;
  readonly committedAt: string;
  readonly partitions: readonly string[];
  readonly rowsRemoved: number;
  readonly rowsRestored: number;
}

/** The commits of the job's latest run that has any left standing. It throws if there is none to undo. */
export async function findRollbacks(job: Job, { store }: LakeServices): Promise<Rollback[]> {
  if (job.writers.every((writer) => writer.sink)) {
    throw new InvalidJobError(
      `Only the lake can be rolled back, and job "${job.name}" writes to ${job.writers[0]!.sink!.kind}, where sailfan ` +
        'keeps no earlier rows. Mend the rows there, or run the job again if it replaces them.',
    );
  }
  const found: { table: LakeTable; manifest: Manifest; runId: string; job: string }[] = [];
  for (const table of await tablesOfJob(job, store)) {
    const version = await versionToUndo(table);
    const manifest = version > 0 ? await table.manifestAt(version) : undefined;
    if (manifest?.action.type === 'write') found.push({ table, manifest, ...manifest.action });
  }
  const own = found.filter((each) => each.job === job.name);
  if (own.length === 0) {
    const other = found[0];
    throw new CommitRefusedError(
      other
        ? `The last commit of ${tableLabel(other.table.name)} was made by job "${other.job}". Commits are undone ` +
            'newest first, so roll that job back first.'
        : `Job "${job.name}" has no commit to undo in ${store.locationOf('')}.`,
    );
  }

  const { runId } = own.reduce((a, b) => (b.manifest.committedAtMs > a.manifest.committedAtMs ? b : a));
  const commits = own.filter((each) => each.runId === runId);
  for (const { table, manifest } of commits) {
    checkNotExpired(table, manifest.version);
    await checkCanRestore(table, manifest);
  }
  return commits.map(({ table, manifest }) => {
    const slices = manifest.changes.filter((change) => change.kind === 'slice');
    const rowsOf = (side: 'before' | 'after') =>
      sumOf(slices, (slice) => sumOf(slice[side]?.files ?? [], (file) => file.rowCount));
    return {
      table: table.name,
      version: manifest.version,
      runId,
      committedAt: new Date(manifest.committedAtMs).toISOString(),
      partitions: unique(slices.map((slice) => partitionOfSlice(slice.name))),
      rowsRemoved: rowsOf('after'),
      rowsRestored: rowsOf('before'),
    };
  });
}

/** A rollback that was cut short is to be finished: whoever repeats it does not mean to go further back. */
async function versionToUndo(table: LakeTable): Promise<number> {
  const { lastWrite } = table.manifest!.state;
  const unpublished = await table.manifestsAfter(Math.max(table.publishedVersion, lastWrite));
  const undone = unpublished.flatMap(({ action }) => (action.type === 'rollback' ? [action.undoes] : []));
  return undone.at(-1) ?? lastWrite;
}

/** Undoes one commit by making another: its files, schema and watermarks all go back. It can be repeated. */
export async function rollBack(
  { table: name, version }: Pick<Rollback, 'table' | 'version'>,
  services: LakeServices,
): Promise<void> {
  const start = await LakeTable.open(services.store, name);
  await tryPublishPending(start, services);
  const isUndone = async (table: LakeTable) =>
    (await table.manifestsAfter(version)).some(
      ({ action }) => action.type === 'rollback' && action.undoes === version,
    );

  // Nothing expires with a rollback, least of all what it brings back.
  const never = -Infinity;
  const table = await advance(
    start,
    services.now(),
    async (newest) => ((await isUndone(newest)) ? undefined : proposeRollback(newest, version)),
    never,
  );
  const { action } = await table.manifestAt(version);
  if (action.type === 'write') await markUndone(services.store, action.runId);
  await publish(table, services, Math.min(start.publishedVersion, version));
}

async function proposeRollback(table: LakeTable, version: number): Promise<Proposal> {
  const { state, catalog, keepReplacedDays } = table.manifest!;
  if (state.lastWrite !== version) {
    throw new CommitRefusedError(
      `${tableLabel(table.name)} has had another commit since. Run the rollback again to see what it would undo now.`,
    );
  }
  checkNotExpired(table, version);
  const undone = await table.manifestAt(version);
  // A table keeps its columns when its first commit is undone, since the catalog needs some.
  const former =
    version > 1
      ? (await table.manifestAt(version - 1)).state
      : { ...state, watermarks: [], unmarkedSources: [], lastWrite: 0 };
  return {
    action: { type: 'rollback', undoes: version, restores: await evictedFiles(table, version) },
    state: former,
    changes: undone.changes.map(
      (change) => ({ ...change, before: change.after, after: change.before }) as Change,
    ),
    catalog,
    keepReplacedDays,
  };
}

async function evictedFiles(table: LakeTable, version: number): Promise<StoredObject[]> {
  const folder = tableKeys.foreignFolder(version);
  const aside = await table.store.list(folder + tableKeys.plain(table.name));
  return aside.map(({ key, sizeBytes }) => ({
    key: key.slice(folder.length, -ASIDE_SUFFIX.length),
    sizeBytes,
  }));
}

function checkNotExpired(table: LakeTable, version: number): void {
  if (version > table.manifest!.expiredThrough) return;
  throw new CommitRefusedError(
    `The last commit of ${tableLabel(table.name)} can no longer be undone: the files that it replaced have expired ` +
      '("keep_replaced_days") or were purged.',
  );
}
