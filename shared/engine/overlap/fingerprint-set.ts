import { SpillFile } from '../../formats/parquet/spill-file.js';

/** A set with more than this many fingerprints is cut into parts of this size, which are kept on the local disk. */
const PART_FINGERPRINTS = 1 << 20;
/** A slot holds a fingerprint's two words and a count. */
const SLOT_WORDS = 3;
const SLOT_BYTES = 4 * SLOT_WORDS;
const SLOTS_PER_READ = 16;

// The count is 0 in an empty slot, and else OVERDRAWN + 1 + the number of copies that are left.
const OVERDRAWN = 1;
const USED_UP = 2;

const bytesOf = (words: Int32Array) => new Uint8Array(words.buffer, words.byteOffset, words.byteLength);

/** A hash table of 64-bit fingerprints, each with a count, whose memory does not grow past about 20 MB. */
export class FingerprintSet {
  private readonly partCount: number;
  private readonly slotsPerPart: number;
  private readonly file?: SpillFile;
  /** All slots, or else those from `firstSlot` that were last read from the file. */
  private slots: Int32Array;
  private slotBytes: Uint8Array = new Uint8Array(0);
  private firstSlot = 0;

  private constructor(count: number, partSize: number) {
    this.partCount = Math.ceil(count / partSize) || 1;
    this.slotsPerPart = Math.ceil((1.5 * count) / this.partCount) + SLOTS_PER_READ;
    this.slots = new Int32Array(this.slotsPerPart * SLOT_WORDS);
    if (this.partCount > 1) this.file = new SpillFile();
  }

  /** Each of `chunks` has the low and the high word of one fingerprint after another, `count` in all. */
  static async of(
    chunks: AsyncIterable<Int32Array>,
    count: number,
    partSize = PART_FINGERPRINTS,
  ): Promise<FingerprintSet> {
    const set = new FingerprintSet(count, partSize);
    try {
      if (set.file) await set.fillFile(set.file, chunks);
      else for await (const chunk of chunks) set.addAll(chunk);
      return set;
    } catch (error) {
      set.close();
      throw error;
    }
  }

  has(low: number, high: number): boolean {
    return this.slots[this.find(low, high) + 2]! > OVERDRAWN;
  }

  /** Takes one copy away. If none is left it returns false, and so does `has` from then on. */
  take(low: number, high: number): boolean {
    const at = this.find(low, high);
    const count = this.slots[at + 2]!;
    if (count <= OVERDRAWN) return false;
    this.slots[at + 2] = count - 1;
    this.file?.overwrite(this.firstSlot * SLOT_BYTES + 4 * at, this.slotBytes, 4 * at, SLOT_BYTES);
    return count > USED_UP;
  }

  close(): void {
    this.file?.close();
  }

  /** Where in `slots` the fingerprint is, or the empty slot in which it would be. */
  private find(low: number, high: number): number {
    const { file, slots, slotBytes, slotsPerPart } = this;
    for (let slot = (low >>> 0) % slotsPerPart, end = 0; ; slot = (slot + 1) % slotsPerPart) {
      let at = slot * SLOT_WORDS;
      if (file) {
        const inFile = this.partOf(high) * slotsPerPart + slot;
        if (inFile >= end || slot === 0) {
          this.firstSlot = inFile;
          end = inFile + file.read(inFile * SLOT_BYTES, slots.byteLength, slotBytes, 0) / SLOT_BYTES;
        }
        at = (inFile - this.firstSlot) * SLOT_WORDS;
      }
      if (slots[at + 2] === 0 || (slots[at] === low && slots[at + 1] === high)) return at;
    }
  }

  private partOf(high: number): number {
    return (high >>> 0) % this.partCount;
  }

  private addAll(chunk: Int32Array): void {
    const { slots, slotsPerPart } = this;
    for (let word = 0; word < chunk.length; word += 2) {
      const [low, high] = [chunk[word]!, chunk[word + 1]!];
      let at = ((low >>> 0) % slotsPerPart) * SLOT_WORDS;
      while (slots[at + 2] !== 0 && (slots[at] !== low || slots[at + 1] !== high))
        at = (at + SLOT_WORDS) % slots.length;
      slots[at] = low;
      slots[at + 1] = high;
      slots[at + 2] = (slots[at + 2] || USED_UP) + 1;
    }
  }

  /** Sorts each chunk by part into a second file, so that the parts can then be built one at a time. */
  private async fillFile(file: SpillFile, chunks: AsyncIterable<Int32Array>): Promise<void> {
    const sorted = new SpillFile();
    try {
      const pieces = Array.from({ length: this.partCount }, (): { start: number; length: number }[] => []);
      let buffer = new Int32Array(0);
      for await (const chunk of chunks) {
        if (buffer.length < chunk.length) buffer = new Int32Array(chunk.length);
        const lengths = new Int32Array(this.partCount);
        for (let word = 1; word < chunk.length; word += 2) lengths[this.partOf(chunk[word]!)]! += 2;
        let end = 0;
        const places = lengths.map((length) => (end += length) - length);
        pieces.forEach((list, part) =>
          list.push({ start: sorted.sizeBytes + 4 * places[part]!, length: lengths[part]! }),
        );
        for (let word = 0; word < chunk.length; word += 2) {
          const at = (places[this.partOf(chunk[word + 1]!)]! += 2) - 2;
          buffer[at] = chunk[word]!;
          buffer[at + 1] = chunk[word + 1]!;
        }
        sorted.append(bytesOf(buffer.subarray(0, chunk.length)));
      }
      for (const list of pieces) {
        this.slots.fill(0);
        for (const { start, length } of list) {
          for (let done = 0; done < 4 * length;)
            done += sorted.read(start + done, 4 * length - done, bytesOf(buffer), done);
          this.addAll(buffer.subarray(0, length));
        }
        file.append(bytesOf(this.slots));
      }
      this.slots = new Int32Array(SLOTS_PER_READ * SLOT_WORDS);
      this.slotBytes = bytesOf(this.slots);
    } finally {
      sorted.close();
    }
  }
}
