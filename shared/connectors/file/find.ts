import picomatch from 'picomatch';
import { InvalidJobError } from '../../base/errors.js';
import { formatCount } from '../../base/wording.js';
import { hasDayField, isPlain, onDay, plainStartOf } from '../../job/file-patterns.js';
import {
  PASSED_OVER,
  type Entry,
  type FoundFile,
  type Storage,
  type Storages,
} from '../../store/external/storage.js';

/** Bounds the plan, and the watermark, which has an entry for each. */
export const MAX_FILES = 50_000;

/** With the latest day that a pattern finds it by, if one with day fields does. */
export type DatedFile = FoundFile & { readonly day?: number };

/** One level of a pattern. */
interface Segment {
  /** `**`, which stands for any number of levels. */
  readonly isAnyDepth: boolean;
  readonly isPlain: boolean;
  readonly plainStart: string;
  /** Whether it, or a later level, names a day, so that listing all below its parent would list other days. */
  readonly leadsToDay: boolean;
  matches(name: string): boolean;
}

const ANY_DEPTH = { ...segmentOf('*', false), isAnyDepth: true };

/** The files that the patterns match, in order. Patterns with day fields are tried for each of `days`. */
export async function findFiles(
  patterns: readonly string[],
  storages: Storages,
  days?: { readonly first: number; readonly last: number },
): Promise<DatedFile[]> {
  const found = new Map<string, DatedFile>();
  for (const pattern of patterns) {
    const storage = await storages.of(pattern);
    const [, root, rest] = /^(s3:\/\/[^/]+|)\/?(.*)$/s.exec(pattern)!;
    const levels = rest ? rest.split('/') : [];
    const dayLevel = levels.findLastIndex(hasDayField);
    const { first, last } = dayLevel < 0 ? { first: 0, last: 0 } : days!;
    let previous: string | undefined;
    for (let day = last; day >= first; day--) {
      if (previous === (previous = onDay(pattern, day))) continue;
      const segments = levels.map((level, index) => segmentOf(onDay(level, day), index <= dayLevel));
      // A folder that matches stands for the files in it.
      for await (const file of walk(storage, root!, [...segments, ANY_DEPTH])) {
        if (!found.has(file.location)) found.set(file.location, dayLevel < 0 ? file : { ...file, day });
        if (found.size > MAX_FILES) throw tooManyFiles(pattern);
      }
    }
  }
  return [...found.values()].sort((a, b) => (a.location < b.location ? -1 : 1));
}

function tooManyFiles(pattern: string): InvalidJobError {
  const wayOut = hasDayField(pattern)
    ? 'Lower "late_days", or catch up in several runs, each with a later --at'
    : 'Move collected files away, or put a date variable in the path';
  return new InvalidJobError(
    `${pattern} matches more than ${formatCount(MAX_FILES)} files, the limit for one run. ${wayOut}.`,
  );
}

function segmentOf(glob: string, leadsToDay: boolean): Segment {
  if (glob === '**') return ANY_DEPTH;
  const plainStart = plainStartOf(glob);
  const segment = { isAnyDepth: false, isPlain: isPlain(glob), plainStart, leadsToDay };
  if (segment.isPlain) return { ...segment, matches: (name) => name === plainStart };

  const anyCase = (letter: string) => `[${letter.toLowerCase()}${letter.toUpperCase()}]`;
  const isMatch = picomatch(
    glob
      .replace(/\\.|[()|+@$"]/gs, (found) => (found.length > 1 ? found : `\\${found}`))
      .replace(/(\.[a-z]+)+$/i, (extension) => extension.replace(/[a-z]/gi, anyCase)),
    { dot: true, posix: true, nonegate: true, noextglob: true, windows: false },
  );
  const asksForPassedOver = PASSED_OVER.test(glob);
  return { ...segment, matches: (name) => isMatch(name) && (asksForPassedOver || !PASSED_OVER.test(name)) };
}

/** `segments` end with `ANY_DEPTH`. A file may come more than once. */
async function* walk(
  storage: Storage,
  folder: string,
  segments: readonly Segment[],
): AsyncGenerator<FoundFile, void> {
  const [segment, ...rest] = segments as [Segment, ...Segment[]];
  if (segment.isPlain && rest.length > 1) {
    return yield* walk(storage, `${folder}/${segment.plainStart}`, rest);
  }
  const isDeep = storage.listsDeep && !(segment.leadsToDay && rest[0]!.leadsToDay) && !segment.isPlain;
  for await (const entry of storage.list(folder, segment.plainStart, isDeep)) {
    const states = entry.path
      .split('/')
      .reduce((reached, name) => reached.flatMap((state) => advance(state, name, entry)), [segments]);
    if (!entry.file) for (const state of states) yield* walk(storage, `${folder}/${entry.path}`, state);
    else if (states.some((state) => state.every(({ isAnyDepth }) => isAnyDepth))) yield entry.file;
  }
}

/** What may be left of a pattern below an entry. As in a shell, `**` follows no link, which could be a loop. */
function advance(segments: readonly Segment[], name: string, entry: Entry): (readonly Segment[])[] {
  const [segment, ...rest] = segments;
  if (!segment) return [];
  if (!segment.isAnyDepth) return segment.matches(name) ? [rest] : [];
  return [...(segment.matches(name) && !entry.isLink ? [segments] : []), ...advance(rest, name, entry)];
}
