import { appendFileSync, rmSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { parse } from 'csv-parse/sync';
import { stringify } from 'csv-stringify/sync';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { sourceContract } from '../source-contract.js';
import { describeOne, upTo } from '../sources.js';
import { fileSource, folderWith, readFiles, readTable, readText, typed } from './files.js';

const PAD = 'x'.repeat(200);
const FORMS = {
  'CSV file': {
    name: 'a.csv',
    line: (id: number) => `${id},"${PAD}\n${id},"\n`,
    pack: Buffer.from,
    keys: {},
  },
  'gzip JSON file': {
    name: 'a.gz',
    line: (id: number) => `{"id":${id},"note":"${PAD}"}\n`,
    pack: gzipSync,
    keys: { content_type: 'json' },
  },
};

for (const [title, { name, line, pack, keys }] of Object.entries(FORMS)) {
  sourceContract(title, 9000, async (rowCount) => {
    const lines = upTo(rowCount).map(line);
    const [first, second] = [lines.slice(0, 8000), lines.slice(8000)].map((some) => pack(some.join('')));
    const file_path = folderWith(rowCount > 0 ? { [`1/${name}`]: first!, [`2/${name}`]: second! } : {});
    const source = await fileSource({
      file_path,
      columns: typed('id int, note string'),
      allow_no_files: true,
      ...keys,
    });
    return { source, table: await describeOne(source) };
  });
}

describe('cutting a file', () => {
  const columns = ['a', 'b', 'c'];
  const stated = { columns, csv_header: false, csv_empty_rows: 'keep' };

  it('gives what csv-stringify wrote and csv-parse reads, wherever the cuts fall', async () => {
    const text = fc.string({ unit: fc.constantFrom(...'ab é😀,;|""\'\\\n\n\r'), maxLength: 6 });
    const cases = fc.record({
      rows: fc.array(fc.tuple(text, text, text), { minLength: 1, maxLength: 40, size: 'max' }),
      delimiter: fc.constantFrom(',', ';', '\t', '|;'),
      quote: fc.constantFrom('"', "'"),
      record_delimiter: fc.constantFrom('\n', '\r\n'),
      quoted: fc.boolean(),
      eof: fc.boolean(),
      wanted: fc.integer({ min: 1, max: 12 }),
    });
    let cutCount = 0;
    await fc.assert(
      fc.asyncProperty(cases, async ({ rows, wanted, ...dialect }) => {
        const { delimiter, quote } = dialect;
        const written = stringify(rows, { ...dialect, escape: quote, quoted_match: /[\r\n|]/ });
        const read = await readText(
          written,
          { ...stated, csv_delimiter: delimiter, csv_quote: quote, csv_with_null_string: 'NULL' },
          wanted,
        );

        expect(read).toMatchObject({ rows, dirty: [] });
        expect(read.rows).toEqual(parse(written, { delimiter, quote, escape: quote }));
        cutCount += read.splitCount - 1;
      }),
      { seed: 11, numRuns: 200 },
    );
    expect(cutCount).toBeGreaterThan(400);
  });

  it('gives the same rows, dirty rows or failure for any text, cut or whole', async () => {
    const units = fc.constantFrom(...'aab,,,"\\\n', '\r\n', 'a,b,c\n');
    await fc.assert(
      fc.asyncProperty(
        fc.string({ unit: units, minLength: 20, maxLength: 120, size: 'max' }),
        fc.constantFrom('', '\\'),
        async (text, csv_escape) => {
          const file_path = folderWith({ 'a.csv': text });
          const outcome = (wanted: number) =>
            readFiles({ file_path, ...stated, csv_delimiter: ',', csv_escape }, wanted).then(
              ({ rows, dirty }) => ({ rows, dirty }),
              ({ message }) => /quote that is not closed/.exec(message)![0],
            );
          expect(await outcome(6)).toEqual(await outcome(1));
        },
      ),
      { seed: 12, numRuns: 200 },
    );
  });

  it('does not cut inside a long value that looks like rows', async () => {
    const inner = '7,8,9\n'.repeat(400_000);
    const { rows } = await readText(`1,"${inner}",3\n${'4,5,6\n'.repeat(10)}`, stated, 3);
    expect(rows.map(([a, b]) => [a, b!.length])).toEqual([['1', inner.length], ...Array(10).fill(['4', 1])]);
  });

  it('cuts a file with no quotes evenly, and still tells lines', async () => {
    const lines = upTo(3000).map((id) => (id === 2900 ? 'bad' : 10_000 + id));
    const source = await fileSource({
      file_path: folderWith({ a: `id\n${lines.join('\n')}` }),
      columns: typed('id int'),
    });
    const table = await describeOne(source);
    const offsets = (await source.split(table, 3)).map(({ range }: any) => range.from.offset);

    expect(offsets.map((offset) => Math.round(offset / 100))).toEqual([0, 60, 120]);
    expect((await readTable(source, table, 3)).dirty).toMatchObject([{ line: '2901' }]);
  });

  it.each([
    ['grows', (path: string) => appendFileSync(path, '2\n')],
    ['is removed', (path: string) => rmSync(path)],
  ])('fails if a file %s during the run', async (_, change) => {
    const path = `${folderWith({ a: 'id\n1\n' })}/a`;
    const source = await fileSource({ file_path: path });
    const table = await describeOne(source);
    change(path);
    await expect(readTable(source, table)).rejects.toThrow(`${path} was changed or removed`);
  });
});
