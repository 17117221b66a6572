import { setTimeout as sleep } from 'node:timers/promises';
import { TransientError } from '../../base/errors.js';
import { RecordBatch } from './record-batch.js';
import type { Fetched } from './requests.js';

/** A leader that was just elected can be behind for a moment. */
const MOST_EMPTY_FETCHES = 5;
const ABORT_MARKER = 0;

export interface LogRequest {
  /** Names the partition. */
  readonly place: string;
  readonly from: number;
  readonly to: number;
  readonly signal: AbortSignal;
  readonly fetch: (offset: number) => Promise<Fetched>;
}

/**
 * Yields the committed batches that hold the offsets from `from` up to `to`. The first and the last may hold
 * others too. It ends only when the broker has shown a batch that reaches `to`.
 */
export async function* readLog({ place, from, to, signal, fetch }: LogRequest): AsyncGenerator<RecordBatch> {
  let position = from;
  let emptyCount = 0;
  let coming: Promise<Fetched> | undefined;
  while (position < to) {
    const { log, aborted, throttleMs } = await (coming ?? fetch(position));
    const batches = RecordBatch.allIn(log, place).filter(({ endOffset }) => endOffset > position);
    emptyCount = batches.length > 0 || throttleMs > 0 ? 0 : emptyCount + 1;
    if (emptyCount === MOST_EMPTY_FETCHES) {
      throw new TransientError(
        `Kafka sends nothing from offset ${position} of ${place}, though it reached ${to} when the run was ` +
          'planned. Check that its leader has caught up.',
      );
    }
    if (throttleMs > 0) await sleep(throttleMs, undefined, { signal });

    position = batches.at(-1)?.endOffset ?? position;
    coming = position < to ? fetch(position) : undefined;
    // If the read is left early, nobody waits for it.
    coming?.catch(() => undefined);
    yield* committed(
      batches.filter(({ baseOffset }) => baseOffset < to),
      aborted,
    );
  }
}

/** Leaves out the markers that end transactions, and what lies between an aborted one's start and its marker. */
async function* committed(batches: RecordBatch[], aborted: Fetched['aborted']): AsyncGenerator<RecordBatch> {
  const toCome = aborted.toSorted((a, b) => b.firstOffset - a.firstOffset);
  const aborting = new Set<bigint>();
  for (const batch of batches) {
    while (toCome.length > 0 && toCome.at(-1)!.firstOffset < batch.endOffset) {
      aborting.add(toCome.pop()!.producerId);
    }
    if (batch.isControl) {
      const [marker] = await batch.records();
      // Its key is a version and then a type.
      if (marker?.key?.readInt16BE(2) === ABORT_MARKER) aborting.delete(batch.producerId);
    } else if (!(batch.isTransactional && aborting.has(batch.producerId))) {
      yield batch;
    }
  }
}
