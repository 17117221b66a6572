import type { IncrementRequest, RowSample, SourceField } from '../../contracts/source.js';

// A table that is reloaded gets new rows below its watermark, and no run would copy them. Its files alone do not show
// that, since OPTIMIZE TABLE or a move to another server renews them too. Its rows alone do not, since they may be
// updated or deleted. So a watermark keeps a sample of the rows, which is compared when the storage has changed.

/** What a server tells of the place where a table's rows are. */
export type Storage = {
  /** Changes when the table is created again. */
  readonly id: string;
  /** The files of the table or its partitions, oldest first. */
  readonly files: readonly string[];
  readonly serverStartedAt: number;
};

/**
 * `replaced`: the table was emptied or created again. `rebuilt`: that, or its rows were only rewritten.
 * `touched`: it has its files, but they may have come from a backup.
 */
export type StorageChange = 'replaced' | 'rebuilt' | 'touched';

interface Sample extends RowSample {
  readonly storage: Storage;
  /** The type of each of `columns`. */
  readonly types: readonly string[];
  /** Each row is the watermark column's value, a bar, and a short hash of each of `columns`. */
  readonly newest: readonly string[];
  readonly others: readonly string[];
  /** The lowest value of all, where an index gave it. */
  readonly lowest?: string;
}

/** A table with a watermark, in its server's SQL. */
export interface WatchedTable {
  readonly request: IncrementRequest<unknown>;
  readonly mark: string | undefined;
  readonly storage: Storage;
  readonly from: string;
  /** The name that `columnSql` gives the table. */
  readonly alias: string;
  /** The watermark's column, as `columnSql` gives it. */
  readonly column: string;
  /** An indexed order that puts the newest rows last: the watermark's column, else the primary key, else none. */
  readonly order: readonly string[];
  literal(value: string): string;
  columnSql(name: string): string;
  /** A value's hash, in `HASH_DIGITS` hexadecimal digits. */
  hashSql(sql: string): string;
  changeSince(earlier: Storage): Promise<StorageChange | undefined>;
}

/** Gives the values of each select, which has one column of text, named `value`. */
export type RunSelects = (selects: readonly string[]) => Promise<string[][]>;

export const HASH_DIGITS = 3;
const MOST_COLUMNS = 12;
const MOST_FILES = 4;
const NEWEST_ROWS = 6;
/** The newest rows are the likeliest to be updated and the oldest to be purged, so some between are sampled too. */
const DEPTHS = [10, 100, 1000, 10_000];
/** Fewer changed values than this are taken for an update. */
const LEAST_LOST_VALUES = 3;
/** A start time is worked out from the uptime, so it is not exact. */
const START_SLACK_SECONDS = 5;

export function hasRestarted(earlier: Storage, now: Storage): boolean {
  return Math.abs(now.serverStartedAt - earlier.serverStartedAt) > START_SLACK_SECONDS;
}

export function hasNewFiles(earlier: Storage, now: Storage): boolean {
  return earlier.files.length > 0 && !earlier.files.some((file) => now.files.includes(file));
}

const valueOf = (row: string) => row.split('|')[0]!;
const hashesOf = (row: string): string[] =>
  row.split('|')[1]!.match(new RegExp(`.{${HASH_DIGITS}}`, 'g')) ?? [];

/** Hidden columns are left out, since a hash would give their values away. */
function shownFields({ request: { table, column, shownColumns = [] } }: WatchedTable): SourceField[] {
  return table.fields.filter(
    ({ name }) => shownColumns.includes(name) && name.toLowerCase() !== column.toLowerCase(),
  );
}

function showsHiddenColumn({ request: { table, sample, shownColumns } }: WatchedTable): boolean {
  return table.fields.some(({ name }) => !shownColumns!.includes(name) && sample?.columns.includes(name));
}

function rowSql(table: WatchedTable, fields: readonly SourceField[]): string {
  return `CONCAT(${[table.column, "'|'", ...fields.map(({ name }) => table.hashSql(table.columnSql(name)))].join(', ')})`;
}

/** A new sample of each table, to store with its watermark. */
async function takeSamples(tables: readonly WatchedTable[], run: RunSelects): Promise<Sample[]> {
  const plans = tables.map((table) => {
    const { request, from, column, order } = table;
    const fields = shownFields(table).slice(0, MOST_COLUMNS);
    const list = [...new Set([column, ...fields.map(({ name }) => table.columnSql(name))])].join(', ');
    const select = (direction: string, limit: string) =>
      `SELECT ${rowSql(table, fields)} AS value FROM (SELECT ${list} FROM ${from}` +
      ` WHERE ${column} <= ${table.literal(table.mark!)}` +
      (order.length > 0 ? ` ORDER BY ${order.map((part) => `${part} ${direction}`).join(', ')}` : '') +
      ` LIMIT ${limit}) AS ${table.alias}`;
    const depths = DEPTHS.filter((depth) => depth <= Math.max(100, request.table.estimatedRows));
    const deeper = depths.map((depth) => select('DESC', `2 OFFSET ${depth}`));
    return { fields, selects: [select('DESC', `${NEWEST_ROWS}`), select('ASC', '1'), ...deeper] };
  });
  const results = await run(plans.flatMap(({ selects }) => selects));
  return tables.map(({ storage, column, order }, place) => {
    const { fields, selects } = plans[place]!;
    const [newest = [], oldest = [], ...deeper] = results.splice(0, selects.length);
    return {
      storage: { ...storage, files: storage.files.slice(-MOST_FILES) },
      columns: fields.map(({ name }) => name),
      types: fields.map(({ sourceType }) => sourceType),
      newest,
      others: [...new Set([...oldest, ...deeper.flat()])].filter((row) => !newest.includes(row)),
      ...(order[0] === column && oldest.length > 0 && { lowest: valueOf(oldest[0]!) }),
    };
  });
}

