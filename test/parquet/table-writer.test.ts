import { readdirSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { afterEach, describe, expect, it, vi } from 'vitest';
import type { Upload } from '../../shared/contracts/store.js';
import { TableWriter } from '../../shared/formats/parquet/table-writer.js';
import { batchOf } from '../columns/vectors.js';
import { duckdb } from '../rig/readers.js';
import { scratchFolder } from '../rig/scratch.js';
import { LANE_MEMORY_BYTES, readRows, writeFile, writeRows } from './files.js';
import { encodingsOf, fieldsOf, rowsOf } from './small-tables.js';

vi.mock('node:fs', async (original) => {
  const fs = await original<typeof import('node:fs')>();
  return { ...fs, writeFileSync: vi.fn(fs.writeFileSync) };
});
afterEach(() => vi.unstubAllEnvs());

async function readWithParquetjs(path: string): Promise<Record<string, unknown>[]> {
  const reader = await createRequire(import.meta.url)('parquetjs-lite').ParquetReader.openFile(path);
  const cursor = reader.getCursor();
  const rows = [];
  for (let row; (row = await cursor.next());) rows.push(row);
  await reader.close();
  return rows;
}

describe('dictionaries', () => {
  it('give way to plain pages early or late, and hold ids of up to 16 bits', async () => {
    const fields = fieldsOf({ unique: 'int', late: 'int', lateText: 'string', wide: 'bigint' });
    const rows = rowsOf(150_000, (row) => {
      const late = row < 50_000 ? row % 3 : row;
      return [row, row % 11 ? late : null, `value ${late}`, BigInt(Math.floor(row / 3))];
    });
    const path = await writeFile(fields, rows, { batchRows: 4000 });

    expect(encodingsOf(path)).toEqual([['PLAIN', 'PLAIN', 'PLAIN', 'PLAIN_DICTIONARY']]);
    const [{ same }] = (await duckdb(`
      SELECT count(*)::INT AS same FROM (
        SELECT *, file_row_number AS r, if(r < 50000, r % 3, r) AS l FROM read_parquet('${path}', file_row_number = true))
      WHERE "unique" = r AND late IS NOT DISTINCT FROM if(r % 11 = 0, NULL, l) AND lateText = 'value ' || l AND wide = r // 3
    `)) as [{ same: number }];
    expect(same).toBe(150_000);
  });

  it('tell apart strings that differ in any one byte', async () => {
    const texts = Array.from({ length: 41 }, (_, length) =>
      Array.from({ length: length + 1 }, (_, at) =>
        `${'\0'.repeat(at)}b`.padEnd(length, '\0').slice(0, length),
      ),
    ).flat();
    const fields = fieldsOf({ text: 'string' });
    const rows = [...texts, ...texts.toReversed(), ...texts].map((text) => [text]);
    const path = await writeFile(fields, rows, { batchRows: 37 });

    expect(encodingsOf(path)).toEqual([['PLAIN_DICTIONARY']]);
    expect(await readRows(path, fields)).toEqual(rows);
  });
});

describe('codecs', () => {
  it.each(['snappy', 'gzip', 'none'] as const)('%s is read by parquetjs-lite', async (codec) => {
    const fields = fieldsOf({
      id: 'int',
      flag: 'boolean',
      runs: 'string',
      late: 'string',
      blob: 'binary',
      x: 'double',
    });
    const rows = rowsOf(30_000, (row) => [
      row,
      row % 3 === 0,
      `run ${Math.floor(row / 50)}`,
      row < 21_000 ? 'early' : `${row}`.repeat(30),
      Buffer.of(0xff, row % 2),
      row % 5 ? row / 8 : null,
    ]);
    const read = await readWithParquetjs(await writeFile(fields, rows, { codec }));

    expect(JSON.stringify(read.map((row) => fields.map(({ name }) => row[name] ?? null)))).toBe(
      JSON.stringify(rows),
    );
  });
});

describe('partitions', () => {
  it('get one file each, out of thousands, and leave nothing in the temporary folder', async () => {
    const temporary = scratchFolder();
    vi.stubEnv('TMPDIR', temporary);
    const written = await writeRows(
      fieldsOf({ id: 'int', note: 'string' }),
      rowsOf(50_000, (id) => [id, `n${id}`]),
      {
        memoryBytes: 1024 * 1024,
        partitionOf: ([id]) => `p=${(id as number) % 5000}`,
      },
    );

    const found = await duckdb(`
      SELECT filename, list(id) AS ids FROM read_parquet('${join(written[0]!.file.key, '../*')}', filename = true)
      WHERE note = 'n' || id GROUP BY ALL`);
    const idsOf = new Map(found.map(({ filename, ids }) => [filename, ids]));
    expect(
      written.map(({ partition, file, rowCount }) => [partition, rowCount, idsOf.get(file.key)]),
    ).toEqual(rowsOf(5000, (p) => [`p=${p}`, 10, Array.from({ length: 10 }, (_, turn) => p + turn * 5000)]));
    expect(readdirSync(temporary)).toEqual([]);
  });

  it('get a dictionary after a tiny one in which it did not pay', async () => {
    const written = await writeRows(
      fieldsOf({ status: 'string' }),
      rowsOf(500, () => ['paid']),
      {
        partitionOf: (_row, index) => `p=${Math.min(index, 1)}`,
      },
    );

    expect(written.map(({ file }) => encodingsOf(file.key))).toEqual([[['PLAIN']], [['PLAIN_DICTIONARY']]]);
  });

  it('keep the NULLs of every column of a wide table', async () => {
    const fields = fieldsOf(Object.fromEntries(rowsOf(70, (column) => [`c${column}`, 'int'])));
    const rows = rowsOf(70, (row) => fields.map((_, column) => (column === row ? null : column)));

    expect(await readRows(await writeFile(fields, rows, { partitionOf: () => 'p=1' }), fields)).toEqual(rows);
  });
});

describe('a writer', () => {
  const fields = fieldsOf({ id: 'int' });
  const batch = batchOf(
    fields,
    rowsOf(1000, (row) => [row]),
  );
  const partitions = {
    ids: Int32Array.from({ length: 1000 }, (_, row) => row % 40),
    paths: Array.from({ length: 40 }, (_, id) => `p=${id}`),
  };

  function setUp({ failing = '', memoryBytes = LANE_MEMORY_BYTES } = {}) {
    const staged = new Set<Upload>();
    const openFile = async (path: string) => {
      const step = async (name: string) => {
        if (name === failing && path === 'p=20') throw new Error(`${name} failed`);
      };
      await step('open');
      const upload: Upload = {
        write: () => step('write'),
        finish: () => step('finish').then(() => ({ key: path, uploadId: path, sizeBytes: 0 })),
        abort: async () => void staged.delete(upload),
      };
      staged.add(upload);
      return upload;
    };
    return { staged, writer: new TableWriter({ fields, codec: 'snappy', memoryBytes, openFile }) };
  }

  it('opens no file for no rows', async () => {
    const { writer, staged } = setUp();
    await writer.write(batchOf(fields, []));

    expect(await writer.finish()).toEqual([]);
    expect(staged.size).toBe(0);
  });

  it('discards what it staged when it is aborted', async () => {
    const { writer, staged } = setUp({ memoryBytes: 4096 });
    await writer.write(batch);
    expect(staged.size).toBe(1);

    await writer.abort();
    expect(staged.size).toBe(0);
  });

  it.each(['open', 'write', 'finish'])(
    'leaves nothing staged when one upload fails to %s',
    async (failing) => {
      const { writer, staged } = setUp({ failing });
      await writer.write(batch, partitions);

      await expect(writer.finish()).rejects.toThrow(`${failing} failed`);
      expect(staged.size).toBe(0);
    },
  );

  it('says when its spill is full, and expects a longer finish as it fills', async () => {
    const { writer } = setUp({ memoryBytes: 64 * 1024 });
    const onePartition = { ...partitions, ids: new Int32Array(1000) };
    await writer.write(batch, onePartition);
    const firstEstimateMs = writer.finishEstimateMs;
    let batchCount = 1;
    for (; !writer.isSpillFull && batchCount < 1000; batchCount++) await writer.write(batch, onePartition);

    // 64 times the memory, at 16 bytes a row.
    expect(batchCount).toBe(263);
    expect(writer.finishEstimateMs).toBeGreaterThan(firstEstimateMs * 2);
    await writer.abort();
  });

  it('explains a temporary disk that is full', async () => {
    const { writer } = setUp({ memoryBytes: 4096 });
    vi.mocked(writeFileSync).mockImplementationOnce(() => {
      throw Object.assign(new Error('no space left on device'), { code: 'ENOSPC' });
    });

    await expect(writer.write(batch, partitions)).rejects.toThrow(/temporary folder .* is full.*set TMPDIR/);
    await writer.abort();
  });

  it('explains a temporary folder that is missing', async () => {
    const missing = join(scratchFolder(), 'missing');
    vi.stubEnv('TMPDIR', missing);
    const { writer } = setUp({ memoryBytes: 4096 });

    await expect(writer.write(batch, partitions)).rejects.toThrow(`${missing} cannot be used (ENOENT`);
  });
});
