import fc from 'fast-check';

/** A column's type, and its values as SQL. */
export type RandomColumn = fc.Arbitrary<{ type: string; values: fc.Arbitrary<string | number | bigint> }>;

export const hex = (bytes: Uint8Array) => `X'${Buffer.from(bytes).toString('hex')}'`;
const digits = (count: number) =>
  fc.string({ unit: fc.constantFrom(...'00123456789'), maxLength: count, size: 'max' });
const moment = (min: string, max: string) =>
  fc
    .tuple(fc.date({ min: new Date(min), max: new Date(max), noInvalidDate: true }), fc.nat(999))
    .map(([date, rest]) => `'${date.toISOString().slice(0, 23).replace('T', ' ')}${rest}'`);
const decimals = fc.nat(6);

export const COLUMNS: RandomColumn[] = [
  fc
    .tuple(
      fc.constantFrom(
        ...Object.entries({ TINYINT: 8n, SMALLINT: 16n, MEDIUMINT: 24n, INT: 32n, BIGINT: 64n }),
      ),
      fc.boolean(),
    )
    .map(([[name, bits], isUnsigned]) => {
      const min = isUnsigned ? 0n : -(1n << (bits - 1n));
      return {
        type: name + (isUnsigned ? ' UNSIGNED' : ''),
        values: fc.bigInt(min, min + (1n << bits) - 1n),
      };
    }),
  fc.tuple(fc.integer({ min: 1, max: 45 }), fc.nat(30)).map(([precision, most]) => {
    const scale = most % (precision + 1);
    const parts = fc.tuple(fc.constantFrom('', '-'), digits(precision - scale), digits(scale));
    return {
      type: `DECIMAL(${precision},${scale})`,
      values: parts.map(([sign, whole, rest]) => `${sign}0${whole}.${rest}`),
    };
  }),
  fc
    .integer({ min: 1, max: 64 })
    .map((bits) => ({ type: `BIT(${bits})`, values: fc.bigInt(0n, (1n << BigInt(bits)) - 1n) })),
  fc.constant({
    type: 'DOUBLE',
    values: fc.double({ noNaN: true, noDefaultInfinity: true }).map((value) => value.toExponential()),
  }),
  fc.constant({
    type: 'FLOAT',
    values: fc.float({ noNaN: true, noDefaultInfinity: true }).map((value) => value.toExponential()),
  }),
  fc.constant({ type: 'DATE', values: moment('0001-01-01', '9999-12-31') }),
  decimals.map((count) => ({ type: `DATETIME(${count})`, values: moment('0001-01-01', '9999-12-31') })),
  decimals.map((count) => ({ type: `TIMESTAMP(${count}) NULL`, values: moment('1970-01-02', '2038-01-18') })),
  decimals.map((count) => ({
    type: `TIME(${count})`,
    values: fc
      .integer({ min: -3e12, max: 3e12 })
      .map((micros) => `SEC_TO_TIME(${(micros / 1e6).toFixed(6)})`),
  })),
  fc.constantFrom('utf8mb4', 'utf16', 'utf32').map((charset) => ({
    type: `TEXT CHARSET ${charset}`,
    values: fc
      .string({ unit: 'binary', maxLength: 120, size: 'max' })
      .map((text) => `_utf8mb4 ${hex(Buffer.from(text))}`),
  })),
  fc.constant({ type: 'BLOB', values: fc.uint8Array({ maxLength: 400, size: 'max' }).map(hex) }),
];
