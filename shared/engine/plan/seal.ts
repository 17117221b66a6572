import { createCipheriv, createDecipheriv, hkdfSync, randomBytes } from 'node:crypto';
import type { Json } from '../../base/json.js';
import type { Services } from '../../contracts/services.js';
import type { Input } from './plan.js';

const CIPHER = 'aes-256-gcm';
const IV_BYTES = 12;
const TAG_BYTES = 16;

/** Turns a split's range or cursor into what may be stored, and back. */
export interface KeyCodec {
  seal(value: Json): Json;
  open(stored: Json): Json;
}

export async function keyCodecOf(input: Input, services: Pick<Services, 'maskKey'>): Promise<KeyCodec> {
  if (input.keyStorage !== 'sealed') return { seal: (value) => value, open: (stored) => stored };
  const key = Buffer.from(hkdfSync('sha256', await services.maskKey(), '', 'sailfan split keys', 32));
  return {
    seal(value) {
      const iv = randomBytes(IV_BYTES);
      const cipher = createCipheriv(CIPHER, key, iv);
      const body = Buffer.concat([cipher.update(JSON.stringify(value)), cipher.final()]);
      return Buffer.concat([iv, cipher.getAuthTag(), body]).toString('base64');
    },
    open(stored) {
      const bytes = Buffer.from(stored as string, 'base64');
      const decipher = createDecipheriv(CIPHER, key, bytes.subarray(0, IV_BYTES));
      decipher.setAuthTag(bytes.subarray(IV_BYTES, IV_BYTES + TAG_BYTES));
      const body = Buffer.concat([decipher.update(bytes.subarray(IV_BYTES + TAG_BYTES)), decipher.final()]);
      return JSON.parse(body.toString()) as Json;
    },
  };
}
