import { CommitRefusedError, InvalidJobError } from '../../base/errors.js';
import { someOf } from '../../base/wording.js';
import type { DestinationServices, PlanRequest } from '../../contracts/destination.js';
import { isAmong } from '../../job/names.js';
import { tableLabel } from '../../store/paths.js';
import { retypedByMasks } from '../../transform/lineage.js';
import { checkKeepsHistory } from '../commit-rules.js';
import { checkReplaceable, checkSameCatalog } from './checks.js';
import type { LakeTable } from './lake-table.js';
import { checkWatermarksHold } from './lost-files.js';
import {
  catalogOf,
  describePartition,
  locationOfFolder,
  placeFiles,
  plainFolder,
  type HiveTarget,
} from './placement.js';
import { nextLakeState } from './propose-write.js';
import { checkCatalogTable } from './schema.js';

/** Holds a target against what the lake and the catalog have, and chooses its layout. */
export async function planWrite(
  table: LakeTable,
  described: HiveTarget,
  { job, force, sourceColumns }: PlanRequest,
  services: DestinationServices,
): Promise<HiveTarget> {
  const target = { ...described, catalog: services.chooseCatalog(described.writer.metastoreUris) };
  const { name, writer, partition } = target;
  if (target.watermarks.length > 0 && !force) await checkWatermarksHold(table);
  checkSameCatalog(table, target);
  const { state, notes } = await nextLakeState(table, target);
  checkMasksStillMatch(table, target, sourceColumns);

  const entry = writer.mode === 'append' ? undefined : await table.get('partition', partition);
  if (entry) checkReplaceable(target, partition, entry);
  const latest = entry && !force ? await table.get('latest', job.name) : undefined;
  if (latest && latest.partition !== partition && Date.parse(latest.at) <= services.now())
    checkKeepsHistory(describePartition(name, partition), latest, target, job.time.at);

  const catalog = await catalogOf(target, services);
  const known = await catalog?.getTable(name);
  if (known) {
    // `nextLakeState` has checked the columns that the manifest knows.
    const previous = table.manifest?.state.fields ?? [];
    const unseen = state.fields.filter((field) => !previous.some(({ name }) => field.name === name));
    checkCatalogTable(name, known, unseen, target.partitionKeys);
  }
  const [retypedKey] = retypedByMasks(
    table.manifest?.state.partitionKeys ?? [],
    target.partitionKeys,
    target.lineage,
  );
  if (known && retypedKey) {
    throw new CommitRefusedError(
      `The mask makes text of ${retypedKey.name}, a partition key of ${tableLabel(name)}, and a catalog cannot change the ` +
        'type of a key. Write to a new table, and delete this one.',
    );
  }
  const plainLocation = locationOfFolder(table.store, plainFolder(name, ''));
  if (known?.usesProjection && known.location !== plainLocation) {
    throw new CommitRefusedError(
      `${tableLabel(name)} uses partition projection at ${known.location}, so queries would not find ` +
        `files in ${plainLocation}. Set the table's location to that, or use another warehouse.`,
    );
  }
  if (writer.partitionBy.length === 0) await placeFiles(target, '', services)(partition);
  const isVersioned = catalog !== undefined && writer.layout === 'auto' && !known?.usesProjection;
  return {
    ...target,
    spec: { layout: isVersioned ? 'versions' : 'plain' },
    baseVersion: table.publishedVersion,
    notes,
  };
}

/** A rule shared by many tables still matches one of them after a column of another was renamed. */
function checkMasksStillMatch(table: LakeTable, target: HiveTarget, inSource: readonly string[]): void {
  const previous = table.manifest?.state;
  if (!previous || previous.lastWrite === 0) return;
  const inLake = previous.fields.map((field) => field.name);
  const vanished = previous.hiddenColumns.filter((name) => !isAmong(inSource, name));
  const newlyHidden = target.hiddenColumns.filter((name) => !isAmong(previous.hiddenColumns, name));
  const exposed = target.fields
    .map((field) => field.name)
    .filter((name) => !isAmong(inLake, name) && !isAmong(target.hiddenColumns, name));
  if (vanished.length <= newlyHidden.length || exposed.length === 0) return;
  throw new InvalidJobError(
    `${someOf(vanished)} of ${target.source} was masked or left out and is gone, while ${someOf(exposed)} is new ` +
      'and would be copied in clear. If it was renamed, name it in the rule. If not, leave the new column out ' +
      'for one run with "exclude_columns".',
  );
}
