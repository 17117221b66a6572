import fc from 'fast-check';
import { expect, it } from 'vitest';
import { TextBuffer } from '../../shared/columns/bytes.js';
import type { ColumnType } from '../../shared/columns/types.js';
import { jsonRowPrinter } from '../../shared/formats/text/json-rows.js';
import { batchOf, type Value } from '../columns/vectors.js';

function printed(type: ColumnType, value: Value, name = 'a') {
  const fields = [{ name, type }];
  const out = new TextBuffer();
  jsonRowPrinter(fields)(batchOf(fields, [[value]]), 0, out);
  return out.bytes.toString('utf8', 0, out.length);
}

it('prints any name and text as JSON.stringify does', () => {
  const text = fc.string({
    unit: fc.oneof(fc.constantFrom('"', '\\', '\n', '\0', '\x1f'), fc.string({ unit: 'binary' })),
  });
  fc.assert(
    fc.property(
      text,
      text,
      (name, value) => printed({ kind: 'string' }, value, name) === JSON.stringify({ [name]: value }),
    ),
    { seed: 3 },
  );
});

it.each<[ColumnType, Value, string]>([
  [{ kind: 'bigint' }, 9007199254740993n, '9007199254740993'],
  [{ kind: 'double' }, -1.5e-9, '-1.5e-9'],
  [{ kind: 'double' }, -Infinity, '"-Infinity"'],
  [{ kind: 'float' }, NaN, '"NaN"'],
  [{ kind: 'timestamp', utc: true }, 1n, '"1970-01-01T00:00:00.000001Z"'],
  [{ kind: 'timestamp', utc: false }, 0n, '"1970-01-01 00:00:00"'],
  [{ kind: 'binary' }, Buffer.of(0, 255), '"AP8="'],
  [{ kind: 'string', isJson: true }, '{"k":\n1}', '{"k": 1}'],
  [{ kind: 'array', element: { kind: 'string' } }, ['x', null], '["x",null]'],
  [{ kind: 'date' }, null, 'null'],
])('prints %j %s', (type, value, text) => {
  expect(printed(type, value)).toBe(`{"a":${text}}`);
});
