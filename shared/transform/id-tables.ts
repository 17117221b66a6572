// Hash tables that number distinct keys from 0, in the order in which they are first seen.
import { TextBuffer } from '../columns/bytes.js';

const FIRST_SLOTS = 256;
const GOLDEN = 0x9e3779b1 | 0;

/** Keys of three words. */
export class TripleIds {
  size = 0;
  /** Each slot is a key and then its id plus one, or zeros. */
  private slots = new Int32Array(4 * FIRST_SLOTS);
  private shift = Math.clz32(FIRST_SLOTS - 1);

  idOf(first: number, second: number, third: number): number {
    const at = this.slotOf(first, second, third);
    const id = this.slots[at + 3]! - 1;
    return id >= 0 ? id : this.add(at, first, second, third);
  }

  private slotOf(first: number, second: number, third: number): number {
    const { slots } = this;
    const hash = Math.imul(second ^ Math.imul(first, 0x85ebca6b | 0) ^ Math.imul(third, 0x27d4eb2f), GOLDEN);
    let at = (hash >>> this.shift) << 2;
    while (
      slots[at + 3] !== 0 &&
      (slots[at + 1] !== second || slots[at] !== first || slots[at + 2] !== third)
    ) {
      at = (at + 4) & (slots.length - 1);
    }
    return at;
  }

  private add(at: number, first: number, second: number, third: number): number {
    const old = this.slots;
    old.set([first, second, third, ++this.size], at);
    if (8 * this.size > old.length) {
      this.slots = new Int32Array(2 * old.length);
      this.shift--;
      for (let from = 0; from < old.length; from += 4) {
        if (old[from + 3] === 0) continue;
        this.slots.set(old.subarray(from, from + 4), this.slotOf(old[from]!, old[from + 1]!, old[from + 2]!));
      }
    }
    return this.size - 1;
  }
}

/** Keys of any bytes. */
export class BytesIds {
  private readonly byHash = new TripleIds();
  private readonly keys = new TextBuffer();
  private readonly starts: number[] = [];

  idOf(bytes: Uint8Array, start: number, end: number): number {
    let hash = 0;
    for (let at = start; at < end; at++) hash = Math.imul(hash ^ bytes[at]!, 0x01000193);
    // Keys of one hash and length are told apart by their turn.
    for (let turn = 0; ; turn++) {
      const id = this.byHash.idOf(end - start, hash, turn);
      if (id === this.starts.length) {
        this.starts.push(this.keys.length);
        this.keys.appendBytes(bytes, start, end);
      }
      const key = this.keys.bytes;
      const offset = this.starts[id]! - start;
      let at = start;
      while (at < end && bytes[at] === key[at + offset]) at++;
      if (at === end) return id;
    }
  }
}
