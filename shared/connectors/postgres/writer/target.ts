import { InvalidJobError } from '../../../base/errors.js';
import type { Target, TargetColumn } from '../../sql/writer/dialect.js';
import type { Limit } from '../../sql/writer/limits.js';
import { readTypes } from '../catalog.js';
import { findRelation, labelOf, readRelationNames, type WantedName } from '../names.js';
import type { CatalogReader } from '../session.js';
import type { TypeRef } from '../types.js';
import { fitOf } from './columns.js';

export async function inspect(
  reader: CatalogReader,
  wanted: WantedName,
  defaultSchema: string | undefined,
  textLimits: readonly Limit[],
): Promise<Target | undefined> {
  const relation = findRelation(await readRelationNames(reader), wanted, defaultSchema);
  if (!relation) return undefined;
  const { id, schema, table } = relation;
  const label = labelOf(relation);
  const others = await reader.records(`SELECT FROM pg_class WHERE relkind NOT IN ('r', 'p')
    AND (oid = ${id} OR oid IN (SELECT relid FROM pg_partition_tree(${id})))`);
  if (others.length > 0) {
    throw new InvalidJobError(
      `${label} is a view, or keeps rows on another server, so one transaction may not cover it. Name a table.`,
    );
  }

  const rows = await reader.records<Omit<TargetColumn, 'fit'> & { type: TypeRef }>(`
    SELECT a.attname AS name, format_type(a.atttypid, a.atttypmod) AS "sqlType",
      json_build_object('id', a.atttypid::int8, 'modifier', a.atttypmod) AS type,
      NOT (a.attnotnull OR t.typnotnull) AS "isNullable",
      a.atthasdef OR a.attidentity <> '' OR t.typdefault IS NOT NULL AS "hasDefault",
      a.attgenerated <> '' AS "isGenerated", a.attidentity = 'a' AS "isFixed",
      pg_get_serial_sequence(a.attrelid::regclass::text, a.attname) IS NOT NULL AS "hasSequence"
    FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
    WHERE a.attrelid = ${id} AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum`);
  const types = await readTypes(
    reader,
    rows.map(({ type }) => type.id),
  );
  const enums = await reader.records<{ id: number; labels: string[] }>(`
    SELECT enumtypid::int8 AS id, array_agg(enumlabel) AS labels FROM pg_enum
    WHERE enumtypid = ANY ('{${Object.keys(types.types).join()}}'::oid[]) GROUP BY 1`);
  const catalog = { ...types, textLimits, labels: new Map(enums.map(({ id, labels }) => [id, labels])) };
  const columns = rows.map(({ type, ...column }): TargetColumn => ({
    ...column,
    fit(from) {
      const fit = fitOf(type, catalog, from);
      if (fit) return fit;
      throw new InvalidJobError(
        `"${column.name}" of ${label} is ${column.sqlType}, which silently drops the other fields of a value. ` +
          'Make it a plain interval, or leave it out of "columns".',
      );
    },
  }));

  // ON CONFLICT takes no deferrable index. The columns of an index's INCLUDE are no part of its key.
  const uniqueKeys = await reader.records<Target['uniqueKeys'][number]>(`
    SELECT indisprimary AS "isPrimary", ARRAY(
      SELECT a.attname FROM unnest(indkey) WITH ORDINALITY AS part (attnum, place)
      JOIN pg_attribute a ON a.attrelid = indrelid AND a.attnum = part.attnum
      WHERE part.place <= indnkeyatts ORDER BY part.place) AS columns
    FROM pg_index WHERE indrelid = ${id} AND indisunique AND indisvalid AND indimmediate
      AND indpred IS NULL AND indexprs IS NULL ORDER BY indexrelid`);

  async function cascadesTo(): Promise<string[]> {
    const tables = await reader.records<{ name: string }>(`
      SELECT DISTINCT conrelid::regclass::text AS name FROM pg_constraint WHERE confdeltype IN ('c', 'n', 'd')
        AND contype = 'f' AND (confrelid = ${id} OR confrelid IN (SELECT relid FROM pg_partition_tree(${id})))`);
    return tables.map(({ name }) => name);
  }
  return { name: { schema, table }, columns, uniqueKeys, cascadesTo };
}
