import type { Store } from '../../contracts/store.js';
import type { JsonObject } from '../../job/document.js';
import type { JobFile } from '../../job/job-file.js';
import type { Schedule } from '../../job/schedule.js';
import { withoutPasswords } from '../../job/version.js';
import { warehouseKeys } from '../../store/paths.js';
import { claimRecord, readRecord } from '../../store/records.js';

/** A job file as one of its versions was, with its templates and with no password. */
export interface JobVersion {
  readonly name: string;
  readonly version: string;
  readonly schedule?: Schedule;
  readonly content: JsonObject;
  /** Absent for a file that has never run. */
  readonly firstRunAt?: string;
}

export function jobVersionOf({ name, version, schedule, standalone }: JobFile): JobVersion {
  return { name, version, schedule, content: withoutPasswords(JSON.parse(standalone) as JsonObject) };
}

/** Keeps the version of a job that is about to run, unless an earlier run has. */
export async function storeJobVersion(store: Store, file: JobFile, nowMs: number): Promise<void> {
  if (await readJobVersion(store, file)) return;
  const record: JobVersion = { ...jobVersionOf(file), firstRunAt: new Date(nowMs).toISOString() };
  await claimRecord(store, warehouseKeys.jobVersion(file.name, file.version), record);
}

export function readJobVersion(
  store: Store,
  { name, version }: Pick<JobVersion, 'name' | 'version'>,
): Promise<JobVersion | undefined> {
  return readRecord<JobVersion>(store, warehouseKeys.jobVersion(name, version));
}
