import { unique } from '../../base/collections.js';
import type { Reader } from '../../contracts/job.js';
import { checkColumnName } from '../names.js';
import type { ReaderPart } from '../parts.js';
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
