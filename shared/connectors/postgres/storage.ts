import { quoteText } from './quoting.js';
import type { TableSpec } from './spec.js';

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
  const described = `SELECT key::oid::regclass::text FROM json_each_text(${quoteText(JSON.stringify(storage))})
    WHERE value <> ${signatureSql('key::oid')}`;
  if (Object.keys(storage).length === 1 && conditions.length === 0) return described;
  // A new partition, or a table in a filter, was never described. `pg_class` shows it as of the snapshot.
  return `${described} UNION ALL SELECT c.oid::regclass::text FROM ${LOCKED_RELATIONS} AND c.relkind IN ('r', 'm')
    AND (c.relfilenode <> pg_relation_filenode(c.oid) OR c.relispartition <> (pg_partition_root(c.oid) IS NOT NULL))`;
}
