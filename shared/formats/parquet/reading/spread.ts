/** Moves `valueCount` values from the start of `words` out to the rows that are present, and zeroes the others. */
export function spread(
  words: Int32Array,
  width: number,
  valueCount: number,
  present: Uint8Array,
  count: number,
): void {
  let from = valueCount * width;
  for (let row = count - 1, to = count * width; from < to; row--) {
    // All ones where the row has a value, which spares a branch that NULLs would make unpredictable.
    const mask = -present[row]!;
    from -= width & mask;
    to -= width;
    for (let word = width - 1; word >= 0; word--) words[to + word] = words[from + word]! & mask;
  }
}
