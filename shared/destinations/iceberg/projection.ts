import { writeFloat } from '../../columns/floats.js';
import type { ColumnType, Field } from '../../columns/types.js';
import { oneRow, oneText, type Vector } from '../../columns/vector.js';
import { writeBigInt } from '../../columns/wide.js';
import { timeOfDay } from '../../formats/parquet/reading/leaf-times.js';
import { uuidText } from '../../formats/parquet/reading/leaf-types.js';
import type { Shape, WantedField } from '../../formats/parquet/reading/match-columns.js';
import type { ContentFile } from './format/manifests.js';
import { currentSchemaOf, type IcebergType, type SchemaField, type Layout } from './format/metadata.js';
import { columnTypeOf, fieldOf } from './format/schema.js';
import { valueOfPartition } from './format/values.js';

// How a table's columns are found in a data file, which may be older than its schema or than Iceberg's hold on it.

const NAME_MAPPING = 'schema.name-mapping.default';

interface MappedField {
  readonly 'field-id'?: number;
  readonly names: readonly string[];
  readonly fields?: readonly MappedField[];
}

/** A column of the table as it can be read. A list of structs or maps is JSON as a whole. */
export function readableFieldOf(column: SchemaField): Field {
  let inner = column.type;
  while (typeof inner !== 'string' && inner.type === 'list') inner = inner.element;
  return typeof inner === 'string'
    ? fieldOf(column)
    : { name: column.name, id: column.id, type: columnTypeOf(inner) };
}

/** Plain data, and no more of it than `projectionOf` needs. */
export function layoutOf(metadata: Layout): Layout {
  const mapping = metadata.properties?.[NAME_MAPPING];
  return {
    schemas: [currentSchemaOf(metadata)],
    'current-schema-id': metadata['current-schema-id'],
    'partition-specs': metadata['partition-specs'],
    'default-spec-id': metadata['default-spec-id'],
    properties: mapping === undefined ? {} : { [NAME_MAPPING]: mapping },
  };
}

/** What `readParquet` needs to find `fields`, which have ids, in a file of the table. */
export function projectionOf(
  metadata: Layout,
  fields: readonly Field[],
  { specId, partition }: Pick<ContentFile, 'specId' | 'partition'>,
): WantedField[] {
  const types = new Map(currentSchemaOf(metadata).fields.map(({ id, type }) => [id, type]));
  const mapping = nameMappingOf(metadata);
  const mappedNames = (id: number) => mapping && (mapping.get(id) ?? []);
  const shapeOf = (type: IcebergType): Shape => {
    if (typeof type === 'string') return { kind: type === 'uuid' ? type : 'other' };
    if (type.type === 'list') return { kind: 'collection', parts: [shapeOf(type.element)] };
    if (type.type === 'map') return { kind: 'collection', parts: [shapeOf(type.key), shapeOf(type.value)] };
    const members = type.fields.map(({ id, name, type: inner }) => ({
      id,
      name,
      mappedNames: mappedNames(id),
      shape: shapeOf(inner),
    }));
    return { kind: 'struct', members };
  };
  // A file that was adopted from the Hive layout has its partition's values only in its manifest entry.
  const spec = metadata['partition-specs'].find((each) => each['spec-id'] === specId);
  const levels = new Map(
    // A run's own files may have a spec that its commit is still to add.
    spec?.fields.flatMap((level, place) =>
      level.transform === 'identity' ? [[level['source-id'], partition[place]]] : [],
    ),
  );

  return fields.map((field) => {
    const [type, value] = [types.get(field.id!), levels.get(field.id!)];
    return {
      ...field,
      mappedNames: mappedNames(field.id!),
      shape: type === undefined ? undefined : shapeOf(type),
      whenAbsent:
        typeof type === 'string' && typeof value === 'string' ? vectorOf(value, type, field.type) : undefined,
    };
  });
}

function nameMappingOf({ properties }: Layout): Map<number | undefined, readonly string[]> | undefined {
  const flat = (fields: readonly MappedField[]): MappedField[] =>
    fields.flatMap((field) => [field, ...flat(field.fields ?? [])]);
  const text = properties?.[NAME_MAPPING];
  return text
    ? new Map(flat(JSON.parse(text) as MappedField[]).map((field) => [field['field-id'], field.names]))
    : undefined;
}

function vectorOf(text: string, icebergType: string, type: ColumnType): Vector {
  if (icebergType === 'uuid')
    return oneText(text.length === 16 ? uuidText(Buffer.from(text, 'latin1')) : text);
  if (icebergType === 'time')
    return oneText(timeOfDay('MICROS')(vectorOf(text, 'long', { kind: 'bigint' }), 0));
  const value = valueOfPartition(icebergType, text);
  const vector = oneRow(type);
  if (typeof value === 'bigint') writeBigInt(vector.words, 0, vector.width, value);
  else if (typeof value === 'number') writeFloat(vector, 0, value);
  else [vector.bytes, vector.words[1]] = [value, value.length];
  return vector;
}
