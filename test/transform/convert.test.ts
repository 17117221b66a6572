import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { typeOf, type Value } from '../columns/vectors.js';
import { duckdb } from '../rig/readers.js';
import { convert, days, microseconds, plan } from './pipelines.js';

const DIRTY = { dirty: expect.any(String) };
const range = (type: string) => ({ dirty: `out of range for ${type}` });
const rounds = (type: string) => ({ dirty: `${type} would round it` });
const NOT_A_NUMBER = { dirty: 'not a number' };
const NOT_A_TIME = { dirty: 'not a date or time' };
const FIVE = microseconds('2027-01-03T05:00:00');

const integer = (name: string, bits: bigint) => ({
  name,
  scale: 0n,
  min: -(1n << bits),
  max: (1n << bits) - 1n,
});
const decimal = (precision: bigint, scale: bigint) => ({
  name: `decimal(${precision},${scale})`,
  scale,
  min: 1n - 10n ** precision,
  max: 10n ** precision - 1n,
});
const EXACT = [
  ...[integer('tinyint', 7n), integer('smallint', 15n), integer('int', 31n), integer('bigint', 63n)],
  ...[decimal(5n, 2n), decimal(9n, 0n), decimal(12n, 2n), decimal(18n, 9n)],
  ...[decimal(20n, 0n), decimal(38n, 0n), decimal(38n, 18n), decimal(38n, 38n)],
];

/** Values of every size, with trailing zeros, and each side of every type's limits. */
function samplesOf({ min, max, scale }: (typeof EXACT)[number]): bigint[] {
  const power = fc.bigInt({ min: 0n, max: 38n }).map((digits) => 10n ** digits);
  const any = fc
    .tuple(fc.bigInt({ min, max }), power, power)
    .map(([value, cut, zeros]) => ((value / cut) * zeros) % (max + 1n));
  const limits = EXACT.flatMap((other) =>
    [other.min - 1n, other.min, other.max, other.max + 1n].map(
      (limit) => (limit * 10n ** scale) / 10n ** other.scale,
    ),
  );
  const rounded = fc.tuple(fc.bigInt({ min, max }), power).map(([value, cut]) => (value / cut) * cut);
  return [...fc.sample(fc.oneof(any, rounded), { seed: 5, numRuns: 200 }), ...limits].filter(
    (value) => value >= min && value <= max,
  );
}

const asBigInts = (results: unknown[]) =>
  results.map((result) => (typeof result === 'number' ? BigInt(result) : result));

describe.each(EXACT)('from $name', (from) => {
  const values = samplesOf(from);

  it('every integer and decimal type gets what BigInt arithmetic gives, directly and through text', () => {
    const texts = convert(from.name, 'string', values) as string[];
    for (const to of EXACT) {
      const expected = values.map((value) => {
        const scaled = value * 10n ** to.scale;
        if (scaled % 10n ** from.scale !== 0n) return rounds(to.name);
        const result = scaled / 10n ** from.scale;
        return result < to.min || result > to.max ? range(to.name) : result;
      });
      expect(asBigInts(convert(from.name, to.name, values)), to.name).toEqual(expected);
      expect(asBigInts(convert('string', to.name, texts)), to.name).toEqual(expected);
    }
  });

  it.each(['float', 'double'])('a clean %s is the nearest, and converts back to the same number', (float) => {
    const results = convert(from.name, float, values);
    const clean = values.filter((_, row) => typeof results[row] === 'number');
    const floats = results.filter((result) => typeof result === 'number');
    const nearest = clean.map((value) => Number(`${value}e-${from.scale}`));

    expect(clean.length).toBeGreaterThan(10);
    expect(floats).toEqual(float === 'float' ? nearest.map(Math.fround) : nearest);
    expect(asBigInts(convert(float, from.name, floats))).toEqual(clean);
  });
});

