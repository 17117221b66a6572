import type { Writer } from '../../contracts/job.js';
import type { WriterPart } from '../parts.js';
import { bindSql } from '../sql-text.js';
import type { BuildContext } from './context.js';

export const DEFAULT_KEEP_REPLACED_DAYS = 7;

export interface BuiltWriter {
  /** Its mode is the one that the file states, if any. */
  readonly writer: Omit<Writer, 'mode'> & Partial<Pick<Writer, 'mode'>>;
  /** The time variables by which it chooses its rows. */
  readonly timeUses: readonly string[];
}

export function buildWriter(part: WriterPart, context: BuildContext): BuiltWriter {
  const { keys, site, connector } = part;
  const { variables } = context;
  const [where, timeUses] = variables.watchTime(() =>
    site.at('where').convert(keys.where, (sql) => bindSql(sql, 'rows', variables)),
  );
  const writer: BuiltWriter['writer'] = {
    partition: [],
    partitionBy: [],
    codec: 'snappy',
    layout: 'auto',
    overwriteOtherWindows: false,
    keepReplacedDays: DEFAULT_KEEP_REPLACED_DAYS,
    datePrecision: 'second',
    ...connector.build(part, context),
    where,
    parallelism: keys.writer_parallelism_num,
  };
  return { writer, timeUses };
}
