import { expect, it } from 'vitest';
import { EVERY_TYPE, readHive, writeLake } from '../connectors/hive/tables.js';
import type { Metastore } from '../rig/metastore.js';
import type { QueryEngine } from '../rig/query-engine.js';
import { scratchFolder } from '../rig/scratch.js';

/** Hive-layout tables, which Spark and sailfan find through one metastore. */
export function metastoreSuite(started: () => { spark: QueryEngine; metastore: Metastore }): void {
  const keysOf = (db_name: string, table_name: string) => ({
    ...{ db_name, table_name },
    metastore_properties: { 'hive.metastore.uris': started().metastore.uri },
  });

  /** The rows of each statement. Spark then forgets the settings that they made. */
  async function spark(...statements: string[]): Promise<any[][][]> {
    const results = [];
    for (const sql of statements) results.push(await started().spark.query(sql));
    for (const [, setting] of statements.join('\n').matchAll(/^SET ([^=]+)/gm))
      await started().spark.query(`RESET ${setting}`);
    return results;
  }

  it('reads every type, and the newest version of each partition', async () => {
    const warehouse = scratchFolder();
    const days = keysOf('lake', 'days');
    await writeLake(warehouse, EVERY_TYPE, keysOf('lake', 'every'));
    await writeLake(warehouse, "SELECT 1 AS id, 'a/b: 5%' AS k", {
      ...days,
      partition: 'dt=1',
      partition_by: 'k',
    });
    await writeLake(warehouse, "SELECT 2 AS id, 'old' AS k", {
      ...days,
      partition: 'dt=2',
      partition_by: 'k',
    });
    const newer = "SELECT 5000000000 AS id, NULL::TEXT AS k, 'x' AS note";
    await writeLake(warehouse, newer, { ...days, partition: 'dt=2', partition_by: 'k' });

    const asText = 'flag tiny small big single wide price exact day clock instant note numbers words'.split(
      ' ',
    );
    const [every, partitioned] = await spark(
      `SELECT array(${asText.map((name) => `string(${name})`)}, hex(blob)) AS texts FROM lake.every ORDER BY id`,
      'SELECT * FROM lake.days ORDER BY id',
    );
    expect(every!.map(([texts]) => texts)).toEqual([
      [
        ...['true', '-128', '-32768', '-9223372036854775808', '0.1', '4.9E-324', '-9999999.99'],
        ...[`-${'9'.repeat(28)}.0000000001`, '1000-01-01', '1969-12-31 23:59:59.999999'],
        ...['2024-02-29 13:00:00.000001', 'é😀"', '[9007199254740993, null]', '[a, ]', '00FF'],
      ],
      [
        ...[
          'false',
          '127',
          '32767',
          '9007199254740993',
          '-1.5E30',
          '0.30000000000000004',
          '0.01',
          '1.0000000000',
        ],
        ...['9999-12-31', '9999-12-31 23:59:59', '1970-01-01 00:00:00', '', '[]', '[null]', ''],
      ],
      Array(15).fill(null),
    ]);
    expect(partitioned).toEqual([
      [1, null, '1', 'a/b: 5%'],
      [5_000_000_000, 'x', '2', null],
    ]);
  });

  it('writes tables that sailfan reads and overwrites', async () => {
    const folder = scratchFolder();
    const row = (k: number) => `SELECT 9007199254740993L AS Id, TIMESTAMP '1969-12-31 23:59:59.999999' AS at,
      -1.5BD AS small, -12345678901234567890.5BD AS wide, array(1, NULL) AS list, array(1, 2) AS strict,
      map('a', array(named_struct('b', DATE '2027-01-03'))) AS nested, array(named_struct('x', 1)) AS points, ${k} AS k`;
    const ways = [
      [],
      ['spark.sql.parquet.writeLegacyFormat=true', 'spark.sql.parquet.compression.codec=lz4'],
      [
        'parquet.writer.version=v2',
        'spark.sql.parquet.compression.codec=zstd',
        'spark.sql.parquet.outputTimestampType=TIMESTAMP_MICROS',
      ],
    ];
    await spark(
      `CREATE DATABASE theirs LOCATION '${folder}'`,
      `CREATE TABLE theirs.native USING parquet PARTITIONED BY (k) AS ${row(0)}`,
      ...ways.flatMap((settings, k) => [
        ...settings.map((setting) => `SET ${setting}`),
        `INSERT INTO theirs.native ${row(k + 1)}`,
      ]),
      'SET spark.sql.hive.convertMetastoreParquet=false',
      'SET hive.exec.dynamic.partition.mode=nonstrict',
      'RESET parquet.writer.version',
      `CREATE TABLE theirs.hive STORED AS PARQUET PARTITIONED BY (k) AS ${row(0)}`,
      'CREATE TABLE theirs.flat USING parquet AS SELECT 1 AS id',
      'CREATE TABLE theirs.days USING parquet PARTITIONED BY (dt) AS SELECT id, string(id) AS dt FROM range(2)',
    );
    const text = (k: number) =>
      '9007199254740993,1969-12-31 23:59:59.999999,-1.5,-12345678901234567890.5,[1,null],[1,2],' +
      `{"a":[{"b":"2027-01-03"}]},[{"x":1}],${k}`;
    expect((await readHive(keysOf('theirs', 'native'))).rows).toEqual([0, 1, 2, 3].map(text));
    expect((await readHive(keysOf('theirs', 'hive'))).rows).toEqual([text(0)]);

    const warehouse = scratchFolder();
    await writeLake(warehouse, "SELECT 5000000000 AS id, 'x' AS note", keysOf('theirs', 'flat'));
    await writeLake(warehouse, "SELECT 7 AS id, 'x' AS note", {
      ...keysOf('theirs', 'days'),
      partition: 'dt=1',
    });
    await spark('REFRESH TABLE theirs.flat', 'REFRESH TABLE theirs.days');
    expect(await spark('SELECT * FROM theirs.flat', 'SELECT * FROM theirs.days ORDER BY id')).toEqual([
      [[5_000_000_000, 'x']],
      [
        [0, null, '0'],
        [7, 'x', '1'],
      ],
    ]);
  });
}
