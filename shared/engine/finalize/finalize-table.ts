import { unique } from '../../base/collections.js';
import { CommitRefusedError, failureOf, TransientError } from '../../base/errors.js';
import { advance } from '../../destinations/hive/advance.js';
import { LakeTable } from '../../destinations/hive/lake-table.js';
import { partitionOfSlice, type Manifest } from '../../destinations/hive/manifest.js';
import { catalogOf, locationOfFolder, newFolder } from '../../destinations/hive/placement.js';
import { proposeWrite } from '../../destinations/hive/propose-write.js';
import { publish } from '../../destinations/hive/publish.js';
import { settleSink } from '../../destinations/staged/commit.js';
import { runKeys } from '../../store/paths.js';
import { claimRecord, readRecord } from '../../store/records.js';
import type { LoadTask } from '../load/loaders.js';
import { isSinkTarget, type RunPlan } from '../plan/plan.js';
import { decideOnRows, isLasting, type Decision, type Outcome, type Settling } from './decide.js';

/** Commits one table or gives it up. Any number of callers may do this at once, and all get one outcome. */
export async function settleTable(table: number, settling: Settling): Promise<Outcome | LoadTask> {
  const { ref, plan, services } = settling;
  const { store } = services;
  const outcomeKey = runKeys.outcome(ref.runId, table);
  const known = await readRecord<Outcome>(store, outcomeKey);
  if (known) return known;

  const target = plan.tables[table]!;
  const outcome = await (isSinkTarget(target)
    ? settleSink(table, target, settling)
    : settleLake(table, settling));
  return 'parts' in outcome || !isLasting(outcome) ? outcome : claimRecord(store, outcomeKey, outcome);
}

async function settleLake(table: number, settling: Settling): Promise<Outcome> {
  const { ref, services } = settling;
  const { store } = services;
  const lake = await LakeTable.open(store, settling.plan.tables[table]!.name);
  const decision = await claimRecord(
    store,
    runKeys.decision(ref, table),
    await decide(table, lake, settling),
  );
  return decision.verdict === 'commit'
    ? await commit(
        table,
        lake.version < decision.atVersion ? await lake.newest() : lake,
        decision.atVersion,
        settling,
      )
    : { status: 'failed', failure: decision.failure, isFinal: decision.isFinal };
}

async function decide(table: number, lake: LakeTable, settling: Settling): Promise<Decision> {
  const { ref, plan } = settling;
  const go = { verdict: 'commit', atVersion: lake.version } as const;
  // An earlier round may have committed and then failed to publish. That can only be finished.
  if (ref.round > 0 && (await ownCommit(lake, table, plan))) return go;

  return (await decideOnRows(table, settling)) ?? go;
}

async function ownCommit(lake: LakeTable, table: number, plan: RunPlan): Promise<Manifest | undefined> {
  const manifests = await lake.manifestsAfter(plan.tables[table]!.baseVersion);
  return manifests.find(({ action }) => action.type === 'write' && action.runId === plan.runId);
}

async function commit(
  table: number,
  start: LakeTable,
  decidedAtVersion: number,
  settling: Settling,
): Promise<Outcome> {
  const { plan, services } = settling;
  const { store } = services;
  const target = plan.tables[table]!;
  // Whoever decided saw every receipt, and this caller may have looked before the last was written.
  let tally = await settling.tallyOf(table);
  if (!tally.isComplete) tally = await settling.tallyOf(table, { fresh: true });

  let own: Manifest | undefined;
  try {
    const catalog = await catalogOf(target, services);
    const write = { plan, target, files: tally.files };
    const lake = await advance(start, services.now(), async (newest) => {
      if (await ownCommit(newest, table, plan)) return undefined;
      // Another caller may have been refused by any version since the decision, and be dropping the files.
      for (let version = decidedAtVersion; version < newest.version; version++) {
        if (version > 0) await proposeWrite(newest.at(await newest.manifestAt(version)), write, catalog);
      }
      return proposeWrite(newest, write, catalog);
    });
    own = await ownCommit(lake, table, plan);
    // From the plan's version, since an earlier attempt may have died while it undid a rival's publishing.
    await publish(lake, services, Math.min(target.baseVersion, lake.publishedVersion));
    const folder = (await lake.get('partition', target.partition))?.folder;
    const location = locationOfFolder(store, folder ?? newFolder(target, plan.runId, target.partition));
    const notes = own?.action.type === 'write' ? own.action.notes : [];
    const used = new Set(
      own?.changes
        .filter(({ kind, after }) => kind === 'slice' && after)
        .map(({ name }) => partitionOfSlice(name)),
    );
    const unusedPartitions = unique(tally.files.map((file) => file.partition)).filter(
      (path) => !used.has(path),
    );
    return { status: 'committed', version: own?.version, location, unusedPartitions, notes };
  } catch (error) {
    if (error instanceof TransientError) throw error;
    const { name, message } = failureOf(error);
    const unpublished =
      ' The commit is recorded, but queries may not see it until a resume or the next run publishes it.';
    const failure = { name, message: own ? message + unpublished : message };
    if (own) return { status: 'failed', failure, isFinal: false, isUnpublished: true };
    return { status: 'failed', failure, isFinal: error instanceof CommitRefusedError };
  }
}
