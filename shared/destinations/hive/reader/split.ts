import { sumOf } from '../../../base/collections.js';
import { counted, formatBytes } from '../../../base/wording.js';
import type { Split } from '../../../contracts/source.js';
import { mapInFull } from '../../../store/rules.js';
import type { Piece, TableFile } from './spec.js';
import type { TableFiles } from './table-files.js';

/** Shares files among about `wanted` splits of near-equal bytes. Only a file larger than half a share is cut, between row groups. */
export async function splitFiles(
  files: readonly TableFile[],
  wanted: number,
  opener: TableFiles,
): Promise<Split<Piece[]>[]> {
  const shareBytes = sumOf(files, (file) => file.sizeBytes) / wanted;
  const parts = await mapInFull(files, async (file) => {
    if (wanted === 1 || file.sizeBytes <= shareBytes / 2)
      return [{ file, group: undefined, sizeBytes: file.sizeBytes }];
    const { groups } = await opener.describe(file);
    return groups.map(({ sizeBytes }, group) => ({ file, group, sizeBytes }));
  });

  const splits = new Map<number, { pieces: Piece[]; sizeBytes: number }>();
  let bytesBefore = 0;
  for (const { file, group, sizeBytes } of parts.flat()) {
    const index = Math.min(wanted - 1, Math.floor((bytesBefore + sizeBytes / 2) / shareBytes));
    bytesBefore += sizeBytes;
    if (!splits.has(index)) splits.set(index, { pieces: [], sizeBytes: 0 });
    const split = splits.get(index)!;
    split.sizeBytes += sizeBytes;
    if (group === undefined) split.pieces.push(file);
    else {
      const from = (group > 0 ? split.pieces.pop()?.groups!.from : undefined) ?? group;
      split.pieces.push({ ...file, groups: { from, to: group + 1 } });
    }
  }
  if (splits.size === 0) return [{ label: 'no files', range: [] }];
  return [...splits.values()].map(({ pieces, sizeBytes }) => ({
    label: `${formatBytes(sizeBytes)} of ${counted(pieces.length, 'file')}`,
    range: pieces,
  }));
}
