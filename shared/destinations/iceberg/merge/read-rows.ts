import { SailfanError } from '../../../base/errors.js';
import type { Batch } from '../../../columns/batch.js';
import type { StoredObject } from '../../../contracts/store.js';
import {
  describeParquet,
  readParquet,
  type FileStore,
  type WantedField,
} from '../../../formats/parquet/read-file.js';
import type { TableFiles } from '../catalog/table-files.js';
import type { ContentFile } from '../format/manifests.js';
import type { Extent } from './key-bounds.js';

export interface PlacedBatch extends Batch {
  /** The position of its first row in its file. */
  readonly first: number;
}

/** Whether to read a row group. `extentAt` takes a field's place. */
export type GroupFilter = (extentAt: (place: number) => Extent, first: number) => boolean;

/** Reads a data file or a delete file, deleted rows included. */
export async function* readRows(
  files: TableFiles,
  { path, sizeBytes, format }: ContentFile,
  fields: readonly WantedField[],
  isWanted?: GroupFilter,
): AsyncIterable<PlacedBatch> {
  if (format !== undefined) {
    throw new SailfanError(
      `${path} is ${format}, and sailfan reads only Parquet. Have the engine that wrote it rewrite the table as Parquet.`,
    );
  }
  const { store, key } = await files.resolve(path);
  yield* readGroups(store, { key, sizeBytes }, fields, isWanted);
}

export async function* readGroups(
  store: FileStore,
  file: StoredObject,
  fields: readonly WantedField[],
  isWanted?: GroupFilter,
): AsyncIterable<PlacedBatch> {
  const runs = isWanted ? await runsOf(store, file, fields, isWanted) : [{ from: 0, to: Infinity, first: 0 }];
  for (let { first, ...range } of runs) {
    for await (const { rowCount, columns, dirty } of readParquet(store, file, fields, range)) {
      if (dirty[0]) {
        throw new SailfanError(
          `${store.locationOf(file.key)} has a value in ${fields[dirty[0].column]!.name} that sailfan cannot hold ` +
            `exactly: ${dirty[0].reason}. Correct that row with the engine that wrote it.`,
        );
      }
      yield { rowCount, columns, dirty, first };
      first += rowCount;
    }
  }
}

/** The wanted row groups, with neighbours joined. */
async function runsOf(
  store: FileStore,
  file: StoredObject,
  fields: readonly WantedField[],
  isWanted: GroupFilter,
) {
  const { groups } = await describeParquet(store, file, { boundsOf: fields });
  const runs: { from: number; to: number; first: number }[] = [];
  let first = 0;
  for (const [group, { bounds, rowCount }] of groups.entries()) {
    if (isWanted((place) => bounds![place] ?? {}, first)) {
      if (runs.at(-1)?.to === group) runs.at(-1)!.to++;
      else runs.push({ from: group, to: group + 1, first });
    }
    first += rowCount;
  }
  return runs;
}
