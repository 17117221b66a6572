import { isDeepStrictEqual } from 'node:util';
import { startOfRun } from '../../base/ids.js';
import type { TableName } from '../../contracts/catalog.js';
import type { Load } from '../../contracts/sink.js';
import type { Store } from '../../contracts/store.js';
import { EMPTY_STATE, type StateChange, type TableState } from '../../contracts/table-state.js';
import { sinkKeys } from '../../store/paths.js';
import { readRecord, writeRecord } from '../../store/records.js';
import { isPruningDue, VersionedLog } from '../../store/versioned-log.js';
import { nextState } from '../commit-rules.js';
import { onlyAdds } from './earlier-writes.js';
import { type SinkRunTable, stateNameOf, type SinkTarget } from './load.js';

// A sink and the warehouse cannot commit together, so a commit has three parts:
// 1. Record the intent to commit. 2. Commit in the sink. 3. Remove the intent, and apply its change to the state.
// After a crash, the next run finds the intent and asks the sink whether part 2 happened.

export interface Intent {
  readonly runId: string;
  readonly load: Load;
  readonly change: StateChange;
}

/** One version of what sailfan knows of a sink's table. */
export interface SinkState {
  readonly version: number;
  readonly state: TableState;
  readonly intents: readonly Intent[];
  /** The run whose commit last changed the state. */
  readonly lastRunId?: string;
  /** The last run that changed only the table's definition. */
  readonly definingRunId?: string;
}

function logOf(store: Store, name: TableName): VersionedLog<SinkState> {
  return new VersionedLog(
    store,
    (version) => sinkKeys.stateVersion(name, version),
    sinkKeys.stateFloors(name),
  );
}

export async function readSinkState(store: Store, name: TableName): Promise<SinkState> {
  const hint = await readRecord<{ version: number }>(store, sinkKeys.stateHint(name));
  const { newest } = await logOf(store, name).newestFrom(hint?.version ?? 0);
  return newest ?? { version: 0, state: EMPTY_STATE, intents: [] };
}

/** Tries to store `changed` as the next version, and returns whichever stands. */
export async function proposeSinkState(
  store: Store,
  name: TableName,
  changed: SinkState,
): Promise<SinkState> {
  const version = changed.version + 1;
  const winner = await logOf(store, name).claim({ ...changed, version });
  await writeRecord(store, sinkKeys.stateHint(name), { version }, { durable: false });
  if (isPruningDue(changed.version, version)) await logOf(store, name).prune(version, newestStartMs);
  return winner;
}

/** A version is about as old as the newest run that it names. */
function newestStartMs({ lastRunId, definingRunId, intents }: SinkState): number {
  const runIds = [lastRunId ?? [], definingRunId ?? [], intents.map(({ runId }) => runId)].flat();
  return Math.max(0, ...runIds.map((runId) => +startOfRun(runId)));
}

/** Removes a run's intent, if it still stands, and returns the version without it. */
export async function endIntent(
  store: Store,
  name: TableName,
  runId: string,
  wasCommitted: boolean,
): Promise<SinkState> {
  for (let known = await readSinkState(store, name); ;) {
    const intent = known.intents.find((each) => each.runId === runId);
    if (!intent) return known;
    known = await proposeSinkState(store, name, {
      ...known,
      ...(wasCommitted && { state: nextState(known.state, intent.change), lastRunId: runId }),
      intents: known.intents.filter((each) => each !== intent),
    });
  }
}

/** Whether a run has changed the state, which tells of its commit where the sink keeps no record. */
export async function hasChangedState(store: Store, { runId, target }: SinkRunTable): Promise<boolean> {
  const versions = await logOf(store, stateNameOf(target)).after(target.baseVersion);
  return versions.some(({ lastRunId }) => lastRunId === runId);
}

export function stateChangeOf(target: SinkTarget): StateChange {
  const { watermarks, definition, isRefresh = false } = target;
  // Before a refresh of a table that is appended to, the user has emptied it.
  return { watermarks, definition, unmarkedSources: [], replacesAll: isRefresh && onlyAdds(target) };
}

/** For a commit that moved no watermark, and so needed no intent. */
export async function storeDefinition(store: Store, { runId, target }: SinkRunTable): Promise<void> {
  const name = stateNameOf(target);
  const change = { ...stateChangeOf(target), watermarks: [], replacesAll: false };
  for (let known = await readSinkState(store, name); ;) {
    if (known.state.definitions?.some((each) => isDeepStrictEqual(each, target.definition))) return;
    known = await proposeSinkState(store, name, {
      ...known,
      state: nextState(known.state, change),
      definingRunId: runId,
    });
  }
}
