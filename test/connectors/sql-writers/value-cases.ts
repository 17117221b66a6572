import { expect } from 'vitest';
import type { Batch } from '../../../shared/columns/batch.js';
import { conversion, STRING } from '../../../shared/columns/convert.js';
import { rowsOf, vectorOf } from '../../columns/vectors.js';
import type { TestDatabase } from '../../rig/databases.js';
import { runLoad } from '../loads.js';
import { select, sinkOn } from './writers.js';

export interface ValueCase {
  readonly type: string;
  /** Texts that arrive: as they are, or as the second of a pair. */
  readonly kept: readonly (string | readonly [given: string, shown: string])[];
  /** Texts that are dirty, by a part of the reason. */
  readonly dirty?: Readonly<Record<string, readonly string[]>>;
  /** SQL that shows the column `?` as text. */
  readonly shown?: string;
}

const AWKWARD = ['', ' a\tb\nc\r\n', '\\N', 'NULL', 'it\'s \\ "é" 😀 $& ?', '\\'];
const tooLong = (...texts: string[]) => ({ longer: texts });
const outside = (...texts: string[]) => ({ range: texts });

const IN_BOTH: ValueCase[] = [
  { type: 'smallint', kept: ['-32768', '32767'], dirty: { range: ['32768'], round: ['1.5'] } },
  { type: 'bigint', kept: ['-9223372036854775808', '9223372036854775807'] },
  {
    type: 'decimal(5,2)',
    kept: ['-999.99', ['0', '0.00'], '0.01', ['1.500', '1.50']],
    dirty: { range: ['1000'], round: ['0.005'] },
  },
  { type: 'decimal(38,0)', kept: ['9'.repeat(38), `-${'9'.repeat(38)}`, `1${'0'.repeat(32)}`] },
  { type: 'decimal(38,29)', kept: [`-999999999.${'9'.repeat(29)}`, `0.${'0'.repeat(28)}1`] },
  {
    type: 'decimal(50,2)',
    kept: [`${'9'.repeat(48)}.99`, ['-1.2300', '-1.23'], ['1e+21', `1${'0'.repeat(21)}.00`]],
    dirty: { range: [`1${'0'.repeat(48)}`], round: ['0.001', '1e-3'], 'not a number': ['', '1x'] },
  },
  { type: 'varchar(3)', kept: ['😀😀😀', 'a  '], dirty: tooLong('abcd', 'abc ') },
  { type: 'text', kept: AWKWARD },
];

const MYSQL: ValueCase[] = [
  ...IN_BOTH,
  { type: 'tinyint unsigned', kept: ['0', '255'], dirty: outside('-1', '256') },
  { type: 'mediumint', kept: ['-8388608', '8388607'], dirty: outside('8388608', '-8388609') },
  { type: 'bigint unsigned', kept: ['18446744073709551615'], dirty: outside('-1', '18446744073709551616') },
  { type: 'decimal(4,1) unsigned', kept: ['999.9'], dirty: outside('-0.1') },
  { type: 'year', kept: [['0', '0000'], '1901', '2155'], dirty: outside('1900', '99', '2156') },
  { type: 'bit(1)', shown: '? + 0', kept: [['true', '1'], '0'] },
  { type: 'bit(3)', shown: '? + 0', kept: ['7', '1'], dirty: outside('8', '-1') },
  { type: 'bit(64)', shown: 'CAST(? AS UNSIGNED)', kept: ['18446744073709551615'] },
  {
    type: 'double',
    kept: ['0.1', '1.7976931348623157e308', '5e-324', '0.30000000000000004'],
    dirty: { finite: ['NaN', '-Infinity'] },
  },
  {
    type: 'float',
    shown: '? + 0e0',
    kept: [
      ['0.1', '0.10000000149011612'],
      ['3.4028235e38', '3.4028234663852886e38'],
    ],
    dirty: { round: ['0.123456789'] },
  },
  { type: 'double(4,2)', kept: ['99.99', '-1.14'], dirty: { round: ['1.005'], range: ['100'] } },
  {
    type: 'date',
    kept: ['0001-01-01', '9999-12-31'],
    dirty: { range: ['10000-01-01', '-0001-01-01'], 'time of day': ['2020-01-01 01:00:00'] },
  },
  {
    type: 'datetime',
    kept: ['1000-01-01 00:00:00'],
    dirty: { second: ['2020-01-01 00:00:00.5', '1960-01-01 00:00:00.000001'] },
  },
  { type: 'datetime(3)', kept: ['1969-12-31 23:59:59.999'], dirty: { second: ['2020-01-01 00:00:00.0001'] } },
  { type: 'datetime(6)', kept: ['9999-12-31 23:59:59.999999'] },
  {
    type: 'timestamp(6) NULL',
    kept: [
      '1970-01-01 00:00:01.000000',
      '2038-01-19 03:14:07.999999',
      ['2021-03-14 02:30:00+02', '2021-03-14 00:30:00.000000'],
    ],
    dirty: outside('1970-01-01 00:00:00', '2038-01-19 03:14:08'),
  },
  {
    type: 'time(1)',
    kept: ['-838:59:59.0', ['1:02:03.50', '01:02:03.5'], ['10:30', '10:30:00.0']],
    dirty: { 'not a time': ['839:00:00', '838:59:59.1', '01:02:03.45', '1234', '01:60:00'] },
  },
  { type: 'char(3)', kept: [' a'], dirty: { trailing: ['a '] } },
  { type: 'tinytext', kept: ['a\0b', `${'é'.repeat(127)}a`], dirty: tooLong('é'.repeat(128)) },
  { type: 'varchar(9) CHARACTER SET utf8mb3', kept: ['é€'], dirty: { lacks: ['😀'] } },
  { type: 'varchar(9) CHARACTER SET latin1', kept: ['é€?\\'], dirty: { lacks: ['Ж', '😀'] } },
  { type: 'varchar(9) CHARACTER SET gbk', kept: ['中文'], dirty: { lacks: ['한'] } },
  { type: 'varchar(9) CHARACTER SET utf16', kept: ['😀é'] },
  {
    type: "enum('a','it''s','b\\\\c','2','x,y')",
    kept: ['a', "it's", 'b\\c', '2', 'x,y'],
    dirty: { 'not one': ['A', '1', '', 'a '] },
  },
  {
    type: "set('a','b')",
    kept: ['', 'a,b', ['b,a', 'a,b']],
    dirty: { 'not a set': ['a,a', 'c', '3', 'a,'] },
  },
  { type: 'binary(2)', shown: 'HEX(?)', kept: [['\0 ', '0020']], dirty: { pad: ['a'], longer: ['abc'] } },
  { type: 'blob', shown: 'HEX(?)', kept: ['', ['\\\t\n', '5C090A']] },
];

