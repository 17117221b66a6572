import fc from 'fast-check';
import { expect, it } from 'vitest';
import { TextBuffer } from '../../shared/columns/bytes.js';
import { cellText } from '../../shared/columns/text.js';
import { cellPrinter } from '../../shared/formats/text/cell-printers.js';
import { jsonRowPrinter } from '../../shared/formats/text/json-rows.js';
import { batchOf, typeOf, vectorOf } from '../columns/vectors.js';

/** Any number of so many bits, or one beside a power of 2 or 10, where the quick ways end. */
const integers = (bits: number) =>
  fc
    .tuple(
      fc.oneof(
        fc.nat(bits - 1).chain((size) => fc.bigInt(0n, 2n ** BigInt(size))),
        fc.nat(bits).map((power) => 2n ** BigInt(power)),
        fc.nat(38).map((power) => 10n ** BigInt(power)),
      ),
      fc.bigInt(-1n, 1n),
      fc.constantFrom(1n, -1n),
    )
    .map(([size, step, sign]) => BigInt.asIntN(bits, sign * (size + step)));
const shortDoubles = fc
  .tuple(integers(56), fc.nat(9))
  .map(([digits, scale]) => Number(`${digits}e-${scale}`));
const days = fc.oneof(fc.integer({ min: -720_000, max: 2_940_000 }), fc.constantFrom(-719_529, 2_932_897));

it.each([
  ['boolean', fc.boolean()],
  ['int', integers(32).map(Number)],
  ['bigint', integers(64)],
  ['decimal(9,9)', integers(29)],
  ['decimal(18,2)', integers(59)],
  ['decimal(38,14)', integers(126)],
  ['decimal(38,15)', integers(126)],
  ['double', fc.oneof(fc.double(), shortDoubles, fc.constant(-0))],
  ['date', days],
  [
    'timestamp',
    fc.oneof(
      integers(62),
      integers(38).map((seconds) => seconds * 1_000_000n),
    ),
  ],
])('prints a %s as its exact text', (name, values) => {
  const cells = fc.sample<number | bigint | boolean>(values, { seed: 5, numRuns: 10_000 });
  const vector = vectorOf(typeOf(name), cells);
  const print = cellPrinter(vector.type);
  const out = new TextBuffer();
  for (const row of cells.keys()) {
    print(vector, row, out);
    out.append('|');
  }
  const printed = out.bytes.toString('latin1', 0, out.length - 1).split('|');
  expect(printed).toEqual(cells.map((_, row) => cellText(vector, row)));
});

it('prints rows with NULLs and escapes at any place as JSON.stringify does', () => {
  const text = fc.string({
    unit: fc.constantFrom(...'aaaaaa !#]é😀"\\\n\0\x1f'),
    maxLength: 300,
    size: 'max',
  });
  const maybe = <T>(value: fc.Arbitrary<T>) => fc.option(value, { freq: 3 });
  const cells = fc.tuple(maybe(text), maybe(fc.integer()), maybe(fc.array(maybe(text))), maybe(fc.string()));
  const rows = fc.sample(cells, { seed: 7, numRuns: 500 });
  const fields = ['string', 'int', 'array<string>', 'string'].map((type, at) => ({
    name: `c${at}`,
    type: typeOf(type),
  }));
  const [print, batch] = [jsonRowPrinter(fields), batchOf(fields, rows)];
  for (const [row, [c0, c1, c2, c3]] of rows.entries()) {
    const out = new TextBuffer();
    print(batch, row, out);
    expect(out.bytes.toString('utf8', 0, out.length)).toBe(JSON.stringify({ c0, c1, c2, c3 }));
  }
});
