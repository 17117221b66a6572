import { groupBy, unique } from '../../base/collections.js';
import type { SourceName } from '../../contracts/source.js';
import type { CatalogReader, Session } from './session.js';
import { signatureSql } from './storage.js';
import type { TypeCatalog, TypeInfo, TypeRef } from './types.js';

export interface Column {
  /** Its `attnum`. A query's columns have none. */
  readonly id?: number;
  readonly name: string;
  readonly type: TypeRef;
  readonly typeName: string;
  readonly isNullable: boolean;
  /** As `SourceField` has it. */
  readonly hasDefault: boolean;
  readonly isReadable: boolean;
  /** Whether a B-tree index starts with it. */
  readonly isIndexed: boolean;
  /** Whether it is known to have no collation under which different strings are equal. */
  readonly isDeterministic: boolean;
  /** What the planner would assume with no statistics. */
  readonly widthBytes: number;
}

/** A table or view: one that is described, or one that holds some of its rows. */
export interface Relation extends SourceName {
  readonly id: number;
  /** The described relation that it belongs to, which may be itself. */
  readonly rootId: number;
  readonly kind: 'table' | 'partitioned' | 'view' | 'foreign';
  readonly signature: string;
  /** Tables that inherit from it, and whose rows it does not give. */
  readonly hasChildren: boolean;
  readonly isReadable: boolean;
  readonly hasRowSecurity: boolean;
  /** False for a materialized view that has never been filled. */
  readonly isPopulated: boolean;
  readonly pageCount: number;
  /** With the values that are stored out of line. */
  readonly sizeBytes: number;
  /** Null if it was never analysed with any rows in it. */
  readonly rowsPerPage: number | null;
  readonly primaryKey: readonly string[];
}

export const idsSql = (ids: readonly number[]): string => `'{${unique(ids).join(',')}}'::oid[]`;

/** A TimescaleDB hypertable keeps all its rows in children, so it is read whole, like a view of them. */
const IS_HYPERTABLE = `EXISTS (SELECT FROM pg_inherits i JOIN pg_class chunk ON chunk.oid = i.inhrelid
  WHERE i.inhparent = c.oid AND chunk.relnamespace = to_regnamespace('_timescaledb_internal'))`;

/** For each id, that relation and all beneath it: its partitions, or what a view selects from. */
export async function readRelations(
  session: Session,
  ids: readonly number[],
): Promise<Map<number, Relation[]>> {
  const relations = await session.records<Relation>(`
    WITH RECURSIVE members (root, id) AS (
      SELECT id, id FROM unnest(${idsSql(ids)}) AS id
      UNION
      SELECT m.root, beneath.id FROM members m JOIN pg_class c ON c.oid = m.id, LATERAL (
        SELECT inhrelid FROM pg_inherits
        WHERE inhparent = c.oid AND (c.relkind = 'p' OR m.id <> m.root OR ${IS_HYPERTABLE})
        UNION ALL
        SELECT d.refobjid FROM pg_rewrite r
        JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid
        WHERE c.relkind = 'v' AND r.ev_class = c.oid AND r.ev_type = '1' AND d.refclassid = 'pg_class'::regclass
      ) AS beneath (id)
    )
    SELECT c.oid::int8 AS id, m.root::int8 AS "rootId", n.nspname AS schema, c.relname AS table,
      CASE WHEN c.relkind = 'p' THEN 'partitioned' WHEN c.relkind = 'f' THEN 'foreign'
        WHEN c.relkind = 'v' OR ${IS_HYPERTABLE} THEN 'view' ELSE 'table' END AS kind,
      ${signatureSql('c.oid')} AS signature,
      c.relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid) AS "hasChildren",
      has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT') AS "isReadable",
      row_security_active(c.oid) AS "hasRowSecurity", c.relispopulated AS "isPopulated",
      coalesce(pg_relation_size(c.oid), 0) / current_setting('block_size')::int AS "pageCount",
      coalesce(pg_relation_size(c.oid), 0) + coalesce(pg_relation_size(nullif(c.reltoastrelid, 0)), 0) AS "sizeBytes",
      CASE WHEN c.relpages > 0 AND c.reltuples > 0 THEN c.reltuples / c.relpages END AS "rowsPerPage",
      ARRAY(SELECT a.attname FROM pg_constraint k, unnest(k.conkey) WITH ORDINALITY AS part (attnum, place)
        JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = part.attnum
        WHERE k.conrelid = c.oid AND k.contype = 'p' ORDER BY part.place) AS "primaryKey"
    FROM members m JOIN pg_class c ON c.oid = m.id JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f')`);
  return groupBy(relations, ({ rootId }) => rootId);
}

