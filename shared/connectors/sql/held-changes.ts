import type { Batch } from '../../columns/batch.js';
import { Vector } from '../../columns/vector.js';
import type { ChangeBatch } from '../../contracts/changes.js';

/** Where one table's changed rows lie in a buffer that all tables share, and what the log says of each. */
export class HeldChanges {
  count = 0;
  starts = new Int32Array(0);
  ends = new Int32Array(0);
  private operations = new Uint8Array(0);
  private sizeBytes = 0;
  private readonly committedAt = new Vector({ kind: 'timestamp', utc: true });

  add(start: number, end: number, operation: number, committedAtMicros: number): void {
    const row = this.count++;
    if (row === this.starts.length) this.grow(Math.max(64, 2 * row));
    this.starts[row] = start;
    this.ends[row] = end;
    this.operations[row] = operation;
    this.sizeBytes += end - start;
    const { words } = this.committedAt;
    words[2 * row] = committedAtMicros | 0;
    words[2 * row + 1] = committedAtMicros / 2 ** 32;
  }

  batchOf(decoded: Batch, zeroDates: number): ChangeBatch {
    const { operations, committedAt, sizeBytes } = this;
    committedAt.present.fill(1);
    return { ...decoded, operations, committedAt, sizeBytes, zeroDates };
  }

  private grow(capacity: number): void {
    const [starts, ends, operations] = [
      new Int32Array(capacity),
      new Int32Array(capacity),
      new Uint8Array(capacity),
    ];
    starts.set(this.starts);
    ends.set(this.ends);
    operations.set(this.operations);
    Object.assign(this, { starts, ends, operations });
    this.committedAt.reserve(capacity);
  }
}
