import { unique } from '../../base/collections.js';
import type { Reader } from '../../contracts/job.js';
import { checkColumnName, tableNames } from '../names.js';
import type { ReaderPart } from '../parts.js';
import type { Site } from '../site.js';
import type { BuildContext } from './context.js';
import { buildRules, columnsOf, layersOf, withTransforms } from './rules.js';

export const DEFAULT_TIMEOUT_SECONDS = 300;

/** `writerTimeUses` are the time variables by which the writers choose rows. */
export function buildReader(
  part: ReaderPart,
  writerTimeUses: readonly string[],
  context: BuildContext,
): Reader {
  const { keys, site, connector } = part;
  const layers = layersOf(keys, site, context);
  const [reader, ownTimeUses] = context.variables.watchTime(() => ({
    kind: connector.kind,
    columns: columnsOf(layers)?.map(({ name }) => name),
    timeoutSeconds: DEFAULT_TIMEOUT_SECONDS,
    consistency: 'split' as const,
    allowRowSecurity: false,
    ...connector.build(part, context),
    parallelism: keys.reader_parallelism_num,
    rules: withTransforms(buildRules(layers, context.variables), context),
    originColumn: site.at('origin_column').convert(keys.origin_column, checkColumnName),
  }));
  const timeUses = [...ownTimeUses, ...writerTimeUses];
  const overrides = connector.buildOverrides?.(part, timeUses, context) ?? [];
  return { ...reader, overrides, timeLabel: timeLabelOf(timeUses) };
}

export function timeLabelOf(timeUses: readonly string[]): string | undefined {
  return unique(timeUses).sort().join(', ') || undefined;
}

/** The tables that a key names, with ranges such as `orders_[0-63]` spelled out. They count toward the job's limit. */
export function buildTableNames(
  value: string | string[] | undefined,
  site: Site,
  context: BuildContext,
): string[] | undefined {
  const tables = site.convert(value, (written) => tableNames(written, context.variables, context.tableRoom));
  context.tableRoom -= tables?.length ?? 0;
  return tables?.length ? tables : undefined;
}
