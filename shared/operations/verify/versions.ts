import { RowHashes } from '../../columns/row-hash.js';
import type { Field } from '../../columns/types.js';
import type { Vector } from '../../columns/vector.js';
import type { PlacedRows } from './compare.js';
import { RecordGroups, RowSet } from './records.js';

// Finds the rows of a lake that are older versions, or repeats, of other rows in it.

/** Rows of one run. Each row has a number, counted through all the files that are read. */
export interface RunRows extends PlacedRows {
  readonly firstRow: number;
  /** A later commit has a higher rank. */
  readonly rank: number;
  /** Their file may have the rows of several commits, in the order of those. */
  readonly isMixed?: boolean;
  /** Whether they are rows of the window, job and variables that are being verified. */
  readonly isOwn: boolean;
}

export interface VersionedTable {
  readonly fields: readonly Field[];
  readonly keyFields: readonly Field[];
  /** The levels of a compared partition's path that are part of the key. */
  readonly keyLevels: readonly number[];
  /** The incremental column. If it is absent, the order of commits alone tells versions apart. */
  readonly versionField?: Field;
  /** Unless it is asked to be `ranked`, the ranks tell runs apart but need not be in order. */
  lake(columns: readonly Field[], options: { ranked: boolean }): AsyncIterable<RunRows>;
  /** Given if several shards may have one key, and no column says which a row is from. */
  source?(): AsyncIterable<PlacedRows>;
}

/** The rows that are not treated as the rest of their files are. */
export class Exceptions {
  /** Own rows that a newer row of the same key supersedes. The second copy of a version is not among them. */
  readonly older = new RowSet();
  /** Rows of other windows or variables that are in the lake twice. */
  readonly repeated = new RowSet();

  close(): void {
    this.older.close();
    this.repeated.close();
  }
}

/** A record's words: a hash to group by, then these. The version has four, the most significant first. */
const [VERSION, CONTENT, RANK, ROW, FLAGS, WIDTH] = [2, 6, 8, 9, 11, 12];
const [IS_OWN, IS_MIXED] = [1, 2];
const SOURCE_RANK = -1;
const LEAST = -(2 ** 31);

export async function findOlderRows(table: VersionedTable): Promise<Exceptions> {
  // Most tables need only their key and version columns read.
  return (await olderRows(table, false)) ?? (await olderRows(table, true))!;
}

/** Without `readsContent`, it gives up if a key has two rows of one version. */
async function olderRows(table: VersionedTable, readsContent: boolean): Promise<Exceptions | undefined> {
  const { fields, keyFields, keyLevels, versionField } = table;
  // With no version column, a source row is known by its content alone.
  if (table.source && !versionField && !readsContent) return undefined;
  const groups = new RecordGroups(WIDTH);
  const record = new Int32Array(WIDTH);
  const keyPaths = new WeakMap<Buffer, Buffer>();
  const keyPathOf = (path: Buffer) => {
    if (!keyPaths.has(path))
      keyPaths.set(path, Buffer.from(keyLevels.map((level) => path.toString().split('/')[level]).join('/')));
    return keyPaths.get(path)!;
  };
  const add = (rows: RunRows, columns: readonly Field[]) => {
    const { batch } = rows;
    const vectorOf = (field: Field) => batch.columns[columns.indexOf(field)]!;
    const keys = new RowHashes(batch.rowCount).addColumns(keyFields.map(vectorOf));
    const contents = readsContent ? new RowHashes(batch.rowCount).addColumns(batch.columns) : undefined;
    const versions = versionField && vectorOf(versionField);
    for (let row = 0; row < batch.rowCount; row++) {
      const path = rows.partitionOf(row);
      if (!path) continue;
      if (keyLevels.length > 0) keys.addBytes(row, keyPathOf(path), 0, keyPathOf(path).length);
      fillRecord(record, keys, rows, row);
      if (versions) fillVersion(record, versions, row);
      else if (!table.source) {
        record[VERSION] = rows.rank;
        record[VERSION + 1] = rows.isMixed ? record[ROW]! : 0;
        record[VERSION + 2] = rows.isMixed ? record[ROW + 1]! ^ LEAST : 0;
      }
      if (contents) {
        contents.addBytes(row, path, 0, path.length);
        record[CONTENT] = contents.low[row]!;
        record[CONTENT + 1] = contents.high[row]!;
      }
      groups.add(record);
    }
  };

  const found = new Exceptions();
  let isSettled = false;
  try {
    const columns = readsContent
      ? fields
      : fields.filter((field) => keyFields.includes(field) || field === versionField);
    for await (const rows of table.lake(columns, { ranked: readsContent || !versionField }))
      add(rows, columns);
    for await (const rows of table.source?.() ?? [])
      add({ ...rows, firstRow: 0, rank: SOURCE_RANK, isOwn: false }, fields);
    let hasTies = false;
    groups.visit((records, starts) => void (hasTies = addOlderRows(records, starts, found) || hasTies));
    isSettled = readsContent || !hasTies;
    return isSettled ? found : undefined;
  } finally {
    groups.close();
    if (!isSettled) found.close();
  }
}

