import { ByteWriter } from 'hyparquet-writer';
import { writeMetadata } from 'hyparquet-writer/src/metadata.js';
import type { Field } from '../../columns/types.js';
import type { RowGroup } from './metadata-types.js';
import { schemaOf } from './schema.js';

/** A file starts and ends with these bytes. */
export const MAGIC = Buffer.from('PAR1');

/** Java readers distrust the statistics of a writer that is not named as "<name> version <version>". */
const CREATED_BY = 'sailfan version 1.0.0';

/** All that follows a file's last row group. */
export function encodeFooter(fields: readonly Field[], rowGroups: RowGroup[]): Uint8Array {
  const writer = new ByteWriter();
  const metadata = {
    version: 1,
    schema: schemaOf(fields),
    num_rows: rowGroups.reduce((sum, group) => sum + group.num_rows, 0n),
    row_groups: rowGroups,
    created_by: CREATED_BY,
    metadata_length: 0,
  };
  // The bounds have been shortened already.
  writeMetadata(writer, metadata, Infinity);
  writer.appendBytes(MAGIC);
  return writer.getBytes();
}
