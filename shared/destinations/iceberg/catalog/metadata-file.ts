import { gunzipSync } from 'node:zlib';
import { SailfanError } from '../../../base/errors.js';
import { parseJson, type TableMetadata } from '../format/metadata.js';

/** Reads a metadata file, gzipped or not. */
export function parseMetadata(bytes: Buffer, location: string): TableMetadata {
  let metadata: Partial<TableMetadata> | null = null;
  try {
    const isGzip = bytes[0] === 0x1f && bytes[1] === 0x8b;
    metadata = parseJson((isGzip ? gunzipSync(bytes) : bytes).toString()) as Partial<TableMetadata> | null;
  } catch {
    // The parser's message quotes the text, which holds a watermark.
  }
  if (typeof metadata?.location === 'string') return metadata as TableMetadata;
  throw new SailfanError(
    `${location} is not an Iceberg table's metadata, or is damaged. Restore it from a backup.`,
  );
}
