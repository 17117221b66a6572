import { sumOf } from '../../base/collections.js';
import { InvalidJobError, SailfanError } from '../../base/errors.js';
import type { Reader } from '../../contracts/job.js';
import type { SourceTable } from '../../contracts/source.js';
import { isAmong, findColumn } from '../../job/names.js';
import { bracketed, renderSql, whereAll } from '../sql/sql-text.js';
import { type CatalogColumn, type CatalogTable, isComputed, lookUpTable } from './catalog.js';
import type { Client } from './client.js';
import { quoteName, quoteTable, quoteText } from './quote.js';
import { type Stamp, stampOf } from './same-table.js';
import { canSplitOn, type KeyColumn } from './split.js';
import { asBinary, castEach, columnTypeOf, type Shape, shapeOf, wireTypeOf } from './types.js';

const GUESSED_CELL_BYTES = 16;

export type TableSpec = {
  /** `from` and `filter` are SQL. */
  readonly from: string;
  readonly filter?: string;
  readonly columns: readonly {
    readonly sql: string;
    readonly typeName: string;
    readonly isBinary: boolean;
  }[];
  readonly key: readonly KeyColumn[];
  /** For a table that can be split. */
  readonly stamp?: Stamp;
};

export function readShapeOf({ typeName, isBinary }: Omit<TableSpec['columns'][number], 'sql'>): Shape {
  return isBinary ? asBinary(shapeOf(typeName)!) : shapeOf(typeName)!;
}

export async function describeTable(
  client: Client,
  reader: Reader,
  database: string,
  name: string,
): Promise<SourceTable<TableSpec>> {
  await refuseCutAnswers(client);
  const table = await lookUpTable(client, database, name);
  const { label } = table;
  const chosen =
    reader.columns?.map((column) => findColumn(table.columns, column, label)) ??
    table.columns.filter((column) => !isComputed(column));
  const columns = chosen.map((column, place) => planColumn(column, place, reader, label));
  const key = chooseKey(table, reader);

  const from = quoteTable(database, name);
  const filter = reader.filter && bracketed(renderSql(reader.filter, quoteText));
  const estimatedRows = await client.count(`SELECT count() FROM ${from}${whereAll([filter])}`);
  const storedBytes = sumOf(chosen, (column) => column.sizeBytes);
  const storedRows =
    filter && storedBytes > 0 ? await client.count(`SELECT count() FROM ${from}`) : estimatedRows;
  const rowBytes = storedBytes / Math.max(1, storedRows) || GUESSED_CELL_BYTES * chosen.length;

  const fields = chosen.map(({ name, typeName }, place) => ({
    name,
    type: columnTypeOf(readShapeOf(columns[place]!)),
    sourceType: typeName,
  }));
  const asText = chosen.filter(({ typeName }) => {
    const scalar = shapeOf(typeName)?.scalar;
    return scalar?.toWire && !scalar.fromWire;
  });
  const splitKey = key.map((column) => column.name);
  const notes = [
    key.length > 0
      ? `It is split on ${splitKey.join(', ')}.`
      : 'It is read in one query. To split it, name a column in "split_field".',
    asText.length > 0 && `The server casts ${asText.map(({ name }) => name).join(', ')} to text.`,
    /(Replacing|Collapsing|Summing|Aggregating)MergeTree$/.test(table.engine) &&
      `Rows that its ${table.engine} has yet to merge are copied as they are. To merge them, read a view with FINAL.`,
  ];
  return {
    label,
    fields,
    primaryKey: [],
    splitKey,
    isSplittable: key.length > 0,
    estimatedRows,
    estimatedBytes: Math.round(estimatedRows * rowBytes),
    notes: notes.filter((note) => note !== false),
    spec: {
      from,
      filter,
      columns,
      key,
      ...(key.length > 0 && { stamp: await stampOf(client, database, name) }),
    },
  };
}

/** Under these settings the server ends an answer early and reports success. */
async function refuseCutAnswers(client: Client): Promise<void> {
  for (const [name, value] of await client.settings()) {
    const cuts = /^(limit|offset|skip_unavailable_shards)$/.test(name)
      ? value !== '0'
      : /^(read|result|sort|timeout|set|join|transfer)_overflow/.test(name) && value !== 'throw';
    if (!cuts) continue;
    throw new SailfanError(
      `The login's profile on ${client.server} sets ${name} to ${value}, so rows could be left out with no error. ` +
        'Use a login whose profile keeps the default.',
    );
  }
}

function planColumn({ name, typeName }: CatalogColumn, place: number, { rules }: Reader, table: string) {
  const shape = shapeOf(typeName);
  if (!shape) {
    if (isAmong(rules.exclude, name)) return { sql: `'${place}'`, typeName: 'String', isBinary: false };
    throw new InvalidJobError(
      `${name} of ${table} is ${typeName}, which sailfan cannot read. Leave it out with "exclude_columns", or ` +
        'read a view that casts it.',
    );
  }
  const cast = rules.cast.find(({ column }) => isAmong([column], name))?.type;
  const value = castEach(shape, quoteName(name), shape.scalar.toWire);
  return {
    // An alias would take the place of its column in the filter, so there is none.
    sql: shape.isWrapped || shape.scalar.toWire ? `CAST(${value} AS ${wireTypeOf(shape)})` : value,
    typeName,
    isBinary: (cast?.kind === 'array' ? cast.element : cast)?.kind === 'binary',
  };
}

function chooseKey({ columns, sortingKey, label }: CatalogTable, { splitKey }: Reader): KeyColumn[] {
  const key: KeyColumn[] = [];
  for (const part of splitKey ?? sortingKey.split(', ')) {
    const column = splitKey
      ? findColumn(columns, part, label)
      : columns.find(({ name }) => name === part || quoteName(name) === part);
    if (column && canSplitOn(column.typeName)) {
      key.push({ name: column.name, typeName: column.typeName });
    } else if (splitKey) {
      throw new InvalidJobError(
        `${part} of ${label} is ${column!.typeName}. "split_field" needs an integer of up to 64 bits, a Date, a ` +
          'DateTime or a String.',
      );
    } else {
      break;
    }
  }
  return key;
}
