import { createHash } from 'node:crypto';
import fc from 'fast-check';
import { compressSync, uncompressSync } from 'snappy';
import { describe, expect, it, vi } from 'vitest';
import { loadCodec } from '../../shared/formats/parquet/codecs.js';
import { PlainCompressor } from '../../shared/formats/parquet/plain-compressor.js';
import { leafOf } from '../../shared/formats/parquet/schema.js';
import {
  compressValues,
  encodeByteStrings,
  encodePairs,
  MAX_INPUT_BYTES,
  type ValueEncoder,
} from '../../shared/formats/parquet/snappy-values.js';

const LEVELS = Buffer.from([2, 0, 0, 0, 2, 1]);
const RUNS = { seed: 1, numRuns: 500 };

const numbersOf = (values: bigint[]) => Buffer.from(BigUint64Array.from(values).buffer);
const stringsOf = (values: string[]) =>
  Buffer.concat(
    values.flatMap((text) => [Buffer.from(Uint32Array.of(text.length).buffer), Buffer.from(text)]),
  );
const hashOf = (seed: number) => createHash('md5').update(String(seed)).digest('base64url').slice(0, 20);

function expectRoundTrip(values: Buffer, encode: ValueEncoder, levels: Uint8Array = LEVELS) {
  const page = Buffer.concat([levels, values]);
  expect(page.equals(uncompressSync(compressValues(page, levels.length, encode)) as Buffer)).toBe(true);
}

describe('Snappy blocks of plain values, as the library reads them', () => {
  const levels = fc.uint8Array({ minLength: 4, maxLength: 100, size: 'max' });

  it('hold numbers that share any count of bytes, in runs of any length', () => {
    const step = fc.tuple(fc.bigInt(0n, 255n), fc.bigInt(0n, 56n), fc.integer({ min: 1, max: 20 }));
    const property = fc.property(levels, fc.array(step), (levels, steps) => {
      let value = 0n;
      const values = steps.flatMap(([bits, shift, count]) => Array(count).fill((value ^= bits << shift)));
      expectRoundTrip(numbersOf(values), encodePairs, levels);
    });
    fc.assert(property, RUNS);
  });

  it('hold strings that share any count of bytes', () => {
    const text = fc
      .tuple(
        fc.constantFrom(0, 1, 3, 4, 5, 12, 33, 59, 60, 61, 130),
        fc.nat(70),
        fc.constantFrom('\0', 'b', 'c'),
      )
      .map(([length, shared, rest]) => 'a'.repeat(shared).padEnd(length, rest).slice(0, length));
    const property = fc.property(levels, fc.array(text, { maxLength: 60, size: 'max' }), (levels, texts) =>
      expectRoundTrip(stringsOf(texts), encodeByteStrings, levels),
    );
    fc.assert(property, RUNS);
  });

  it.each([255, 256, 2047, 2048, 65_535, 65_536])('hold a string that repeats after %i bytes', (distance) => {
    expectRoundTrip(stringsOf(['again', 'x'.repeat(distance - 13), 'again']), encodeByteStrings);
  });

  it('hold the largest page, of numbers that share nothing', () => {
    const values = Array.from({ length: MAX_INPUT_BYTES / 8 - 1 }, (_, index) => BigInt(index) << 32n);
    expectRoundTrip(numbersOf(values), encodePairs);
  });
});

describe('PlainCompressor', () => {
  const pageOf = (textOf: (hash: string) => string) =>
    Buffer.concat([LEVELS, stringsOf(Array.from({ length: 2000 }, (_, row) => textOf(hashOf(row))))]);
  const codes = pageOf((hash) => `order-${hash}`);
  const sameEndings = pageOf((hash) => `${hash.slice(0, 8)} was sent to the depot on time`);

  async function compressAll(pages: Buffer[]) {
    const snappy = await loadCodec('snappy');
    const codec = { ...snappy, compress: vi.fn(snappy.compress) };
    const compressor = new PlainCompressor(leafOf({ name: 'text', type: { kind: 'string' } }), codec);
    for (const page of pages) {
      const block = Buffer.concat(
        compressor.compress(page, LEVELS.length) ?? codec.compress([page], page.length),
      );
      expect(page.equals(uncompressSync(block) as Buffer)).toBe(true);
      expect(block.length).toBeLessThan(compressSync(page).length * 1.05);
    }
    return codec.compress.mock.calls.length;
  }

  it('spares the library where it would do no better', async () => {
    expect(await compressAll([codes, codes, codes])).toBe(1);
  });

  it('keeps to the library where it does better, also if the values change midway', async () => {
    expect(await compressAll([sameEndings, sameEndings])).toBe(2);
    expect(await compressAll([codes, codes, sameEndings, sameEndings])).toBe(3);
  });
});
