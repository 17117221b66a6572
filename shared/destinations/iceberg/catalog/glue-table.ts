import type { Column, Table, TableInput } from '@aws-sdk/client-glue';
import { currentSchemaOf, type IcebergType } from '../format/metadata.js';
import type { LoadedTable } from './catalog.js';

const HIVE_TYPES: Readonly<Record<string, string>> = {
  long: 'bigint',
  timestamptz: 'timestamp',
  time: 'string',
  uuid: 'string',
};

/**
 * A table as Iceberg's own Glue catalog registers it. An update replaces the whole definition, so it carries over
 * what others have set on `present`. Engines read only the metadata file; the columns are for people and for grants.
 */
export function glueTableOf({ name, metadata, metadataLocation }: LoadedTable, present?: Table): TableInput {
  const comments = new Map(present?.StorageDescriptor?.Columns?.map(({ Name, Comment }) => [Name, Comment]));
  const Columns = currentSchemaOf(metadata).fields.map(({ id, name, type, required }): Column => ({
    Name: name.toLowerCase(),
    Type: hiveTypeOf(type),
    Comment: comments.get(name.toLowerCase()),
    Parameters: {
      'iceberg.field.id': String(id),
      'iceberg.field.optional': String(!required),
      'iceberg.field.current': 'true',
    },
  }));
  const previous = present?.Parameters?.metadata_location;
  return {
    Name: name.table.toLowerCase(),
    Description: present?.Description,
    Owner: present?.Owner,
    Retention: present?.Retention,
    TableType: 'EXTERNAL_TABLE',
    Parameters: {
      ...present?.Parameters,
      table_type: 'ICEBERG',
      metadata_location: metadataLocation,
      ...(previous && { previous_metadata_location: previous }),
    },
    StorageDescriptor: {
      Location: metadata.location,
      AdditionalLocations: present?.StorageDescriptor?.AdditionalLocations,
      Columns,
    },
  };
}

function hiveTypeOf(type: IcebergType): string {
  if (typeof type === 'string')
    return type.startsWith('fixed') ? 'binary' : (HIVE_TYPES[type] ?? type.replaceAll(' ', ''));
  if (type.type === 'list') return `array<${hiveTypeOf(type.element)}>`;
  if (type.type === 'map') return `map<${hiveTypeOf(type.key)},${hiveTypeOf(type.value)}>`;
  return `struct<${type.fields.map((field) => `${field.name}:${hiveTypeOf(field.type)}`).join(',')}>`;
}
