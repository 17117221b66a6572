import type { Batch } from '../../columns/batch.js';
import { GrowingBuffer } from '../../columns/bytes.js';
import type { Field } from '../../columns/types.js';
import { RecordDecoder } from './record-decoder.js';
import { encodeRecords } from './record-encoder.js';
import { COPY_WORDS, layoutOf, type RecordLayout } from './record-layout.js';
import { cutSlices } from './slices.js';
import { SpillFile } from './spill-file.js';

/** How much is written or read at a time. Small enough to stay in the processor's cache. */
const BLOCK_BYTES = 256 * 1024;
const BLOCK_WORDS = BLOCK_BYTES / 4;
const FETCH_ROWS = 64;
/** A spill is made in one go, so all sorters can share this. */
const BLOCK = new Int32Array(BLOCK_WORDS + COPY_WORDS);

/** One buffer's worth of records in the spill file, by partition. */
interface Run {
  /** The partitions that have records here, ascending. */
  readonly ids: Int32Array;
  /** The word at which each one's records end, from the start of the run. */
  readonly ends: Int32Array;
  readonly position: number;
  /** How many of the partitions have been read back. */
  readCount: number;
}

/** Takes rows of any partitions in any order, and gives them back a partition at a time, in the order they came. */
export class PartitionSorter {
  partitionCount = 0;
  /** What the list of runs takes in memory. */
  indexBytes = 0;
  private readonly layout: RecordLayout;
  private readonly decoder: RecordDecoder;
  private readonly file = new SpillFile();
  private readonly runs: Run[] = [];
  private readonly seen: boolean[] = [];
  private readonly records = new GrowingBuffer();
  private wordCount = 0;
  /** For each buffered row, its partition and the word at which its record starts. */
  private readonly rows = new GrowingBuffer();
  private rowCount = 0;
  private readonly order = new GrowingBuffer();

  constructor(
    fields: readonly Field[],
    private readonly memoryBytes: number,
  ) {
    this.layout = layoutOf(fields);
    this.decoder = new RecordDecoder(fields, this.layout);
  }

  get sizeBytes(): number {
    return this.file.sizeBytes + this.wordCount * 4;
  }

  add(batch: Batch, ids: Int32Array): void {
    for (const { from, to } of cutSlices(batch, this.memoryBytes)) {
      const starts = encodeRecords(this.layout, batch.columns, from, to, this.records, this.wordCount);
      const rows = this.rows.reserve((this.rowCount + to - from) * 8).words;
      for (let row = from, at = this.rowCount * 2; row < to; row++, at += 2) {
        const id = (rows[at] = ids[row]!);
        rows[at + 1] = starts[row - from]!;
        while (id >= this.seen.length) this.seen.push(false);
        if (!this.seen[id]) this.partitionCount++;
        this.seen[id] = true;
      }
      this.rowCount += to - from;
      this.wordCount = starts[to - from]!;
      if (this.wordCount * 4 + this.rowCount * 12 >= this.memoryBytes / 5) this.spill();
    }
  }

  /** Ends the input. Returns the partitions that have rows, in the order in which they must be read. */
  seal(): number[] {
    if (this.rowCount > 0) this.spill();
    for (const buffer of [this.rows, this.order]) buffer.release();
    return this.seen.flatMap((isSeen, id) => (isSeen ? [id] : []));
  }

  *read(id: number): Generator<Batch> {
    const { records } = this;
    let heldBytes = 0;
    for (const run of this.runs) {
      if (run.ids[run.readCount] !== id) continue;
      let position = run.position + (run.ends[run.readCount - 1] ?? 0) * 4;
      const end = run.position + run.ends[run.readCount++]! * 4;
      while (position < end) {
        const blockBytes = heldBytes < 4 ? BLOCK_BYTES : Math.max(BLOCK_BYTES, records.words[0]! * 4);
        const length = Math.min(end - position, blockBytes - heldBytes);
        const readBytes = this.file.read(
          position,
          length,
          records.reserve(heldBytes + length).bytes,
          heldBytes,
        );
        position += readBytes;
        heldBytes += readBytes;
        if (heldBytes === blockBytes) heldBytes = yield* this.decodeHeld(heldBytes);
      }
    }
    yield* this.decodeHeld(heldBytes);
  }

