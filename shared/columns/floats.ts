import type { Vector } from './vector.js';

const BITS = new Int32Array(2);
const SINGLE = new Float32Array(BITS.buffer);
const DOUBLE = new Float64Array(BITS.buffer);

/** The value in a row of a float or double vector. */
export function readFloat(vector: Vector, row: number): number {
  const { words, width } = vector;
  BITS[0] = words[row * width]!;
  if (width === 1) return SINGLE[0]!;
  BITS[1] = words[2 * row + 1]!;
  return DOUBLE[0]!;
}

/** Stores a value in a row of a float or double vector, rounded to the nearest that the type has. */
export function writeFloat(vector: Vector, row: number, value: number): void {
  const { words, width } = vector;
  if (width === 1) {
    SINGLE[0] = value;
  } else {
    DOUBLE[0] = value;
    words[2 * row + 1] = BITS[1]!;
  }
  words[row * width] = BITS[0]!;
}

/** The shortest text that reads back as the same float (`width` 1) or double (`width` 2). */
export function floatText(value: number, width: number): string {
  if (Object.is(value, -0)) return '-0';
  if (width === 2 || !Number.isFinite(value)) return String(value);
  // A normal float keeps any 6 digits, so a shorter text shows as trailing zeros.
  for (let digits = Math.abs(value) < 2 ** -126 ? 1 : 6; ; digits++) {
    const shorter = Number(value.toPrecision(digits));
    if (Math.fround(shorter) === value) return String(shorter);
  }
}
