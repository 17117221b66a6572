/** Writes one heavy case, in a process of its own, and prints what came of it. Usage: memory-case.ts CASE */
import { randomFillSync } from 'node:crypto';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Field } from '../../shared/columns/types.js';
import { Vector } from '../../shared/columns/vector.js';
import type { Upload } from '../../shared/contracts/store.js';
import { TableWriter } from '../../shared/formats/parquet/table-writer.js';

const MB = 1024 * 1024;

interface Stretch {
  readonly rowCount: number;
  readonly batchRows: number;
  readonly valueBytes: number;
}
interface Case {
  readonly columnCount: number;
  readonly stretches: Stretch[];
  readonly partitionCount?: number;
}

const SMALL_ROWS = { rowCount: 100_000, batchRows: 4000, valueBytes: 50 };
const HUGE_ROW = { rowCount: 1, batchRows: 1, valueBytes: 64 * MB };
const CASES: Record<string, Case> = {
  columns: { columnCount: 1000, stretches: [{ rowCount: 30_000, batchRows: 500, valueBytes: 12 }] },
  stretch: { columnCount: 2, stretches: [SMALL_ROWS, { rowCount: 200, batchRows: 1, valueBytes: 20 * MB }] },
  row: { columnCount: 2, stretches: [SMALL_ROWS, HUGE_ROW] },
  partitionedRow: { columnCount: 2, stretches: [SMALL_ROWS, HUGE_ROW], partitionCount: 3 },
  rows: { columnCount: 2, stretches: [{ rowCount: 30_000_000, batchRows: 4000, valueBytes: 12 }] },
  partitions: { columnCount: 4, stretches: [{ ...SMALL_ROWS, rowCount: 2_000_000 }], partitionCount: 10_000 },
};

const { columnCount, stretches, partitionCount } = CASES[process.argv[2]!]!;
const fields: Field[] = Array.from({ length: columnCount }, (_, index) => ({
  name: `c${index}`,
  type: { kind: index % 2 === 0 ? 'bigint' : 'binary' },
}));
const columns = fields.map(({ type }) => new Vector(type));
const paths = Array.from({ length: partitionCount ?? 0 }, (_, id) => `p=${id}`);
// Noise, which no codec can shrink.
const noise = randomFillSync(Buffer.alloc(MB + Math.max(...stretches.map(({ valueBytes }) => valueBytes))));

let openCount = 0;
let mostOpen = 0;
async function openFile(): Promise<Upload> {
  let sizeBytes = 0;
  mostOpen = Math.max(mostOpen, ++openCount);
  return {
    async write(chunks) {
      await nextTurn();
      for (const chunk of chunks) sizeBytes += chunk.length;
    },
    async finish() {
      await nextTurn();
      openCount--;
      return { key: '', uploadId: '', sizeBytes };
    },
    abort: async () => {},
  };
}

const writer = new TableWriter({ fields, codec: 'snappy', memoryBytes: 128 * MB, openFile });
let seed = 1;
const random = () => (seed = (Math.imul(seed, 1664525) + 1013904223) | 0) >>> 12;
for (const { rowCount, batchRows, valueBytes } of stretches) {
  const ids = new Int32Array(batchRows);
  for (let done = 0; done < rowCount; done += batchRows) {
    for (const vector of columns) {
      vector.reserve(batchRows);
      vector.present.fill(1);
      vector.bytes = noise;
      for (let row = 0; row < batchRows; row++) {
        vector.words[row * 2 + 1] = (vector.words[row * 2] = random()) + valueBytes;
      }
    }
    if (partitionCount) for (let row = 0; row < batchRows; row++) ids[row] = random() % partitionCount;
    await writer.write(
      { rowCount: batchRows, columns, dirty: [] },
      partitionCount ? { ids, paths } : undefined,
    );
  }
}
const files = await writer.finish();
console.log(
  JSON.stringify({
    rowCount: files.reduce((sum, file) => sum + file.rowCount, 0),
    fileCount: files.length,
    largestFileMb: Math.max(...files.map(({ file }) => file.sizeBytes)) / MB,
    mostOpen,
    peakMb: process.resourceUsage().maxRSS / 1024,
  }),
);
