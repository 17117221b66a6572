import { isDeepStrictEqual } from 'node:util';
import { unique } from '../../base/collections.js';
import type { AppliedMask, Lineage } from '../../contracts/lineage.js';
import { DIGEST_CHARACTERS } from '../../transform/mask.js';
import { maskChange, maskOn } from '../../transform/lineage.js';
import { isSameName } from '../../transform/names.js';
import { withoutKeyValues } from '../../transform/partition-path.js';
import { remaskTexts, type MaskContext } from '../../transform/stored-values.js';
import { isWholeRecord, type QuarantinedRow } from '../maintenance/stored-rows.js';

type Cells = QuarantinedRow['row'];

/**
 * The rows of one quarantine file as a run with these rules would have stored them, or undefined if they are so
 * already. `lineage` is that of the run that wrote them, if its plan is still stored.
 */
export function maskQuarantinedRows(
  rows: readonly QuarantinedRow[],
  lineage: Lineage | undefined,
  rules: readonly AppliedMask[],
  context: MaskContext,
): QuarantinedRow[] | undefined {
  const stored = rows[0]!.masks ?? lineage?.masks ?? rules.filter((rule) => looksMasked(rows, rule));
  const stale = rules.filter((rule) => maskChange(maskOn(stored, rule.column), rule) !== 'none');
  if (stale.length === 0) return undefined;

  const edited = rows.map((row) => {
    const copy = { ...row, key: { ...row.key }, row: { ...row.row } };
    // A malformed record's text may hold any column.
    if (isWholeRecord(row)) for (const cells of [copy.row, copy.key]) setCell(cells, row.column, null);
    if (isWholeRecord(row)) copy.value = null;
    if (row.key.file && !Object.hasOwn(row.row, 'file'))
      copy.key.file = withoutKeyValues(
        row.key.file,
        stale.map(({ column }) => column),
      );
    return copy;
  });
  const applied: AppliedMask[] = [];
  for (const name of unique(rows.flatMap(({ row }) => Object.keys(row)))) {
    const wanted = maskOn(stale, name);
    if (!wanted) continue;
    const old = maskOn(stored, name);
    // Without the clear value the new mask cannot be made, and the old one is not to be kept.
    const rule: AppliedMask =
      maskChange(old, wanted) === 'conflict'
        ? { ...wanted, mask: 'null' }
        : old
          ? { ...wanted, type: undefined }
          : wanted;
    const texts = remaskTexts(
      edited.map(({ row }) => row[name] ?? null),
      rule,
      context,
    );
    edited.forEach((row, place) => {
      const text = rule.mask === 'excluded' ? undefined : texts[place]!;
      for (const cells of [row.row, row.key]) setCell(cells, name, text);
      if (row.column === name) row.value = text ?? null;
    });
    applied.push({ ...rule, type: undefined });
  }
  if (applied.length === 0 && isDeepStrictEqual(edited, rows)) return undefined;
  const masks = [...stored.filter(({ column }) => !maskOn(applied, column)), ...applied];
  return edited.map((row) => ({ ...row, masks }));
}

/** Sets a cell that is there, or with undefined removes it. */
function setCell(cells: Cells, name: string, text: string | null | undefined): void {
  if (text === undefined) delete cells[name];
  else if (Object.hasOwn(cells, name)) cells[name] = text;
}

/** A digest must not be hashed again. The other masks change nothing when they are repeated. */
function looksMasked(rows: readonly QuarantinedRow[], { column, mask }: AppliedMask): boolean {
  if (mask !== 'hash' && mask !== 'md5') return false;
  const digest = new RegExp(`^[0-9a-f]{${DIGEST_CHARACTERS[mask]}}$`);
  const texts = rows.flatMap(({ row }) =>
    Object.entries(row).flatMap(([name, text]) => (isSameName(name, column) ? (text ?? []) : [])),
  );
  return texts.length > 0 && texts.every((text) => digest.test(text));
}
