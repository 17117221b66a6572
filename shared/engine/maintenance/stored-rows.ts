import { sumOf } from '../../base/collections.js';
import type { TableName } from '../../contracts/catalog.js';
import type { LakeFile, TableAdmin } from '../../contracts/lake.js';
import type { AppliedMask, Lineage } from '../../contracts/lineage.js';
import type { Store } from '../../contracts/store.js';
import { runKeys, tableKeys, tableLabel } from '../../store/paths.js';
import { readRecord } from '../../store/records.js';
import { maskOn } from '../../transform/lineage.js';
import type { DirtyRow } from '../../transform/pipeline.js';
import type { RunPlan } from '../plan/plan.js';

// What `erase` and a new mask share: finding out how a table's older rows were written, and rewriting them in batches.

const BATCH_BYTES = 256 * 1024 * 1024;
const BATCH_FILES = 200;

/** Whether files are enough for one commit. A batch is rewritten in about a minute, so a step can hold it. */
export function isFullBatch(files: readonly LakeFile[]): boolean {
  return files.length >= BATCH_FILES || sumOf(files, (file) => file.sizeBytes) >= BATCH_BYTES;
}

/** Finds the lineage of one table's rows. It remembers the plans that it has read. */
export class Lineages {
  private readonly byRun = new Map<string, Promise<Lineage | undefined>>();

  constructor(
    private readonly store: Store,
    private readonly name: TableName,
  ) {}

  /** Undefined if the run's plan is no longer stored. */
  ofRun(runId: string): Promise<Lineage | undefined> {
    const read = async () => {
      const plan = await readRecord<RunPlan>(this.store, runKeys.plan(runId));
      return plan?.tables.find(({ name }) => tableLabel(name) === tableLabel(this.name))?.lineage;
    };
    if (!this.byRun.has(runId)) this.byRun.set(runId, read());
    return this.byRun.get(runId)!;
  }

  async ofFile(file: LakeFile, table: TableAdmin): Promise<Lineage> {
    const { lineages, masks: common } = table.current.state;
    const all = Object.values(lineages);
    const recorded = (await table.lineageOf(file)) ?? (file.runId ? await this.ofRun(file.runId) : undefined);
    const { masks, renames } = recorded ?? {
      masks: lineages['']?.masks ?? [],
      renames: all.flatMap((lineage) => lineage.renames),
    };
    // What a file's own record leaves open, such as the key, the table knows of all its files.
    const completed = (mask: AppliedMask) => {
      const known = maskOn(common, mask.column);
      const isOpen =
        mask.mask === 'unknown' || (mask.mask === 'hash' && known?.mask === 'hash' && !mask.keyFingerprint);
      return (isOpen && known) || mask;
    };
    return { masks: masks.map(completed), renames };
  }
}

export interface QuarantinedRow extends DirtyRow {
  readonly source: string;
  /** Set once a later mask has been applied to the row. Until then its run's plan tells which masks it has. */
  readonly masks?: readonly AppliedMask[];
}

const QUARANTINE_FILES_AT_ONCE = 50;

/**
 * Passes some of a table's quarantine files through `edit`, which returns undefined to leave one as it is. It returns
 * the key to go on `after`, or undefined at the end.
 */
export async function editQuarantine(
  store: Store,
  name: TableName,
  after: string,
  edit: (rows: QuarantinedRow[], runId: string) => Promise<QuarantinedRow[] | undefined>,
): Promise<string | undefined> {
  const folder = tableKeys.quarantine(name);
  const keys = (await store.listKeys(folder)).filter((key) => key > after).sort();
  for (const key of keys.slice(0, QUARANTINE_FILES_AT_ONCE)) {
    const rows = await readQuarantineFile(store, key);
    const edited = rows?.length ? await edit(rows, key.slice(folder.length).split('/')[0]!) : undefined;
    // An emptied file stays, since a run's receipts name it.
    if (edited) await store.put(key, Buffer.from(edited.map((row) => `${JSON.stringify(row)}\n`).join('')));
  }
  return keys.length > QUARANTINE_FILES_AT_ONCE ? keys[QUARANTINE_FILES_AT_ONCE - 1] : undefined;
}

export async function readQuarantineFile(store: Store, key: string): Promise<QuarantinedRow[] | undefined> {
  const lines = (await store.get(key))?.toString().split('\n').slice(0, -1);
  return lines?.map((line) => JSON.parse(line) as QuarantinedRow);
}

/** Whether a row is a malformed record. Its first column then holds the whole record's text, and the others nothing. */
export function isWholeRecord({ column, row, key }: QuarantinedRow): boolean {
  const hasPlace = Object.keys(key).some((name) => !Object.hasOwn(row, name));
  return hasPlace && Object.entries(row).every(([name, value]) => name === column || value === null);
}
