import { randomUUID } from 'node:crypto';
import { isInteger, isSafeNumber, LosslessNumber, parse, stringify } from 'lossless-json';

// A table's metadata file, with the specification's own names. Fields that are not listed here are kept as they are.

export type IcebergType =
  | string
  | {
      readonly type: 'list';
      readonly 'element-id': number;
      readonly element: IcebergType;
      readonly 'element-required': boolean;
    }
  | { readonly type: 'struct'; readonly fields: readonly SchemaField[] }
  | {
      readonly type: 'map';
      readonly 'key-id': number;
      readonly key: IcebergType;
      readonly 'value-id': number;
      readonly value: IcebergType;
    };

export interface SchemaField {
  readonly id: number;
  readonly name: string;
  readonly required: boolean;
  readonly type: IcebergType;
}

export interface Schema {
  readonly type: 'struct';
  readonly 'schema-id': number;
  readonly fields: readonly SchemaField[];
}

export interface PartitionField {
  readonly 'source-id': number;
  readonly 'field-id': number;
  readonly name: string;
  readonly transform: string;
}

export interface PartitionSpec {
  readonly 'spec-id': number;
  readonly fields: readonly PartitionField[];
}

export interface Snapshot {
  readonly 'snapshot-id': bigint;
  readonly 'parent-snapshot-id'?: bigint;
  readonly 'sequence-number': number;
  readonly 'timestamp-ms': number;
  readonly 'manifest-list': string;
  readonly summary: Readonly<Record<string, string>>;
  readonly 'schema-id'?: number;
}

export interface SnapshotRef {
  readonly 'snapshot-id': bigint;
  readonly type: 'branch' | 'tag';
  readonly 'min-snapshots-to-keep'?: number;
  readonly 'max-snapshot-age-ms'?: number;
}

export interface StatisticsFile {
  readonly 'snapshot-id': bigint;
  readonly 'statistics-path': string;
}

export interface TableMetadata {
  readonly 'format-version': number;
  readonly 'table-uuid': string;
  readonly location: string;
  readonly 'last-sequence-number': number;
  readonly 'last-updated-ms': number;
  readonly 'last-column-id': number;
  readonly schemas: readonly Schema[];
  readonly 'current-schema-id': number;
  readonly 'partition-specs': readonly PartitionSpec[];
  readonly 'default-spec-id': number;
  readonly 'last-partition-id': number;
  readonly 'sort-orders': readonly {
    readonly 'order-id': number;
    readonly fields: readonly { readonly 'source-id': number }[];
  }[];
  readonly 'default-sort-order-id': number;
  readonly properties?: Readonly<Record<string, string>>;
  /** Absent, null or -1 before the first snapshot. */
  readonly 'current-snapshot-id'?: bigint | null;
  readonly snapshots?: readonly Snapshot[];
  readonly refs?: Readonly<Record<string, SnapshotRef>>;
  readonly 'snapshot-log'?: readonly { readonly 'snapshot-id': bigint; readonly 'timestamp-ms': number }[];
  readonly 'metadata-log'?: readonly { readonly 'metadata-file': string; readonly 'timestamp-ms': number }[];
  readonly statistics?: readonly StatisticsFile[];
  readonly 'partition-statistics'?: readonly StatisticsFile[];
}

/** The part of the metadata that it takes to read data files. */
export type Layout = Pick<
  TableMetadata,
  'schemas' | 'current-schema-id' | 'partition-specs' | 'default-spec-id' | 'properties'
>;

/** The changes of the REST protocol. A REST catalog applies them itself, and the others call `applyUpdates`. */
export type TableUpdate =
  | { readonly action: 'add-schema'; readonly schema: Schema; readonly 'last-column-id': number }
  /** -1 means the one that was just added. */
  | { readonly action: 'set-current-schema'; readonly 'schema-id': number }
  | { readonly action: 'add-spec'; readonly spec: PartitionSpec }
  | { readonly action: 'set-default-spec'; readonly 'spec-id': number }
  | { readonly action: 'add-snapshot'; readonly snapshot: Snapshot }
  | ({ readonly action: 'set-snapshot-ref'; readonly 'ref-name': string } & SnapshotRef)
  | { readonly action: 'remove-snapshots'; readonly 'snapshot-ids': readonly bigint[] }
  | { readonly action: 'set-properties'; readonly updates: Readonly<Record<string, string>> }
  | { readonly action: 'remove-properties'; readonly removals: readonly string[] };