describe('text', () => {
  it.each(['float', 'double'] as const)('brings back every %s', (type) => {
    const values = [NaN, -0, Infinity, ...fc.sample(fc[type](), { seed: 6, numRuns: 3000 })];
    expect(convert('string', type, convert(type, 'string', values) as Value[])).toEqual(values);
  });

  it('of timestamps means the same to DuckDB, and comes back', async () => {
    const values = fc.sample(fc.bigInt({ min: -(6n * 10n ** 16n), max: 9n * 10n ** 18n }), {
      seed: 7,
      numRuns: 500,
    });
    const texts = convert('timestamp', 'string', values) as string[];
    const rows = await duckdb(`SELECT epoch_us(unnest(['${texts.join("','")}'])::TIMESTAMP) AS us`);

    expect(rows.map(({ us }) => BigInt(us as string))).toEqual(values);
    expect(convert('string', 'timestamp', texts)).toEqual(values);
  });
});

describe('single values', () => {
  it.each<[string, Value, string, unknown]>([
    ['string', ' +007 ', 'int', 7],
    ['string', '1.5e3', 'int', 1500],
    ['string', `1.${'0'.repeat(99)}`, 'int', 1],
    ['string', '0e999999', 'int', 0],
    ['string', '1e999999', 'int', range('int')],
    ['string', '1e-999999', 'int', rounds('int')],
    ['string', String(2n ** 128n + 1n), 'int', range('int')],
    ['string', '-.5', 'decimal(3,2)', -50n],
    ...['', '-', '.', '1e', '1,5', '1 2', '0x10', '1.2.3', 'NaN', '１'].map(
      (text): [string, Value, string, unknown] => ['string', text, 'int', NOT_A_NUMBER],
    ),
    ['string', '0.1', 'double', 0.1],
    ['string', '1e300', 'double', 1e300],
    ['string', '1e400', 'double', range('double')],
    ['string', '1e-400', 'double', rounds('double')],
    ['string', '9007199254740993', 'double', rounds('double')],
    ['string', '-inf', 'double', -Infinity],
    ['string', '', 'double', NOT_A_NUMBER],
    ['decimal(12,2)', 1999n, 'double', 19.99],
    ['decimal(38,18)', 125n * 10n ** 17n, 'double', 12.5],
    ['decimal(38,18)', 10n ** 18n + 1n, 'double', rounds('double')],
    ['bigint', 2n ** 60n, 'double', 2 ** 60],
    ['bigint', 1_152_921_504_606_847_000n, 'double', rounds('double')],
    ['int', 16_777_217, 'float', rounds('float')],
    ['double', 0.1 + 0.2, 'decimal(10,2)', rounds('decimal(10,2)')],
    ['double', 2 ** 63, 'bigint', range('bigint')],
    ['double', 1e300, 'bigint', range('bigint')],
    ['double', NaN, 'int', { dirty: 'not a finite number' }],
    ['double', 0.1, 'float', rounds('float')],
    ['double', 1e39, 'float', range('float')],
    ['double', NaN, 'float', NaN],
    ['float', 0.1, 'double', Math.fround(0.1)],
    ['float', 0.1, 'decimal(3,2)', 10n],
    ['tinyint', 1, 'boolean', true],
    ['tinyint', 2, 'boolean', range('boolean')],
    ['tinyint', -1, 'boolean', range('boolean')],
    ['boolean', true, 'decimal(3,2)', 100n],
    ['string', 'TRUE', 'boolean', true],
    ['string', '0', 'boolean', false],
    ['string', 'maybe', 'boolean', { dirty: 'not true or false' }],
    ['date', -1, 'timestamp', -86_400_000_000n],
    ['date', 2 ** 30, 'timestamp', range('timestamp')],
    ['date', days('2040-01-01'), 'bigint', 2_208_988_800n],
    ['date', days('2040-01-01'), 'int', range('int')],
    ['timestamp', -86_400_000_000n, 'date', -1],
    ['timestamp', 1n, 'date', { dirty: 'date would drop its time of day' }],
    ['timestamp', 1_500_000n, 'bigint', rounds('bigint')],
    ['bigint', 86_400n, 'date', 1],
    ['int', 20_270_103, 'date', DIRTY],
    ['bigint', FIVE / 1000n, 'timestamp', range('timestamp')],
    ['string', '2027-01-03T13:00+08:00', 'timestamp', FIVE],
    ['string', '2027-01-03 05:00:00.500000000Z', 'timestamp', FIVE + 500_000n],
    ['string', '2027-01-03 05:00:00.0000001', 'timestamp', rounds('timestamp')],
    ['string', '2027-01-03 24:00:00', 'timestamp', NOT_A_TIME],
    ['string', '300000-01-01', 'timestamp', range('timestamp')],
    ['string', '2027-02-29', 'date', NOT_A_TIME],
    ['string', '0000-00-00', 'date', NOT_A_TIME],
    ['string', '2027-01-03 00:00:00', 'date', days('2027-01-03')],
    ['binary', Buffer.from('é'), 'string', 'é'],
    ['binary', Buffer.of(0xc3), 'string', { dirty: 'not valid UTF-8' }],
    ['string', 'é', 'binary', Buffer.of(0xc3, 0xa9)],
    ['array<int>', [1, null], 'array<bigint>', [1n, null]],
    ['array<int>', [1, 300], 'array<tinyint>', range('tinyint')],
    ['array<int>', [], 'string', '[]'],
    ['string', '["a,]", null, 1.10]', 'array<string>', ['a,]', null, '1.10']],
    ['string', '[9007199254740993]', 'array<bigint>', [9_007_199_254_740_993n]],
    ['string', '[[1]]', 'array<int>', { dirty: 'not a flat JSON array' }],
  ])('%s %s as %s', (from, value, to, expected) => {
    expect(convert(from, to, [null, value, null, value])).toEqual([null, expected, null, expected]);
  });

  it('counts milliseconds if the writer says so', () => {
    const writer = { datePrecision: 'millisecond' } as const;
    expect(convert('timestamp', 'bigint', [-1_500_000n, 1n], writer)).toEqual([-1500n, rounds('bigint')]);
    expect(convert('date', 'bigint', [1], writer)).toEqual([86_400_000n]);
    expect(convert('bigint', 'timestamp', [FIVE / 1000n], writer)).toEqual([FIVE]);
  });

  it('measures a length in characters', () => {
    const columns = [{ name: 'id' }, { name: 'value', type: typeOf('string'), maxLength: 2 }];
    const tooLong = { dirty: "longer than the column's 2 characters" };
    expect(convert('string', 'string', ['😀é', 'abc', ''], { columns })).toEqual(['😀é', tooLong, '']);
    expect(convert('int', 'string', [99, 100], { columns })).toEqual(['99', tooLong]);
  });
});

describe('planning a conversion', () => {
  const typeAfter = (from: string, to: string) => {
    const type = to === 'decimal' ? to : typeOf(to);
    return plan({ columns: { a: from }, writer: { columns: [{ name: 'a', type }] } }).fields[0]!.type;
  };

  it.each([
    ['timestamptz', 'timestamp', 'timestamptz'],
    ['array<timestamptz>', 'array<timestamp>', 'array<timestamptz>'],
    ['decimal(12,2)', 'decimal', 'decimal(12,2)'],
    ['bigint', 'decimal', 'decimal(19,0)'],
  ])('%s as %s is %s', (from, to, result) => {
    expect(typeAfter(from, to)).toEqual(typeOf(result));
  });

  it.each([
    ['boolean', 'date', /"a" of shop.orders is boolean, which cannot become date/],
    ['binary', 'int', /cannot become int/],
    ['array<date>', 'array<boolean>', /cannot become array<boolean>/],
    ['double', 'decimal', /as in decimal\(18,2\)/],
  ])('refuses %s as %s', (from, to, message) => {
    expect(() => typeAfter(from, to)).toThrow(message);
  });
});
