import type { Batch } from '../../columns/batch.js';
import { RowHashes } from '../../columns/row-hash.js';
import { cellText } from '../../columns/text.js';
import type { Field } from '../../columns/types.js';
import type { KeyRanges } from './key-ranges.js';

/** Rows of one side, with the partition that each is in. */
export interface PlacedRows {
  readonly batch: Batch;
  /** Undefined for a row that is not to be compared. */
  partitionOf(row: number): Buffer | undefined;
}

export interface KeyDifference {
  /** The whole row, in a table with no key. */
  readonly key: Readonly<Record<string, string | null>>;
  readonly problem: 'missing from the lake' | 'only in the lake' | 'repeated in the lake' | 'different';
}

export interface RangeDifference {
  readonly range: string;
  readonly sourceRows: number;
  readonly lakeRows: number;
  readonly samples: KeyDifference[];
}

export interface Comparison {
  readonly sourceRows: number;
  readonly lakeRows: number;
  readonly rangeCount: number;
  readonly differences: readonly RangeDifference[];
}

export interface Sides {
  readonly fields: readonly Field[];
  /** Places in `fields`. */
  readonly keyColumns: readonly number[];
  readonly ranges: KeyRanges;
  source(): AsyncIterable<PlacedRows>;
  lake(): AsyncIterable<PlacedRows>;
}

/** Each range is summed in buckets, so that finding its keys means holding a few buckets' rows, not its own. */
const BUCKETS_PER_RANGE = 4096;
const SAMPLES_PER_RANGE = 10;
const MOST_ROWS_HELD = 300_000;

type Visitor = (bucket: number, low: number, high: number, batch: Batch, row: number) => void;

/** Compares counts and checksums by key range. Where they differ, it reads both sides again for sample keys. */
export async function compareSides(sides: Sides): Promise<Comparison> {
  const { ranges } = sides;
  const bucketCount = ranges.count * BUCKETS_PER_RANGE;
  const sum = async (rows: AsyncIterable<PlacedRows>) => {
    const sums = {
      counts: new Float64Array(bucketCount),
      low: new Int32Array(bucketCount),
      high: new Int32Array(bucketCount),
    };
    await visit(rows, sides, (bucket, low, high) => {
      sums.counts[bucket]!++;
      sums.low[bucket]! += low;
      sums.high[bucket]! += high;
    });
    return sums;
  };
  const source = await sum(sides.source());
  const lake = await sum(sides.lake());
  const total = (counts: Float64Array) => counts.reduce((all, count) => all + count, 0);

  const differences: RangeDifference[] = [];
  const suspects = new Map<number, RangeDifference>();
  let rowsHeld = 0;
  for (let range = 0; range < ranges.count; range++) {
    const [first, end] = [range * BUCKETS_PER_RANGE, (range + 1) * BUCKETS_PER_RANGE];
    const unequal = Array.from({ length: BUCKETS_PER_RANGE }, (_, at) => first + at).filter(
      (at) =>
        source.counts[at] !== lake.counts[at] ||
        source.low[at] !== lake.low[at] ||
        source.high[at] !== lake.high[at],
    );
    if (unequal.length === 0) continue;
    const [sourceRows, lakeRows] = [
      total(source.counts.subarray(first, end)),
      total(lake.counts.subarray(first, end)),
    ];
    const difference = { range: ranges.labelOf(range), sourceRows, lakeRows, samples: [] };
    differences.push(difference);
    for (const bucket of unequal.slice(0, SAMPLES_PER_RANGE)) {
      const rowCount = Math.max(source.counts[bucket]!, lake.counts[bucket]!);
      if (rowsHeld + rowCount > MOST_ROWS_HELD) break;
      rowsHeld += rowCount;
      suspects.set(bucket, difference);
    }
  }

  if (suspects.size > 0) await findSamples(sides, suspects);
  return {
    sourceRows: total(source.counts),
    lakeRows: total(lake.counts),
    rangeCount: ranges.count,
    differences,
  };
}

async function visit(
  rows: AsyncIterable<PlacedRows>,
  { keyColumns, ranges }: Sides,
  visitor: Visitor,
): Promise<void> {
  for await (const placed of rows) {
    const { batch } = placed;
    const keys = keyColumns.map((column) => batch.columns[column]!);
    const keyHashes = new RowHashes(batch.rowCount).addColumns(keys);
    const hashes = new RowHashes(batch.rowCount).addColumns(batch.columns);
    for (let row = 0; row < batch.rowCount; row++) {
      const partition = placed.partitionOf(row);
      if (!partition) continue;
      hashes.addBytes(row, partition, 0, partition.length);
      const bucket =
        ranges.rangeOf(keys, row) * BUCKETS_PER_RANGE + (keyHashes.low[row]! & (BUCKETS_PER_RANGE - 1));
      visitor(bucket, hashes.low[row]!, hashes.high[row]!, batch, row);
    }
  }
}

async function findSamples(sides: Sides, suspects: ReadonlyMap<number, RangeDifference>): Promise<void> {
  const seen = new Map<string, { bucket: number; counts: [number, number]; low: number; high: number }>();
  for (const side of [0, 1] as const) {
    const sign = side === 0 ? 1 : -1;
    await visit(side === 0 ? sides.source() : sides.lake(), sides, (bucket, low, high, batch, row) => {
      if (!suspects.has(bucket)) return;
      const cells = sides.keyColumns.map((column) => [
        sides.fields[column]!.name,
        cellText(batch.columns[column]!, row),
      ]);
      const key = JSON.stringify(Object.fromEntries(cells));
      const entry = seen.get(key) ?? { bucket, counts: [0, 0], low: 0, high: 0 };
      entry.counts[side]++;
      entry.low = (entry.low + sign * low) | 0;
      entry.high = (entry.high + sign * high) | 0;
      seen.set(key, entry);
    });
  }

  for (const [key, { bucket, counts, low, high }] of seen) {
    const [inSource, inLake] = counts;
    const { samples } = suspects.get(bucket)!;
    if ((inSource === inLake && low === 0 && high === 0) || samples.length >= SAMPLES_PER_RANGE) continue;
    const extra = inSource === 0 ? 'only in the lake' : 'repeated in the lake';
    const problem = inSource > inLake ? 'missing from the lake' : inSource < inLake ? extra : 'different';
    samples.push({ key: JSON.parse(key) as KeyDifference['key'], problem });
  }
}
