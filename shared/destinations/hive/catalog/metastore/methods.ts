import type { Shape, StructShape } from './structs.js';

// The part of hive_metastore.thrift that sailfan uses. Glue copies Hive's model, so fields take Glue's names,
// and both catalogs share glue-shapes.ts.

const COLUMN: StructShape = { 1: ['Name', 'string'], 2: ['Type', 'string'] };

const STORAGE: StructShape = {
  1: ['Columns', [COLUMN]],
  2: ['Location', 'string'],
  3: ['InputFormat', 'string'],
  4: ['OutputFormat', 'string'],
  6: ['NumberOfBuckets', 'i32'],
  7: ['SerdeInfo', { 2: ['SerializationLibrary', 'string'], 3: ['Parameters', 'map'] }],
};

const TABLE: StructShape = {
  1: ['Name', 'string'],
  2: ['DatabaseName', 'string'],
  3: ['Owner', 'string'],
  7: ['StorageDescriptor', STORAGE],
  8: ['PartitionKeys', [COLUMN]],
  9: ['Parameters', 'map'],
  12: ['TableType', 'string'],
};

const PARTITION: StructShape = {
  1: ['Values', ['string']],
  2: ['DatabaseName', 'string'],
  3: ['TableName', 'string'],
  6: ['StorageDescriptor', STORAGE],
  7: ['Parameters', 'map'],
};

const NAME: StructShape = { 1: ['DatabaseName', 'string'], 2: ['TableName', 'string'] };

export type Refusal = 'exists' | 'missing' | 'other';

export interface Method {
  readonly takes: StructShape;
  readonly gives?: Shape;
  /** The method's exceptions, in the order of their ids. */
  readonly throws: readonly Refusal[];
}

export const METHODS = {
  get_table: { takes: NAME, gives: TABLE, throws: ['other', 'missing'] },
  get_table_req: {
    takes: { 1: ['request', NAME] },
    gives: { 1: ['table', TABLE] },
    throws: ['other', 'missing'],
  },
  get_database: { takes: { 1: ['DatabaseName', 'string'] }, gives: {}, throws: ['missing'] },
  create_database: { takes: { 1: ['database', { 1: ['Name', 'string'] }] }, throws: ['exists'] },
  create_table: { takes: { 1: ['table', TABLE] }, throws: ['exists'] },
  alter_table: { takes: { ...NAME, 3: ['table', TABLE] }, throws: [] },
  get_partition_names: { takes: { ...NAME, 3: ['limit', 'i16'] }, gives: ['string'], throws: [] },
  get_partitions_by_names: { takes: { ...NAME, 3: ['names', ['string']] }, gives: [PARTITION], throws: [] },
  add_partitions: { takes: { 1: ['partitions', [PARTITION]] }, gives: 'i32', throws: ['other', 'exists'] },
  alter_partitions: { takes: { ...NAME, 3: ['partitions', [PARTITION]] }, throws: [] },
  drop_partitions_req: {
    takes: {
      1: [
        'request',
        {
          ...NAME,
          3: ['partitions', { 1: ['names', ['string']] }],
          4: ['deleteData', 'bool'],
          5: ['ifExists', 'bool'],
          8: ['needResult', 'bool'],
        },
      ],
    },
    gives: {},
    throws: [],
  },
} as const satisfies Record<string, Method>;

export type MethodName = keyof typeof METHODS;
