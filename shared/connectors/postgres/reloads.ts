import { groupBy } from '../../base/collections.js';
import { HASH_DIGITS, hasNewFiles, hasRestarted, type Storage, watchForReloads } from '../sql/reloads.js';
import { quoteName, quoteText } from './quoting.js';
import type { Session } from './session.js';
import { columnSql } from './spec.js';
import { valueSql, type WatermarkColumn } from './watermarks.js';

/** Views and queries have no storage of their own, and are passed over. */
export async function watchTables(
  session: Session,
  columns: readonly WatermarkColumn[],
  watermarks: readonly (string | undefined)[],
  sequences: readonly (string | undefined)[],
): ReturnType<typeof watchForReloads> {
  const wanted = columns.map(({ table }, place) => ({
    place,
    id: table.spec.relationId,
    sequence: sequences[place],
  }));
  // RESTART gives a sequence a new file. VACUUM FULL does not.
  const found = await session.records<Storage & { place: number }>(`
    SELECT w.place, concat(c.oid, ' ', pg_relation_filenode(to_regclass(w.sequence))) AS id,
      ARRAY(SELECT pg_relation_filenode(part)::text
        FROM (SELECT c.oid UNION SELECT relid::oid FROM pg_partition_tree(c.oid)) AS parts (part)
        WHERE pg_relation_filenode(part) IS NOT NULL ORDER BY part) AS files,
      extract(epoch FROM pg_postmaster_start_time())::int8 AS "serverStartedAt"
    FROM json_to_recordset(${quoteText(JSON.stringify(wanted))}) AS w (place int, id oid, sequence text)
    JOIN pg_class c ON c.oid = w.id AND c.relkind IN ('r', 'p')`);
  const byPlace = groupBy(found, ({ place }) => place);

  const tables = columns.map((column, index) => {
    if (!byPlace.has(index)) return undefined;
    const { id, files, serverStartedAt } = byPlace.get(index)![0]!;
    const storage = { id, files, serverStartedAt };
    const { spec, primaryKey } = column.table;
    return {
      ...{
        request: column,
        mark: watermarks[index] ?? column.after,
        storage,
        from: spec.from,
        column: column.sql,
      },
      order: column.isIndexed ? [column.sql] : primaryKey.map((name) => columnSql(spec, name)),
      literal: (value: string) => valueSql(column, value),
      alias: quoteName(spec.alias),
      columnSql: (name: string) => columnSql(spec, name),
      hashSql: (sql: string) =>
        `left(encode(sha256(textsend(coalesce(${sql}::text, ''))), 'hex'), ${HASH_DIGITS})`,
      async changeSince(earlier: Storage) {
        const isSameServer = !hasRestarted(earlier, storage);
        if (id !== earlier.id) return isSameServer ? 'replaced' : 'rebuilt';
        if (hasNewFiles(earlier, storage) && !(await hasOlderRows(session, column))) return 'rebuilt';
        return isSameServer ? undefined : 'touched';
      },
    };
  });
  return watchForReloads(tables, async (selects) => {
    const results = await session.run(selects, 'compare a sample of its rows');
    return results.map(({ rows }) => rows.map(([value]) => value as string));
  });
}

/** VACUUM FULL and CLUSTER keep each row's transaction id, where every row after a TRUNCATE is as new as its file. */
async function hasOlderRows(session: Session, { table: { spec } }: WatermarkColumn): Promise<boolean> {
  const id = spec.relationId!;
  const [files] = await session.records<{ createdBy: string; isReadable: boolean }>(`
    SELECT f.xmin::text AS "createdBy", has_table_privilege(${id}, 'SELECT') AS "isReadable"
    FROM pg_class c, pg_class f
    WHERE (c.oid = ${id} OR c.oid IN (SELECT relid FROM pg_partition_tree(${id}))) AND f.relfilenode <> 0
      AND (f.oid IN (c.oid, c.reltoastrelid) OR f.oid IN (SELECT indexrelid FROM pg_index WHERE indrelid = c.oid))
    ORDER BY age(f.xmin) DESC LIMIT 1`);
  if (!files?.isReadable) return false;
  const older = `SELECT FROM ${spec.from} WHERE age(xmin) > age('${files.createdBy}'::xid) LIMIT 1`;
  return (await session.records(older)).length > 0;
}
