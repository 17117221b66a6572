import { CommitRefusedError, ConflictError } from '../../base/errors.js';
import type { LakeServices } from '../../contracts/services.js';
import type { StoredObject } from '../../contracts/store.js';
import { ASIDE_SUFFIX, tableKeys, tableLabel } from '../../store/paths.js';
import { markUndone } from '../../store/undone.js';
import { advance, unchanged, type Proposal } from './advance.js';
import type { LakeTable } from './lake-table.js';
import { checkCanRestore } from './lost-files.js';
import type { Change, Manifest } from './manifest.js';
import { publish, tryPublishPending } from './publish.js';

export async function* standingWrites(table: LakeTable): AsyncIterable<Manifest> {
  const floor = await table.log.floor();
  for (let version = await versionToUndo(table); version >= floor;) {
    yield await table.manifestAt(version);
    version = version > floor ? (await table.manifestAt(version - 1)).state.lastWrite : 0;
  }
}

export async function checkCanRollBack(table: LakeTable, version: number): Promise<void> {
  checkNotExpired(table, version);
  for (const manifest of [await table.manifestAt(version), ...(await compactionsAfter(table, version))])
    await checkCanRestore(table, manifest);
}

/** Those that stand, oldest first. What they replaced expires no sooner than what the version itself did. */
async function compactionsAfter(table: LakeTable, version: number): Promise<Manifest[]> {
  const { undone } = table.manifest!;
  return (await table.manifestsAfter(version)).filter(
    (each) => each.action.type === 'compact' && !each.action.undoes && !undone.includes(each.version),
  );
}

/** A rollback that was cut short is to be finished: whoever repeats it does not mean to go further back. */
async function versionToUndo(table: LakeTable): Promise<number> {
  const { lastWrite } = table.manifest!.state;
  const unpublished = await table.manifestsAfter(Math.max(table.publishedVersion, lastWrite));
  const undone = unpublished.flatMap(({ action }) => (action.type === 'rollback' ? [action.undoes] : []));
  return undone.at(-1) ?? lastWrite;
}

/** Undoes one commit by making another: its files, schema and watermarks all go back. It can be repeated. */
export async function rollBack(start: LakeTable, version: number, services: LakeServices): Promise<void> {
  await tryPublishPending(start, services);
  const isUndone = async (table: LakeTable) =>
    (await table.manifestsAfter(version)).some(
      ({ action }) => action.type === 'rollback' && action.undoes === version,
    );

  // Nothing expires with a rollback, least of all what it brings back.
  const never = -Infinity;
  const propose = async (newest: LakeTable) =>
    (await isUndone(newest)) ? undefined : proposeRollback(newest, version);
  let table = start;
  while (!(await isUndone(table))) table = await advance(table, services.now(), propose, never);
  const { action } = await table.manifestAt(version);
  if (action.type === 'write') await markUndone(services.store, action.runId);
  await publish(table, services, Math.min(start.publishedVersion, version));
}

/** The next step. Compactions come first, since they have merged the write's files with others or moved them. */
async function proposeRollback(table: LakeTable, version: number): Promise<Proposal> {
  const { state, catalog, keepReplacedDays } = table.manifest!;
  if (state.lastWrite !== version) {
    throw new ConflictError(
      `${tableLabel(table.name)} has had another commit since. Run the rollback again to see what it would undo now.`,
    );
  }
  checkNotExpired(table, version);
  const compaction = (await compactionsAfter(table, version)).at(-1);
  if (compaction) {
    const changes = compaction.changes.map(inverseOf);
    return { ...unchanged(table, { type: 'compact', undoes: compaction.version }), changes };
  }
  const undone = await table.manifestAt(version);
  // A table keeps its columns when its first commit is undone, since the catalog needs some.
  const former =
    version > 1
      ? (await table.manifestAt(version - 1)).state
      : { ...state, masks: [], watermarks: [], unmarkedSources: [], lastWrite: 0 };
  return {
    action: { type: 'rollback', undoes: version, restores: await evictedFiles(table, version) },
    state: former,
    changes: undone.changes.map(inverseOf),
    catalog,
    keepReplacedDays,
  };
}

function inverseOf(change: Change): Change {
  // The table stays among its job's tables, for `erase` and `purge`, since the undone rows are still in replaced files.
  const after = change.before ?? (change.kind === 'latest' ? { at: '', partition: '' } : undefined);
  return { ...change, before: change.after, after } as Change;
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
  const { expiredThrough, state } = table.manifest!;
  if (version > Math.max(expiredThrough, state.lastReplace ?? 0)) return;
  throw new CommitRefusedError(
    `The last commit of ${tableLabel(table.name)} can no longer be undone: the files that it replaced have expired ` +
      '("keep_replaced_days") or were purged, or an erase or a new mask has rewritten the table.',
  );
}
