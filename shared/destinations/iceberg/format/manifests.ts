import { sumOf } from '../../../base/collections.js';
import { decodeAvro, encodeAvro, type Long } from '../../../formats/avro/container.js';
import { avroNameOf, entrySchemaOf, LIST_SCHEMA } from './avro-schemas.js';
import { currentSchemaOf, specOf, stringifyJson, type Snapshot, type TableMetadata } from './metadata.js';
import {
  compareValues,
  decimalBytes,
  decimalOf,
  encodeBound,
  partitionTypesOf,
  unscaledOf,
  valueOfPartition,
  type PartitionValue,
} from './values.js';

export const CONTENT = { data: 0, positionDeletes: 1, equalityDeletes: 2 } as const;
export const STATUS = { existing: 0, added: 1, deleted: 2 } as const;
/** The columns of a file of position deletes. */
export const DELETE_FIELD_IDS = { path: 2147483546, position: 2147483545 } as const;

/** By field id. */
type ByField<T> = Readonly<Record<number, T>>;

/** What readers skip a file by. Plain data, so a bound is its bytes as Latin-1 text. */
export interface Metrics {
  readonly columnSizes?: ByField<number>;
  readonly valueCounts?: ByField<number>;
  readonly nullCounts?: ByField<number>;
  readonly nanCounts?: ByField<number>;
  readonly lowerBounds?: ByField<string>;
  readonly upperBounds?: ByField<string>;
  readonly splitOffsets?: readonly number[];
}

/** A data file or a delete file. Plain data. */
export interface ContentFile extends Metrics {
  readonly content: (typeof CONTENT)[keyof typeof CONTENT];
  /** A whole URI. Delete files name it byte for byte. */
  readonly path: string;
  /** Absent for Parquet. */
  readonly format?: string;
  readonly specId: number;
  readonly partition: readonly PartitionValue[];
  readonly rowCount: number;
  readonly sizeBytes: number;
  readonly sortOrderId?: number;
  /** The only data file that a delete file applies to, if its writer said so. */
  readonly referencedPath?: string;
}

export interface ManifestEntry {
  readonly status: (typeof STATUS)[keyof typeof STATUS];
  /** The snapshot that added the file or, if it is deleted, that deleted it. */
  readonly snapshotId: bigint;
  readonly sequenceNumber: number;
  readonly fileSequenceNumber: number | null;
  readonly file: ContentFile;
}

/** One record of a manifest list, with the names of `LIST_SCHEMA`. */
export interface ManifestFile {
  readonly manifest_path: string;
  readonly manifest_length: number;
  readonly partition_spec_id: number;
  /** 0 for data files, and 1 for delete files. */
  readonly content: number;
  readonly sequence_number: number;
  readonly min_sequence_number: number;
  readonly added_snapshot_id: Long;
  readonly added_files_count: number;
  readonly existing_files_count: number;
  readonly deleted_files_count: number;
  readonly added_rows_count: number;
  readonly existing_rows_count: number;
  readonly deleted_rows_count: number;
  readonly partitions: readonly object[] | null;
}

type Pairs<T> = readonly { key: number; value: T }[] | null | undefined;

interface StoredEntry {
  readonly status: ManifestEntry['status'];
  readonly snapshot_id: Long | null;
  readonly sequence_number?: number | null;
  readonly file_sequence_number?: number | null;
  readonly data_file: Record<
    'column_sizes' | 'value_counts' | 'null_value_counts' | 'nan_value_counts',
    Pairs<number>
  > &
    Record<'lower_bounds' | 'upper_bounds', Pairs<Buffer>> & {
      readonly content?: ContentFile['content'];
      readonly file_path: string;
      readonly file_format: string;
      readonly partition: Readonly<Record<string, Long | boolean | string | Buffer | null>>;
      readonly record_count: number;
      readonly file_size_in_bytes: number;
      readonly split_offsets?: readonly number[] | null;
      readonly sort_order_id?: number | null;
      readonly referenced_data_file?: string | null;
    };
}

