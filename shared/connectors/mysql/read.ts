import type { Reader } from '../../contracts/job.js';
import type { ReadOptions, SourceBatch } from '../../contracts/source.js';
import { type Key, type KeyRange, rangeConditions } from '../sql/key-range.js';
import { rowTooLargeError } from '../sql/read-errors.js';
import { whereAll } from '../sql/sql-text.js';
import { isText, valueSql } from './columns.js';
import { RowDecoder } from './decode.js';
import { keyOfRow, keyParts, keySql, orderSql, queryKeys } from './key-values.js';
import { OversizeRow } from './packets.js';
import type { Session } from './session.js';
import { filterSql, type MysqlTable, relationSql, type Spec } from './spec.js';

/** A query holds back the server's purging of old row versions, so a long read goes on in a new one. */
const QUERY_MS = 30_000;
/** A key that repeats is read in pages, which grow until one takes about this long. */
const PAGE_MS = 5000;
const FIRST_PAGE_ROWS = 5000;

/**
 * The key comes first, so that a row's start gives its cursor, and text last, so that it is checked in one
 * piece. `places` is as `RowDecoder` takes it.
 */
function selectList({ columns, key }: Spec): { list: string[]; places: number[] } {
  const values = columns.map(valueSql);
  const keys = (key?.columns ?? []).map(keySql);
  const shared = keys.map((sql) => values.indexOf(sql));
  const rest = [...values.keys()]
    .filter((place) => !shared.includes(place))
    .sort((left, right) => Number(isText(columns[left]!)) - Number(isText(columns[right]!)));
  return { list: [...keys, ...rest.map((place) => values[place]!)], places: [...shared, ...rest] };
}

export function readSql(reader: Reader, spec: Spec, range: KeyRange): string {
  const { name, key, increment } = spec;
  const where = whereAll([
    ...rangeConditions(keyParts(key?.columns ?? []), range),
    increment?.sql,
    filterSql(reader),
  ]);
  const order = key?.isOrdered && key.isUnique ? orderSql(key.columns) : '';
  return `SELECT ${selectList(spec).list.join(', ')} FROM ${relationSql(reader, name, key?.index)}${where}${order}`;
}

/** Reads one split, in as many queries as it takes. */
export class SplitReader {
  constructor(
    private readonly session: Session,
    private readonly reader: Reader,
    private readonly table: MysqlTable,
    private readonly options: ReadOptions,
  ) {}

  read(split: KeyRange): AsyncGenerator<SourceBatch> {
    const { key } = this.table.spec;
    const range = { ...split, after: (this.options.cursor as Key | undefined) ?? split.after };
    return key?.isOrdered && !key.isUnique ? this.readPages(range) : this.readOn(range);
  }

  private async *readOn(range: KeyRange): AsyncGenerator<SourceBatch> {
    for (let isDone = false; !isDone;) {
      const startedAtMs = Date.now();
      isDone = true;
      for await (const { batch, isLast } of this.query(range)) {
        yield batch;
        if (isLast || batch.cursor === undefined || Date.now() - startedAtMs < QUERY_MS) continue;
        range = { ...range, after: batch.cursor as Key };
        isDone = false;
        break;
      }
    }
  }

  /** Only the server knows which keys are equal, so it is asked where each page ends, and cursors fall there. */
  private async *readPages({ after, upTo }: KeyRange): AsyncGenerator<SourceBatch> {
    for (let rowCount = FIRST_PAGE_ROWS; ;) {
      const startedAtMs = Date.now();
      const end = await this.keyAt({ after, upTo }, rowCount);
      for await (const { batch, isLast } of this.query({ after, upTo: end ?? upTo })) {
        yield isLast ? { ...batch, cursor: end } : batch;
      }
      if (!end) return;
      after = end;
      rowCount = Math.ceil(rowCount * Math.min(4, PAGE_MS / Math.max(1, Date.now() - startedAtMs)));
    }
  }

  private async keyAt(range: KeyRange, rowCount: number): Promise<Key | undefined> {
    const { name, key, increment } = this.table.spec;
    const { columns, index } = key!;
    const { signal } = this.options;
    const sql =
      `SELECT ${columns.map(keySql).join(', ')} FROM ${relationSql(this.reader, name, index)}` +
      `${whereAll([...rangeConditions(keyParts(columns), range), increment?.sql])}${orderSql(columns)} LIMIT ${rowCount - 1}, 1`;
    return (await queryKeys(await this.session.open(signal), columns, sql, signal))[0];
  }

  private async *query(range: KeyRange): AsyncGenerator<{ batch: SourceBatch; isLast: boolean }> {
    const { label, spec } = this.table;
    const { signal } = this.options;
    const keyColumns = spec.key?.columns ?? [];
    const hasCursors = spec.key?.isOrdered && spec.key.isUnique;
    const client = await this.session.open(signal);
    let decoder: RowDecoder | undefined;
    try {
      for await (const { columns, rows, isLast } of client.stream(
        readSql(this.reader, spec, range),
        signal,
      )) {
        decoder ??= new RowDecoder(label, spec.columns, selectList(spec).places, columns);
        const lastRow = rows.bytes.subarray(rows.starts[rows.count - 1], rows.ends[rows.count - 1]);
        const cursor = hasCursors ? keyOfRow(keyColumns, columns, lastRow) : undefined;
        yield { batch: { ...decoder.decode(rows), sizeBytes: rows.sizeBytes, cursor }, isLast };
      }
    } catch (error) {
      if (!(error instanceof OversizeRow)) throw error;
      const values = keyOfRow(keyColumns, error.columns, error.head);
      const key = keyColumns.map(({ name }, index) => ({ column: name, value: values[index]! }));
      throw rowTooLargeError(label, key, this.reader.rules);
    }
  }
}
