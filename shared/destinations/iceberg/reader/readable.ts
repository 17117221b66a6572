import { InvalidJobError } from '../../../base/errors.js';
import type { IcebergCatalog } from '../catalog/catalog.js';
import { NO_PARTITION_ID, type PartitionField, type Schema, type TableMetadata } from '../format/metadata.js';
import { IcebergTable } from '../table.js';
import type { FoundTable } from './find-table.js';

/** Format 1 need have only one schema and one spec, under these names. */
interface Format1 extends Partial<TableMetadata> {
  readonly schema?: Schema;
  readonly 'partition-spec'?: readonly Partial<PartitionField>[];
}

/** The table, for reading alone. Format 1 is format 2 without deletes, so it is read as that. */
export function readableTable({ label, catalog, loaded }: FoundTable): IcebergTable {
  const { metadata } = loaded;
  const version = metadata['format-version'];
  if (version !== 1 && version !== 2) {
    throw new InvalidJobError(
      `${label} has Iceberg format ${version}, and sailfan reads formats 1 and 2. Copy it to a table of format 2 with the engine that wrote it.`,
    );
  }
  const table = new IcebergTable(
    catalog as IcebergCatalog,
    { ...loaded, metadata: version === 1 ? asFormat2(metadata) : metadata },
    Date.now,
  );
  const hasSnapshot = (metadata['current-snapshot-id'] ?? -1n) !== -1n;
  if (!hasSnapshot || table.snapshot?.['manifest-list'] !== undefined) return table;
  throw new InvalidJobError(
    `The current snapshot of ${label} has no manifest list, so sailfan cannot tell which files it has. Commit to it once with a current engine.`,
  );
}

function asFormat2(metadata: Format1): TableMetadata {
  const fields = metadata['partition-spec']?.map((field, place) => ({
    'field-id': NO_PARTITION_ID + 1 + place,
    ...field,
  }));
  return {
    'last-sequence-number': 0,
    schemas: [{ ...metadata.schema, 'schema-id': 0 }],
    'current-schema-id': 0,
    'partition-specs': [{ 'spec-id': 0, fields }],
    'default-spec-id': 0,
    ...metadata,
    'format-version': 2,
  } as TableMetadata;
}
