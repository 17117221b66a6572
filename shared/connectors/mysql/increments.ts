import type { Reader } from '../../contracts/job.js';
import type { Increment, SourceOptions } from '../../contracts/source.js';
import { findColumn } from '../../job/names.js';
import { noPrimaryError } from '../sql/increments.js';
import { indexedKey, namesOf } from './choose-key.js';
import { NARROW_SHARE } from './describe.js';
import { loadResult, loadTables, type Relation } from './dictionary.js';
import { explain, rowsOfPlan } from './estimates.js';
import { literal } from './key-values.js';
import { checkIdsStillRise, checkMarkType, checkNoneIsUnmarked, type Marked, takeMarks } from './marks.js';
import { quoteName } from './quote.js';
import { isReplica, waitForReplica } from './replica.js';
import { Session } from './session.js';
import { filterSql, type MysqlTable, relationSql, type Spec } from './spec.js';
import { waitForWriters } from './transactions.js';

interface Request {
  readonly table: MysqlTable;
  readonly column: string;
  readonly after: string | undefined;
}

/** A request, with its mark taken. */
interface Step extends Marked {
  readonly table: MysqlTable;
  readonly relation: Relation;
  /** Undefined if nothing is new. */
  mark?: string;
}

export async function takeIncrements(
  session: Session,
  { reader, connection, endpoint }: SourceOptions,
  requests: readonly Request[],
): Promise<Increment<Spec>[]> {
  if (!reader.incremental) throw new Error('The reader is not incremental.');
  const { waitSeconds, margin } = reader.incremental;
  const steps = await stepsOf(session, reader, requests);
  const { primary: named = endpoint } = connection;
  const isHere = named.host === endpoint.host && named.port === endpoint.port;
  const primary = isHere ? session : new Session(reader, connection, named);
  try {
    const isBlind = await isReplica(primary, connection.primary !== undefined);
    if (isBlind && margin === undefined) throw noPrimaryError((await primary.open()).server);
    const marks = await takeMarks(primary, steps, margin ?? 0, isBlind);
    steps.forEach((step, place) => (step.mark = marks[place]));
    const grown = steps.filter(({ mark }) => mark !== undefined);
    if (!isBlind && grown.length > 0) await waitForWriters(await primary.open(), waitSeconds);
    await checkIdsStillRise(
      primary,
      steps.filter(({ mark }) => mark === undefined),
    );
    if (!isHere && grown.length > 0)
      await waitForReplica(primary, session, grown.map(checksumSql), waitSeconds);
  } finally {
    if (!isHere) primary.close();
  }
  await checkNoneIsUnmarked(session, steps, filterSql(reader));
  return narrow(session, reader, steps);
}

/** The plan keeps only the columns that are copied, and no index, so the dictionary is asked again. */
async function stepsOf(session: Session, reader: Reader, requests: readonly Request[]): Promise<Step[]> {
  const names = requests.flatMap(({ table }) => table.spec.name ?? []);
  const tables = await loadTables(session, reader, names);
  const query = names.length < requests.length ? await loadResult(session, reader) : undefined;
  let next = 0;
  return requests.map(({ table, column, after }) => {
    const relation = table.spec.name ? tables[next++]! : query!;
    const { label, name, columns } = relation;
    const step = {
      table,
      relation,
      label,
      name,
      from: relationSql(reader, name),
      column: findColumn(columns, column, label),
      after,
    };
    checkMarkType(step);
    return step;
  });
}

function conditionOf({ column, after, mark }: Step): string {
  if (mark === undefined) return 'FALSE';
  const name = quoteName(column.name);
  return `${after === undefined ? '' : `${name} > ${literal(column, after)} AND `}${name} <= ${literal(column, mark)}`;
}

function checksumSql(step: Step): string {
  const sum = `SUM(CRC32(${quoteName(step.column.name)}))`;
  return `SELECT CONCAT_WS(' ', COUNT(*), ${sum}) FROM ${step.from} WHERE ${conditionOf(step)}`;
}

async function narrow(session: Session, reader: Reader, steps: readonly Step[]): Promise<Increment<Spec>[]> {
  const ownKeys = steps.map(({ relation, column }) => indexedKey(relation, [column]));
  const plans = await explain(
    session,
    steps.map(
      (step, place) =>
        `SELECT 1 FROM ${relationSql(reader, step.name, ownKeys[place]?.index)} WHERE ${conditionOf(step)}`,
    ),
  );
  return steps.map((step, place) => {
    const { table, column, after, mark } = step;
    const ownKey = ownKeys[place];
    const rowCount =
      after === undefined && mark !== undefined ? table.estimatedRows : rowsOfPlan(plans[place]!);
    // A row whose value changes during the run moves above the mark, so this column is a safe key.
    const isBetter = ownKey && (!table.spec.key || rowCount < table.estimatedRows * NARROW_SHARE);
    const key = isBetter ? ownKey : table.spec.key;
    const scans = !ownKey && step.relation.storage;
    return {
      mark: mark ?? after,
      table: {
        ...table,
        splitKey: namesOf(key?.columns ?? []),
        isSplittable: key !== undefined,
        estimatedRows: rowCount,
        estimatedBytes: Math.round((table.estimatedBytes * rowCount) / Math.max(1, table.estimatedRows)),
        notes: [
          ...table.notes,
          ...(isBetter && key!.index !== table.spec.key?.index
            ? [`This run's rows are found through the index ${key!.index}.`]
            : []),
          ...(scans ? [`No index starts with ${column.name}, so every run scans the table.`] : []),
        ],
        spec: {
          ...table.spec,
          ...(key && { key }),
          increment: { column: column.name, sql: conditionOf(step) },
        },
      },
    };
  });
}
