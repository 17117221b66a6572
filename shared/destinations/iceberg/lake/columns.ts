import type { Field } from '../../../columns/types.js';
import { describeParquet } from '../../../formats/parquet/read-file.js';
import { finderOf } from '../../../formats/parquet/reading/match-columns.js';
import { isSameName } from '../../../transform/names.js';
import type { ContentFile } from '../format/manifests.js';
import { currentSchemaOf, type Schema, type Snapshot, type TableMetadata } from '../format/metadata.js';
import { projectionOf, readableFieldOf } from '../projection.js';
import { openParquet } from '../read-rows.js';
import type { IcebergTable } from '../table.js';

/** No column has it, so it reads as NULL. */
const NO_ID = -1;
const MOST_REMEMBERED_FILES = 50_000;

type ColumnNames = readonly Pick<Field, 'name' | 'id'>[];
const [columnsByPath, sharedLists] = [new Map<string, ColumnNames>(), new Map<string, ColumnNames>()];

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
  const columns = await columnNamesOf(table, file);
  const find = finderOf(columns);
  return fields.filter((_, place) => find(wanted[place]!) ?? wanted[place]!.whenAbsent);
}

/** A table is masked in many commits, each of which asks about every file. Most files share one list. */
async function columnNamesOf(table: IcebergTable, file: ContentFile): Promise<ColumnNames> {
  const known = columnsByPath.get(file.path);
  if (known) return known;
  const { columns } = await describeParquet(...(await openParquet(table.loaded.files, file)));
  const names = columns.map(({ name, id }) => ({ name, id }));
  if (columnsByPath.size >= MOST_REMEMBERED_FILES)
    for (const map of [columnsByPath, sharedLists]) map.clear();
  const text = JSON.stringify(names);
  if (!sharedLists.has(text)) sharedLists.set(text, names);
  return columnsByPath.set(file.path, sharedLists.get(text)!).get(file.path)!;
}

/** Gives each field that has no id that of the column which a query would find by its name. */
export function withIds(metadata: TableMetadata, fields: readonly Field[]): Field[] {
  const columns = currentSchemaOf(metadata).fields;
  return fields.map((field) => ({
    ...field,
    id: field.id ?? columns.find(({ name }) => isSameName(name, field.name))?.id ?? NO_ID,
  }));
}
