import { createHmac } from 'node:crypto';
import { describe, expect, it } from 'vitest';
import type { Mask } from '../../shared/contracts/job.js';
import { createPipeline } from '../../shared/transform/pipeline.js';
import { checkRulesMatch } from '../../shared/transform/plan-pipeline.js';
import { batchOf, typeOf, type Value } from '../columns/vectors.js';
import { dirtyCell, MASK_KEY, NO_RULES, plan, start, tableOf, type Setup } from './pipelines.js';

const columns = { id: 'bigint', Email: 'string', born: 'date' };
const listing = (...names: string[]) => ({ columns: names.map((name) => ({ name })) });
const namesOf = (setup: Setup) => plan(setup).fields.map(({ name }) => name);
const hmac = (text: string) => createHmac('sha256', MASK_KEY).update(text).digest('hex');

describe('a plain copy', () => {
  it("passes the batch's own vectors on", () => {
    const spec = plan({ columns });
    const batch = batchOf(spec.fields, [[1n, 'a', 0]]);
    const { clean } = createPipeline(spec, { origin: '' }).apply(batch);

    batch.columns.forEach((vector, index) => expect(clean.columns[index]).toBe(vector));
    expect(spec).toMatchObject({ keyColumns: ['id'], hiddenColumns: [], needsMaskKey: false });
  });

  it('sets each dirty row aside once, with whole values, and forgets it by the next batch', () => {
    const apply = start({ columns: { ...columns, ['__proto__']: 'decimal(30,1)' } });
    const long = 'x'.repeat(100_000);
    const rows = [
      [1n, null, 0, 5n],
      [2n, long, null, null],
      [3n, 'c', 2, -(10n ** 29n)],
    ];
    const result = apply(rows, [dirtyCell(1, 3, 'NaN'), dirtyCell(1, 2)]);

    expect(result.rows).toEqual([rows[0], rows[2]]);
    expect(JSON.stringify(result.dirtyRows)).toBe(
      `[{"key":{"id":"2"},"column":"born","reason":"not a real date","value":"2024-05-00",` +
        `"row":{"id":"2","Email":"${long}","born":"2024-05-00","__proto__":"NaN"}}]`,
    );
    expect(apply(rows).rows).toEqual(rows);
  });
});

describe('rules', () => {
  it('leave out, rename, cast and add columns, in batches of any size', () => {
    const setup = {
      columns,
      originColumn: 'origin',
      rules: {
        exclude: ['EMAIL', 'of_another_table'],
        rename: [{ column: 'ID', to: 'order_id' }],
        cast: [
          { column: 'Born', type: typeOf('string') },
          { column: 'day', type: typeOf('date') },
        ],
        constants: Object.entries({ day: '1970-01-03', n: -7, rate: 0.5, live: true }).map(
          ([name, value]) => ({ name, value }),
        ),
        where: ['id <> 1'],
      },
    };
    expect(namesOf(setup)).toEqual(['order_id', 'born', 'day', 'n', 'rate', 'live', 'origin']);
    expect(plan(setup)).toMatchObject({ keyColumns: ['order_id'], hiddenColumns: ['Email'] });

    const apply = start(setup);
    for (const length of [0, 3, 700, 2, 0, 701]) {
      const ids = Array.from({ length }, (_, id) => BigInt(id));
      expect(apply(ids.map((id) => [id, 'a', 0])).rows).toEqual(
        ids.filter((id) => id !== 1n).map((id) => [id, '1970-01-01', 2, -7n, 0.5, true, 'eu/shop.orders']),
      );
    }
  });

  it.each<[string, Partial<Setup>, number]>([
    ['left out', { rules: { exclude: ['born'] } }, 1],
    ['not listed by the writer', { writer: listing('id') }, 1],
    ['masked with null', { rules: { mask: [{ column: 'born', mask: 'null' }] } }, 1],
    ['in a filtered row', { rules: { where: ['id > 1'] } }, 0],
  ])('a dirty cell that is %s spoils nothing', (_, setup, cleanCount) => {
    const { rows, dirtyRows } = start({ columns, ...setup })([[1n, 'a', null]], [dirtyCell(0, 2)]);
    expect([rows.length, dirtyRows]).toEqual([cleanCount, []]);
  });

  it('must each match in some table', () => {
    const tables = [tableOf({ id: 'int' }), tableOf(columns)];
    const masking = (column: string) => ({ ...NO_RULES, mask: [{ column, mask: 'hash' as const }] });
    expect(() => checkRulesMatch(masking('EMAIL'), tables)).not.toThrow();
    expect(() => checkRulesMatch(masking('e_mail'), tables)).toThrow('matches "e_mail" in "mask"');
  });

  it('rename only the exact spelling, but hide every spelling', () => {
    const twins = { id: 'int', Qty: 'int', qty: 'int' };
    expect(namesOf({ columns: twins, rules: { rename: [{ column: 'Qty', to: 'big' }] } })).toEqual([
      'id',
      'big',
      'qty',
    ]);
    expect(namesOf({ columns: twins, rules: { exclude: ['qty'] } })).toEqual(['id']);
  });
});

