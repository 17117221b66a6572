import { InvalidJobError } from '../../../base/errors.js';
import { digestOf } from '../../../base/ids.js';
import { idsSql } from '../catalog.js';
import type { Session } from '../session.js';
import type { LogSpec, PostgresTable } from '../spec.js';

// The log has no DDL. So each mark keeps the table's layout, and the next run holds the catalog against it.

export type Layout = LogSpec['layout'];

interface Found {
  readonly id: number;
  readonly name: string;
  readonly kind: string;
  readonly isLogged: boolean;
  readonly hasRowSecurity: boolean;
  /** Whether the table, and each partition, can be published without making the application's writes fail. */
  readonly hasIdentity: boolean;
  readonly hasKeyInIdentity: boolean;
  readonly isIdentityKeyOnly: boolean;
  readonly key: readonly number[] | null;
  readonly isKeyDeferrable: boolean;
  readonly partitions: string | null;
  readonly file: string | null;
  readonly columns: readonly {
    readonly id: number;
    readonly name: string;
    readonly typeId: number;
    readonly modifier: number;
    readonly version: string;
    readonly isDropped: boolean;
    readonly isGenerated: boolean;
  }[];
  /** What decides how the values of its own types print: enum labels, and the members of composite types. */
  readonly typeFacts: readonly string[];
}

async function readCatalog(session: Session, ids: readonly number[]): Promise<Map<number, Found>> {
  const found = await session.records<Found>(`
    SELECT c.oid::int8 AS id, format('%s.%I', c.relnamespace::regnamespace, c.relname) AS name, c.relkind AS kind, row_security_active(c.oid) AS "hasRowSecurity",
      k.conkey AS key, coalesce(k.condeferrable, false) AS "isKeyDeferrable", pg_relation_filenode(c.oid)::text AS file,
      members.*,
      (SELECT json_agg(json_build_object('id', attnum, 'name', attname, 'typeId', atttypid::int8, 'modifier', atttypmod,
          'version', a.xmin::text, 'isDropped', attisdropped, 'isGenerated', attgenerated <> '') ORDER BY attnum)
        FROM pg_attribute a WHERE attrelid = c.oid AND attnum > 0) AS columns,
      ARRAY(WITH RECURSIVE used (id) AS (
          SELECT atttypid FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND atttypid >= 16384
          UNION
          SELECT inner_id FROM used JOIN pg_type t ON t.oid = used.id, unnest(ARRAY[t.typbasetype, t.typelem]
            || ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0)) AS inner_id
          WHERE inner_id >= 16384)
        SELECT concat(e.oid, ' ', e.enumlabel) FROM used JOIN pg_enum e ON e.enumtypid = used.id
        UNION ALL
        SELECT concat(t.oid, ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 ORDER BY attnum))
          FROM used JOIN pg_type t ON t.oid = used.id AND t.typrelid <> 0
        ORDER BY 1) AS "typeFacts"
    FROM pg_class c LEFT JOIN pg_constraint k ON k.conrelid = c.oid AND k.contype = 'p',
    LATERAL (
      SELECT bool_and(m.relpersistence = 'p' AND m.relkind IN ('r', 'p')) AS "isLogged",
        bool_and(m.relreplident = 'f' OR i.indexrelid IS NOT NULL) AS "hasIdentity",
        bool_and(m.relreplident = 'f' OR coalesce(i.indisprimary, false)) AS "hasKeyInIdentity",
        bool_and(coalesce(i.indisprimary, false)) AS "isIdentityKeyOnly",
        string_agg(concat(m.oid, ' ', pg_relation_filenode(m.oid), ' ',
          (SELECT xmin FROM pg_inherits WHERE inhrelid = m.oid)), ',' ORDER BY m.oid) FILTER (WHERE m.oid <> c.oid) AS partitions
      FROM pg_class m LEFT JOIN pg_index i ON i.indrelid = m.oid AND i.indisvalid AND i.indimmediate
        AND CASE m.relreplident WHEN 'd' THEN i.indisprimary WHEN 'i' THEN i.indisreplident END
      WHERE m.oid = ANY (c.oid || ARRAY(SELECT relid::oid FROM pg_partition_tree(c.oid)))) AS members
    WHERE c.oid = ANY (${idsSql(ids)})`);
  return new Map(found.map((each) => [each.id, each]));
}

