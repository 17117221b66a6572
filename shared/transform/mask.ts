import { createHash, createHmac, createSecretKey, type Hash } from 'node:crypto';
import type { ColumnType } from '../columns/types.js';
import { isContinuation, startOfLastCharacters } from '../columns/utf8.js';
import { Vector } from '../columns/vector.js';
import { InvalidJobError } from '../errors.js';
import type { Mask } from '../job/job.js';
import { conversion, STRING } from './convert.js';
import { chain, textStep, type Step } from './step.js';

const STAR = 0x2a;

/** The length of what the hashing masks give. */
export const DIGEST_CHARACTERS = { hash: 64, md5: 32 };

export function maskedType(type: ColumnType, mask: Mask | undefined): ColumnType {
  return mask === undefined || mask === 'null' ? type : STRING;
}

export function masking(type: ColumnType, mask: Mask, key: Uint8Array | undefined): Step {
  if (mask === 'null') return nullStep(type);
  const toText = type.kind === 'binary' ? undefined : conversion(type, STRING, 'second');
  if (typeof mask === 'object') return chain(toText, keepLastStep(mask.keepLast))!;
  if (mask === 'md5')
    return chain(
      toText,
      digestStep(() => createHash('md5')),
    )!;
  if (!key?.length) throw new InvalidJobError('The "hash" mask needs a key. Set SAILFAN_MASK_KEY.');
  const secret = createSecretKey(key);
  return chain(
    toText,
    digestStep(() => createHmac('sha256', secret)),
  )!;
}

function nullStep(type: ColumnType): Step {
  const output = new Vector(type);
  return (_, rowCount) => {
    output.reserve(rowCount);
    output.nullCount = rowCount;
    return output;
  };
}

function digestStep(start: () => Hash | ReturnType<typeof createHmac>): Step {
  return textStep(({ bytes, words }, row, text) => {
    const value = bytes.subarray(words[2 * row], words[2 * row + 1]);
    text.append(start().update(value).digest('hex'));
  });
}

function keepLastStep(count: number): Step {
  return textStep(({ bytes, words }, row, text) => {
    const start = words[2 * row]!;
    const end = words[2 * row + 1]!;
    const kept = startOfLastCharacters(bytes, start, end, count);
    // Keeping the end of a short value would keep all of it.
    const isShort = kept === start;
    let stars = isShort ? count : 0;
    for (let at = start; at < kept; at++) if (!isContinuation(bytes[at]!)) stars++;
    const out = text.reserve(stars);
    while (stars-- > 0) out[text.length++] = STAR;
    if (!isShort) text.appendBytes(bytes, kept, end);
  });
}
