import type { Column } from './columns.js';
import { bytesOfKey, keyOfBytes, keyOfText, textOfKey } from './key-values.js';

/**
 * Guesses at a value above `low` and up to `high`, near halfway, the best first. They are only guesses:
 * the server alone knows a collation's order, and it checks each one.
 */
export function midpoints(column: Column, low: string, high: string): string[] {
  switch (column.family) {
    case 'float':
    case 'double':
      return [midFloat(Number(low), Number(high), column.family === 'float' ? Math.fround : Number)];
    case 'date':
    case 'datetime':
    case 'timestamp':
      return midDates(low, high, column.family === 'date');
    case 'time':
      return [midTime(low, high)];
    case 'binary':
      return [keyOfBytes(midBytes(bytesOfKey(low), bytesOfKey(high)))];
    case 'address':
      return midAddresses(bytesOfKey(low), bytesOfKey(high)).map(keyOfBytes);
    case 'text':
      return midTexts(textOfKey(low) ?? '', textOfKey(high) ?? '', column.collation!).map(keyOfText);
    default:
      return [midDecimal(low, high)];
  }
}

function halfway(low: bigint, high: bigint): bigint {
  return high - (high - low) / 2n;
}

/** Both have the column's scale. */
function midDecimal(low: string, high: string): string {
  const scale = high.split('.')[1]?.length ?? 0;
  const middle = halfway(BigInt(low.replace('.', '')), BigInt(high.replace('.', '')));
  const digits = String(middle < 0n ? -middle : middle).padStart(scale + 1, '0');
  const units = digits.length - scale;
  return `${middle < 0n ? '-' : ''}${digits.slice(0, units)}${scale > 0 ? '.' : ''}${digits.slice(units)}`;
}

/** Halves the span of exponents while that is wide, or 1e300 would take a thousand halvings to leave behind. */
function midFloat(low: number, high: number, round: (value: number) => number): string {
  const [near, far] = [Math.abs(low), Math.abs(high)].sort((a, b) => a - b) as [number, number];
  if (low < 0 && high > 0) return '0';
  if (near === 0 || far < near * 1024) return String(round(low / 2 + high / 2));
  return String(round(Math.sign(low) * Math.sqrt(near) * Math.sqrt(far)));
}

function midDates(low: string, high: string, isWholeDays: boolean): string[] {
  const msOf = (text: string) => Date.parse(`${text.slice(0, 10)}T${text.slice(11) || '00:00'}Z`);
  const middleMs = (msOf(low) + msOf(high)) / 2;
  if (Number.isNaN(middleMs)) {
    // One is zero or partly zero. Years and months still compare.
    const year = midDecimal(low.slice(0, 4), high.slice(0, 4)).padStart(4, '0');
    return low.startsWith('0000') ? [] : [`${year}-01-01`, `${high.slice(0, 7)}-01`];
  }
  const text = new Date(middleMs).toISOString().replace('T', ' ');
  // Whole seconds first: a column may have no finer ones.
  return isWholeDays ? [text.slice(0, 10)] : [text.slice(0, 19), text.slice(0, 23)];
}

function midTime(low: string, high: string): string {
  const secondsOf = (text: string) =>
    (text.startsWith('-') ? -1 : 1) *
    text.split(':').reduce((sum, part) => sum * 60 + Math.abs(Number(part)), 0);
  const middle = Math.ceil((secondsOf(low) + secondsOf(high)) / 2);
  const size = Math.abs(middle);
  const parts = [size / 3600, (size / 60) % 60, size % 60].map((part) =>
    String(Math.floor(part)).padStart(2, '0'),
  );
  return (middle < 0 ? '-' : '') + parts.join(':');
}

function midBytes(low: Buffer, high: Buffer): Buffer {
  const length = Math.max(low.length, high.length);
  const numberOf = (bytes: Buffer) => BigInt(`0x0${Buffer.concat([bytes], length).toString('hex')}`);
  return Buffer.from(
    halfway(numberOf(low), numberOf(high))
      .toString(16)
      .padStart(2 * length, '0'),
    'hex',
  );
}

/** MariaDB sorts a UUID by its five groups from last to first, unless it is of a newer version. */
function midAddresses(low: Buffer, high: Buffer): Buffer[] {
  if (low.length !== 16) return [midBytes(low, high)];
  const reverse = (bytes: Buffer, cuts: number[]) =>
    Buffer.concat(cuts.map((start, index) => bytes.subarray(start, cuts[index + 1])).reverse());
  const sorted = (uuid: Buffer) => reverse(uuid, [0, 4, 6, 8, 10]);
  return [reverse(midBytes(sorted(low), sorted(high)), [0, 6, 8, 10, 12]), midBytes(low, high)];
}

/** The characters on whose order nearly all collations agree. */
const PLAIN = '0123456789abcdefghijklmnopqrstuvwxyz';

function midTexts(low: string, high: string, collation: string): string[] {
  const fold = (text: string) =>
    text
      .normalize('NFD')
      .replace(/(?<=[a-z])\p{M}/giu, '')
      .normalize()
      .toLowerCase();
  const folded = guessTexts(fold(low), fold(high));
  const exact = guessTexts(low, high);
  return [...new Set(collation.endsWith('_bin') ? [...exact, ...folded] : [...folded, ...exact])];
}

/** The shared start, and then a character between the first two that differ, or else the higher of them. */
function guessTexts(low: string, high: string): string[] {
  const [lows, highs] = [[...low], [...high]];
  const place = highs.findIndex((character, index) => character !== lows[index]);
  if (place < 0) return [];
  const [from, to] = [lows[place] ?? ' ', highs[place]!];
  const between = PLAIN.includes(to)
    ? PLAIN[Math.ceil((PLAIN.indexOf(from) + PLAIN.indexOf(to)) / 2)]!
    : String.fromCodePoint(Math.ceil((from.codePointAt(0)! + to.codePointAt(0)!) / 2));
  return [between, to].map((last) => highs.slice(0, place).join('') + last);
}
