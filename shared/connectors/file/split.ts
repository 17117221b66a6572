import pMap from 'p-map';
import { sumOf } from '../../base/collections.js';
import { formatCount } from '../../base/wording.js';
import type { Split } from '../../contracts/source.js';
import { Cells, codeOf, LF } from '../../formats/text/cells.js';
import { afterLineEnd, CsvScanner } from '../../formats/text/csv.js';
import { UNCLOSED_QUOTE } from '../../formats/text/delimited.js';
import type { RecordFormat } from '../../formats/text/format.js';
import type { SourceFile, Storage, Storages } from '../../store/external/storage.js';
import { readHead } from './head.js';
import { MAX_RECORD_BYTES, type FileRange, type FileSettings, type Position } from './spec.js';
import { FileReader, isSeekable } from './text.js';

/** How far past a place to look for a record's start, until one is proved. */
const WINDOW_BYTES = [64 * 1024, 2 ** 20, MAX_RECORD_BYTES + 2 ** 21];
const CUTS_AT_ONCE = 3;

/** About `wanted` runs of neighbouring records, of near-equal bytes. */
export async function splitFiles(
  files: readonly SourceFile[],
  wanted: number,
  settings: FileSettings,
  storages: Storages,
): Promise<Split<FileRange>[]> {
  const shareBytes = sumOf(files, ({ sizeBytes }) => sizeBytes) / wanted;
  const aims: Position[] = [];
  let beforeBytes = 0;
  files.forEach(({ sizeBytes }, file) => {
    for (
      let at;
      aims.length < wanted - 1 && (at = (aims.length + 1) * shareBytes) < beforeBytes + sizeBytes;
    ) {
      aims.push({ file, offset: Math.floor(at - beforeBytes) });
    }
    beforeBytes += sizeBytes;
  });

  const cutNear = async ({ file, offset }: Position): Promise<Position> => {
    const { location, sizeBytes } = files[file]!;
    const storage = await storages.of(location);
    const isWorthCutting = sizeBytes > shareBytes / 4 && isSeekable(files[file]!, settings);
    const cut = isWorthCutting ? await cutFile(files[file]!, offset, storage, settings) : undefined;
    return cut === undefined
      ? { file: file + Math.round(offset / sizeBytes), offset: 0 }
      : { file, offset: cut };
  };
  const cuts = await pMap(aims, cutNear, { concurrency: CUTS_AT_ONCE });
  const edges = [{ file: 0, offset: 0 }, ...cuts, { file: files.length, offset: 0 }]
    .sort(compare)
    .filter((edge, index, all) => index === 0 || compare(edge, all[index - 1]!) > 0);
  if (edges.length === 1) return [{ label: 'no files', range: { from: edges[0]!, to: edges[0]! } }];
  return edges
    .slice(1)
    .map((to, index) => ({ label: labelOf(files, edges[index]!, to), range: { from: edges[index]!, to } }));
}

function compare(a: Position, b: Position): number {
  return a.file - b.file || a.offset - b.offset;
}

function labelOf(files: readonly SourceFile[], from: Position, to: Position): string {
  const [first, last] = [from.file, to.offset > 0 ? to.file : to.file - 1];
  return (
    files[first]!.location +
    (from.offset > 0 ? ` from byte ${formatCount(from.offset)}` : '') +
    (last > first ? ` through ${files[last]!.location}` : '') +
    (to.offset > 0 ? ` up to byte ${formatCount(to.offset)}` : '')
  );
}

/** The start of a record soon after `near`, if one can be proved without reading the file from its beginning. */
async function cutFile(
  file: SourceFile,
  near: number,
  storage: Storage,
  settings: FileSettings,
): Promise<number | undefined> {
  const { format, offset } = await readHead(new FileReader(file, storage, settings), settings);
  const start = Math.max(near, offset);
  if (start >= file.sizeBytes) return undefined;
  for (const sizeBytes of WINDOW_BYTES) {
    const end = Math.min(file.sizeBytes, start + sizeBytes);
    const cut = findRecordStart(await storage.read(file, start, end), end === file.sizeBytes, format);
    if (cut !== undefined && start + cut < file.sizeBytes) return start + cut;
    if (end === file.sizeBytes) break;
  }
  return undefined;
}

/**
 * A line end in a CSV lies either between records or within quotes. Both readings are followed until they
 * reach the same record's start, or until one meets a record that would fail the run: either settles it.
 */
function findRecordStart(bytes: Buffer, isLast: boolean, format: RecordFormat): number | undefined {
  const escape = format.kind === 'csv' && format.escape !== format.quote ? codeOf(format.escape) : -1;
  let lineEnd = 0;
  do lineEnd = bytes.indexOf(LF, lineEnd + 1);
  while (lineEnd > 0 && bytes[lineEnd - 1] === escape);
  if (lineEnd < 0) return undefined;
  if (format.kind !== 'csv' || format.quote === undefined) return lineEnd + 1;

  const scanner = new CsvScanner(format, []);
  const cells = new Cells(0);
  const after = (start: number): number | 'fails' | undefined => {
    cells.open(0);
    const end = scanner.scan(bytes, start, bytes.length, cells);
    if (end - start > MAX_RECORD_BYTES || (isLast && cells.fault === UNCLOSED_QUOTE)) return 'fails';
    return end < bytes.length - 1 ? afterLineEnd(bytes, end) : undefined;
  };
  bytes[lineEnd] = codeOf(format.quote);
  let [behind, ahead] = [lineEnd, lineEnd + 1];
  while (behind !== ahead) {
    const next = after(behind);
    if (next === undefined) return undefined;
    if (next === 'fails') break;
    [behind, ahead] = [Math.min(next, ahead), Math.max(next, ahead)];
  }
  return ahead;
}
