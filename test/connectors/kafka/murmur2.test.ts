import { murmur2 as clientMurmur2 } from '@platformatic/kafka';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { TextBuffer } from '../../../shared/columns/bytes.js';
import { murmur2 } from '../../../shared/connectors/kafka/murmur2.js';

it('hashes a key as the client does', () => {
  for (const bytes of fc.sample(fc.uint8Array({ maxLength: 40, size: 'max' }), { seed: 1, numRuns: 500 })) {
    const key = new TextBuffer();
    key.appendBytes(bytes, 0, bytes.length);
    expect(murmur2(key)).toBe(clientMurmur2(Buffer.from(bytes)));
  }
});