export async function decodeManifestList(bytes: Buffer, location: string): Promise<ManifestFile[]> {
  // A table that was upgraded from format 1 can have a list without these.
  const defaults = { content: 0, sequence_number: 0, min_sequence_number: 0, partitions: null };
  return (await decodeAvro<ManifestFile>(bytes, location, avroNameOf)).map((manifest) => ({
    ...defaults,
    ...manifest,
  }));
}

export function encodeManifestList(
  snapshot: Omit<Snapshot, 'summary'>,
  manifests: readonly ManifestFile[],
): Buffer {
  const header = {
    'snapshot-id': String(snapshot['snapshot-id']),
    'parent-snapshot-id': String(snapshot['parent-snapshot-id'] ?? null),
    'sequence-number': String(snapshot['sequence-number']),
    'format-version': '2',
  };
  return encodeAvro(LIST_SCHEMA, header, manifests);
}

export async function decodeManifest(
  bytes: Buffer,
  manifest: ManifestFile,
  metadata: TableMetadata,
): Promise<ManifestEntry[]> {
  const spec = specOf(metadata, manifest.partition_spec_id);
  const types = partitionTypesOf(metadata, spec);
  const byField = <T, U>(pairs: Pairs<T>, convert: (value: T) => U) =>
    pairs ? Object.fromEntries(pairs.map(({ key, value }) => [key, convert(value)])) : undefined;
  const latin1 = (bound: Buffer) => bound.toString('latin1');

  return (await decodeAvro<StoredEntry>(bytes, manifest.manifest_path, avroNameOf)).map((entry) => {
    const { status, data_file: file } = entry;
    // A spec loses fields when their columns are dropped.
    const partition = Object.values(file.partition)
      .slice(0, types.length)
      .map((value, place) => {
        if (!Buffer.isBuffer(value))
          return value === null ? null : Object.is(value, -0) ? '-0' : String(value);
        return decimalOf(types[place]!) ? String(unscaledOf(value)) : latin1(value);
      });
    return {
      status,
      snapshotId: BigInt(entry.snapshot_id ?? manifest.added_snapshot_id),
      sequenceNumber: entry.sequence_number ?? manifest.sequence_number,
      fileSequenceNumber:
        entry.file_sequence_number ?? (status === STATUS.added ? manifest.sequence_number : null),
      file: {
        content: file.content ?? CONTENT.data,
        path: file.file_path,
        format: file.file_format.toUpperCase() === 'PARQUET' ? undefined : file.file_format,
        specId: spec['spec-id'],
        partition,
        rowCount: file.record_count,
        sizeBytes: file.file_size_in_bytes,
        columnSizes: byField(file.column_sizes, Number),
        valueCounts: byField(file.value_counts, Number),
        nullCounts: byField(file.null_value_counts, Number),
        nanCounts: byField(file.nan_value_counts, Number),
        lowerBounds: byField(file.lower_bounds, latin1),
        upperBounds: byField(file.upper_bounds, latin1),
        splitOffsets: file.split_offsets ?? undefined,
        sortOrderId: file.sort_order_id ?? undefined,
        referencedPath: file.referenced_data_file ?? undefined,
      },
    };
  });
}

