import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import {
  dateFromDays,
  daysFromDate,
  daysFromTimestamp,
  isValidDate,
  microsecondsIntoDay,
  writeTimestamp,
} from '../../shared/columns/calendar.js';
import { readBigInt } from '../../shared/columns/wide.js';

describe('the calendar', () => {
  it('agrees with Date on every day from the year -401 to 2401, and on days far beyond', () => {
    const wrong = [];
    const far = fc.sample(fc.integer({ min: -1e8, max: 1e8 }), { seed: 1, numRuns: 5000 });
    const near = Array.from({ length: 1_024_000 }, (_, index) => index - 866_000);
    for (const days of [...near, ...far]) {
      const date = new Date(days * 86_400_000);
      const { year, month, day } = dateFromDays(days);
      const isSame =
        year === date.getUTCFullYear() && month === date.getUTCMonth() + 1 && day === date.getUTCDate();
      if (!isSame || !isValidDate(year, month, day) || daysFromDate(year, month, day) !== days)
        wrong.push(days);
    }
    expect(wrong).toEqual([]);
  });

  it.each([
    [2023, 2, 29],
    [1900, 2, 29],
    [2024, 2, 30],
    [2024, 4, 31],
    [2024, 0, 1],
    [2024, 13, 1],
    [2024, 5, 0],
  ])('refuses %i-%i-%i', (year, month, day) => {
    expect(isValidDate(year, month, day)).toBe(false);
  });

  it('takes timestamps to words and back exactly', () => {
    const edged = (max: number) => fc.oneof(fc.constantFrom(0, max), fc.nat(max));
    const days = fc.integer({ min: -106_751_990, max: 106_751_990 });
    fc.assert(
      fc.property(days, edged(86_399), edged(999_999), (days, seconds, microseconds) => {
        const words = new Int32Array(3);
        writeTimestamp(words, 1, days, seconds, microseconds);
        expect(readBigInt(words, 1, 2)).toBe(
          BigInt(days * 86_400 + seconds) * 1_000_000n + BigInt(microseconds),
        );
        expect(daysFromTimestamp(words, 1)).toBe(days);
        expect(microsecondsIntoDay(words, 1, days)).toBe(seconds * 1e6 + microseconds);
      }),
      { seed: 2, numRuns: 5000 },
    );
  });
});
