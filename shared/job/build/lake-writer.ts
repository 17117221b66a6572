import { InvalidJobError } from '../../base/errors.js';
import { metastoreAddress } from '../../contracts/catalog-address.js';
import type { PartitionBy, TableOverride, Writer } from '../../contracts/job.js';
import { MAX_FOLDER_BYTES, partitionPath } from '../../transform/partition-path.js';
import { parseWriterType } from '../column-type.js';
import { bitsailClass, writerClass, type OwnWriter, type WriterClass } from '../connector-class.js';
import { isObject } from '../document.js';
import { checkColumnName, checkLakeName, listed, repeatedName } from '../names.js';
import type { Checked } from '../schema/check.js';
import { LAKE_SECTION, type LakeKeys, type LakeTableKeys } from '../schema/lake-writer.js';
import type { Site } from '../site.js';
import { hasVariable, VARIABLE, type Variables } from '../variables.js';
import { writerColumns } from './columns.js';
import type { BuildContext } from './context.js';
import { DEFAULT_KEEP_REPLACED_DAYS } from './writer.js';

export const LAKE_WRITER: WriterClass = writerClass({
  kind: 'hive',
  aliases: ['HiveOutputFormat', 'HiveParquetOutputFormat'].map((name) =>
    bitsailClass(`legacy.hive.sink.${name}`),
  ),
  section: LAKE_SECTION,
  build: buildLakeWriter,
});

function buildLakeWriter(part: Checked<LakeKeys>, context: BuildContext): OwnWriter {
  const { keys, site } = part;
  const { variables } = context;
  const { table, partition = [], partitionBy = [], mode, retainDays } = buildLakeTable(keys, site, variables);
  const codec = keys.hive_parquet_compression ?? 'snappy';
  return {
    database: site.at('db_name').attempt(() => checkLakeName(variables.fill(keys.db_name))) ?? '',
    table,
    partition,
    partitionBy,
    columns: writerColumns(part, context, parseWriterType),
    mode,
    codec: codec === 'uncompressed' ? 'none' : codec,
    layout: keys.layout ?? 'auto',
    metastoreUris: site
      .at('metastore_properties')
      .convert(keys.metastore_properties, (properties) => metastoreOf(properties, variables)),
    maxShrink: keys.max_shrink,
    overwriteOtherWindows: keys.overwrite_other_windows ?? false,
    retainDays,
    keepReplacedDays: keys.keep_replaced_days ?? DEFAULT_KEEP_REPLACED_DAYS,
    datePrecision: keys.date_precision ?? 'second',
  };
}

/** The settings that a writer and a reader's overrides both have. */
export function buildLakeTable(
  keys: LakeTableKeys,
  site: Site,
  variables: Variables,
): TableOverride['writer'] {
  const { partition: fixed, partition_by: by } = keys;
  const partition =
    fixed === undefined
      ? undefined
      : site.at('partition').attempt(() => listed(fixed).map((level) => levelOf(level, variables)));
  const partitionBy =
    by === undefined
      ? undefined
      : site
          .at('partition_by')
          .each(typeof by === 'string' ? listed(by) : by)
          .flatMap(([entry, at]) => at.attempt(() => partitionByOf(entry)) ?? []);
  const repeated = repeatedName([...(partition ?? []), ...(partitionBy ?? [])].map(({ name }) => name));
  if (repeated !== undefined) {
    site.at(partitionBy ? 'partition_by' : 'partition').fault(`Two partition levels are named ${repeated}.`);
  }
  return {
    table:
      keys.table_name === undefined
        ? undefined
        : site.at('table_name').attempt(() => checkLakeName(variables.fill(keys.table_name!))),
    partition,
    partitionBy,
    mode: keys.write_mode,
    retainDays: keys.retain_days,
  };
}

/** Levels are cut apart before variables are filled in, so that no value can add one. */
function levelOf(level: string, variables: Variables): Writer['partition'][number] {
  const [name, written, ...extra] = level.split('=').map((part) => part.trim());
  if (written === undefined || extra.length > 0 || written.replace(VARIABLE, '').includes('/')) {
    throw new InvalidJobError(
      'Write each level as name=value, with commas between levels and no "/", as in "dt=${date},hour=${hour}". ' +
        'To partition by the values of a column, use "partition_by".',
    );
  }
  const [value, timeUses] = variables.watchTime(() => variables.fill(written));
  if (value.trim() === '') throw new InvalidJobError(`The level ${name} has an empty value.`);
  const bound = { name: checkLakeName(name!), value };
  if (Buffer.byteLength(partitionPath([bound])) > MAX_FOLDER_BYTES) {
    throw new InvalidJobError(
      `The level ${name} is longer than a folder's name may be, ${MAX_FOLDER_BYTES} bytes.`,
    );
  }
  return { ...bound, ...(timeUses.length > 0 && { isTimed: true }) };
}

function partitionByOf(
  entry: string | { column: string; unit?: PartitionBy['unit']; name?: string },
): PartitionBy {
  if (typeof entry !== 'string') {
    const { column, unit, name = unit ? `${column}_${unit}` : column } = entry;
    return { column: checkColumnName(column), unit, name: checkLakeName(name) };
  }
  const [, called, column] = /^(\w+) ?\((.*)\)$/.exec(entry.trim()) ?? [];
  if (called === undefined) return partitionByOf({ column: entry });
  const unit = (['month', 'day', 'hour'] as const).find((known) => known === called.toLowerCase());
  if (!unit) throw new InvalidJobError(`There is no ${called}(). There are month(), day() and hour().`);
  return partitionByOf({ column: column!.trim(), unit });
}

export function metastoreOf(
  written: string | Record<string, unknown>,
  variables: Variables,
): string | undefined {
  let properties: unknown;
  try {
    properties = typeof written === 'string' ? JSON.parse(written) : written;
  } catch {
    // The parser's message would quote the text, which can hold a password.
    throw new InvalidJobError(
      'The text must be JSON, as in "{\\"hive.metastore.uris\\": \\"thrift://host:9083\\"}".',
    );
  }
  if (isObject(properties) && Object.keys(properties).length === 0) return undefined;
  const uris = isObject(properties)
    ? (properties['hive.metastore.uris'] ?? properties.metastore_uri)
    : undefined;
  if (typeof uris !== 'string')
    throw new InvalidJobError('Needs "hive.metastore.uris". For Glue, remove this key.');
  if (String((properties as Record<string, unknown>)['hive.metastore.sasl.enabled']) === 'true') {
    throw new InvalidJobError(
      'sailfan does not speak SASL (Kerberos). Name a metastore that has hive.metastore.sasl.enabled=false.',
    );
  }
  const filled = variables.fill(uris);
  return variables.areStandIns && hasVariable(uris) ? filled : metastoreAddress(filled);
}
