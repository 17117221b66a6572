import { groupBy } from '../../base/collections.js';
import type { Derivation } from '../../contracts/source.js';
import { type Definition, Tracer } from '../sql/derivations/trace.js';
import { idsSql } from './catalog.js';
import type { Session } from './session.js';
import type { PostgresTable } from './spec.js';

interface Stored extends Omit<Definition, 'mayReadTables'> {
  readonly id: number;
  readonly isVisible: boolean;
  /** The functions that a view calls, if users wrote them and have not declared them IMMUTABLE. */
  readonly functions: readonly string[];
}

/** The catalog records no dependency on the server's own relations, such as `pg_stats`, so a view of one is in doubt. */
const dependenciesOf = (id: string, kind: string) => `SELECT d.refobjid FROM pg_rewrite r
  JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid
  WHERE r.ev_class = ${id} AND r.ev_type = '1' AND d.refclassid = '${kind}'::regclass`;

/** One query for these tables and all that their views read. Any login may see every definition. */
export async function derivationsOf(
  session: Session,
  tables: readonly PostgresTable[],
): Promise<Map<string, Derivation>[]> {
  const stored = await session.records<Stored>(`
    WITH RECURSIVE needed (id) AS (
      SELECT unnest(${idsSql(tables.map(({ spec }) => spec.relationId!))})
      UNION
      SELECT beneath.refobjid FROM needed, LATERAL (${dependenciesOf('needed.id', 'pg_class')}) AS beneath
    )
    SELECT c.oid::int8 AS id, n.nspname AS schema, c.relname AS table, pg_table_is_visible(c.oid) AS "isVisible",
      CASE WHEN c.relkind IN ('v', 'm') THEN pg_get_viewdef(c.oid) END AS query,
      ARRAY(SELECT json_build_object('name', a.attname, 'expression', pg_get_expr(d.adbin, d.adrelid))
        FROM pg_attribute a LEFT JOIN pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum AND a.attgenerated <> ''
        WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum) AS columns,
      (SELECT json_build_object('schema', s.nspname, 'table', p.relname) FROM pg_class p
        JOIN pg_namespace s ON s.oid = p.relnamespace WHERE p.oid = pg_partition_root(c.oid)) AS root,
      ARRAY(SELECT f.proname FROM (${dependenciesOf('c.oid', 'pg_proc')}) AS called JOIN pg_proc f ON f.oid = called.refobjid
        WHERE f.provolatile <> 'i' AND NOT EXISTS (SELECT FROM pg_depend e
          WHERE e.classid = 'pg_proc'::regclass AND e.objid = f.oid AND e.deptype = 'e')) AS functions
    FROM needed JOIN pg_class c ON c.oid = needed.id JOIN pg_namespace n ON n.oid = c.relnamespace`);

  const definitions = stored.map((each): Stored & Definition => ({
    ...each,
    mayReadTables: ({ text }) => each.functions.includes(text),
  }));
  const byName = groupBy(definitions, ({ table }) => table);
  const byId = new Map(definitions.map((each) => [each.id, each]));
  const tracer = new Tracer({
    dialect: 'postgres',
    find: async ({ schema, table }) =>
      byName.get(table)?.find((each) => (schema === undefined ? each.isVisible : each.schema === schema)),
  });
  return tracer.traceAll(
    tables,
    tables.map(({ spec }) => byId.get(spec.relationId!)),
  );
}
