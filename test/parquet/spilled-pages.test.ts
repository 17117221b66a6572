import { readFileSync, writeFileSync } from 'node:fs';
import { compressSync, uncompressSync } from 'snappy';
import { afterEach, describe, expect, it, onTestFinished, vi } from 'vitest';
import { PageRoom } from '../../shared/formats/parquet/reading/page-room.js';
import { unsnappyInPieces } from '../../shared/formats/parquet/reading/snappy-pieces.js';
import { SpilledBytes } from '../../shared/formats/parquet/reading/spilled-bytes.js';
import { SpillFile } from '../../shared/formats/parquet/spill-file.js';
import { typeOf } from '../columns/vectors.js';
import { duckdb } from '../rig/readers.js';
import { scratchFolder } from '../rig/scratch.js';
import { readRows } from './files.js';

const COLUMNS = {
  id: ['bigint', 'i * 1000003'],
  wide: ['decimal(38,2)', 'CASE WHEN i % 3 > 0 THEN i::DECIMAL(38,2) END'],
  uneven: [
    'string',
    "CASE WHEN i % 7 > 0 THEN i || repeat('é', CASE WHEN i = 500 THEN 1000000 ELSE i % 90 END) END",
  ],
  repeated: ['string', 'CASE WHEN i % 5 > 0 THEN repeat(md5((i % 50)::VARCHAR), 9) END'],
  nothing: ['string', 'NULL::VARCHAR'],
  list: ['array<string>', "CASE WHEN i % 4 > 0 THEN [i || 'a', NULL, i || 'b'][:i % 5] END"],
};
const fields = Object.entries(COLUMNS).map(([name, [type]]) => ({ name, type: typeOf(type!) }));
const spillAll = () => vi.spyOn(PageRoom.prototype, 'fits').mockReturnValue(false);

async function fileWith(options: string): Promise<string> {
  const path = `${scratchFolder()}/a.parquet`;
  const columns = Object.entries(COLUMNS).map(([name, [, sql]]) => `${sql} AS ${name}`);
  await duckdb(`COPY (SELECT ${columns} FROM range(9000) AS r(i)) TO '${path}' (${options})`);
  return path;
}

afterEach(() => vi.restoreAllMocks());

describe('pages that have no room in memory', () => {
  it.each([
    ...['uncompressed', 'snappy', 'gzip', 'zstd', 'brotli', 'lz4'].map((codec) => `COMPRESSION ${codec}`),
    'PARQUET_VERSION v2',
  ])('give the same rows from the disk, with %s', async (options) => {
    const path = await fileWith(options);
    const held = await readRows(path, fields);
    const append = vi.spyOn(SpillFile.prototype, 'append');
    spillAll();

    expect(await readRows(path, fields)).toEqual(held);
    expect(held).toHaveLength(9000);
    expect(append).toHaveBeenCalled();
  });

  it('are refused if they are damaged', async () => {
    const path = await fileWith('COMPRESSION snappy');
    writeFileSync(path, readFileSync(path).fill(0xff, 200, 300));
    spillAll();

    await expect(readRows(path, fields)).rejects.toThrow(/cannot be read: a page is damaged/);
  });
});

it('decompresses Snappy in pieces, however far back a copy reaches', async () => {
  const text = Buffer.from(Array.from({ length: 400_000 }, (_, index) => index % 70_001).join());
  const operations = compressSync(text).subarray(4);
  const sizeBytes = text.length + 64;
  const length = [0, 7, 14, 21].map((shift) => ((sizeBytes >> shift) & 0x7f) | (shift < 21 ? 0x80 : 0));
  const copyOfStart = Buffer.alloc(5, (63 << 2) | 3);
  copyOfStart.writeUInt32LE(text.length, 1);
  const file = new SpillFile();
  onTestFinished(() => file.close());
  file.append(Buffer.concat([Buffer.from(length), operations, copyOfStart]));
  const start = file.sizeBytes;

  await unsnappyInPieces(new SpilledBytes(file, 0, start), file, (block) => uncompressSync(block) as Buffer);
  const plain = new SpilledBytes(file, start, file.sizeBytes);
  expect(plain.take(plain.length).equals(Buffer.concat([text, text.subarray(0, 64)]))).toBe(true);
});
