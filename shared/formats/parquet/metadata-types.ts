import type { writeMetadata } from 'hyparquet-writer/src/metadata.js';

// The footer as hyparquet-writer takes it. Its own copy of hyparquet may differ from the one that we read with.
type Footer = Parameters<typeof writeMetadata>[1];
export type SchemaElement = Footer['schema'][number];
export type RowGroup = Footer['row_groups'][number];
export type ColumnChunk = RowGroup['columns'][number];
export type ColumnMetaData = NonNullable<ColumnChunk['meta_data']>;
