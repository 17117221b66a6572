import { ConflictError } from '../../base/errors.js';
import type { TableName } from '../../contracts/catalog.js';
import type { Rivalry } from '../../contracts/destination.js';
import type { Services } from '../../contracts/services.js';
import type { Load, Sink } from '../../contracts/sink.js';
import type { Store } from '../../contracts/store.js';
import { isSameStream, type Watermark, type WatermarkMove } from '../../contracts/table-state.js';
import { checkWatermarks, movesWatermark } from '../commit-rules.js';
import { type SinkRunTable, type SinkTarget, stateNameOf } from './load.js';
import type { SinkPool } from './sink-pool.js';
import {
  endIntent,
  proposeSinkState,
  readSinkState,
  type Intent,
  type SinkState,
  stateChangeOf,
} from './sink-state.js';

/** A live loader writes a heartbeat every few seconds, and waits at most half of this between two tries. */
const SILENT_RIVAL_MS = 60_000;

/** A move has two streams if the job's filter was edited: the one that it had, and the one that it will have. */
function streamsOf(moves: readonly WatermarkMove[]): Watermark[] {
  return moves.flatMap(({ from, to }) => (from ? [from, to] : [to]));
}

/** Asks an atomic sink whether another run committed. If it has not yet, the question stops it for good. */
async function resolveIntent(store: Store, name: TableName, intent: Intent, sink: Sink): Promise<SinkState> {
  return endIntent(store, name, intent.runId, (await sink.release(intent.load)).wasCommitted);
}

/** The table's state, once it is known how each commit of this job ended that a crash left in doubt. */
export async function resolveIntents(store: Store, target: SinkTarget, sinks: SinkPool): Promise<SinkState> {
  let known = await readSinkState(store, stateNameOf(target));
  // Another version of the job may have had another filter, and its watermark is still this one's start.
  const isOurs = (other: Watermark) =>
    streamsOf(target.watermarks).some(
      (own) => isSameStream(own, other) || (own.job === other.job && own.jobVersion !== other.jobVersion),
    );
  for (const intent of known.intents) {
    if (!intent.load.table.isAtomic || !streamsOf(intent.change.watermarks).some(isOurs)) continue;
    known = await sinks.use(target, (sink) => resolveIntent(store, stateNameOf(target), intent, sink));
  }
  return known;
}

export interface IntentRequest extends SinkRunTable, Pick<Rivalry, 'lastHeartbeatMs'> {
  readonly load: Load;
  readonly sink: Sink;
  /** A rival that writes a heartbeat after this time is alive. */
  readonly sinceMs: number;
}

/**
 * Makes a run the only one that may show its incremental rows in the sink. It throws if they are there
 * already, or on their way, and is false while it is too early to tell whether a rival has died.
 */
export async function recordIntent(
  request: IntentRequest,
  { store, now }: Pick<Services, 'store' | 'now'>,
): Promise<boolean> {
  const { runId, target, load, sink, sinceMs } = request;
  const { watermarks } = target;
  const name = stateNameOf(target);
  if (!movesWatermark(target)) return true;
  const isOurs = (other: Watermark) => streamsOf(watermarks).some((own) => isSameStream(own, other));

  for (let known = await readSinkState(store, name); ;) {
    const intent = known.intents.find(({ change }) => streamsOf(change.watermarks).some(isOurs));
    if (intent?.runId === runId) return true;
    checkWatermarks(known.state, target);
    if (!intent) {
      const change = stateChangeOf(target);
      known = await proposeSinkState(store, name, {
        ...known,
        intents: [...known.intents, { runId, load, change }],
      });
    } else if (intent.load.table.isAtomic) {
      known = await resolveIntent(store, name, intent, sink);
    } else {
      const seenAtMs = await request.lastHeartbeatMs(intent.runId);
      if (seenAtMs > sinceMs) {
        throw new ConflictError(
          `Run ${intent.runId} is sending the same rows to ${load.table.label}. The next run goes on from ` +
            'where that one ends.',
        );
      }
      if (now() - seenAtMs < SILENT_RIVAL_MS) return false;
      // What the rival sent cannot be taken back, and is sent again.
      known = await endIntent(store, name, intent.runId, false);
    }
  }
}
