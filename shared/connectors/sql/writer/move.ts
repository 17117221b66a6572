import { CommitRefusedError } from '../../../base/errors.js';
import { counted } from '../../../base/wording.js';
import { duplicateNotes, type Load } from '../../../contracts/sink.js';
import { renderSql, whereAll } from '../sql-text.js';
import type { Spec } from './describe.js';
import { quoteTable, type Dialect, type WriteSession } from './dialect.js';
import type { SqlWriterSettings } from './settings.js';
import { checkRowCount, ORDER_COLUMN, stagedName } from './staging.js';

export interface Moving {
  readonly session: WriteSession;
  readonly dialect: Dialect;
  readonly settings: SqlWriterSettings;
  readonly load: Load<Spec>;
  /** The quoted name of the staging table. */
  readonly staged: string;
}

/** The staging table's name in the statements here. */
const ALIAS = 'sailfan_staged';

/** Moves the staged rows to the target, in the transaction that is open. Returns notes for the report. */
export async function moveRows(moving: Moving): Promise<string[]> {
  const { session, dialect, settings, load } = moving;
  const { quoteName, quoteText } = dialect;
  const { label, spec } = load.table;
  const target = quoteTable(dialect, spec.target);
  await checkUnchanged(moving, target);
  if (settings.preQuery) await session.change(renderSql(settings.preQuery, quoteText));
  const notes = settings.mode === 'replace' ? await deleteOldRows(moving, target) : [];

  // Where a column is in both lists, each row has been checked to hold the partition's value.
  const values = new Map([
    ...spec.partition.map(({ name, literal }) => [name, literal] as const),
    ...spec.columns.map((column, index) => [column.name, stagedValue(dialect, spec, index)] as const),
  ]);
  const duplicates = spec.upsert ? await findDuplicates(moving, spec.upsert.key) : undefined;
  notes.push(...duplicateNotes(duplicates?.count));
  const rowCount = await session.change(
    dialect.moveSql({
      target,
      columns: [...values.keys()].map(quoteName),
      select: `SELECT ${[...values.values()].join(', ')} FROM ${moving.staged} AS ${ALIAS}${whereAll([duplicates?.isLast])}`,
      upsert: spec.upsert && {
        key: spec.upsert.key.map(quoteName),
        keyValues: spec.upsert.key.map((name) => values.get(name)!),
        updates: updatedColumns(spec).map((name) => [quoteName(name), values.get(name)!]),
      },
    }),
  );
  const expected = load.rowCount - (duplicates?.count ?? 0);
  // MySQL counts an updated row twice, and PostgreSQL counts no row that had nothing to update.
  if (!spec.upsert || updatedColumns(spec).length > 0)
    checkRowCount(`${label} took`, Math.min(rowCount, expected), expected);
  await verify(moving);
  return notes;
}

function stagedValue(dialect: Dialect, { columns }: Spec, index: number): string {
  return dialect.stagedValue(columns[index]!, `${ALIAS}.${stagedName(index)}`);
}

/** A collation may match a key that is spelled in another way, and the row then takes the new spelling. */
function updatedColumns({ columns, upsert }: Spec): string[] {
  const respelled = columns.filter(({ name, type }) => type.kind === 'string' && upsert!.key.includes(name));
  return [...upsert!.updated, ...respelled.map(({ name }) => name)];
}

/** Values were checked against the columns as the plan found them. */
async function checkUnchanged({ session, load }: Moving, target: string): Promise<void> {
  const { label, spec } = load.table;
  // Having read from the table, the transaction keeps any ALTER waiting.
  await session.query(`SELECT 1 FROM ${target} LIMIT 0`);
  const now = (await session.inspect(spec.target))?.columns ?? [];
  const changed = [...spec.columns, ...spec.partition].find(
    ({ name, sqlType }) => now.find((column) => column.name === name)?.sqlType !== sqlType,
  );
  if (!changed) return;
  throw new CommitRefusedError(
    `Column "${changed.name}" of ${label} has changed since the run was planned, so nothing was written. Start a new run.`,
  );
}

async function deleteOldRows({ session, dialect, load }: Moving, target: string): Promise<string[]> {
  const { partition, expiry } = load.table.spec;
  const conditions = partition.map(({ name, literal }) => `${dialect.quoteName(name)} = ${literal}`);
  // TRUNCATE would commit in MySQL, and in PostgreSQL show older snapshots an empty table.
  const remove = async (all: string[]) =>
    counted(await session.change(`DELETE FROM ${target}${whereAll(all)}`), 'row');
  const notes = [`Replaced ${await remove(conditions)}.`];
  if (expiry === undefined) return notes;
  const isExpired = `${dialect.quoteName(partition[0]!.name)} <= ${expiry}`;
  return [...notes, `Deleted ${await remove([isExpired, ...conditions.slice(1)])} of expired partitions.`];
}

/** The server compares the keys, so that the column's collation holds. With `keep_last`, only keys that are spelled in two ways are left. */
async function findDuplicates(
  { session, dialect, settings, load, staged }: Moving,
  key: readonly string[],
): Promise<{ count: number; isLast: string } | undefined> {
  const { label, spec } = load.table;
  const values = spec.columns.flatMap(({ name }, index) =>
    key.includes(name) ? stagedValue(dialect, spec, index) : [],
  );
  const groups = `FROM ${staged} AS ${ALIAS}${values.length > 0 ? ` GROUP BY ${values.join(', ')}` : ''}`;
  const [row] = await session.query(
    `SELECT COALESCE(SUM(n - 1), 0) FROM (SELECT COUNT(*) AS n ${groups} HAVING COUNT(*) > 1) AS repeated`,
  );
  const count = Number(row![0]);
  if (count === 0) return undefined;
  if (settings.keepsLastDuplicate && !spec.isUnordered)
    return { count, isLast: `${ALIAS}.${ORDER_COLUMN} IN (SELECT MAX(${ORDER_COLUMN}) ${groups})` };
  throw new CommitRefusedError(
    `${counted(count, 'row')} of this run would be lost to other rows with the same ${key.join(', ')} in ${label}, ` +
      'so nothing was written. ' +
      (settings.keepsLastDuplicate
        ? "The keys differ in ways that the column's collation ignores, such as letter case. Spell them alike in the reader."
        : 'Choose another "upsert_key", or set "duplicate_keys": "keep_last".'),
  );
}

async function verify({ session, dialect, settings, load }: Moving): Promise<void> {
  if (!settings.verifyQuery) return;
  const rows = await session.query(
    `SELECT * FROM (${renderSql(settings.verifyQuery, dialect.quoteText)}) AS verified LIMIT 2`,
  );
  if (rows.length === 1 && /^0(\.0*)?$/.test(rows[0]![0] ?? '')) return;
  throw new CommitRefusedError(
    `"verify_query" did not give one row with 0, so ${load.table.label} was left as it was.`,
  );
}
