import { parquetMetadata, type FileMetaData, type RowGroup } from 'hyparquet';
import { sumOf } from '../../base/collections.js';
import { failureOf, SailfanError } from '../../base/errors.js';
import type { Batch, DirtyCell } from '../../columns/batch.js';
import type { Field } from '../../columns/types.js';
import type { Store, StoredObject } from '../../contracts/store.js';
import { openChunks, type ReadRange } from './reading/chunk-bytes.js';
import { planColumn, type ColumnPlan, type ColumnReader } from './reading/column-reader.js';
import { loadDecompressor } from './reading/decompress.js';
import { columnsOf, type FileColumn } from './reading/file-schema.js';
import { boundsOf, type ColumnBounds } from './reading/group-bounds.js';
import { LeafReader, MAX_BATCH_ROWS } from './reading/leaf-reader.js';
import { originOf } from './reading/leaf-values.js';
import { lightBatches } from './reading/light-batches.js';
import { matchColumns, type WantedField } from './reading/match-columns.js';
import { PageRoom } from './reading/page-room.js';

/** The footer's length and the closing mark. */
const TRAILER_BYTES = 8;
/** Most footers, and small files whole, come with the first request. */
const TAIL_BYTES = 128 * 1024;

export type { ColumnBounds, WantedField };
export type FileStore = Pick<Store, 'get' | 'locationOf'>;

/** Row groups `from` up to, but not including, `to`. */
export interface RowGroupRange {
  readonly from: number;
  readonly to: number;
}

export interface RowGroupSize {
  readonly rowCount: number;
  readonly sizeBytes: number;
}

export interface DescribedGroup extends RowGroupSize {
  /** One for each field of `boundsOf`. Undefined where the footer has none that can be trusted. */
  readonly bounds?: readonly (ColumnBounds | undefined)[];
}

interface OpenFile {
  readonly footer: Buffer;
  readonly metadata: FileMetaData;
  readonly read: ReadRange;
}

/** Reads the footer alone. */
export async function describeParquet(
  store: FileStore,
  file: StoredObject,
  options: { boundsOf?: readonly WantedField[] } = {},
): Promise<{ columns: FileColumn[]; groups: DescribedGroup[] }> {
  try {
    const { metadata, footer } = await open(store, file);
    const columns = columnsOf(metadata);
    const bounds =
      options.boundsOf && boundsOf(footer, options.boundsOf, matchColumns(columns, options.boundsOf));
    const groups = metadata.row_groups.map((group, place) => ({
      ...(bounds && { bounds: bounds[place] }),
      rowCount: Number(group.num_rows),
      sizeBytes: sumOf(group.columns, (chunk) => Number(chunk.meta_data?.total_compressed_size ?? 0)),
    }));
    return { columns, groups };
  } catch (error) {
    throw explain(error, store, file);
  }
}

/** The columns of a file that sailfan can read, with the types that the file gives them. */
export async function readParquetFields(store: FileStore, file: StoredObject): Promise<Field[]> {
  return (await describeParquet(store, file)).columns.flatMap(({ name, type }) =>
    type ? { name, type } : [],
  );
}

/**
 * Reads the table's present `fields` from a file, and fetches no other column. One that the file lacks is NULL.
 * A value that the field's type cannot hold exactly is dirty, which none is in a table that sailfan wrote.
 */
export async function* readParquet(
  store: FileStore,
  file: StoredObject,
  fields: readonly WantedField[],
  range?: RowGroupRange,
  skippedRows = 0,
): AsyncIterable<Batch> {
  try {
    const opened = await open(store, file);
    const plans = matchColumns(columnsOf(opened.metadata), fields).map((column, place) =>
      planColumn(fields[place]!, column),
    );
    for (const group of opened.metadata.row_groups.slice(range?.from, range?.to)) {
      const rowCount = Number(group.num_rows);
      const room = new PageRoom(sumOf(plans, ({ leaves }) => leaves.length));
      try {
        if (skippedRows < rowCount)
          yield* readRows(await openColumns(opened, group, plans, room), rowCount, skippedRows);
      } finally {
        room.spill.close();
      }
      skippedRows = Math.max(0, skippedRows - rowCount);
    }
  } catch (error) {
    throw explain(error, store, file);
  }
}

