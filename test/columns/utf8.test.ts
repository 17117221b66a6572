import { isUtf8 } from 'node:buffer';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { findInvalidUtf8 } from '../../shared/columns/utf8.js';
import { Vector } from '../../shared/columns/vector.js';

const piece = fc.oneof(
  { weight: 6, arbitrary: fc.string({ maxLength: 9 }).map((text) => Buffer.from(text)) },
  fc.constantFrom('é', '€', '😀').map((text) => Buffer.from(text)),
  fc.constantFrom('80', 'c3', 'e282', 'f09f98', 'eda080', 'c080').map((hex) => Buffer.from(hex, 'hex')),
);
const value = fc.array(piece, { maxLength: 4 }).map((pieces) => Buffer.concat(pieces));

it('finds the values that Node finds invalid, whatever lies beside them', () => {
  const check = (values: Buffer[]) => {
    const vector = new Vector({ kind: 'string' });
    vector.reserve(values.length);
    vector.present.fill(1);
    vector.bytes = Buffer.concat(values);
    let end = 0;
    values.forEach(({ length }, row) => vector.words.set([end, (end += length)], 2 * row));
    expect(findInvalidUtf8(vector, values.length)).toEqual(
      values.flatMap((bytes, row) => (isUtf8(bytes) ? [] : [row])),
    );
  };
  fc.assert(fc.property(fc.array(value, { maxLength: 6 }), check), { seed: 1, numRuns: 5000 });
});
