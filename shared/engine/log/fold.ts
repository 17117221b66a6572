import { RowHashes } from '../../columns/row-hash.js';
import type { Vector } from '../../columns/vector.js';

/** The rows that no later row has the key of, in their order. A key with a NULL in it equals no other. */
export function lastOfEachKey(key: readonly Vector[], rowCount: number): Int32Array {
  const hashes = new RowHashes(rowCount).addColumns(key).low;
  // A slot holds a row's number plus one.
  const slots = new Int32Array(2 ** Math.ceil(Math.log2(2 * rowCount + 1)));
  const mask = slots.length - 1;
  const kept = new Int32Array(rowCount);
  let first = rowCount;
  for (let row = rowCount - 1; row >= 0; row--) {
    let slot = hashes[row]! & mask;
    for (; slots[slot] !== 0; slot = (slot + 1) & mask) {
      const other = slots[slot]! - 1;
      if (hashes[other] === hashes[row] && hasSameKey(key, row, other)) break;
    }
    if (slots[slot] !== 0) continue;
    slots[slot] = row + 1;
    kept[--first] = row;
  }
  return kept.subarray(first);
}

function hasSameKey(key: readonly Vector[], a: number, b: number): boolean {
  for (const vector of key) if (!vector.present[a] || !isSameCell(vector, a, b)) return false;
  return true;
}

function isSameCell({ present, words, width, bytes, elements, type }: Vector, a: number, b: number): boolean {
  if (!present[a] || !present[b]) return present[a] === present[b];
  if (!elements && type.kind !== 'string' && type.kind !== 'binary') {
    for (let word = 0; word < width; word++)
      if (words[a * width + word] !== words[b * width + word]) return false;
    return true;
  }
  const [startA, startB] = [words[2 * a]!, words[2 * b]!];
  const length = words[2 * a + 1]! - startA;
  if (length !== words[2 * b + 1]! - startB) return false;
  for (let at = 0; at < length; at++)
    if (
      elements ? !isSameCell(elements, startA + at, startB + at) : bytes[startA + at] !== bytes[startB + at]
    )
      return false;
  return true;
}
