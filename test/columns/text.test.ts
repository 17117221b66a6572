import { isUtf8 } from 'node:buffer';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { cellText } from '../../shared/columns/text.js';
import { findInvalidUtf8 } from '../../shared/columns/utf8.js';
import { typeOf, vectorOf } from './vectors.js';

describe('the text of a cell', () => {
  it.each([
    ['int', null, null],
    ['boolean', false, 'false'],
    ['int', -(2 ** 31), '-2147483648'],
    ['bigint', -(2n ** 63n), '-9223372036854775808'],
    ['bigint', 10n ** 18n, '1000000000000000000'],
    ['decimal(5,2)', 0n, '0.00'],
    ['decimal(9,9)', -5n, '-0.000000005'],
    ['decimal(38,38)', 1n - 10n ** 38n, `-0.${'9'.repeat(38)}`],
    ['float', 0.1, '0.1'],
    ['float', 16_777_216, '16777216'],
    ['float', 1e-45, '1e-45'],
    ['double', -0, '-0'],
    ['double', -Infinity, '-Infinity'],
    ['date', -719_528, '0000-01-01'],
    ['date', -719_529, '-0001-12-31'],
    ['date', 2_932_897, '10000-01-01'],
    ['timestamp', 0n, '1970-01-01 00:00:00'],
    ['timestamp', -1n, '1969-12-31 23:59:59.999999'],
    ['timestamp', 2n ** 63n - 1n, '294247-01-10 04:00:54.775807'],
    ['string', '\ufeffé😀', '\ufeffé😀'],
    ['binary', Buffer.of(0, 255), '00ff'],
    ['array<string>', ['a"', null, 'null'], '["a\\"",null,"null"]'],
    ['array<double>', [1.5, NaN], '[1.5,"NaN"]'],
  ])('%s %s is %s', (type, value, text) => {
    expect(cellText(vectorOf(typeOf(type), [value]), 0)).toBe(text);
  });
});

describe('checking UTF-8', () => {
  it("agrees with Node's own check", () => {
    const edge = fc.constantFrom(
      0x7f,
      0x80,
      0x8f,
      0x90,
      0x9f,
      0xa0,
      0xbf,
      0xc1,
      0xc2,
      0xe0,
      0xed,
      0xef,
      0xf0,
      0xf4,
      0xf5,
    );
    const value = fc
      .tuple(fc.constantFrom(0, 1, 2, 3, 4, 5, 9, 300), fc.array(edge, { maxLength: 4 }), fc.nat(5))
      .map(([before, bytes, after]) =>
        Buffer.concat([Buffer.alloc(before, 'a'), Buffer.from(bytes), Buffer.alloc(after, 'z')]),
      );
    const values = [null, ...fc.sample(value, { seed: 3, numRuns: 30_000 })];

    expect(findInvalidUtf8(vectorOf({ kind: 'binary' }, values), values.length)).toEqual(
      values.flatMap((bytes, row) => (bytes && !isUtf8(bytes) ? [row] : [])),
    );
  });
});
