import { quoteText } from './quoting.js';
import type { Session } from './session.js';
import { columnSql, type PostgresTable, type TableSpec } from './spec.js';
import { OID } from './types.js';

/** The same on a primary and its physical standbys. */
export const CLUSTER_ID = '(SELECT system_identifier::text FROM pg_control_system())';

const UNCOLLATED = new Set<number>([
  OID.tid,
  OID.int2,
  OID.int4,
  OID.int8,
  OID.uuid,
  OID.date,
  OID.timestamp,
  OID.timestamptz,
]);

/**
 * A relation's name, file and parent as they are now, whatever the snapshot. TRUNCATE and a rewrite give a
 * table a new file, in which an older snapshot sees no rows.
 */
export function signatureSql(id: string): string {
  return `concat(${id}::regclass, ' ', pg_relation_filenode(${id}), ' ', pg_partition_root(${id})::oid)`;
}

/** The relations, outside the catalog, that this transaction has locked, with `c` for their `pg_class` rows. */
export const LOCKED_RELATIONS = `pg_locks l JOIN pg_class c ON c.oid = l.relation
  WHERE l.pid = pg_backend_pid() AND c.relnamespace <> 'pg_catalog'::regnamespace`;

/** Finds a relation whose rows the snapshot can no longer see as they were. Run it once they are locked. */
export function movedStorageSql({ storage, conditions }: TableSpec): string {
  const described = `SELECT regexp_replace(value, ' [0-9]* [0-9]*$', '') FROM json_each_text(${quoteText(JSON.stringify(storage))})
    WHERE value <> ${signatureSql('key::oid')}`;
  if (Object.keys(storage).length === 1 && conditions.length === 0) return described;
  // A new partition, or a table in a filter, was never described. `pg_class` shows it as of the snapshot.
  return `${described} UNION ALL SELECT c.oid::regclass::text FROM ${LOCKED_RELATIONS} AND c.relkind IN ('r', 'm')
    AND (c.relfilenode <> pg_relation_filenode(c.oid) OR c.relispartition <> (pg_partition_root(c.oid) IS NOT NULL))`;
}

/** The collation of each column of the key as it is now, whatever the snapshot. It reads no row. */
export function collationsSql(spec: TableSpec): string {
  const collations = spec.key!.columns.map(
    ({ name }) => `pg_collation_for((SELECT ${columnSql(spec, name)}::text FROM ${spec.from} LIMIT 0))`,
  );
  return `SELECT ${collations.join(', ')}`;
}

/** Adds what a lane needs, beside `storage`, to tell that a table has not changed between its splits. */
export async function withIdentities(
  session: Session,
  tables: readonly PostgresTable[],
  readsSeveralServers: boolean,
): Promise<PostgresTable[]> {
  const collated = tables.filter(({ spec }) =>
    spec.key?.columns.some(({ base }) => !UNCOLLATED.has(base.id)),
  );
  const results = await session.run(
    [
      ...collated.map(({ spec }) => collationsSql(spec)),
      ...(readsSeveralServers ? [`SELECT ${CLUSTER_ID}`] : []),
    ],
    'read its catalog',
  );
  const collations = new Map(collated.map((table, place) => [table, results[place]!.rows[0] as string[]]));
  const clusterId = results[collated.length]?.rows[0]![0] as string | undefined;
  return tables.map((table) => ({
    ...table,
    spec: { ...table.spec, keyCollations: collations.get(table), clusterId },
  }));
}
