/** Some rows of one file, by their positions in it. It takes a bit for each row of the file. */
export class Positions {
  count = 0;
  private readonly bits: Int32Array;

  constructor(readonly rowCount: number) {
    this.bits = new Int32Array(Math.ceil(rowCount / 32));
  }

  has(position: number): boolean {
    return (this.bits[position >>> 5]! & (1 << position)) !== 0;
  }

  add(position: number): void {
    if (position >= this.rowCount || this.has(position)) return;
    this.bits[position >>> 5]! |= 1 << position;
    this.count++;
  }

  /** The first position from `from` on, or -1. */
  next(from: number): number {
    const { bits } = this;
    for (let at = from >>> 5, mask = -1 << from; at < bits.length; at++, mask = -1) {
      const word = bits[at]! & mask;
      if (word !== 0) return at * 32 + 31 - Math.clz32(word & -word);
    }
    return -1;
  }
}