function layoutOf({ id, key, partitions, file, columns, typeFacts }: Found): Layout {
  const short = (fact: unknown) => digestOf(fact).slice(0, 8);
  const live = columns.filter(({ isDropped }) => !isDropped);
  return {
    table: id,
    columnCount: columns.length,
    columnFacts: [
      ...live.map(({ id, name, typeId, modifier }) => short([id, name, typeId, modifier])),
      short([key, columns.length - live.length]),
    ],
    typeFacts: typeFacts.map(short),
    partitions: short(partitions),
    file: short(file),
    columnVersions: short(columns.map(({ version }) => version)),
  };
}

/** The layouts as they are now. A table that has been dropped has none. */
export async function readLayouts(session: Session, ids: readonly number[]): Promise<Map<number, Layout>> {
  return new Map([...(await readCatalog(session, ids))].map(([id, found]) => [id, layoutOf(found)]));
}

/** Adds what a reader of the log must know of each table. */
export async function withLogSpecs(
  session: Session,
  tables: readonly PostgresTable[],
): Promise<PostgresTable[]> {
  const catalog = await readCatalog(
    session,
    tables.map(({ spec }) => spec.relationId!),
  );
  return tables.map((table) => {
    const found = catalog.get(table.spec.relationId!);
    if (!found) throw new InvalidJobError(`${table.label} was dropped while the run was planned.`);
    const columns = found.columns.filter(({ isDropped }) => !isDropped);
    const generated = columns.filter(({ isGenerated }) => isGenerated);
    // From PostgreSQL 18, a generated column in a published table's identity makes its updates fail.
    const hasGeneratedIdentity = generated.some(
      ({ id }) => !found.isIdentityKeyOnly || found.key!.includes(id),
    );
    const log: LogSpec = {
      name: found.name,
      isPublishable: found.isLogged && found.hasIdentity && !hasGeneratedIdentity && !found.hasRowSecurity,
      layout: layoutOf(found),
      columns: columns.map(({ id, name, typeId, modifier }) => ({ id, name, typeId, modifier })),
    };
    const whyNotFollowed = whyNot(table, found, log.isPublishable);
    const when = log.isPublishable ? 'whenever it has changed' : 'at every run';
    const note = whyNotFollowed
      ? `It is copied whole ${when}, since ${whyNotFollowed}.`
      : "Its changes are read from the server's log.";
    return { ...table, whyNotFollowed, notes: [note, ...table.notes], spec: { ...table.spec, log } };
  });
}

function whyNot(
  { primaryKey, fields }: PostgresTable,
  found: Found,
  isPublishable: boolean,
): string | undefined {
  const generated = found.columns.filter(({ isGenerated, isDropped }) => isGenerated && !isDropped);
  const read = generated.find(({ name }) => fields.some((field) => field.name === name));
  if (!['r', 'p'].includes(found.kind)) return 'it is a view or a foreign table, and so is not in the log';
  if (!found.isLogged) return 'it is not in the log, or has a partition that is not';
  if (primaryKey.length === 0)
    return found.key ? '"columns" leaves out its primary key' : 'it has no primary key';
  if (found.isKeyDeferrable) return 'its primary key is deferrable, so two rows can share it for a moment';
  if (!found.hasKeyInIdentity) return 'its REPLICA IDENTITY lacks its primary key';
  if (found.hasRowSecurity) return 'row security does not apply to the log';
  if (read) return `the log lacks its generated column ${read.name}`;
  return isPublishable ? undefined : 'its REPLICA IDENTITY has a generated column';
}

/** What has happened between two layouts that the log does not show, if anything. */
export function changeBetween(before: Layout, now: Layout): string | undefined {
  const holds = (facts: 'columnFacts' | 'typeFacts') =>
    before[facts].every((fact) => now[facts].includes(fact));
  if (before.table !== now.table) return 'it was dropped and created again';
  if (!holds('columnFacts'))
    return 'a column was changed, renamed or dropped, or the primary key was changed';
  if (!holds('typeFacts')) return 'a label of an enum was renamed, or a composite type was changed';
  if (before.partitions !== now.partitions) return 'a partition was added, removed, truncated or rewritten';
  // VACUUM FULL gives a new file and leaves the columns alone.
  if (before.file !== now.file && before.columnVersions !== now.columnVersions)
    return 'ALTER TABLE rewrote its rows';
  return undefined;
}
