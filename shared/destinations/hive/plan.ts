import { CommitRefusedError, FORCE, REFRESH } from '../../base/errors.js';
import {
  type DestinationServices,
  type PlanRequest,
  replacesPartition,
} from '../../contracts/destination.js';
import type { Job } from '../../contracts/job.js';
import { isSameStream } from '../../contracts/table-state.js';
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
  { job, force }: PlanRequest,
  services: DestinationServices,
): Promise<HiveTarget> {
  const target = {
    ...described,
    catalog: services.chooseCatalog(described.writer.metastoreUris),
    isRewrite: keepsOthersWatermarks(table, described, force) || described.isRewrite,
  };
  const { name, writer, partition, isRefresh } = target;
  if (target.watermarks.length > 0 && !force && !(isRefresh && table.manifest))
    await checkWatermarksHold(table);
  if (isRefresh && !force) await checkRefreshLosesNothing(table, target, job);
  checkSameCatalog(table, target);
  const { state, notes } = await nextLakeState(table, target);

  const entry = target.mode === 'append' || isRefresh ? undefined : await table.get('partition', partition);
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
    spec: { layout: isVersioned ? 'versions' : 'plain', keepsOldPartitions: force || undefined },
    baseVersion: table.publishedVersion,
    notes,
  };
}

/**
 * An overwrite from other sources may or may not hold the rows below an incremental job's watermark. If the watermark
 * went, that job would append them again, and if it stayed, they might be missing for good. So the user must say.
 */
function keepsOthersWatermarks(table: LakeTable, target: HiveTarget, force: boolean): boolean {
  if (target.isRefresh || target.isRewrite || !replacesPartition(target, '')) return false;
  const other = table.manifest?.state.watermarks.find(
    ({ source }) => !target.unmarkedSources.includes(source),
  );
  if (!other || force) return other !== undefined;
  throw new CommitRefusedError(
    `Job "${other.job}" adds the new rows of ${other.source} to ${tableLabel(target.name)}, and this run would replace the table. ` +
      `If it writes the same rows in another form, keep that job's watermark with ${FORCE}. To drop the watermark too, use ${REFRESH}.`,
  );
}

/** A refresh replaces the whole table, of which this run may be able to read only a part again. */
async function checkRefreshLosesNothing(table: LakeTable, target: HiveTarget, job: Job): Promise<void> {
  if (!table.manifest?.state.lastWrite) return;
  const otherJob = (await table.list('latest')).find(([name]) => name !== job.name)?.[0];
  const hasOtherStreams = table.manifest.state.watermarks.some(
    (old) => old.template !== undefined && !target.watermarks.some(({ to }) => isSameStream(old, to)),
  );
  const isHistory =
    target.watermarks.length === 0 &&
    (target.writer.mode === 'append' ||
      (target.subset?.isFixed === false && target.writer.partitionBy.length > 0) ||
      (await table.list('partition')).length > (await table.partitionsUnder(target.partition)).length);
  if (otherJob === undefined && !hasOtherStreams && !isHistory) return;
  throw new CommitRefusedError(
    `A refresh replaces all of ${tableLabel(target.name)}, which also holds rows from ` +
      `${otherJob === undefined ? 'runs with other times or variables' : `job "${otherJob}"`} that this run may not read again. ` +
      `To drop those too, add ${FORCE}. To refresh only other tables, name them with --table.`,
  );
}
