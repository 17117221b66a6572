import { parquetMetadata } from 'hyparquet';
import { describe, expect, it } from 'vitest';
import { describeParquet, readParquet } from '../../shared/formats/parquet/read-file.js';
import { TableWriter, writeEmptyFile } from '../../shared/formats/parquet/table-writer.js';
import { batchOf, rowsOf, typeOf, vectorOf } from '../columns/vectors.js';
import { MemoryStore } from '../store/memory-store.js';

const field = (name, type, id?, more = {}) => ({ name, type: typeOf(type), id, ...more });

async function write(fields, rows, options = {}) {
  const store = new MemoryStore();
  const writer = new TableWriter({
    fields,
    codec: 'none',
    memoryBytes: 2 ** 24,
    openFile: () => store.stage('f'),
    ...options,
  });
  await writer.write(batchOf(fields, rows));
  const [{ file, rowGroups }] = await writer.finish();
  await store.complete(file);
  const read = async (wanted) => {
    const all = [];
    for await (const batch of readParquet(store, file, wanted)) all.push(...rowsOf(batch));
    return all;
  };
  return { store, file, rowGroups, read };
}

describe('field ids', () => {
  it('are written for columns and elements, and narrow integers as int', async () => {
    const store = new MemoryStore();
    const fields = [
      field('n', 'tinyint', 1),
      field('grid', 'array<array<smallint>>', 2, { elementIds: [7, 8] }),
    ];
    await store.complete(await writeEmptyFile(fields, await store.stage('f')));
    const { schema } = parquetMetadata(new Uint8Array(await store.get('f')).buffer);
    expect(schema.map((each) => each.field_id)).toEqual([undefined, 1, 2, undefined, 7, undefined, 8]);
    expect(schema.filter((each) => each.type).map((each) => each.converted_type)).toEqual([
      undefined,
      undefined,
    ]);
  });

  it('find renamed and widened columns, and not one that was dropped and added again', async () => {
    const { read } = await write(
      [field('a', 'int', 1), field('b', 'float', 2), field('c', 'decimal(5,2)', 3)],
      [[-7, 0.1, -125n]],
    );
    expect(
      await read([
        field('b', 'bigint', 1),
        field('a', 'double', 2),
        field('d', 'decimal(30,2)', 3),
        field('c', 'int', 4),
      ]),
    ).toEqual([[-7n, Math.fround(0.1), -125n, null]]);
  });

  it('give way to mapped names in a file with none, and then to a stated value', async () => {
    const { read } = await write([field('old', 'int'), field('b', 'int')], [[1, 2]]);
    const whenAbsent = vectorOf(typeOf('string'), ['NO']);
    expect(
      await read([
        field('new', 'int', 1, { mappedNames: ['x', 'old'] }),
        field('b', 'int', 2, { mappedNames: [] }),
        field('land', 'string', 3, { whenAbsent }),
      ]),
    ).toEqual([[1, null, 'NO']]);
  });
});

describe("a row group's bounds", () => {
  it('are exact for every type', async () => {
    const fields = [
      'bigint',
      'decimal(18,2)',
      'decimal(38,2)',
      'timestamp',
      'date',
      'binary',
      'double',
      'double',
    ].map((type, at) => field(`c${at}`, type, at + 1));
    const low = [-(2n ** 63n), -(10n ** 18n) + 1n, -(10n ** 37n) - 1n, -1n, -3, Buffer.of(0x80), -1.5, NaN];
    const high = [2n ** 63n - 1n, 10n ** 18n - 1n, 10n ** 37n + 1n, 2n ** 60n + 1n, 5, Buffer.of(0xff), 2, 1];
    const { store, file } = await write(fields, [high, [], low]);
    const { groups } = await describeParquet(store, file, { boundsOf: [...fields, field('new', 'int', 99)] });
    const exact = low
      .slice(0, 7)
      .map((min, at) =>
        at === 4 ? { min: -3n, max: 5n, nullCount: 1 } : { min, max: high[at], nullCount: 1 },
      );
    expect(groups.map(({ bounds }) => bounds)).toEqual([[...exact, undefined, undefined]]);
  });

  it('are cut between characters, unless they are to be whole', async () => {
    const path = `x${'é'.repeat(100)}`;
    const boundsWith = async (options) => {
      const { rowGroups } = await write([field('path', 'string', 1)], [[path]], options);
      const { min_value, max_value }: any = rowGroups[0].columns[0].meta_data.statistics;
      return [min_value, max_value].map((bytes) => Buffer.from(bytes).toString());
    };
    expect(await boundsWith({})).toEqual([`x${'é'.repeat(31)}`, `x${'é'.repeat(30)}ê`]);
    expect(await boundsWith({ maxBoundBytes: Infinity })).toEqual([path, path]);
  });
});