export const MARIADB_CASES: ValueCase[] = [
  ...MYSQL,
  {
    type: 'json',
    kept: ['{"a": 1,  "a": 2}', `${'['.repeat(31)}${']'.repeat(31)}`],
    dirty: { 'not JSON': ['{'], nested: [`${'['.repeat(32)}${']'.repeat(32)}`] },
  },
  { type: 'uuid', kept: ['123e4567-e89b-12d3-a456-426614174000'], dirty: { UUID: ['123'] } },
  { type: 'inet6', kept: ['2001:db8::1'], dirty: { IPv6: ['1.2.3.4'] } },
];

export const MYSQL8_CASES: ValueCase[] = [
  ...MYSQL,
  {
    type: 'json',
    kept: ['{"a": [18446744073709551615, 0.1, "é"], "b": {"a": 1}}'],
    dirty: { repeated: ['{"a": 1, "\\u0061": 2}'], rounded: ['[0.12345678901234567890]', '1e999'] },
  },
];

export const POSTGRES_TYPES = `CREATE TYPE mood AS ENUM ('ok', 'Sad'); CREATE DOMAIN code AS varchar(2);`;

export const POSTGRES_CASES: ValueCase[] = [
  ...IN_BOTH,
  { type: 'boolean', kept: ['true', ['0', 'false']] },
  { type: 'integer', kept: ['-2147483648'], dirty: outside('2147483648') },
  { type: 'oid', kept: ['4294967295'], dirty: outside('-1', '4294967296') },
  { type: 'real', kept: ['0.1', 'NaN', '-0'] },
  { type: 'float8', kept: ['5e-324', '-Infinity', '0.30000000000000004'] },
  {
    type: 'numeric',
    kept: [`1.${'0'.repeat(60)}1`, '1.50', 'NaN', 'Infinity'],
    dirty: { 'not a number': ['one'] },
  },
  { type: 'numeric(3,-2)', kept: ['99900'], dirty: { round: ['150'], range: ['100000'] } },
  {
    type: 'money',
    shown: '?::numeric',
    kept: ['-92233720368547758.08'],
    dirty: { round: ['0.001'], range: ['92233720368547758.08'] },
  },
  { type: 'date', kept: [['-4713-11-24', '4714-11-24 BC'], '1999-12-31'], dirty: outside('-4713-11-23') },
  {
    type: 'timestamp',
    kept: ['1969-12-31 23:59:59.999999', '2000-01-01 00:00:00', '294000-01-01 00:00:00'],
    dirty: outside('-5000-01-01'),
  },
  {
    type: 'timestamptz(0)',
    kept: [['2021-03-14 02:30:00+02', '2021-03-14 00:30:00+00']],
    dirty: { second: ['2020-01-01 00:00:00.5'] },
  },
  {
    type: 'time(1)',
    kept: ['24:00:00', '01:02:03.4'],
    dirty: { 'not a time': ['24:00:01', '01:02:03.45', 'now'] },
  },
  { type: 'timetz', kept: ['01:02:03+05:30'] },
  { type: 'interval(2)', kept: ['1 year 2 days 03:04:05.67'], dirty: { interval: ['00:00:00.001'] } },
  { type: 'varchar', kept: ['a'], dirty: { NUL: ['a\0b'] } },
  { type: 'char(3)', shown: "'' || ?", kept: ['abc', 'a'], dirty: tooLong('abcd') },
  { type: 'name', kept: ['n'.repeat(63)], dirty: tooLong('n'.repeat(64)) },
  { type: 'code', kept: ['ab'], dirty: tooLong('abc') },
  { type: 'mood', kept: ['Sad'], dirty: { 'not one': ['sad'] } },
  { type: 'bit(3)', kept: ['101'], dirty: { bits: ['10', '1011'] } },
  {
    type: 'bytea',
    kept: [
      ['\0\\', '\\x005c'],
      ['', '\\x'],
    ],
  },
  { type: 'uuid', kept: ['123e4567-e89b-12d3-a456-426614174000'], dirty: { UUID: ['123'] } },
  { type: 'json', kept: ['{"a": 1,  "a": 2}'], dirty: { 'not JSON': [''] } },
  {
    type: 'jsonb',
    kept: ['{"a": 0.12345678901234567890, "b": {"a": "\\\\u0000"}}'],
    dirty: { repeated: ['{"a": {}, "a": 2}'], NUL: ['"\\u0000"'], surrogate: ['"\\ud800"'] },
  },
  { type: 'inet', kept: ['10.1.2.3/8'] },
  { type: 'int4range', kept: ['[1,5)'] },
  {
    type: 'int[]',
    kept: [
      ['[1,null]', '{1,NULL}'],
      ['[]', '{}'],
    ],
  },
  { type: 'numeric(4,1)[]', kept: [['[-1.5]', '{-1.5}']], dirty: { round: ['[1, 1.55]'] } },
  { type: 'varchar(2)[]', kept: [['["a,",""]', '{"a,",""}']], dirty: tooLong('["a","abc","abcd"]') },
  { type: 'mood[]', kept: [['["ok"]', '{ok}']], dirty: { 'not one': ['["no"]'] } },
];

