import { unique } from '../../collections.js';
import { InvalidJobError } from '../../errors.js';
import type { Incremental, Reader, Selection, Shard, SourceKind, TableOverride } from '../job.js';
import { checkColumnName, listed, tableGlobs } from '../names.js';
import type { ReaderPart } from '../parts.js';
import type { OverrideKeys, ReaderKeys } from '../schema/reader.js';
import type { Site } from '../site.js';
import { bindSql } from '../sql-text.js';
import type { BuildContext } from './context.js';
import { statedDirty } from './dirty.js';
import { buildRules, columnsOf, layersOf, withTransforms } from './rules.js';
import { buildShards, listTables } from './shards.js';
import { buildLakeTable } from './writer.js';

const DEFAULT_TIMEOUT_SECONDS = 300;
const DEFAULT_WAIT_SECONDS = 60;

/** `writerTimeUses` are the time variables by which the writers choose rows. */
export function buildReader(
  part: ReaderPart,
  writerTimeUses: readonly string[],
  context: BuildContext,
): Reader {
  const [reader, ownTimeUses] = context.variables.watchTime(() => buildOwnSettings(part, context));
  const timeUses = [...ownTimeUses, ...writerTimeUses];
  const overrides = Object.entries(part.keys.overrides ?? {}).map(([pattern, keys]) =>
    buildOverride(pattern, keys, part, timeUses, context),
  );
  if (reader.select.by === 'sql' && overrides.length > 0) {
    part.site
      .at('overrides')
      .fault('Overrides go by table, and "customized_sql" names none. Remove one of the two.');
  }
  return { ...reader, overrides, timeLabel: timeLabelOf(timeUses) };
}

function timeLabelOf(timeUses: readonly string[]): string | undefined {
  return unique(timeUses).sort().join(', ') || undefined;
}

function buildOwnSettings(part: ReaderPart, context: BuildContext): Omit<Reader, 'overrides'> {
  const { keys, site, kind } = part;
  const { variables } = context;
  const { shards, database, schema } = buildShards(part, context);
  const select = buildSelection(part, shards, context);

  const unused: (keyof ReaderKeys)[] = [];
  if (select.by === 'sql') unused.push('table_name', 'split_pk', 'filter');
  if (kind === 'mysql') unused.push('table_schema', 'allow_row_security');
  const used = { ...keys };
  for (const key of unused.filter((key) => keys[key] !== undefined)) {
    site.at(key).markUnused();
    delete used[key];
  }
  if (kind === 'mysql' && keys.consistency === 'snapshot') {
    site.at('consistency').fault('MySQL cannot share a snapshot between lanes. Use "split".');
  }

  const { rules, incremental, ...table } = buildTableSettings(used, site, kind, context);
  return {
    kind,
    shards,
    database,
    schema: site.at('table_schema').convert(used.table_schema, (name) => variables.fill(name)) ?? schema,
    select,
    ...table,
    initSql: site
      .at('init_sql')
      .convert(keys.init_sql, (sql) => bindSql(sql, kind, variables, { allowsSeveral: true })),
    timeoutSeconds: keys.query_timeout_seconds ?? DEFAULT_TIMEOUT_SECONDS,
    parallelism: keys.reader_parallelism_num,
    consistency: keys.consistency ?? (kind === 'postgres' ? 'snapshot' : 'split'),
    allowRowSecurity: used.allow_row_security ?? false,
    incremental: incremental ?? undefined,
    rules: withTransforms(rules, context),
    originColumn: site.at('origin_column').convert(keys.origin_column, checkColumnName),
  };
}

function buildSelection(
  { keys, site, kind, isWhole }: ReaderPart,
  shards: readonly Shard[],
  context: BuildContext,
): Selection {
  const { variables } = context;
  const globs = (key: 'tables' | 'exclude_tables') =>
    site.at(key).convert(keys[key], (written) => tableGlobs(written, variables)) ?? [];

  if (keys.tables !== undefined) {
    for (const key of (['table_name', 'customized_sql'] as const).filter((key) => keys[key]?.length)) {
      site.at(key).fault('The reader also has "tables". Keep one of the two.');
    }
    if (listed(keys.tables).length === 0) site.at('tables').fault('Needs a pattern. "*" is every table.');
    return { by: 'patterns', include: globs('tables'), exclude: globs('exclude_tables') };
  }
  if (keys.exclude_tables?.length && isWhole)
    site.at('exclude_tables').fault('This works only with "tables".');
  if (keys.customized_sql?.trim()) {
    const sql = site
      .at('customized_sql')
      .convert(keys.customized_sql, (text) => bindSql(text, kind, variables));
    return { by: 'sql', sql: sql ?? [] };
  }

  const shardsHaveTables = shards.length > 0 && shards.every((shard) => shard.tables);
  if (listed(keys.table_name ?? []).length === 0 && !shardsHaveTables && isWhole) {
    site.fault('Needs "table_name", "tables" or "customized_sql".');
  }
  const tables = listTables(keys.table_name, site.at('table_name'), context);
  return { by: 'names', tables: tables ?? unique(shards.flatMap((shard) => shard.tables ?? [])) };
}

/** The settings that a reader and its overrides both have. */
function buildTableSettings(
  keys: ReaderKeys | OverrideKeys,
  site: Site,
  kind: SourceKind,
  context: BuildContext,
): TableOverride['reader'] & Pick<TableOverride, 'rules'> {
  const layers = layersOf(keys, site, context);
  const splitKey = listed(keys.split_pk ?? []);
  return {
    filter: site.at('filter').convert(keys.filter, (sql) => {
      if (/^\s*where\b/i.test(sql)) throw new InvalidJobError('Write the condition without WHERE.');
      return bindSql(sql, kind, context.variables);
    }),
    splitKey: splitKey.length > 0 ? splitKey : undefined,
    columns: columnsOf(layers)?.map(({ name }) => name),
    incremental: keys.incremental && site.at('incremental').convert(keys.incremental, incrementalOf),
    rules: buildRules(layers, context.variables),
  };
}

function incrementalOf(keys: NonNullable<ReaderKeys['incremental']>): Incremental {
  return {
    column: checkColumnName(keys.column),
    waitSeconds: keys.wait_seconds ?? DEFAULT_WAIT_SECONDS,
    margin: keys.margin,
  };
}

function buildOverride(
  pattern: string,
  keys: OverrideKeys,
  reader: ReaderPart,
  readerTimeUses: readonly string[],
  context: BuildContext,
): TableOverride {
  const site = reader.site.at('overrides', pattern);
  const [{ rules, ...settings }, timeUses] = context.variables.watchTime(() =>
    buildTableSettings(keys, site, reader.kind, context),
  );
  if (pattern.trim() === '') site.fault('Needs a table or a pattern as its key.');
  return {
    pattern: site.attempt(() => tableGlobs([pattern], context.variables)[0]) ?? pattern,
    reader: {
      ...settings,
      timeLabel: timeUses.length > 0 ? timeLabelOf([...readerTimeUses, ...timeUses]) : undefined,
    },
    rules,
    writer: buildLakeTable(keys, site, context.variables),
    dirty: statedDirty(keys, site, context.parts.common.keys),
  };
}