/** The entries must all have one spec, and be all of data files or all of delete files. */
export function encodeManifest(
  entries: readonly ManifestEntry[],
  path: string,
  snapshot: Pick<Snapshot, 'snapshot-id' | 'sequence-number'>,
  metadata: TableMetadata,
): { bytes: Buffer; manifest: ManifestFile } {
  const { specId, content } = entries[0]!.file;
  const spec = specOf(metadata, specId);
  const types = partitionTypesOf(metadata, spec);
  const { schema, partitionFields } = entrySchemaOf(spec, types);
  const pairs = <T, U>(values: ByField<T> | undefined, convert: (value: T) => U) =>
    values
      ? Object.entries(values).map(([key, value]) => ({ key: Number(key), value: convert(value) }))
      : null;
  const boundBytes = (bound: string) => Buffer.from(bound, 'latin1');

  const records = entries.map(
    ({ status, snapshotId, sequenceNumber, fileSequenceNumber, file }): StoredEntry => ({
      status,
      snapshot_id: snapshotId,
      // An added file inherits both numbers from the manifest list.
      sequence_number: status === STATUS.added ? null : sequenceNumber,
      file_sequence_number: status === STATUS.added ? null : fileSequenceNumber,
      data_file: {
        content: file.content,
        file_path: file.path,
        file_format: file.format ?? 'PARQUET',
        partition: Object.fromEntries(
          partitionFields.map(({ name, size }, place) => [
            name,
            avroValueOf(types[place]!, file.partition[place]!, size),
          ]),
        ),
        record_count: file.rowCount,
        file_size_in_bytes: file.sizeBytes,
        column_sizes: pairs(file.columnSizes, Number),
        value_counts: pairs(file.valueCounts, Number),
        null_value_counts: pairs(file.nullCounts, Number),
        nan_value_counts: pairs(file.nanCounts, Number),
        lower_bounds: pairs(file.lowerBounds, boundBytes),
        upper_bounds: pairs(file.upperBounds, boundBytes),
        split_offsets: file.splitOffsets ?? null,
        sort_order_id: file.sortOrderId ?? null,
        referenced_data_file: file.referencedPath ?? null,
      },
    }),
  );
  const header = {
    schema: stringifyJson(currentSchemaOf(metadata)),
    'schema-id': String(metadata['current-schema-id']),
    'partition-spec': JSON.stringify(spec.fields),
    'partition-spec-id': String(specId),
    'format-version': '2',
    content: content === CONTENT.data ? 'data' : 'deletes',
  };
  const bytes = encodeAvro(schema, header, records);

  const withStatus = (status: number) => entries.filter((entry) => entry.status === status);
  const [existing, added, deleted] = [
    withStatus(STATUS.existing),
    withStatus(STATUS.added),
    withStatus(STATUS.deleted),
  ];
  const rowsOf = (some: readonly ManifestEntry[]) => sumOf(some, ({ file }) => file.rowCount);
  const manifest: ManifestFile = {
    manifest_path: path,
    manifest_length: bytes.length,
    partition_spec_id: specId,
    content: content === CONTENT.data ? 0 : 1,
    sequence_number: snapshot['sequence-number'],
    min_sequence_number: Math.min(
      snapshot['sequence-number'],
      ...existing.map((entry) => entry.sequenceNumber),
    ),
    added_snapshot_id: snapshot['snapshot-id'],
    added_files_count: added.length,
    existing_files_count: existing.length,
    deleted_files_count: deleted.length,
    added_rows_count: rowsOf(added),
    existing_rows_count: rowsOf(existing),
    deleted_rows_count: rowsOf(deleted),
    partitions: types.map((type, place) =>
      summarize(
        type,
        entries.map(({ file }) => file.partition[place]!),
      ),
    ),
  };
  return { bytes, manifest };
}

function avroValueOf(type: string, text: PartitionValue, size: number | undefined) {
  if (text === null || type === 'string') return text;
  const value = valueOfPartition(type, text);
  if (decimalOf(type)) return decimalBytes(value as bigint, size);
  if (type === 'boolean') return value === 1n;
  return type === 'int' || type === 'date' ? Number(value) : value;
}

/** What lets a reader pass over a whole manifest. */
function summarize(type: string, texts: readonly PartitionValue[]): object {
  const values = texts.flatMap((text) => (text === null ? [] : [valueOfPartition(type, text)]));
  const ordered = values.filter((value) => !Number.isNaN(value)).sort(compareValues);
  const [lower, upper] = [ordered[0], ordered.at(-1)].map((value) =>
    value === undefined ? null : encodeBound(type, value),
  );
  return {
    contains_null: values.length < texts.length,
    contains_nan: ordered.length < values.length,
    lower_bound: lower,
    upper_bound: upper,
  };
}
