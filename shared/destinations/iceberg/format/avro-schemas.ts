import type { PartitionSpec } from './metadata.js';
import { decimalOf } from './values.js';

// The Avro schemas of manifests and manifest lists in format 2. Readers match their fields by `field-id`.

const NAMES = new Map<number, string>();

function required(id: number, name: string, type: unknown): object {
  NAMES.set(id, name);
  return { name, type, 'field-id': id };
}

const optional = (id: number, name: string, type: unknown) => ({
  ...required(id, name, ['null', type]),
  default: null,
});
const record = (name: string, fields: readonly object[]) => ({ type: 'record', name, fields });
const list = (elementId: number, items: unknown) => ({ type: 'array', items, 'element-id': elementId });
const map = (keyId: number, values: string) => ({
  type: 'array',
  logicalType: 'map',
  items: record(`k${keyId}_v${keyId + 1}`, [
    required(keyId, 'key', 'int'),
    required(keyId + 1, 'value', values),
  ]),
});

export const LIST_SCHEMA = record('manifest_file', [
  required(500, 'manifest_path', 'string'),
  required(501, 'manifest_length', 'long'),
  required(502, 'partition_spec_id', 'int'),
  required(517, 'content', 'int'),
  required(515, 'sequence_number', 'long'),
  required(516, 'min_sequence_number', 'long'),
  required(503, 'added_snapshot_id', 'long'),
  ...['added', 'existing', 'deleted'].map((status, place) =>
    required(504 + place, `${status}_files_count`, 'int'),
  ),
  ...['added', 'existing', 'deleted'].map((status, place) =>
    required(512 + place, `${status}_rows_count`, 'long'),
  ),
  optional(
    507,
    'partitions',
    list(
      508,
      record('r508', [
        required(509, 'contains_null', 'boolean'),
        optional(518, 'contains_nan', 'boolean'),
        optional(510, 'lower_bound', 'bytes'),
        optional(511, 'upper_bound', 'bytes'),
      ]),
    ),
  ),
]);

const entrySchema = (partitionFields: readonly object[]) =>
  record('manifest_entry', [
    required(0, 'status', 'int'),
    optional(1, 'snapshot_id', 'long'),
    optional(3, 'sequence_number', 'long'),
    optional(4, 'file_sequence_number', 'long'),
    required(
      2,
      'data_file',
      record('r2', [
        required(134, 'content', 'int'),
        required(100, 'file_path', 'string'),
        required(101, 'file_format', 'string'),
        required(102, 'partition', record('r102', partitionFields)),
        required(103, 'record_count', 'long'),
        required(104, 'file_size_in_bytes', 'long'),
        optional(108, 'column_sizes', map(117, 'long')),
        optional(109, 'value_counts', map(119, 'long')),
        optional(110, 'null_value_counts', map(121, 'long')),
        optional(137, 'nan_value_counts', map(138, 'long')),
        optional(125, 'lower_bounds', map(126, 'bytes')),
        optional(128, 'upper_bounds', map(129, 'bytes')),
        optional(132, 'split_offsets', list(133, 'long')),
        optional(140, 'sort_order_id', 'int'),
        optional(143, 'referenced_data_file', 'string'),
      ]),
    ),
  ]);

// Fills in the names of an entry's fields before any manifest is read.
entrySchema([]);

/** The name that these schemas give a field, since other writers give some of them other names. */
export function avroNameOf({ name, 'field-id': id }: { name: string; 'field-id'?: number }): string {
  return id === undefined ? name : (NAMES.get(id) ?? `field_${id}`);
}

/** `size` is that of a partition field which is stored in a fixed number of bytes. */
export function entrySchemaOf(
  spec: PartitionSpec,
  types: readonly string[],
): { schema: object; partitionFields: { name: string; size?: number }[] } {
  const fields = spec.fields.map(({ name, 'field-id': id }, place) => {
    const type = avroTypeOf(types[place]!, id);
    return {
      name: /^[A-Za-z_]\w*$/.test(name) ? name : `field_${id}`,
      type: ['null', type],
      default: null,
      'field-id': id,
    };
  });
  const partitionFields = fields.map(({ name, type }) => ({
    name,
    size: (type[1] as { size?: number }).size,
  }));
  return { schema: entrySchema(fields), partitionFields };
}

function avroTypeOf(type: string, id: number): string | object {
  const fixed = (size: number) => ({ type: 'fixed', name: `fixed_${id}`, size });
  const decimal = decimalOf(type);
  if (decimal)
    return {
      ...fixed(Math.ceil((decimal.precision * Math.log2(10) + 1) / 8)),
      logicalType: 'decimal',
      ...decimal,
    };
  if (type.startsWith('fixed')) return fixed(Number(/\d+/.exec(type)![0]));
  switch (type) {
    case 'date':
      return { type: 'int', logicalType: 'date' };
    case 'time':
      return { type: 'long', logicalType: 'time-micros' };
    case 'timestamp':
    case 'timestamptz':
      return { type: 'long', logicalType: 'timestamp-micros', 'adjust-to-utc': type === 'timestamptz' };
    case 'uuid':
      return { ...fixed(16), logicalType: 'uuid' };
    case 'binary':
      return 'bytes';
    default:
      return type;
  }
}
