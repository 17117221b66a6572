// Together these hold all of a string of up to 8 bytes, with no branch on its length.

/** A string's first four bytes, padded with zeros. `lastStart` is the last place in `view` that has four. */
export function firstWordOf(view: DataView, lastStart: number, start: number, length: number): number {
  const first = start < lastStart ? start : lastStart;
  const word = view.getInt32(first, true) >> ((start - first) << 3);
  return word & ~(((length - 4) >> 31) << (length << 3));
}

/** A string's last four bytes, or 0 if it has fewer. */
export function lastWordOf(view: DataView, start: number, length: number): number {
  const hasFour = (3 - length) >> 31;
  return view.getInt32((start + length - 4) & hasFour, true) & hasFour;
}