/** Partition fields are numbered from one above this. */
export const NO_PARTITION_ID = 999;
/** How many earlier metadata files a table lists. */
export const KEPT_METADATA_FILES = 20;

const UNSORTED = { 'order-id': 0, fields: [] };

/** Snapshot ids have 63 bits, which `JSON.parse` would round. They come as bigints, whatever their size. */
export function parseJson(text: string): unknown {
  const exact = (value: string) =>
    isSafeNumber(value) ? Number(value) : isInteger(value) ? BigInt(value) : new LosslessNumber(value);
  return parse(
    text,
    (key, value) => (key.endsWith('snapshot-id') && typeof value === 'number' ? BigInt(value) : value),
    exact,
  );
}

export function stringifyJson(value: unknown): string {
  return stringify(value)!;
}

export function currentSchemaOf(metadata: Layout): Schema {
  return metadata.schemas.find((schema) => schema['schema-id'] === metadata['current-schema-id'])!;
}

export function specOf(metadata: Layout, specId = metadata['default-spec-id']): PartitionSpec {
  return metadata['partition-specs'].find((spec) => spec['spec-id'] === specId)!;
}

export function currentSnapshotOf(metadata: TableMetadata): Snapshot | undefined {
  return metadata.snapshots?.find((snapshot) => snapshot['snapshot-id'] === metadata['current-snapshot-id']);
}

/** The current snapshot and those of its ancestors that have not expired, newest first. */
export function ancestryOf(metadata: TableMetadata): Snapshot[] {
  const byId = new Map(metadata.snapshots?.map((snapshot) => [snapshot['snapshot-id'], snapshot]));
  const ancestry: Snapshot[] = [];
  for (let next = currentSnapshotOf(metadata); next; next = byId.get(next['parent-snapshot-id'] ?? -1n))
    ancestry.push(next);
  return ancestry;
}

/** Looks inside structs too. */
export function typeOfField(within: IcebergType, id: number): IcebergType | undefined {
  if (typeof within === 'string' || within.type !== 'struct') return undefined;
  return within.fields
    .map((field) => (field.id === id ? field.type : typeOfField(field.type, id)))
    .find(Boolean);
}

export function highestIdOf(type: IcebergType): number {
  if (typeof type === 'string') return 0;
  if (type.type === 'list') return Math.max(type['element-id'], highestIdOf(type.element));
  if (type.type === 'map')
    return Math.max(type['key-id'], type['value-id'], highestIdOf(type.key), highestIdOf(type.value));
  return type.fields.reduce((highest, field) => Math.max(highest, field.id, highestIdOf(field.type)), 0);
}

export interface NewTable {
  readonly schema: Schema;
  readonly spec: PartitionSpec;
  readonly properties: Readonly<Record<string, string>>;
}

export function newMetadata(
  { schema, spec, properties }: NewTable,
  location: string,
  nowMs: number,
): TableMetadata {
  return {
    'format-version': 2,
    'table-uuid': randomUUID(),
    location,
    'last-sequence-number': 0,
    'last-updated-ms': nowMs,
    'last-column-id': highestIdOf(schema),
    schemas: [schema],
    'current-schema-id': schema['schema-id'],
    'partition-specs': [spec],
    'default-spec-id': spec['spec-id'],
    'last-partition-id': Math.max(NO_PARTITION_ID, ...spec.fields.map((field) => field['field-id'])),
    'sort-orders': [UNSORTED],
    'default-sort-order-id': 0,
    properties,
    'current-snapshot-id': -1n,
    snapshots: [],
    refs: {},
    'snapshot-log': [],
    'metadata-log': [],
  };
}

/** The metadata that follows `base`, which is stored at `baseLocation`. */
export function applyUpdates(
  base: TableMetadata,
  updates: readonly TableUpdate[],
  { baseLocation, nowMs }: { baseLocation: string; nowMs: number },
): TableMetadata {
  // Java refuses a table whose logs go back in time, as they would if this machine's clock were behind.
  const times = updates.flatMap((update) =>
    update.action === 'add-snapshot' ? update.snapshot['timestamp-ms'] : [],
  );
  const previous = { 'metadata-file': baseLocation, 'timestamp-ms': base['last-updated-ms'] };
  const next = updates.reduce(applyUpdate, {
    ...base,
    'last-updated-ms': Math.max(nowMs, base['last-updated-ms'], ...times),
    'metadata-log': [...(base['metadata-log'] ?? []), previous].slice(-KEPT_METADATA_FILES),
  });
  return next['current-schema-id'] === base['current-schema-id']
    ? next
    : withOrderThatFits(withSpecsThatFit(next));
}