describe('masks', () => {
  it.each<[Mask, string, Value, Value]>([
    ['null', 'int', 5, null],
    ['hash', 'string', '42', hmac('42')],
    ['hash', 'bigint', 42n, hmac('42')],
    ['hash', 'binary', Buffer.from('42'), hmac('42')],
    ['hash', 'string', '', hmac('')],
    ['md5', 'string', 'abc', '900150983cd24fb0d6963f7d28e17f72'],
    [{ keepLast: 4 }, 'bigint', 4_111_111_111_111_234n, '************1234'],
    [{ keepLast: 2 }, 'string', 'é😀é😀', '**é😀'],
    [{ keepLast: 4 }, 'string', '1234', '****'],
    [{ keepLast: 4 }, 'string', 'é', '****'],
  ])('%j of %s %s', (mask, type, value, expected) => {
    const apply = start({ columns: { a: type }, rules: { mask: [{ column: 'A', mask }] } });
    expect(apply([[value], [null], [value]]).rows.flat()).toEqual([expected, null, expected]);
  });

  it('reach the key, the row, the value and the partition', () => {
    const result = start({
      columns: { id: 'string', card: 'string', pin: 'string', unlisted: 'string', born: 'date' },
      rules: {
        mask: [
          { column: 'id', mask: 'hash' },
          { column: 'card', mask: { keepLast: 2 } },
          { column: 'pin', mask: 'md5' },
        ],
        cast: [{ column: 'pin', type: typeOf('int') }],
      },
      writer: { ...listing('id', 'card', 'pin', 'born'), partitionBy: [{ column: 'card', name: 'card' }] },
    })(
      [
        ['secret1', 'secret', null, 'secret', 0],
        ['secret2', 'secret', 'secret', 'secret', 0],
        ['secret3', null, null, 'secret', 0],
        ['secret4', 'secret'.repeat(50), null, 'secret', 0],
      ],
      [dirtyCell(2, 1, 'secret'), dirtyCell(2, 3, 'secret')],
    );

    expect(JSON.stringify(result)).not.toContain('secret');
    expect(result.paths).toEqual(['card=%2A%2A%2A%2Aet']);
    expect(result.dirtyRows).toMatchObject([
      {
        key: { id: hmac('secret2') },
        column: 'pin',
        value: null,
        row: { card: '****et', pin: null, born: '1970-01-01' },
      },
      { column: 'card', value: null },
      { column: 'card', value: `${'*'.repeat(298)}et` },
    ]);
  });

  it('keep a key only if it still tells rows apart', () => {
    const keyUnder = (mask: Mask) => plan({ columns, rules: { mask: [{ column: 'id', mask }] } }).keyColumns;
    expect([keyUnder('hash'), keyUnder('null'), keyUnder({ keepLast: 2 })]).toEqual([['id'], [], []]);
  });

  it('refuse to hash with no key', () => {
    const spec = plan({ columns, rules: { mask: [{ column: 'email', mask: 'hash' }] } });
    expect(spec.needsMaskKey).toBe(true);
    expect(() => createPipeline(spec, { origin: '' })).toThrow('SAILFAN_MASK_KEY');
  });
});

