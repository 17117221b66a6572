import { inflateRawSync } from 'node:zlib';
import avsc from 'avsc';
import { parquetMetadata, parquetReadObjects, parquetSchema } from 'hyparquet';
import type { Store } from '../../shared/contracts/store.js';
import { World } from '../engine/world.js';

// Reads Iceberg tables by the specification, with none of sailfan's code, for the tests that have only Node.

export const ICEBERG = { class: 'iceberg', db_name: 'lake', hive_parquet_compression: 'none' };

export interface StoredTable {
  /** As `JSON.parse` gives it, except that snapshot ids are text. */
  readonly metadata: any;
  readonly columns: { id: number; name: string; type: any }[];
  /** Keys in the Store, of the current snapshot's files. */
  readonly dataFiles: string[];
  readonly deleteFiles: string[];
  /** The live rows, with the values that hyparquet gives, in the order of `columns`. */
  readonly rows: unknown[][];
}

/** The newest metadata of a table that is known by its folder, such as `lake/orders`. */
export async function readMetadata(store: Store, folder = 'lake/orders'): Promise<any> {
  const versions = (await store.listKeys(`${folder}/metadata/`)).flatMap(
    (key) => /\/v(\d+)\.metadata\.json$/.exec(key)?.[1] ?? [],
  );
  if (versions.length === 0) return undefined;
  const text = String(
    await store.get(`${folder}/metadata/v${Math.max(...versions.map(Number))}.metadata.json`),
  );
  return JSON.parse(text.replace(/(snapshot-id"\s*:\s*)(-?\d+)/g, '$1"$2"'));
}

/** Undefined if there is no such table. It throws if a file is missing, or is not as its manifest says. */
export async function readTable(store: Store, folder = 'lake/orders'): Promise<StoredTable | undefined> {
  const metadata = await readMetadata(store, folder);
  if (!metadata) return undefined;
  const columns = metadata.schemas.find((each) => each['schema-id'] === metadata['current-schema-id']).fields;
  const entries = await liveEntries(store, metadata, metadata['current-snapshot-id']);
  const [data, deletes] = [0, 1].map((content) => entries.filter((entry) => entry.content === content));

  const positions = [];
  for (const entry of deletes) positions.push(await readRows(store, entry, [2147483546, 2147483545]));
  const rows = [];
  for (const entry of data) {
    const deleted = new Set(
      deletes
        .flatMap((each, at) => (appliesTo(each, entry) ? positions[at] : []))
        .flatMap(([path, position]) => (path === entry.file_path ? Number(position) : [])),
    );
    const ids = columns.map(({ id }) => id);
    (await readRows(store, entry, ids)).forEach((row, at) => deleted.has(at) || rows.push(row));
  }
  const keysOf = (some) => some.map((entry) => keyOf(store, entry.file_path));
  return { metadata, columns, dataFiles: keysOf(data), deleteFiles: keysOf(deletes), rows };
}

/** The rows that a query would give, each as text such as `7,new`, sorted. */
export async function visibleRows(store: Store, folder = 'lake/orders'): Promise<string[]> {
  return ((await readTable(store, folder))?.rows ?? []).map((row) => row.join()).sort();
}

/** The Parquet and Avro files in a table's folder that none of its snapshots needs. */
export async function orphans(store: Store, folder = 'lake/orders'): Promise<string[]> {
  const metadata = await readMetadata(store, folder);
  const needed: string[] = [];
  for (const snapshot of metadata?.snapshots ?? []) {
    const manifests = await readAvro(store, snapshot['manifest-list']);
    const entries = await liveEntries(store, metadata, snapshot['snapshot-id']);
    needed.push(
      snapshot['manifest-list'],
      ...[...manifests, ...entries].map((each) => each.manifest_path ?? each.file_path),
    );
  }
  const keys = new Set(needed.map((uri) => keyOf(store, uri)));
  return (await store.listKeys(`${folder}/`)).filter(
    (key) => /\.(parquet|avro)$/.test(key) && !keys.has(key),
  );
}

/** A file's bytes, with the blocks of an Avro file inflated, so that a search finds what its records hold. */
export function searchableBytes(name: string, bytes: Buffer): Buffer {
  if (!name.endsWith('.avro')) return bytes;
  const sync = bytes.subarray(-16);
  const parts = [bytes];
  for (let at = bytes.indexOf(sync) + 16; at < bytes.length; at = bytes.indexOf(sync, at) + 16) {
    // A block begins with two numbers of variable length.
    for (let numbers = 0; numbers < 2; at++) if (bytes[at] < 0x80) numbers++;
    parts.push(inflateRawSync(bytes.subarray(at, bytes.indexOf(sync, at))));
  }
  return Buffer.concat(parts);
}

/** A `World` whose writers are Iceberg's unless they name a class. It has no catalog. */
export class IcebergWorld extends World {
  override job({ writer = {}, ...rest }: any = {}) {
    return super.job({
      ...rest,
      writer: [writer].flat().map((each) => (each.class ? each : { ...ICEBERG, ...each })),
    });
  }

  table(table = 'orders'): Promise<StoredTable> {
    return readTable(this.store, `lake/${table}`);
  }

  override async visibleFiles(table = 'orders'): Promise<string[]> {
    return (await this.table(table))?.dataFiles ?? [];
  }

  override visibleRows(table = 'orders'): Promise<string[]> {
    return visibleRows(this.store, `lake/${table}`);
  }
}

async function liveEntries(store: Store, metadata, snapshotId: string): Promise<any[]> {
  const snapshot = metadata.snapshots?.find((each) => each['snapshot-id'] === snapshotId);
  const entries = [];
  for (const manifest of snapshot ? await readAvro(store, snapshot['manifest-list']) : []) {
    for (const { status, sequence_number, data_file } of await readAvro(store, manifest.manifest_path)) {
      if (status === 2) continue;
      if (status === 0 && sequence_number === null)
        throw new Error('A carried entry has no sequence number.');
      const partition = `${manifest.partition_spec_id} ${Object.values(data_file.partition).map(String).join()}`;
      entries.push({ ...data_file, partition, sequence: sequence_number ?? manifest.sequence_number });
    }
  }
  return entries;
}

function appliesTo(deletes, data): boolean {
  const [lower, upper] = [deletes.lower_bounds, deletes.upper_bounds].map(
    (bounds) => bounds?.find(({ key }) => key === 2147483546)?.value.toString() ?? data.file_path,
  );
  const isInBounds = lower <= data.file_path && data.file_path <= upper;
  return isInBounds && deletes.partition === data.partition && deletes.sequence >= data.sequence;
}

/** Columns are found by their ids, and one that the file lacks is NULL. */
async function readRows(store: Store, entry, ids: number[]): Promise<unknown[][]> {
  const file = new Uint8Array(await readFile(store, entry.file_path)).buffer;
  const metadata = parquetMetadata(file);
  if (BigInt(file.byteLength) !== entry.file_size_in_bytes || metadata.num_rows !== entry.record_count) {
    throw new Error(`${entry.file_path} is not as its manifest says.`);
  }
  const stored = parquetSchema(metadata).children.map(({ element }) => element);
  const names = ids.map((id) => stored.find(({ field_id }) => field_id === id)?.name);
  return (await parquetReadObjects({ file, metadata })).map((row) => names.map((name) => row[name] ?? null));
}

const BIG_LONG = avsc.types.LongType.__with({
  fromBuffer: (bytes) => bytes.readBigInt64LE(),
  toBuffer: () => Buffer.alloc(8),
  fromJSON: BigInt,
  toJSON: String,
  isValid: (value) => typeof value === 'bigint',
  compare: () => 0,
});
const avroTypes = new Map<string, avsc.Type>();

function avroTypeOf(schema): avsc.Type {
  const text = JSON.stringify(schema);
  const typeHook = (each: any) => (each === 'long' || each.type === 'long' ? BIG_LONG : undefined);
  if (!avroTypes.has(text)) avroTypes.set(text, avsc.Type.forSchema(schema, { typeHook }));
  return avroTypes.get(text);
}

async function readAvro(store: Store, uri: string): Promise<any[]> {
  const decoder = new avsc.streams.BlockDecoder({ parseHook: avroTypeOf });
  decoder.end(await readFile(store, uri));
  const records = [];
  for await (const record of decoder) records.push(record);
  return records;
}

async function readFile(store: Store, uri: string): Promise<Buffer> {
  return (await store.get(keyOf(store, uri))) ?? Promise.reject(new Error(`${uri} is missing.`));
}

function keyOf(store: Store, uri: string): string {
  return uri.replace(/^file:\/*/, '/').slice(store.locationOf('').replace(/\/*$/, '/').length);
}
