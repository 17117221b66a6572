import type { Batch } from '../../shared/columns/batch.js';
import { type ChangeSource, OPERATION, type SurveyedTable } from '../../shared/contracts/changes.js';
import type { Source, SourceTable } from '../../shared/contracts/source.js';
import { rowsOf } from '../columns/vectors.js';
import { describeOne, NEVER, sourceOn, type Target } from '../connectors/sources.js';

/** Each row's values, and then what is dirty in it. */
export function rowsWithDirt(batch: Batch): unknown[][] {
  const rows: unknown[][] = rowsOf(batch);
  for (const { row, ...cell } of batch.dirty.toSorted((a, b) => a.column - b.column)) rows[row]!.push(cell);
  return rows;
}

/** The table `t`, followed through the source's own contract, with no lake. Its first column is its key. */
export class Followed {
  readonly rows = new Map<unknown, unknown[]>();
  changeCount = 0;
  zeroDates = 0;
  mark!: string;

  private constructor(
    readonly source: Source,
    readonly log: ChangeSource,
    readonly table: SourceTable,
  ) {}

  /** It stands where a copy would, with no rows. */
  static async open(target: Target, waitSeconds = 60): Promise<Followed> {
    const source = await sourceOn(target, {
      incremental: { column: '(log)', waitSeconds, log: { recopy: 'allow' } },
    });
    const followed = new Followed(source, await source.changes!('test'), await describeOne(source));
    followed.mark = (await followed.survey()).copyMark;
    return followed;
  }

  async survey(mostMs = 60_000): Promise<SurveyedTable & { end: string }> {
    const { tables, end } = await this.log.survey({
      tables: [{ table: this.table, after: this.mark }],
      mends: true,
      mostMs,
    });
    if (tables[0] instanceof Error) throw tables[0];
    return { ...tables[0]!, end };
  }

  /** Reads to the log's end, and starts a new read at every checkpoint. It returns how many reads that took. */
  async catchUp(): Promise<number> {
    const to = await this.log.head();
    for (let readCount = 1; ; readCount++) {
      for await (const event of this.log.read([{ table: this.table, after: this.mark }], to, NEVER)) {
        if (event.kind === 'recopy') throw new Error(`A recopy, since ${event.reason}.`);
        if (event.kind === 'checkpoint') {
          this.mark = event.markOf(0);
          if (event.isEnd) return readCount;
          break;
        }
        const { batch } = event;
        for (const [place, row] of rowsWithDirt(batch).entries()) {
          if (batch.operations[place] === OPERATION.delete) this.rows.delete(row[0]);
          else this.rows.set(row[0], row);
        }
        this.changeCount += batch.rowCount;
        this.zeroDates += batch.zeroDates;
      }
    }
  }

  async copy(): Promise<{ rows: Map<unknown, unknown[]>; zeroDates: number }> {
    const copy = { rows: new Map<unknown, unknown[]>(), zeroDates: 0 };
    const { range } = (await this.source.split(this.table, 1))[0]!;
    for await (const batch of this.source.read(this.table, range, { signal: NEVER })) {
      for (const row of rowsWithDirt(batch)) copy.rows.set(row[0], row);
      copy.zeroDates += batch.zeroDates;
    }
    return copy;
  }
}
