import { isContinuation } from '../../columns/utf8.js';

const ANY_RUN = -1;
const ANY_CHARACTER = -2;

/** A pattern's bytes and wildcards, or undefined if it ends in the middle of an escape. */
export function compileLike(pattern: string, escape: string): Int16Array | undefined {
  const parts: number[] = [];
  let isEscaped = false;
  for (const character of pattern) {
    if (!isEscaped && character === escape) {
      isEscaped = true;
      continue;
    }
    if (!isEscaped && character === '%') parts.push(ANY_RUN);
    else if (!isEscaped && character === '_') parts.push(ANY_CHARACTER);
    else parts.push(...Buffer.from(character));
    isEscaped = false;
  }
  return isEscaped ? undefined : Int16Array.from(parts);
}

/** Goes back only to the latest `%`, so its time is at most the value's length times the pattern's. */
export function matchesLike(pattern: Int16Array, bytes: Uint8Array, start: number, end: number): boolean {
  let part = 0;
  let at = start;
  let retryPart = -1;
  let retryAt = start;
  while (at < end) {
    const wanted = part < pattern.length ? pattern[part++]! : 0x100;
    if (wanted === bytes[at]) {
      at++;
    } else if (wanted === ANY_CHARACTER) {
      at = nextCharacter(bytes, at, end);
    } else if (wanted === ANY_RUN) {
      if (part === pattern.length) return true;
      retryPart = part;
      retryAt = at;
    } else if (retryPart < 0) {
      return false;
    } else {
      part = retryPart;
      at = retryAt = nextCharacter(bytes, retryAt, end);
    }
  }
  while (part < pattern.length && pattern[part] === ANY_RUN) part++;
  return part === pattern.length;
}

function nextCharacter(bytes: Uint8Array, at: number, end: number): number {
  do at++;
  while (at < end && isContinuation(bytes[at]!));
  return at;
}
