import type { TextBuffer } from '../../columns/bytes.js';

const SEED = 0x9747b28c;
const MIXER = 0x5bd1e995;

/** Kafka's hash of a key. The client's own works in BigInts that grow with every four bytes. */
export function murmur2({ view, length }: TextBuffer): number {
  let hash = SEED ^ length;
  let at = 0;
  for (; at + 4 <= length; at += 4) {
    const word = Math.imul(view.getInt32(at, true), MIXER);
    hash = Math.imul(hash, MIXER) ^ Math.imul(word ^ (word >>> 24), MIXER);
  }
  if (at < length) {
    for (; at < length; at++) hash ^= view.getUint8(at) << (8 * (at & 3));
    hash = Math.imul(hash, MIXER);
  }
  hash = Math.imul(hash ^ (hash >>> 13), MIXER);
  return hash ^ (hash >>> 15);
}