/** What shows that the table was reloaded since its sample was taken, or undefined if nothing does. */
async function findReload(table: WatchedTable, run: RunSelects): Promise<string | undefined> {
  const { request, from, column } = table;
  const sample = request.sample as Sample | undefined;
  if (!sample?.newest.length) return undefined;
  const change = await table.changeSince(sample.storage);
  if (!change) return undefined;

  // Only the columns that it still has, with the same types, can be compared.
  const known = sample.columns.map((sampled, place) =>
    shownFields(table).find(({ name, sourceType }) => name === sampled && sourceType === sample.types[place]),
  );
  const fields = known.filter((field) => field !== undefined);
  const narrow = (row: string) =>
    `${valueOf(row)}|${hashesOf(row)
      .filter((_, place) => known[place])
      .join('')}`;
  const [newest, all] = [sample.newest.map(narrow), [...sample.newest, ...sample.others].map(narrow)];

  const row = rowSql(table, fields);
  const exists = (condition: string) => `SELECT 'yes' AS value FROM ${from} WHERE ${condition} LIMIT 1`;
  const among = (rows: string[]) =>
    `${column} IN (${rows.map((each) => table.literal(valueOf(each))).join(', ')})`;
  const hashes = all.map((each) => `'${each.split('|')[1]}'`).join(', ');
  const mark = table.literal(request.after!);
  if (change !== 'touched') {
    // A late row may be older than all others, and the overlap has it.
    const floor = table.literal(request.rereadAbove ?? request.after!);
    const results = await run([
      exists(`${column} <= ${mark}`),
      exists(`${column} >= ${mark}`),
      exists(`${among(all)} AND RIGHT(${row}, ${HASH_DIGITS * fields.length}) IN (${hashes})`),
      exists(
        sample.lowest === undefined
          ? 'FALSE'
          : `${column} < ${table.literal(sample.lowest)} AND ${column} <= ${floor}`,
      ),
    ]);
    const [hasRowsBelow, reachesMark, hasSampledRow, hasOlderRows] = results.map((rows) => rows.length > 0);
    if (!hasRowsBelow) return undefined;
    if (!hasSampledRow)
      return 'none of the rows that were sampled below the watermark is still there unchanged';
    if (hasOlderRows) return 'it now has rows that are older than any that were copied';
    if (change === 'replaced' && !reachesMark) return 'it now ends below the watermark';
  }
  if (!areIds(newest)) return undefined;
  const [current = []] = await run([
    `SELECT ${row} AS value FROM ${from} WHERE ${among(newest)} LIMIT ${2 * NEWEST_ROWS}`,
  ]);
  return areIds(current) && hasReusedIds(newest, all, current, change)
    ? 'its newest ids now belong to other rows'
    : undefined;
}

function areIds(rows: readonly string[]): boolean {
  return rows.every((row) => /^-?\d+\|/.test(row)) && new Set(rows.map(valueOf)).size === rows.length;
}

/**
 * A restored table gives out its newest ids again. An update changes a few of a row's values, where another row differs
 * in nearly all of those that tell rows apart.
 */
function hasReusedIds(newest: string[], all: string[], current: string[], change: StorageChange): boolean {
  let lostCount = 0;
  for (const row of current.toSorted((a, b) => Number(BigInt(valueOf(b)) - BigInt(valueOf(a))))) {
    const [before, now] = [hashesOf(newest.find((each) => valueOf(each) === valueOf(row))!), hashesOf(row)];
    const places = [...before.keys()];
    const isChanged = (place: number) => before[place] !== now[place];
    if (change === 'replaced' && places.some(isChanged)) return true;
    const isRare = (place: number) =>
      all.filter((each) => hashesOf(each)[place] === before[place]).length <= all.length / 2;
    const telling = places.some(isRare) || change === 'touched' ? places.filter(isRare) : places;
    const lost = telling.filter(isChanged).length;
    if (change !== 'replaced' && 3 * lost < 2 * telling.length) break;
    lostCount += lost;
  }
  return lostCount >= LEAST_LOST_VALUES;
}

/** For each table: whether it was reloaded, and the sample for its next watermark. */
export async function watchForReloads(
  tables: readonly (WatchedTable | undefined)[],
  run: RunSelects,
): Promise<{ reload?: string; sample?: Sample }[]> {
  const reloads = new Map<WatchedTable | undefined, string | undefined>();
  for (const table of tables) if (table) reloads.set(table, await findReload(table, run));
  // A new sample alone is not worth a commit, unless the last one misleads.
  const moved = tables.filter(
    (table): table is WatchedTable =>
      table?.mark !== undefined &&
      table.request.shownColumns !== undefined &&
      (table.mark !== table.request.after || reloads.get(table) !== undefined || showsHiddenColumn(table)),
  );
  const samples = await takeSamples(moved, run);
  const sampleOf = new Map<WatchedTable | undefined, Sample>(
    moved.map((table, place) => [table, samples[place]!]),
  );
  return tables.map((table) => ({ reload: reloads.get(table), sample: sampleOf.get(table) }));
}
