import { createHash } from 'node:crypto';
import { counted } from '../../base/wording.js';
import { dayAt, isoDay } from '../../job/file-patterns.js';
import type { SourceFile } from '../../store/external/storage.js';
import { MAX_FILES } from './find.js';

// A file's times cannot tell whether it is new: copies keep old ones, and S3 dates an upload by its start.
// So the watermark names each collected file for as long as a run could find it again.

/** An entry is a hash of the location, a hash of the version, and a day. */
const ID_CHARACTERS = 12;
const VERSION_CHARACTERS = 8;
const DAY_CHARACTERS = 4;
const ENTRY = new RegExp(`(.{${ID_CHARACTERS}})(.{${VERSION_CHARACTERS}})(.{${DAY_CHARACTERS}})`, 'g');

/** The file reader's watermark. As text it is a summary, such as `3 files since 2027-01-03`, and a line of entries. */
export class CollectedFiles {
  /** Files dated before this day are forgotten, and no longer searched for. Absent for paths with no date. */
  firstDay: number | undefined;
  private readonly entries = new Map<string, { version: string; keptThroughDay: number }>();

  constructor(mark = '') {
    const [summary = '', packed = ''] = mark.split('\n');
    const [date] = /\d{4}-\d\d-\d\d/.exec(summary) ?? [];
    this.firstDay = date === undefined ? undefined : dayAt(Date.parse(date));
    for (const [, id, version, day] of packed.matchAll(ENTRY)) {
      this.entries.set(id!, { version: version!, keptThroughDay: parseInt(day!, 36) });
    }
  }

  statusOf(file: SourceFile): 'new' | 'collected' | 'changed' {
    const entry = this.entries.get(hashOf(file.location, ID_CHARACTERS));
    if (!entry) return 'new';
    return entry.version === hashOf(file.version, VERSION_CHARACTERS) ? 'collected' : 'changed';
  }

  /** Remembers a file until `throughDay`. If this run does not read it (`isTaken` false), only its expiry changes. */
  note(file: SourceFile, throughDay: number, isTaken: boolean): void {
    const id = hashOf(file.location, ID_CHARACTERS);
    const known = this.entries.get(id);
    const version = isTaken ? hashOf(file.version, VERSION_CHARACTERS) : known?.version;
    if (version === undefined) return;
    // The files that were seen last come last.
    this.entries.delete(id);
    this.entries.set(id, { version, keptThroughDay: Math.max(throughDay, known?.keptThroughDay ?? 0) });
  }

  /** Drops expired entries. If too many remain, it also drops those whose files were seen longest ago. */
  forgetBefore(day: number): void {
    for (const [id, { keptThroughDay }] of this.entries) if (keptThroughDay < day) this.entries.delete(id);
    for (const id of this.entries.keys()) if (this.entries.size > 2 * MAX_FILES) this.entries.delete(id);
  }

  toMark(): string {
    const since = this.firstDay === undefined ? '' : ` since ${isoDay(this.firstDay)}`;
    const packed = [...this.entries].map(
      ([id, { version, keptThroughDay }]) =>
        id + version + keptThroughDay.toString(36).padStart(DAY_CHARACTERS, '0'),
    );
    return `${counted(packed.length, 'file')}${since}\n${packed.join('')}`;
  }
}

function hashOf(text: string, characters: number): string {
  return createHash('sha256').update(text).digest('base64url').slice(0, characters);
}