/** Takes the records of one key, and says whether two rows of the lake have the same version and content. */
function addOlderRows(records: Int32Array, starts: number[], { older, repeated }: Exceptions): boolean {
  const compare = (a: number, b: number, end: number) => {
    for (let word = VERSION; word < end; word++)
      if (records[a + word] !== records[b + word]) return records[a + word]! - records[b + word]!;
    return 0;
  };
  const compareAge = (a: number, b: number) =>
    compare(a, b, CONTENT) ||
    records[a + RANK]! - records[b + RANK]! ||
    (records[a + FLAGS]! & records[b + FLAGS]! & IS_MIXED ? rowOf(records, a) - rowOf(records, b) : 0);
  const isSource = (start: number) => records[start + RANK] === SOURCE_RANK;
  const inLake = starts.filter((start) => !isSource(start));
  if (inLake.length < 2) return false;
  const newest = inLake.reduce((a, b) => (compareAge(a, b) < 0 ? b : a));
  const shardCount = Math.max(1, starts.length - inLake.length);

  let hasTies = false;
  starts.sort((a, b) => compare(a, b, ROW));
  for (let first = 0, end = 0; first < starts.length; first = end) {
    while (end < starts.length && compare(starts[first]!, starts[end]!, RANK) === 0) end++;
    const copies = starts.slice(first, end).filter((start) => !isSource(start));
    hasTies ||= copies.length > 1;
    const own = copies.filter((start) => records[start + FLAGS]! & IS_OWN);
    if (own.length > 0 && copies.length > shardCount)
      for (const start of copies)
        if (!(records[start + FLAGS]! & IS_OWN)) repeated.add(rowOf(records, start));
    if (own.length === 0 || compareAge(copies.at(-1)!, newest) === 0) continue;
    // Each shard with this key accounts for one copy: as its present row, or else as an older version.
    const presentCount = end - first - copies.length;
    for (const start of own.slice(presentCount, shardCount)) older.add(rowOf(records, start));
  }
  return hasTies;
}

/** The rows of other windows that are in the lake again, in this window or in an earlier one. */
export async function findRepeatedRows(lake: AsyncIterable<RunRows>): Promise<Exceptions> {
  const groups = new RecordGroups(WIDTH);
  const record = new Int32Array(WIDTH);
  const found = new Exceptions();
  try {
    for await (const rows of lake) {
      const contents = new RowHashes(rows.batch.rowCount).addColumns(rows.batch.columns);
      for (let row = 0; row < rows.batch.rowCount; row++) {
        const path = rows.partitionOf(row)!;
        contents.addBytes(row, path, 0, path.length);
        fillRecord(record, contents, rows, row);
        groups.add(record);
      }
    }
    groups.visit((records, starts) => {
      const rankOf = (start: number) => (records[start + FLAGS]! & IS_OWN ? -1 : records[start + RANK]!);
      const first = starts.reduce((least, start) => Math.min(least, rankOf(start)), Infinity);
      for (const start of starts) if (rankOf(start) !== first) found.repeated.add(rowOf(records, start));
    });
    return found;
  } finally {
    groups.close();
  }
}

/** The rows of the lake that a row of the source equals in these columns, and how many others it has. The source is read first. */
export async function findMatchedRows(
  source: AsyncIterable<PlacedRows>,
  lake: () => AsyncIterable<RunRows>,
  columns: readonly number[],
): Promise<{ matched: RowSet; otherCount: number }> {
  const groups = new RecordGroups(WIDTH);
  const record = new Int32Array(WIDTH);
  const add = (rows: RunRows) => {
    const { batch } = rows;
    const hashes = new RowHashes(batch.rowCount).addColumns(columns.map((place) => batch.columns[place]!));
    for (let row = 0; row < batch.rowCount; row++) {
      if (!rows.partitionOf(row)) continue;
      fillRecord(record, hashes, rows, row);
      groups.add(record);
    }
  };
  try {
    for await (const rows of source) add({ ...rows, firstRow: 0, rank: SOURCE_RANK, isOwn: false });
    let rowCount = 0;
    for await (const rows of lake()) {
      add(rows);
      rowCount += rows.batch.rowCount;
    }
    const matched = new RowSet();
    groups.visit((records, starts) => {
      const inLake = starts.filter((start) => records[start + RANK] !== SOURCE_RANK);
      if (inLake.length < starts.length) for (const start of inLake) matched.add(rowOf(records, start));
    });
    return { matched, otherCount: rowCount - matched.size };
  } finally {
    groups.close();
  }
}

function fillRecord(record: Int32Array, hashes: RowHashes, rows: RunRows, row: number): void {
  record[0] = hashes.low[row]!;
  record[1] = hashes.high[row]!;
  record[RANK] = rows.rank;
  record[ROW] = (rows.firstRow + row) / 2 ** 32;
  record[ROW + 1] = rows.firstRow + row;
  record[FLAGS] = (rows.isOwn ? IS_OWN : 0) | (rows.isMixed ? IS_MIXED : 0);
}

function rowOf(records: Int32Array, start: number): number {
  return records[start + ROW]! * 2 ** 32 + (records[start + ROW + 1]! >>> 0);
}

/** The lower words have their top bit flipped, so that all compare as signed numbers. NULL is the oldest version. */
function fillVersion(record: Int32Array, { width, words, present }: Vector, row: number): void {
  for (let word = 0; word < width; word++)
    record[VERSION + word] = present[row]
      ? words[(row + 1) * width - 1 - word]! ^ (word > 0 ? LEAST : 0)
      : LEAST;
}
