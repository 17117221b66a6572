// Streams a table's first rows from mysql2 into parquetjs-lite, and prints how many it wrote.
import mysql from 'mysql2';
import parquet from 'parquetjs-lite';

const [table, limit, file] = process.argv.slice(2);

// parquetjs-lite has no decimals, so they are doubles here.
const COLUMNS_BY_TYPE = {
  INT64: ['id', 'orderkey'],
  INT32: ['partkey', 'suppkey', 'linenumber'],
  DOUBLE: ['quantity', 'extendedprice', 'discount', 'tax'],
  UTF8: ['returnflag', 'linestatus', 'shipinstruct', 'shipmode', 'comment'],
  DATE: ['shipdate', 'receiptdate'],
  TIMESTAMP_MILLIS: ['updated_at'],
};
const fields = Object.entries(COLUMNS_BY_TYPE).flatMap(([type, names]) =>
  names.map((name) => [name, { type, optional: true, compression: 'SNAPPY' }]),
);

const writer = await parquet.ParquetWriter.openFile(
  new parquet.ParquetSchema(Object.fromEntries(fields)),
  file,
);
const connection = mysql.createConnection({
  uri: process.env.SOURCE_URL,
  decimalNumbers: true,
  timezone: 'Z',
});

let rows = 0;
for await (const row of connection.query('SELECT * FROM ?? LIMIT ?', [table, Number(limit)]).stream()) {
  await writer.appendRow(row);
  rows++;
}
await writer.close();
connection.end();
console.log(String(rows));