  close(): void {
    this.file.close();
    this.records.release();
  }

  /** Yields the whole records, moves what is left to the front, and returns its size. */
  private *decodeHeld(heldBytes: number): Generator<Batch, number> {
    const { records } = this;
    const heldWords = heldBytes >>> 2;
    let at = 0;
    while (at < heldWords && at + records.words[at]! <= heldWords) {
      const { batch, end } = this.decoder.decode(records, at, heldWords);
      at = end;
      yield batch;
    }
    records.bytes.copyWithin(0, at * 4, heldBytes);
    return heldBytes - at * 4;
  }

  private spill(): void {
    const rowEnds = this.sortRows();
    const position = this.file.sizeBytes;
    const ids: number[] = [];
    const ends: number[] = [];
    let heldWords = 0;
    rowEnds.forEach((to, id) => {
      const from = rowEnds[id - 1] ?? 0;
      if (from === to) return;
      heldWords = this.spillRows(from, to, heldWords);
      ids.push(id);
      ends.push((this.file.sizeBytes - position) / 4 + heldWords);
    });
    this.file.append(Buffer.from(BLOCK.buffer, 0, heldWords * 4));
    this.runs.push({ ids: Int32Array.from(ids), ends: Int32Array.from(ends), position, readCount: 0 });
    this.indexBytes += ids.length * 8;
    this.rowCount = this.wordCount = 0;
  }

  /** A counting sort of the records' starts into `order`. Returns where each partition's rows end in it. */
  private sortRows(): Int32Array {
    const rows = this.rows.words;
    const order = this.order.reserve(this.rowCount * 4).words;
    const places = new Int32Array(this.seen.length + 1);
    for (let at = 0; at < this.rowCount * 2; at += 2) places[rows[at]! + 1]!++;
    for (let id = 1; id < places.length; id++) places[id]! += places[id - 1]!;
    for (let at = 0; at < this.rowCount * 2; at += 2) order[places[rows[at]!]!++] = rows[at + 1]!;
    return places;
  }

  /** Sends a stretch of `order` to the file through `BLOCK`, and returns how many words that still holds. */
  private spillRows(from: number, to: number, heldWords: number): number {
    const order = this.order.words;
    const { words, bytes } = this.records;
    for (let i = from; i < to; i++) {
      if ((i & (FETCH_ROWS - 1)) === 0) fetchAhead(words, order, i, Math.min(this.rowCount, i + FETCH_ROWS));
      const start = order[i]!;
      const size = words[start]!;
      if (heldWords + size > BLOCK_WORDS) {
        this.file.append(Buffer.from(BLOCK.buffer, 0, heldWords * 4));
        heldWords = 0;
      }
      if (size > BLOCK_WORDS) {
        this.file.append(bytes.subarray(start * 4, (start + size) * 4));
        continue;
      }
      copyToBlock(words, start, size, heldWords);
      heldWords += size;
    }
    return heldWords;
  }
}

function copyToBlock(words: Int32Array, start: number, size: number, to: number): void {
  const block = BLOCK;
  for (let at = start; at < start + size; at = (at + COPY_WORDS) | 0, to = (to + COPY_WORDS) | 0) {
    block[to] = words[at]!;
    block[(to + 1) | 0] = words[(at + 1) | 0]!;
    block[(to + 2) | 0] = words[(at + 2) | 0]!;
    block[(to + 3) | 0] = words[(at + 3) | 0]!;
    block[(to + 4) | 0] = words[(at + 4) | 0]!;
    block[(to + 5) | 0] = words[(at + 5) | 0]!;
    block[(to + 6) | 0] = words[(at + 6) | 0]!;
    block[(to + 7) | 0] = words[(at + 7) | 0]!;
  }
}

/** Where `fetchAhead` leaves what it read, or the compiler would drop the reads. */
const fetched = new Int32Array(1);

/** Brings scattered records into the cache. In a loop this short, the waits for memory overlap. */
function fetchAhead(words: Int32Array, order: Int32Array, from: number, to: number): void {
  const last = words.length - 1;
  let sum = 0;
  for (let i = from; i < to; i++) {
    const start = order[i]!;
    sum ^= words[start]! ^ words[Math.min(last, start + 16)]! ^ words[Math.min(last, start + 32)]!;
  }
  fetched[0] = sum;
}
