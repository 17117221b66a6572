import { timeOfMark } from '../../base/marks.js';
import type { Batch } from '../../columns/batch.js';
import type { RowHashes } from '../../columns/row-hash.js';
import type { Vector } from '../../columns/vector.js';
import type { Store } from '../../contracts/store.js';
import type { OverlapFile, WatermarkMove } from '../../contracts/table-state.js';
import type { Fingerprinter } from './fingerprints.js';

const FILE_WORDS = 2 << 20;

/** Stores the fingerprints of the rows that one step reads in one watermark's next overlap. */
export class OverlapRecorder {
  readonly files: OverlapFile[] = [];
  private readonly above: number;
  private readonly mark: number;
  private readonly hasKey: boolean;
  private rowsLeft: number;
  private rows = new Int32Array(0);
  private words = new Int32Array(0);
  private wordCount = 0;
  private rowCount = 0;
  private newest = -Infinity;

  constructor(
    { to, overlapLimit = Infinity }: WatermarkMove,
    private readonly timePlace: number,
    private readonly fingerprinter: Fingerprinter,
    private readonly store: Store,
    private readonly keyPrefix: string,
  ) {
    this.above = timeOfMark(to.overlap!.above)!.value;
    this.mark = timeOfMark(to.mark!)!.value;
    this.hasKey = to.overlap!.basis.hasKey;
    this.rowsLeft = overlapLimit;
  }

  async add({ columns, rowCount }: Batch): Promise<void> {
    // An overlap that has passed its limit is dropped at the commit.
    if (this.rowsLeft < 0) return;
    if (this.rows.length < rowCount) this.rows = new Int32Array(2 * rowCount);
    const count = this.chooseRows(columns[this.timePlace]!, rowCount);
    if (count === 0) return;
    const chosen = { columns, rows: this.rows, count };
    this.append(this.fingerprinter.ofRows(chosen));
    if (!this.hasKey) this.append(this.fingerprinter.ofTimes(chosen));
    this.rowCount += count;
    this.rowsLeft -= count;
    if (this.wordCount + 4 * rowCount > FILE_WORDS) await this.flush();
  }

  async flush(): Promise<void> {
    const { rowCount, newest, words, wordCount } = this;
    if (rowCount === 0) return;
    const key = `${this.keyPrefix}-${this.files.length}`;
    this.files.push({ key, rowCount, newest });
    [this.rowCount, this.wordCount, this.newest] = [0, 0, -Infinity];
    await this.store.put(key, new Uint8Array(words.buffer, 0, 4 * wordCount));
  }

  private chooseRows({ words, present, width }: Vector, rowCount: number): number {
    const { rows, above, mark } = this;
    let { newest } = this;
    let count = 0;
    for (let row = 0; row < rowCount; row++) {
      const at = row * width;
      const value = width === 1 ? words[at]! : words[at + 1]! * 2 ** 32 + (words[at]! >>> 0);
      // A time that could not be read, such as 2024-05-00, may lie anywhere up to the mark.
      const time = present[row] ? value : mark;
      if (time <= above) continue;
      rows[count++] = row;
      if (time > newest) newest = time;
    }
    this.newest = newest;
    return count;
  }

  private append({ low, high }: RowHashes): void {
    const needed = this.wordCount + 2 * low.length;
    if (needed > this.words.length) {
      const words = new Int32Array(Math.max(needed, Math.min(2 * needed, FILE_WORDS)));
      words.set(this.words);
      this.words = words;
    }
    const { words, wordCount } = this;
    for (let row = 0; row < low.length; row++) {
      words[wordCount + 2 * row] = low[row]!;
      words[wordCount + 2 * row + 1] = high[row]!;
    }
    this.wordCount = needed;
  }
}