/**
 * Iceberg's Java library binds every spec to the current columns, even one that no live file has. It fails if a field has
 * another column's name and, in versions such as 1.4, if a field's column is gone. So the first is renamed, and a spec ends
 * before the second. Older snapshots read as they did, since data files hold their partitions' columns too.
 */
function withSpecsThatFit(metadata: TableMetadata): TableMetadata {
  const schema = currentSchemaOf(metadata);
  const renamed = (field: PartitionField) =>
    schema.fields.some(({ id, name }) => name === field.name && id !== field['source-id'])
      ? { ...field, name: `${field.name}_${field['field-id']}` }
      : field;
  const specs = metadata['partition-specs'].map((spec) => {
    const lost = spec.fields.findIndex((field) => typeOfField(schema, field['source-id']) === undefined);
    return { ...spec, fields: spec.fields.slice(0, lost < 0 ? undefined : lost).map(renamed) };
  });
  return { ...metadata, 'partition-specs': specs };
}

/** Nor can it open a table that another engine has set to be sorted by a column which is now gone. */
function withOrderThatFits(metadata: TableMetadata): TableMetadata {
  const orders = metadata['sort-orders'];
  const { fields = [] } =
    orders.find((order) => order['order-id'] === metadata['default-sort-order-id']) ?? {};
  if (fields.every((field) => typeOfField(currentSchemaOf(metadata), field['source-id']))) return metadata;
  const sorted = orders.filter((order) => order['order-id'] !== UNSORTED['order-id']);
  return { ...metadata, 'sort-orders': [UNSORTED, ...sorted], 'default-sort-order-id': UNSORTED['order-id'] };
}

function applyUpdate(metadata: TableMetadata, update: TableUpdate): TableMetadata {
  const { snapshots = [], properties = {}, refs = {}, 'snapshot-log': log = [] } = metadata;
  switch (update.action) {
    case 'add-schema':
      return {
        ...metadata,
        schemas: [...metadata.schemas, update.schema],
        'last-column-id': update['last-column-id'],
      };
    case 'set-current-schema': {
      const id = update['schema-id'];
      return { ...metadata, 'current-schema-id': id < 0 ? metadata.schemas.at(-1)!['schema-id'] : id };
    }
    case 'add-spec': {
      const lastId = Math.max(
        metadata['last-partition-id'],
        ...update.spec.fields.map((field) => field['field-id']),
      );
      return {
        ...metadata,
        'partition-specs': [...metadata['partition-specs'], update.spec],
        'last-partition-id': lastId,
      };
    }
    case 'set-default-spec': {
      const id = update['spec-id'];
      return { ...metadata, 'default-spec-id': id < 0 ? metadata['partition-specs'].at(-1)!['spec-id'] : id };
    }
    case 'add-snapshot':
      return {
        ...metadata,
        snapshots: [...snapshots, update.snapshot],
        'last-sequence-number': update.snapshot['sequence-number'],
      };
    case 'set-snapshot-ref': {
      const { action, 'ref-name': name, ...ref } = update;
      const moved = { ...metadata, refs: { ...refs, [name]: ref } };
      if (name !== 'main') return moved;
      const entry = { 'snapshot-id': ref['snapshot-id'], 'timestamp-ms': metadata['last-updated-ms'] };
      return { ...moved, 'current-snapshot-id': ref['snapshot-id'], 'snapshot-log': [...log, entry] };
    }
    case 'remove-snapshots': {
      const stays = (each: { 'snapshot-id': bigint }) =>
        !update['snapshot-ids'].includes(each['snapshot-id']);
      return {
        ...metadata,
        snapshots: snapshots.filter(stays),
        // A log with a gap would answer a query by time with the wrong snapshot.
        'snapshot-log': log.slice(log.findLastIndex((entry) => !stays(entry)) + 1),
        statistics: metadata.statistics?.filter(stays),
        'partition-statistics': metadata['partition-statistics']?.filter(stays),
      };
    }
    case 'set-properties':
      return { ...metadata, properties: { ...properties, ...update.updates } };
    case 'remove-properties':
      return {
        ...metadata,
        properties: Object.fromEntries(
          Object.entries(properties).filter(([key]) => !update.removals.includes(key)),
        ),
      };
  }
}
