import type { Field } from '../../../columns/types.js';
import { describeParquet } from '../../../formats/parquet/read-file.js';
import { matchColumns } from '../../../formats/parquet/reading/match-columns.js';
import { isSameName } from '../../../transform/names.js';
import type { ContentFile } from '../format/manifests.js';
import { currentSchemaOf, type Schema, type Snapshot, type TableMetadata } from '../format/metadata.js';
import { projectionOf, readableFieldOf } from '../projection.js';
import { openParquet } from '../read-rows.js';
import type { IcebergTable } from '../table.js';

/** No column has it, so it reads as NULL. */
const NO_ID = -1;

export function schemaAt(metadata: TableMetadata, snapshot: Snapshot | undefined): Schema {
  const schema = metadata.schemas.find((each) => each['schema-id'] === snapshot?.['schema-id']);
  return schema ?? currentSchemaOf(metadata);
}

/** The table as if it had never dropped a column, since older files still hold such columns. */
export function withDroppedColumns(metadata: TableMetadata): TableMetadata {
  const current = currentSchemaOf(metadata);
  const columns = [current, ...metadata.schemas.toReversed()].flatMap((schema) => schema.fields);
  const byId = new Map<number, (typeof columns)[number]>();
  for (const column of columns) if (!byId.has(column.id)) byId.set(column.id, column);
  return { ...metadata, schemas: [{ ...current, fields: [...byId.values()] }] };
}

/** The columns of which a file gives values, whether the table still has them or not. */
export async function storedFieldsOf(table: IcebergTable, file: ContentFile): Promise<Field[]> {
  const metadata = withDroppedColumns(table.metadata);
  const fields = currentSchemaOf(metadata).fields.map(readableFieldOf);
  const wanted = projectionOf(metadata, fields, file);
  const { columns } = await describeParquet(...(await openParquet(table.loaded.files, file)));
  const found = matchColumns(columns, wanted);
  return fields.filter((_, place) => found[place] ?? wanted[place]!.whenAbsent);
}

/** Gives each field that has no id that of the column which a query would find by its name. */
export function withIds(metadata: TableMetadata, fields: readonly Field[]): Field[] {
  const columns = currentSchemaOf(metadata).fields;
  return fields.map((field) => ({
    ...field,
    id: field.id ?? columns.find(({ name }) => isSameName(name, field.name))?.id ?? NO_ID,
  }));
}