export async function readColumns(session: Session, ids: readonly number[]): Promise<Map<number, Column[]>> {
  const columns = await session.records<Column & { relationId: number }>(`
    SELECT a.attrelid::int8 AS "relationId", a.attnum AS id, a.attname AS name,
      json_build_object('id', a.atttypid::int8, 'modifier', a.atttypmod) AS type,
      format_type(a.atttypid, a.atttypmod) AS "typeName",
      -- From PostgreSQL 18, NOT NULL can be added as NOT VALID, which leaves the NULLs that are there.
      NOT a.attnotnull OR EXISTS (SELECT FROM pg_constraint k WHERE k.conrelid = a.attrelid AND k.contype = 'n'
        AND NOT k.convalidated AND k.conkey = ARRAY[a.attnum]) AS "isNullable",
      a.attnotnull OR a.atthasmissing OR c.relkind IN ('v', 'm')
        OR coalesce(pg_get_expr(d.adbin, d.adrelid) !~ '^NULL::', t.typdefault IS NOT NULL) AS "hasDefault",
      has_column_privilege(a.attrelid, a.attnum, 'SELECT') AS "isReadable",
      EXISTS (SELECT FROM pg_index i JOIN pg_opclass o ON o.oid = i.indclass[0] JOIN pg_am m ON m.oid = o.opcmethod
        WHERE i.indrelid = a.attrelid AND i.indkey[0] = a.attnum AND m.amname = 'btree'
          AND i.indisvalid AND i.indpred IS NULL) AS "isIndexed",
      coalesce(l.collisdeterministic, true) AS "isDeterministic",
      CASE WHEN a.attlen > 0 THEN a.attlen ELSE 24 END AS "widthBytes"
    FROM pg_attribute a JOIN pg_class c ON c.oid = a.attrelid JOIN pg_type t ON t.oid = a.atttypid
    LEFT JOIN pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum
    LEFT JOIN pg_collation l ON l.oid = a.attcollation
    WHERE a.attrelid = ANY (${idsSql(ids)}) AND a.attnum > 0 AND NOT a.attisdropped
    ORDER BY a.attrelid, a.attnum`);
  return groupBy(columns, ({ relationId }) => relationId);
}

/** These types, and those that they are domains or arrays of. */
export async function readTypes(session: CatalogReader, ids: readonly number[]): Promise<TypeCatalog> {
  const [catalog] = await session.records<{ types: Record<number, TypeInfo> | null; moneyScale: number }>(`
    WITH RECURSIVE needed (id) AS (
      SELECT unnest(${idsSql(ids)})
      UNION
      SELECT unnest(ARRAY[t.typbasetype, t.typelem]) FROM needed JOIN pg_type t ON t.oid = needed.id
    )
    SELECT scale(0::money::numeric) AS "moneyScale", json_object_agg(t.oid, json_build_object(
      'name', format_type(t.oid, -1),
      'isEnum', t.typtype = 'e',
      'hasOwnCast', EXISTS (SELECT FROM pg_cast WHERE castsource = t.oid AND casttarget = 'text'::regtype AND castmethod = 'f'),
      'base', CASE WHEN t.typtype = 'd' THEN json_build_object('id', t.typbasetype::int8, 'modifier', t.typtypmod) END,
      'elementId', (SELECT e.oid::int8 FROM pg_type e WHERE e.oid = t.typelem AND e.typarray = t.oid))) AS types
    FROM needed JOIN pg_type t ON t.oid = needed.id`);
  return { types: catalog!.types ?? {}, moneyScale: catalog!.moneyScale };
}
