import { pMapIterable } from 'p-map';
import { sumOf } from '../../base/collections.js';
import { CommitRefusedError, FORCE } from '../../base/errors.js';
import type { Batch } from '../../columns/batch.js';
import { someRows } from '../../columns/take.js';
import { Vector } from '../../columns/vector.js';
import type { SourceBatch } from '../../contracts/source.js';
import type { Store } from '../../contracts/store.js';
import type { Overlap, OverlapFile } from '../../contracts/table-state.js';
import { FingerprintSet } from './fingerprint-set.js';
import type { ChosenRows, Fingerprinter } from './fingerprints.js';
import { rowCountOf } from './plan-overlap.js';

/**
 * The rows of an overlap that earlier runs have copied.
 *
 * With no key, a row that was updated looks like a new one. So the rows of each time are counted first, by `survey`,
 * and only a time that has more rows than were copied can have new ones.
 */
export class CopiedRows {
  /** Whether `survey` has met such a time. */
  hasSurplus = false;
  private rows = new Int32Array(0);
  private taken?: Vector[];

  private constructor(
    private readonly set: FingerprintSet,
    private readonly hasKey: boolean,
    private readonly fingerprinter: Fingerprinter,
  ) {}

  static async load(overlap: Overlap, fingerprinter: Fingerprinter, store: Store): Promise<CopiedRows> {
    const { hasKey } = overlap.basis;
    const perRow = hasKey ? 1 : 2;
    const read = async ({ key, rowCount }: OverlapFile) => {
      const bytes = await store.get(key);
      if (bytes?.length !== 8 * perRow * rowCount) throw lostFileError(store.locationOf(key));
      const aligned = bytes.byteOffset % 4 === 0 ? bytes : new Uint8Array(bytes);
      return new Int32Array(aligned.buffer, aligned.byteOffset, aligned.length / 4);
    };
    const chunks = pMapIterable(overlap.files, read, { concurrency: 2 });
    return new CopiedRows(
      await FingerprintSet.of(chunks, perRow * rowCountOf(overlap)),
      hasKey,
      fingerprinter,
    );
  }

  survey(batch: Batch): void {
    if (this.hasKey) return void (this.hasSurplus = true);
    const { low, high } = this.fingerprinter.ofTimes(this.allOf(batch));
    for (let row = 0; row < batch.rowCount; row++)
      if (!this.set.take(low[row]!, high[row]!)) this.hasSurplus = true;
  }

  /** The batch's other rows. They are valid until the batch changes, or the next call. */
  dropFrom(batch: SourceBatch): SourceBatch {
    const { set, fingerprinter } = this;
    const all = this.allOf(batch);
    const { low, high } = fingerprinter.ofRows(all);
    const times = this.hasKey ? undefined : fingerprinter.ofTimes(all);
    const { rows } = all;
    let count = 0;
    for (let row = 0; row < batch.rowCount; row++) {
      const isCopied = times
        ? set.has(times.low[row]!, times.high[row]!) || set.take(low[row]!, high[row]!)
        : set.has(low[row]!, high[row]!);
      if (!isCopied) rows[count++] = row;
    }

    const columns = (this.taken ??= batch.columns.map(({ type }) => new Vector(type)));
    const { dirty } = someRows(batch, rows.subarray(0, count), columns);
    // A batch does not tell which of its NULLs were zero dates.
    const nullTimes = sumOf(columns, ({ type, nullCount }) =>
      type.kind === 'date' || type.kind === 'timestamp' ? nullCount : 0,
    );
    return { ...batch, rowCount: count, columns, dirty, zeroDates: Math.min(batch.zeroDates, nullTimes) };
  }

  close(): void {
    this.set.close();
  }

  private allOf({ columns, rowCount }: Batch): ChosenRows {
    if (this.rows.length < rowCount) this.rows = new Int32Array(2 * rowCount);
    for (let row = 0; row < rowCount; row++) this.rows[row] = row;
    return { columns, rows: this.rows, count: rowCount };
  }
}

function lostFileError(location: string): CommitRefusedError {
  return new CommitRefusedError(
    `${location}, which lists the rows that were copied just below the watermark, is missing or damaged. If another ` +
      `run has committed meanwhile, run the job again. If not, restore the file, or run once with ${FORCE}, which ` +
      'does not look for late rows.',
  );
}
