import { groupBy } from '../../base/collections.js';
import { InvalidJobError } from '../../base/errors.js';
import { quoteText } from './quoting.js';
import type { Session } from './session.js';
import type { WatermarkColumn } from './watermarks.js';

interface Filled {
  readonly relationId: number;
  readonly column: string;
  readonly sequence: string;
  /** With a cache, each session hands out its own stretch of ids, however far the others have gone since. */
  readonly isUnordered: boolean;
}

/** Each identity column, and each column whose default draws on a sequence. */
const FILLED_COLUMNS = `
  SELECT a.attrelid::int8 AS "relationId", a.attname AS column, s.seqrelid::regclass::text AS sequence,
    s.seqcache > 1 OR s.seqincrement < 0 AS "isUnordered"
  FROM pg_sequence s, LATERAL (
    SELECT refobjid, refobjsubid FROM pg_depend
    WHERE classid = 'pg_class'::regclass AND objid = s.seqrelid AND deptype = 'i'
    UNION ALL
    SELECT f.adrelid, f.adnum FROM pg_depend d JOIN pg_attrdef f ON f.oid = d.objid
    WHERE d.classid = 'pg_attrdef'::regclass AND d.refclassid = 'pg_class'::regclass AND d.refobjid = s.seqrelid
  ) AS filled (id, place) JOIN pg_attribute a ON a.attrelid = filled.id AND a.attnum = filled.place`;

/** The sequence that fills each column, if one does. It refuses one that hands out ids in no order. */
export async function findSequences(
  session: Session,
  columns: readonly WatermarkColumn[],
): Promise<(string | undefined)[]> {
  const filled = groupBy(await session.records<Filled>(FILLED_COLUMNS), ({ relationId }) =>
    String(relationId),
  );
  return columns.map(({ table, column }) => {
    const found = Object.keys(table.spec.storage)
      .flatMap((id) => filled.get(id) ?? [])
      .find((each) => each.column === column);
    if (!found?.isUnordered) return found?.sequence;
    throw new InvalidJobError(
      `${column} of ${table.label} comes from ${found.sequence}, which can give a new row a lower id than an old ` +
        'one. Set that sequence to CACHE 1 and make it count up, or use another column for "incremental".',
    );
  });
}

/**
 * The columns whose sequences have started again below the watermark. That looks the same as a table whose newest rows
 * were deleted, unless the login may read the sequence. If it may not, the table's sample shows it later.
 */
export async function findRestartedIds(
  primary: Session,
  columns: readonly WatermarkColumn[],
  sequences: readonly (string | undefined)[],
): Promise<WatermarkColumn[]> {
  const doubted = columns.flatMap((column, index) => {
    const [sequence, { after }] = [sequences[index], column];
    return sequence !== undefined && after !== undefined ? [{ column, sequence, after }] : [];
  });
  const results = await primary.run(
    doubted.map(({ column: { table, sql, baseName }, sequence, after }) => {
      const [name, watermark] = [quoteText(sequence), `${quoteText(after)}::${baseName}`];
      return `SELECT CASE
        WHEN EXISTS (SELECT FROM ${table.spec.from} WHERE ${sql} >= ${watermark}) THEN true
        WHEN has_sequence_privilege(${name}, 'SELECT, USAGE') THEN coalesce(pg_sequence_last_value(${name}) >= ${watermark}, false)
        END`;
    }),
    'check its sequences',
  );
  return doubted.filter((_, index) => results[index]!.rows[0]![0] === false).map(({ column }) => column);
}
