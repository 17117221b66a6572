import type { SourceField } from '../../../shared/contracts/source.js';
import type { TestDatabase } from '../../rig/databases.js';
import { duckdb } from '../../rig/readers.js';

/** SQL that gives a column as the same text on the server and in DuckDB. */
function textSql({ name, type, sourceType }: SourceField): [server: string, duckdb: string] {
  const cast = `CAST(${name} AS VARCHAR)`;
  if (/^(geom|point|polygon)/.test(sourceType)) return [`HEX(ST_AsBinary(${name}))`, `hex(${name})`];
  switch (type.kind) {
    case 'binary':
      return [`HEX(${name})`, `hex(${name})`];
    case 'string':
      return [`HEX(CAST(${name} AS CHAR CHARACTER SET utf8mb4))`, `hex(encode(${name}))`];
    case 'float':
    case 'double':
      // Both write the shortest text that reads back as the same double.
      return [`${name} * 1e0`, `CAST(CAST(${name} AS DOUBLE) AS VARCHAR)`];
    case 'date':
      return [`CAST(${name} AS CHAR)`, cast];
    case 'timestamp':
      return [`DATE_FORMAT(${name}, '%Y-%m-%d %H:%i:%s.%f')`, `strftime(${name}, '%Y-%m-%d %H:%M:%S.%f')`];
    case 'boolean':
      return [`CAST(${name} + 0 AS CHAR)`, `CAST(CAST(${name} AS INT) AS VARCHAR)`];
    default:
      // DuckDB leaves out the zero before the point of a decimal that has only decimals.
      return [`CAST(${name} + 0 AS CHAR)`, `regexp_replace(${cast}, '^(-?)\\.', '\\10.')`];
  }
}

/** A table as the server writes it out, and its copy as DuckDB does. Neither goes through our decoder. */
export async function bothSides(
  database: TestDatabase,
  name: string,
  fields: readonly SourceField[],
  file: string,
) {
  const list = (side: 0 | 1) => fields.map((field) => `${textSql(field)[side]} AS ${field.name}_`).join(', ');
  const floats = fields
    .filter(({ type }) => type.kind === 'float' || type.kind === 'double')
    .map(({ name }) => `${name}_`);
  const tidy = (rows: any[]) =>
    rows.map((row) => ({
      ...row,
      ...Object.fromEntries(floats.map((key) => [key, row[key] === null ? null : Number(row[key]) + 0])),
    }));
  return {
    server: tidy(
      await database.query(`SET time_zone = '+00:00'; SELECT ${list(0)} FROM ${name} ORDER BY id`),
    ),
    lake: tidy(await duckdb(`SELECT ${list(1)} FROM '${file}' ORDER BY id`)),
  };
}
