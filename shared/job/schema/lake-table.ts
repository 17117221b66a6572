import * as z from 'zod/mini';
import { choice, key, object, oneOrMany, text, wholeNumber } from './values.js';

const partitionBy = z.union(
  [
    text,
    object({
      column: text,
      unit: key(choice('month', 'day', 'hour'), 'Partitions by this part of a date or time.'),
      name: key(text, "The partition key's name."),
    }),
  ],
  'Must be a column, as in "country" or "day(created_at)", or an object with a "column".',
);

/** The keys that a reader's `overrides` can set for some tables. */
export const lakeTableKeys = {
  table_name: key(text, 'The lake table. By default each source table keeps its name.'),
  partition: key(text, 'The fixed partition, with commas between its levels: "dt=${date},hour=${hour}".'),
  partition_by: key(
    oneOrMany(partitionBy, 'Must be a list of columns.'),
    'Partitions by the values of rows: ["country", "day(created_at)"].',
  ),
  write_mode: key(
    choice('overwrite', 'append', 'no_overwrite'),
    'By default overwrite, or append for an incremental reader. no_overwrite fails if the partition exists.',
  ),
  retain_days: key(
    wholeNumber(1),
    'Drops a partition once its first level that is a time, or else its last write, is this many days old.',
  ),
};

export type LakeTableKeys = z.output<z.ZodMiniObject<typeof lakeTableKeys>>;
