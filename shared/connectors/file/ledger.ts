import { createHash } from 'node:crypto';
import { counted } from '../../base/wording.js';
import { MAX_FILES } from './find.js';
import { dayAt, isoDay } from './patterns.js';
import type { SourceFile } from './spec.js';

// A file's times cannot tell whether it is new: copies keep old ones, and S3 dates an upload by its start.
// So the watermark names each collected file for as long as a run could find it again.

/** An entry is a hash of the location, a hash of the version, and a day. */
const ID_CHARACTERS = 12;
const VERSION_CHARACTERS = 8;
const DAY_CHARACTERS = 4;
const ENTRY = new RegExp(`(.{${ID_CHARACTERS}})(.{${VERSION_CHARACTERS}})(.{${DAY_CHARACTERS}})`, 'g');

/** The files that were collected. As text, its first line is for people. */
export class Ledger {
  /** The earliest day whose files it still knows. Absent for paths with no date. */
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

  /** With `isTaken` false, a known file keeps the version that was collected, and a new one stays unknown. */
  note(file: SourceFile, throughDay: number, isTaken: boolean): void {
    const id = hashOf(file.location, ID_CHARACTERS);
    const known = this.entries.get(id);
    const version = isTaken ? hashOf(file.version, VERSION_CHARACTERS) : known?.version;
    if (version === undefined) return;
    // The files that were seen last come last.
    this.entries.delete(id);
    this.entries.set(id, { version, keptThroughDay: Math.max(throughDay, known?.keptThroughDay ?? 0) });
  }

  /** Past the limit, it also forgets the files that have been gone for longest. */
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
