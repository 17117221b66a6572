import { InvalidJobError } from '../../base/errors.js';
import type { PartitionBy, TableOverride, Writer } from '../../contracts/job.js';
import { MAX_FOLDER_BYTES, partitionPath } from '../../transform/partition-path.js';
import { checkColumnName, checkLakeName, listed, repeatedName } from '../names.js';
import type { LakeTableKeys } from '../schema/lake-table.js';
import type { Site } from '../site.js';
import { VARIABLE, type Variables } from '../variables.js';

/** The settings that a writer and a reader's overrides both have. */
export function buildLakeTable(
  keys: LakeTableKeys,
  site: Site,
  variables: Variables,
): Partial<Pick<Writer, Exclude<keyof TableOverride['writer'], 'primaryKey'>>> {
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
          .each(typeof by === 'string' ? levelsIn(by) : by)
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
  const transform = called.toLowerCase();
  if (transform === 'bucket' || transform === 'truncate') return sizedLevelOf(transform, column!);
  const unit = (['year', 'month', 'day', 'hour'] as const).find((known) => known === transform);
  if (!unit) {
    throw new InvalidJobError(
      `There is no ${called}(). There are month(), day() and hour(), and for Iceberg year(), bucket() and truncate().`,
    );
  }
  return partitionByOf({ column: column!.trim(), unit });
}

function sizedLevelOf(transform: 'bucket' | 'truncate', written: string): PartitionBy {
  const [, digits, column] = /^\s*(\d+)\s*,\s*(\S.*?)\s*$/.exec(written) ?? [];
  const size = Number(digits);
  if (column === undefined || size < 1 || size >= 2 ** 31) {
    throw new InvalidJobError(
      `Give a number from 1 to 2147483647 and then the column, as in "${transform}(16, id)".`,
    );
  }
  const name = checkLakeName(`${column}_${transform === 'bucket' ? 'bucket' : 'trunc'}`);
  return { column: checkColumnName(column), [transform]: size, name };
}

/** The comma in `bucket(16, id)` does not end a level. */
function levelsIn(written: string): string[] {
  return (written.match(/(?:\([^()]*\)|[^,])+/g) ?? []).map((level) => level.trim()).filter(Boolean);
}

export function buildPrimaryKey(written: string | string[] | undefined, site: Site): string[] | undefined {
  return site.at('primary_key').convert(written, (names) => {
    const key = listed(names).map(checkColumnName);
    if (key.length === 0) throw new InvalidJobError('Needs a column.');
    const repeated = repeatedName(key);
    if (repeated !== undefined) throw new InvalidJobError(`${repeated} is listed twice.`);
    return key;
  });
}