describe("the writer's columns", () => {
  it('pair by name in any letter case', () => {
    expect(start({ columns, writer: listing('BORN', 'email') })([[1n, 'a', 0]]).rows).toEqual([[0, 'a']]);
  });

  it.each([
    [
      ['a', 'b', 'c'],
      ['a', 'c', 'from'],
    ],
    [
      ['a', 'c'],
      ['a', 'c', 'from'],
    ],
  ])('%j pair by position around an excluded column', (listed, names) => {
    const setup = {
      columns,
      rules: { exclude: ['email'] },
      writer: listing(...listed),
      pairsByPosition: true,
      originColumn: 'from',
    };
    expect(namesOf(setup)).toEqual(names);
    expect(start(setup)([[1n, 'a', 0]]).rows).toEqual([[1n, 0, 'eu/shop.orders']]);
  });

  it('pair by position, with added columns by name', () => {
    const setup = {
      columns,
      writer: listing('a', 'from', 'b', 'c'),
      pairsByPosition: true,
      originColumn: 'from',
    };
    expect(namesOf(setup)).toEqual(['a', 'from', 'b', 'c']);
    expect(start(setup)([[1n, 'a', 0]]).rows).toEqual([[1n, 'eu/shop.orders', 'a', 0]]);
  });
});

describe('the plan', () => {
  const by = (column: string, name = column, unit?: 'day' | 'hour') => ({
    partitionBy: [{ column, name, unit }],
  });
  const hashed = { mask: [{ column: 'id', mask: 'hash' as const }] };

  it.each<[Partial<Setup>, RegExp]>([
    [
      { columns: { Qty: 'int', qty: 'int' } },
      /column "Qty" and the column "qty" would have one name.*"rename"/,
    ],
    [{ rules: { rename: [{ column: 'born', to: 'ID' }] } }, /"id" and the column "ID" \(from "born"\)/],
    [{ originColumn: 'email' }, /"Email" and the added column "email"/],
    [{ writer: { partition: [{ name: 'BORN', value: 'x' }] } }, /"born" and the key "BORN" of "partition"/],
    [{ writer: by('born', 'born', 'day') }, /"born" and the key "born" of "partition_by"/],
    [{ columns: { id: 'int' }, writer: by('id') }, /No column of shop.orders is left for its files/],
    [{ rules: { exclude: ['id', 'email', 'born'] } }, /No column of shop.orders is left/],
    [{ writer: listing('id', 'mail') }, /lists the column "mail".*It gets id, Email, born/],
    [
      { writer: listing('a', 'b'), pairsByPosition: true },
      /gives 3 columns of shop.orders and the writer lists 2/,
    ],
    [
      { writer: listing('id', 'born', 'email'), pairsByPosition: true },
      /"Email" .* would be written as "born"/,
    ],
    [
      { rules: hashed, writer: { columns: [{ name: 'id', type: typeOf('bigint') }] } },
      /Make its type string/,
    ],
    [{ rules: hashed, writer: { columns: [{ name: 'id', maxLength: 40 }] } }, /64 characters/],
    [
      { columns: { a: 'binary' }, rules: { mask: [{ column: 'a', mask: { keepLast: 1 } }] } },
      /Cast it to string/,
    ],
    [{ rules: { exclude: ['born'] }, writer: by('born') }, /not among the columns written/],
    [{ writer: { ...listing('id'), ...by('born', 'day', 'day') } }, /not among the columns written/],
    [{ writer: by('id', 'day', 'day') }, /bigint has no day/],
    [{ writer: by('born', 'hour', 'hour') }, /date has no hour/],
    [{ writer: by('born', '_born') }, /would not find the key "_born"/],
    ...['double', 'binary', 'array<int>'].map((a): [Partial<Setup>, RegExp] => [
      { columns: { id: 'int', a }, writer: by('a') },
      /cannot be a partition key.*"cast" it to string/,
    ]),
  ])('is refused (%#): %j', (setup, message) => {
    expect(() => plan({ columns, ...setup })).toThrow(
      expect.objectContaining({ name: 'InvalidJobError', message: expect.stringMatching(message) }),
    );
  });

  it('describes each column', () => {
    expect(
      plan({ columns, rules: { ...hashed, exclude: ['email'] }, writer: by('born', 'day', 'day') }).columns,
    ).toEqual([
      { source: 'id', sourceType: 'bigint', name: 'id', type: 'string', note: 'masked: hash' },
      { source: 'born', sourceType: 'date', name: 'born', type: 'date' },
      { source: 'born', sourceType: 'date', name: 'day', type: 'string', note: 'partition key, by day' },
    ]);
  });
});