async function open(store: FileStore, { key, sizeBytes }: StoredObject): Promise<OpenFile> {
  const get: ReadRange = async (start, end) => {
    const bytes = await store.get(key, { start, end });
    if (bytes?.length !== end - start) throw new Error(bytes ? 'it is cut short' : 'it is missing');
    return bytes;
  };
  const tailStart = Math.max(0, sizeBytes - TAIL_BYTES);
  const tail = await get(tailStart, sizeBytes);
  const read: ReadRange = async (start, end) => {
    if (!(start >= 0 && end <= sizeBytes)) throw new Error('its footer is damaged');
    return start >= tailStart ? tail.subarray(start - tailStart, end - tailStart) : get(start, end);
  };
  const mark = tail.length < TRAILER_BYTES ? '' : tail.toString('latin1', tail.length - 4);
  if (mark !== 'PAR1')
    throw new Error(mark === 'PARE' ? 'it is encrypted' : 'it does not end in a Parquet footer');
  const footerStart = sizeBytes - TRAILER_BYTES - tail.readUInt32LE(tail.length - TRAILER_BYTES);
  const footer = await read(footerStart, sizeBytes);
  return { footer, metadata: parquetMetadata(footer, { geoparquet: false }), read };
}

function explain(error: unknown, store: FileStore, { key }: StoredObject): SailfanError {
  if (error instanceof SailfanError) return error;
  // These come from reading past the end of something, and their words would not help.
  const reason =
    error instanceof RangeError || error instanceof TypeError ? 'it is damaged' : failureOf(error).message;
  const advice = reason.includes('. ') ? '' : ' Run the job that wrote it again, to replace it.';
  return new SailfanError(`${store.locationOf(key)} cannot be read: ${reason}.${advice}`, { cause: error });
}

async function openColumns(
  { metadata, read }: OpenFile,
  group: RowGroup,
  plans: readonly ColumnPlan[],
  room: PageRoom,
) {
  const leaves = plans.flatMap((plan) => plan.leaves);
  const chunks = leaves.map(({ node }) => {
    const { meta_data, crypto_metadata } = group.columns[node.chunk]!;
    if (crypto_metadata)
      throw new Error(`its column ${node.element.name} is encrypted. Leave it out with "columns"`);
    return meta_data!;
  });
  const buffers = await openChunks(chunks, read);
  const decompressors = await Promise.all(chunks.map(({ codec }) => loadDecompressor(codec)));
  const origin = originOf(metadata);
  const readers = leaves.map(
    ({ node, type }, at) => new LeafReader(node, type, origin, buffers[at]!, decompressors[at]!, room),
  );
  return plans.map((plan) => plan.open(readers.splice(0, plan.leaves.length)));
}

async function* readRows(readers: readonly ColumnReader[], groupRows: number, skippedRows: number) {
  for (let row = 0; row < groupRows;) {
    let rowCount = Math.min((row < skippedRows ? skippedRows : groupRows) - row, MAX_BATCH_ROWS);
    for (const reader of readers) {
      if (reader.rowsReady() === 0) await reader.load();
      rowCount = Math.min(rowCount, reader.rowsReady());
    }
    if (rowCount === 0) throw new Error('a column has fewer rows than the footer says');
    const dirty: DirtyCell[] = [];
    const columns = readers.map((reader, column) =>
      reader.take(rowCount, (faultRow, fault) => dirty.push({ row: faultRow, column, ...fault })),
    );
    if (row >= skippedRows) yield* lightBatches({ rowCount, columns, dirty });
    row += rowCount;
  }
}