/** Gives each case a column, and checks what is dirty and what the server shows of the rest. */
export async function checkValues(database: TestDatabase, cases: readonly ValueCase[]): Promise<void> {
  await database.query(
    `CREATE TABLE t (id int, ${cases.map(({ type }, index) => `v${index} ${type}`).join(', ')})`,
  );
  const sink = await sinkOn(database);
  const fields = ['id', ...cases.map((_, index) => `v${index}`)].map((name) => ({ name, type: STRING }));
  const request = { table: 't', fields, keyColumns: [] };
  const table = JSON.parse(JSON.stringify(await sink.describe(request)));
  const check = sink.createCheck!(table, fields);

  /** Each column is padded with NULLs, and the last row has nothing else. */
  function convert(texts: readonly (readonly string[])[]) {
    const rowCount = 1 + Math.max(...texts.map(({ length }) => length));
    const reasons = new Map<string, string>();
    const ids = Array.from({ length: rowCount }, (_, row) => String(row));
    const columns = [ids, ...texts].map((own, column) => {
      const vector = vectorOf(
        STRING,
        ids.map((_, row) => own[row] ?? null),
      );
      const step = conversion(STRING, table.conversions[column].type, 'second');
      return step?.(vector, rowCount, (row, reason) => reasons.set(`${column - 1} ${row}`, reason)) ?? vector;
    });
    const batch: Batch = { rowCount, columns, dirty: [] };
    const fromCheck = check(batch).map(
      ({ column, row, reason }) => [`${column - 1} ${row}`, reason] as const,
    );
    return { batch, reasons: new Map([...fromCheck, ...reasons]) };
  }

  const faults = cases.map(({ dirty = {} }) =>
    Object.entries(dirty).flatMap(([reason, texts]) => texts.map((text) => ({ text, reason }))),
  );
  const { reasons } = convert(faults.map((own) => own.map(({ text }) => text)));
  for (const [column, own] of faults.entries()) {
    for (const [row, { text, reason }] of own.entries())
      expect
        .soft(reasons.get(`${column} ${row}`) ?? 'clean', `${text} in ${cases[column]!.type}`)
        .toContain(reason);
  }

  const clean = convert(cases.map(({ kept }) => kept.map((text) => [text].flat()[0]!)));
  expect([...clean.reasons]).toEqual([]);
  await runLoad(sink, request, rowsOf(clean.batch));
  const textType = database.engine === 'postgres' ? 'text' : 'char';
  const shown = cases.map(
    ({ shown = '?' }, index) => `CAST(${shown.replace('?', `v${index}`)} AS ${textType}) AS v${index}`,
  );
  const rows = await select(database, `SELECT ${shown.join(', ')} FROM t ORDER BY id`);
  for (const [column, { type, kept }] of cases.entries())
    expect
      .soft(
        rows.map((row) => row[column]),
        type,
      )
      .toEqual(rows.map((_, row) => [kept[row] ?? null].flat().at(-1)));
}
