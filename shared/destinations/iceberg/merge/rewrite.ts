import type { Batch } from '../../../columns/batch.js';
import { takeRows } from '../../../columns/take.js';
import type { Field } from '../../../columns/types.js';
import { Vector } from '../../../columns/vector.js';
import type { Codec } from '../../../contracts/job.js';
import type { WantedField } from '../../../formats/parquet/read-file.js';
import { TableWriter } from '../../../formats/parquet/table-writer.js';
import { randomId } from '../../../base/ids.js';
import type { TableFiles } from '../catalog/table-files.js';
import { CONTENT, type ContentFile } from '../format/manifests.js';
import { metricsOf } from '../format/metrics.js';
import { DELETE_FIELDS, deleteRowsOf } from './delete-files.js';
import type { Positions } from './positions.js';
import { readRows } from './read-rows.js';

const DATA_MEMORY_BYTES = 96 * 1024 * 1024;
const DELETES_MEMORY_BYTES = 32 * 1024 * 1024;

/** How and where a table's files are written. Plain data. */
export interface FileSettings {
  /** The URI of the run's folder, with its closing `/`. */
  readonly folder: string;
  /** All of the table's columns. */
  readonly fields: readonly WantedField[];
  /** The columns that have bounds however wide the table is. */
  readonly key: readonly Field[];
  readonly codec: Codec;
}

type Partition = Pick<ContentFile, 'specId' | 'partition'>;

/** A data file's rows without the `deleted` ones. A batch is valid until the next is asked for. */
export async function* readLiveRows(
  files: TableFiles,
  file: ContentFile,
  fields: readonly WantedField[],
  deleted: Positions,
): AsyncIterable<Batch> {
  const columns = fields.map(({ type }) => new Vector(type));
  let rows = new Int32Array(0);
  for await (const batch of readRows(files, file, fields)) {
    if (rows.length < batch.rowCount) rows = new Int32Array(batch.rowCount);
    let rowCount = 0;
    for (let row = 0; row < batch.rowCount; row++)
      if (!deleted.has(batch.first + row)) rows[rowCount++] = row;
    if (rowCount === batch.rowCount) yield batch;
    if (rowCount === batch.rowCount || rowCount === 0) continue;
    columns.forEach((column, place) => takeRows(batch.columns[place]!, rows, rowCount, column));
    yield { rowCount, columns, dirty: [] };
  }
}

/** Writes rows of one partition to complete data files, which nothing sees until a snapshot names them. */
export function writeDataFiles(
  files: TableFiles,
  settings: FileSettings,
  partition: Partition,
  batches: AsyncIterable<Batch>,
): Promise<ContentFile[]> {
  return writeFiles(files, settings, { ...partition, content: CONTENT.data }, batches);
}

/** Its bounds are the whole path, since readers pass over a delete file whose bounds are cut. */
export function writeDeleteFiles(
  files: TableFiles,
  settings: FileSettings,
  file: ContentFile,
  deleted: Positions,
): Promise<ContentFile[]> {
  const kind = { ...file, content: CONTENT.positionDeletes };
  return writeFiles(files, { ...settings, fields: DELETE_FIELDS }, kind, deleteRowsOf(file.path, deleted));
}

async function writeFiles(
  files: TableFiles,
  { folder, fields, key, codec }: FileSettings,
  { content, specId, partition }: Partition & Pick<ContentFile, 'content'>,
  batches: AsyncIterable<Batch> | Iterable<Batch>,
): Promise<ContentFile[]> {
  const isData = content === CONTENT.data;
  const { store, key: prefix } = await files.resolve(folder);
  const writer = new TableWriter({
    ...{ fields, codec },
    ...(isData
      ? { memoryBytes: DATA_MEMORY_BYTES }
      : { memoryBytes: DELETES_MEMORY_BYTES, maxBoundBytes: Infinity }),
    openFile: () => store.stage(`${prefix}${randomId()}${randomId()}${isData ? '' : '-deletes'}.parquet`),
  });
  try {
    for await (const batch of batches) await writer.write(batch);
  } catch (error) {
    await Promise.allSettled([writer.abort()]);
    throw error;
  }
  const written: ContentFile[] = [];
  for (const { file, rowCount, rowGroups } of await writer.finish()) {
    await store.complete(file);
    written.push({
      ...{ content, specId, partition, rowCount, sizeBytes: file.sizeBytes },
      path: folder + file.key.slice(prefix.length),
      ...metricsOf(
        fields,
        rowGroups,
        key.map(({ name }) => name),
      ),
    });
  }
  return written;
}
