import { typeName, type ColumnType, type Field } from '../../../columns/types.js';

// Spark keeps a copy of the columns of a table that it made in the table's parameters, and believes only that.

const KEY = 'spark.sql.sources.schema';
const SCHEMA_KEYS = /^spark\.sql\.sources\.schema(\.numParts|\.part\.\d+)?$/;
/** A parameter of a metastore holds 4,000 characters. */
const PARTS = /.{1,4000}/gsu;
const INTEGER_NAMES: Partial<Record<ColumnType['kind'], string>> = {
  tinyint: 'byte',
  smallint: 'short',
  int: 'integer',
  bigint: 'long',
};

type Parameters = Record<string, string>;

interface SparkSchema {
  readonly fields: { name: string; type: unknown; nullable: boolean; metadata: object }[];
}

/** The parameters once the `changed` columns are added or retyped. Partition keys stay last. */
export function withSparkColumns(
  parameters: Parameters | undefined,
  changed: readonly Field[],
  partitionKeyCount: number,
): Parameters | undefined {
  const partCount = Number(parameters?.[`${KEY}.numParts`] ?? 0);
  const text =
    parameters?.[KEY] ??
    Array.from({ length: partCount }, (_, part) => parameters![`${KEY}.part.${part}`]).join('');
  if (text === '' || changed.length === 0) return parameters;

  const schema = JSON.parse(text) as SparkSchema;
  for (const { name, type } of changed) {
    const known = schema.fields.find((field) => field.name.toLowerCase() === name.toLowerCase());
    if (known) known.type = sparkTypeOf(type);
    else {
      const field = { name, type: sparkTypeOf(type), nullable: true, metadata: {} };
      schema.fields.splice(schema.fields.length - partitionKeyCount, 0, field);
    }
  }
  const parts = JSON.stringify(schema).match(PARTS)!;
  return Object.fromEntries([
    ...Object.entries(parameters!).filter(([key]) => !SCHEMA_KEYS.test(key)),
    [`${KEY}.numParts`, String(parts.length)],
    ...parts.map((part, index): [string, string] => [`${KEY}.part.${index}`, part]),
  ]);
}

function sparkTypeOf(type: ColumnType): unknown {
  if (type.kind === 'array')
    return { type: 'array', elementType: sparkTypeOf(type.element), containsNull: true };
  return INTEGER_NAMES[type.kind] ?? typeName(type);
}
