import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { describe, expect, it } from 'vitest';

const SCRIPT = fileURLToPath(new URL('memory-case.ts', import.meta.url));

describe('a process that writes Parquet', () => {
  it.each([
    { name: '1,000 columns', id: 'columns', rowCount: 30_000, fileCount: 1 },
    { name: '200 rows of 20 MB after 100,000 small ones', id: 'stretch', rowCount: 100_200, fileCount: 4 },
    { name: 'a row of 64 MB', id: 'row', rowCount: 100_001, fileCount: 1 },
    { name: 'a row of 64 MB, in partitions', id: 'partitionedRow', rowCount: 100_001, fileCount: 3 },
    { name: '30 million rows', id: 'rows', rowCount: 30_000_000, fileCount: 1 },
    { name: '10,000 partitions', id: 'partitions', rowCount: 2_000_000, fileCount: 10_000 },
  ])('stays under 384 MB with $name', async ({ id, rowCount, fileCount }) => {
    const { stdout } = await promisify(execFile)(process.execPath, ['--import', 'tsx', SCRIPT, id]);
    const result = JSON.parse(stdout);

    expect(result).toMatchObject({ rowCount, fileCount });
    expect(result.peakMb).toBeLessThan(384);
    expect(result.largestFileMb).toBeLessThan(1100);
    expect(result.mostOpen).toBeLessThan(20);
  });
});
