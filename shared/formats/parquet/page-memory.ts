const BLOCK_BYTES = 256 * 1024;

/** Blocks that were given back, for any writer on this thread. There are never more than were once held together. */
const spare: Buffer[] = [];

/**
 * Where a row group's pages wait. In buffers of their own they would live long enough to need a collection of the
 * whole heap, and the system would have to clear new memory for each.
 */
export class PageMemory {
  private readonly blocks: Buffer[] = [];
  private freeBytes = 0;

  /** A copy, in as many pieces as it takes. It is valid until `release`. */
  keep(bytes: Uint8Array): Uint8Array[] {
    const pieces = [];
    for (let from = 0; from < bytes.length;) {
      if (this.freeBytes === 0) {
        this.blocks.push(spare.pop() ?? Buffer.allocUnsafeSlow(BLOCK_BYTES));
        this.freeBytes = BLOCK_BYTES;
      }
      const at = BLOCK_BYTES - this.freeBytes;
      const piece = this.blocks.at(-1)!.subarray(at, at + bytes.length - from);
      piece.set(bytes.subarray(from, (from += piece.length)));
      this.freeBytes -= piece.length;
      pieces.push(piece);
    }
    return pieces;
  }

  release(): void {
    spare.push(...this.blocks.splice(0));
    this.freeBytes = 0;
  }
}
