import { digestOf } from '../../base/ids.js';
import type { Store } from '../../contracts/store.js';
import { warehouseKeys } from '../../store/paths.js';
import { readRecord, writeRecord } from '../../store/records.js';

/** A table that fails, or is left out of runs, stops holding the server's log after this long, and is then recopied. */
export const MOST_HOURS_BEHIND = 6;
const MOST_MS_BEHIND = MOST_HOURS_BEHIND * 3_600_000;

interface Place {
  /** A digest of the watermark that the table had. The place says nothing once that has moved. */
  readonly watermark: string;
  /** Nothing changed the table between that watermark and this mark. */
  readonly mark: string;
  /** When the table was first seen to be behind. Absent if it is not. */
  readonly sinceMs?: number;
}

/**
 * Where each of a job's tables stands in one log. One record moves all the quiet tables on, where a commit to each
 * would cost a snapshot. Every place in it stays true, so losing a race for it only costs reading more of the log.
 */
export class LogPlaces {
  private readonly next: Record<string, Place> = {};

  private constructor(
    private readonly id: string,
    private readonly last: Readonly<Record<string, Place>>,
    private readonly nowMs: number,
  ) {}

  static async read(store: Store, id: string, nowMs: number): Promise<LogPlaces> {
    const record = await readRecord<{ places: Record<string, Place> }>(store, warehouseKeys.logPlaces(id));
    return new LogPlaces(id, record?.places ?? {}, nowMs);
  }

  /** The mark to read on from. `key` names a lake table and one of its sources. */
  markOf(key: string, watermark: string): string {
    return this.find(key, watermark)?.mark ?? watermark;
  }

  isTooFarBehind(key: string, watermark: string): boolean {
    return this.nowMs - (this.find(key, watermark)?.sinceMs ?? this.nowMs) > MOST_MS_BEHIND;
  }

  /** For a table that has not changed up to `mark`. */
  moveOn(key: string, watermark: string, mark: string): void {
    this.next[key] = { watermark: digestOf(watermark), mark };
  }

  /** For a table that this run is to move on from `mark`, and that stays there if the run fails. */
  hold(key: string, watermark: string | undefined, mark: string): void {
    const known = watermark === undefined ? undefined : this.find(key, watermark);
    const sinceMs = known?.sinceMs ?? this.nowMs;
    this.next[key] = { watermark: digestOf(watermark ?? null), mark, sinceMs };
  }

  /** Keeps the places of the job's tables that this run does not look at. */
  keep(isKept: (key: string) => boolean): void {
    for (const [key, place] of Object.entries(this.last)) {
      const { sinceMs = this.nowMs } = place;
      if (isKept(key) && this.nowMs - sinceMs <= MOST_MS_BEHIND) this.next[key] ??= { ...place, sinceMs };
    }
  }

  /** By key. The server must keep its log from the least of them. */
  get marks(): Map<string, string> {
    return new Map(Object.entries(this.next).map(([key, { mark }]) => [key, mark]));
  }

  save(store: Store): Promise<void> {
    return writeRecord(store, warehouseKeys.logPlaces(this.id), { places: this.next });
  }

  private find(key: string, watermark: string): Place | undefined {
    const place = this.last[key];
    return place?.watermark === digestOf(watermark) ? place : undefined;
  }
}
