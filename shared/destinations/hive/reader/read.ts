import type { DirtyCell } from '../../../columns/batch.js';
import { conversion, STRING } from '../../../columns/convert.js';
import { takeRows } from '../../../columns/take.js';
import type { ColumnType } from '../../../columns/types.js';
import { oneText, Vector } from '../../../columns/vector.js';
import type { ReadOptions, SourceBatch, SourceTable } from '../../../contracts/source.js';
import { readParquet } from '../../../formats/parquet/read-file.js';
import { MAX_BATCH_ROWS } from '../../../formats/parquet/reading/leaf-reader.js';
import { sizeOfBatch } from '../../../formats/parquet/reading/light-batches.js';
import { NULL_PARTITION } from '../../../transform/partition-path.js';
import { valueOfLevel } from './partitions.js';
import type { Cursor, HiveSpec, Piece } from './spec.js';
import type { TableFiles } from './table-files.js';

const FIRST_ROWS = new Int32Array(MAX_BATCH_ROWS);

export async function* readPieces(
  { fields, spec }: SourceTable<HiveSpec>,
  pieces: readonly Piece[],
  { cursor, signal }: ReadOptions,
  opener: TableFiles,
): AsyncIterable<SourceBatch> {
  const isLevel = fields.map(({ name }) => spec.partitionKeys.includes(name.toLowerCase()));
  const stored = fields.filter((_, column) => !isLevel[column]);
  const storedColumns = fields.flatMap((_, column) => (isLevel[column] ? [] : column));
  let [index, rowsRead] = (cursor as Cursor | undefined) ?? [0, 0];

  try {
    for (; index < pieces.length; index++, rowsRead = 0) {
      signal.throwIfAborted();
      const piece = pieces[index]!;
      const [store, file] = opener.open(piece, signal);
      const levels = fields.map(({ name, type }, column) =>
        isLevel[column]
          ? levelColumn(valueOfLevel(piece.levels, name.toLowerCase()), type, column)
          : undefined,
      );
      for await (const batch of readParquet(store, file, stored, piece.groups, rowsRead)) {
        signal.throwIfAborted();
        const { rowCount } = batch;
        const dirty = batch.dirty.map((cell) => ({ ...cell, column: storedColumns[cell.column]! }));
        let next = 0;
        const columns = levels.map((level) => level?.(rowCount, dirty) ?? batch.columns[next++]!);
        rowsRead += rowCount;
        yield {
          ...{ rowCount, columns, dirty, zeroDates: 0, sizeBytes: sizeOfBatch(batch) },
          cursor: [index, rowsRead],
          rank: 'rank' in piece ? piece.rank : undefined,
          placeOf: () => ({ file: store.locationOf(file.key) }),
        };
      }
    }
  } catch (error) {
    signal.throwIfAborted();
    throw error;
  }
}

/** Repeats a partition's value for each row. If it is not of the column's type, each row is dirty. */
function levelColumn(text: string | undefined, type: ColumnType, column: number) {
  const written = oneText(text ?? '');
  written.nullCount = text === undefined || text === NULL_PARTITION ? 1 : 0;
  written.present[0] = 1 - written.nullCount;
  let reason: string | undefined;
  const value = conversion(STRING, type, 'second')?.(written, 1, (_, why) => (reason ??= why)) ?? written;
  if (reason !== undefined) {
    value.present[0] = 0;
    value.nullCount = 1;
  }

  const output = new Vector(type);
  return (rowCount: number, dirty: DirtyCell[]): Vector => {
    takeRows(value, FIRST_ROWS, rowCount, output);
    for (let row = 0; reason !== undefined && row < rowCount; row++)
      dirty.push({ row, column, reason, value: text! });
    return output;
  };
}
