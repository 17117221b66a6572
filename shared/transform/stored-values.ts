import { TextBuffer } from '../columns/bytes.js';
import { share, type ColumnFunction } from '../columns/column-function.js';
import { conversion, convertedType, STRING } from '../columns/convert.js';
import { cellText } from '../columns/text.js';
import type { ColumnType, Field } from '../columns/types.js';
import { Vector } from '../columns/vector.js';
import type { Writer } from '../contracts/job.js';
import type { AppliedMask } from '../contracts/lineage.js';
import type { Operand } from './condition/evaluate.js';
import { givesText } from './lineage.js';
import { masking } from './mask.js';
import { NULL_PARTITION, partitionValues } from './partition-path.js';

// Values that are stored already, in files, partition paths or quarantine, as vectors for conditions and masks.

export function nullVector(type: ColumnType, rowCount: number): Vector {
  const vector = new Vector(type);
  vector.reserve(rowCount);
  vector.nullCount = rowCount;
  return vector;
}

function textVector(texts: readonly (string | null)[]): Vector {
  const vector = nullVector(STRING, texts.length);
  const buffer = new TextBuffer();
  texts.forEach((text, row) => {
    if (text === null) return;
    vector.present[row] = 1;
    vector.nullCount--;
    vector.words[2 * row] = buffer.length;
    buffer.append(text);
    vector.words[2 * row + 1] = buffer.length;
  });
  vector.bytes = buffer.bytes;
  return vector;
}

/** Texts as values of a type. Those that are not one are dirty. */
export function parseTexts(texts: readonly (string | null)[], type: ColumnType): Operand {
  const [vector, dirtyRows] = [textVector(texts), [] as number[]];
  if (!convertedType(STRING, type))
    return { vector: nullVector(type, texts.length), dirtyRows: [...texts.keys()] };
  const convert = conversion(STRING, type, 'second');
  return { vector: convert?.(vector, texts.length, (row) => dirtyRows.push(row)) ?? vector, dirtyRows };
}

/** The values in a partition's path, with null for NULL. */
export function keyTexts(path: string): (string | null)[] {
  return partitionValues(path).map((text) => (text === NULL_PARTITION ? null : text));
}

/** A partition key's value in each of some rows. */
export function keyVector({ type }: Field, text: string | null, rowCount: number): Vector {
  const { vector: one, dirtyRows } = parseTexts([text], type);
  const vector = nullVector(type, rowCount);
  if (text === null || dirtyRows.length > 0 || rowCount === 0) return vector;
  vector.present.fill(1);
  vector.nullCount = 0;
  vector.bytes = one.bytes;
  vector.words.set(one.words.subarray(0, vector.width));
  for (let filled = vector.width; filled < vector.words.length; filled *= 2)
    vector.words.copyWithin(filled, 0, filled);
  return vector;
}

export interface MaskContext {
  readonly maskKey?: Uint8Array;
  readonly datePrecision: Writer['datePrecision'];
}

/**
 * Masks stored values as a run would mask the source's: they are first given the type that the run masks, so that
 * one value has one hash. What cannot be converted, or stored as `to`, becomes NULL.
 */
export function remasking(
  from: ColumnType,
  to: ColumnType,
  { mask, type = from }: AppliedMask,
  { maskKey, datePrecision }: MaskContext,
): (input: Vector, rowCount: number) => Vector {
  const cast = convertedType(from, type) ?? from;
  const isCountable = typeof mask !== 'object' || (cast.kind !== 'binary' && cast.kind !== 'array');
  if (!givesText(mask) || !isCountable || (to.kind !== 'string' && to.kind !== 'binary'))
    return (_, rowCount) => nullVector(to, rowCount);

  const steps = [
    conversion(from, cast, datePrecision),
    masking(cast, mask, maskKey),
    conversion(STRING, to, datePrecision),
  ];
  return (input, rowCount) =>
    steps.reduce((vector: Vector, step) => (step ? nullingRejects(step, vector, rowCount) : vector), input);
}

function nullingRejects(step: ColumnFunction, input: Vector, rowCount: number): Vector {
  const rejected = new Set<number>();
  const output = step(input, rowCount, (row) => rejected.add(row));
  if (rejected.size === 0) return output;
  const copy = share(output, new Vector(output.type));
  copy.present = output.present.slice();
  for (const row of rejected) copy.present[row] = 0;
  copy.nullCount += rejected.size;
  return copy;
}

/** `remasking` for values that are stored as text. */
export function remaskTexts(
  texts: readonly (string | null)[],
  mask: AppliedMask,
  context: MaskContext,
): (string | null)[] {
  const masked = remasking(STRING, STRING, mask, context)(textVector(texts), texts.length);
  return texts.map((_, row) => cellText(masked, row));
}
