import { readFileSync, statSync } from 'node:fs';
import { getSystemErrorMap } from 'node:util';
import { InvalidJobError } from '../base/errors.js';
import { checkFileSize } from './document.js';

/** Reads a file that a job is made of or names. */
export function readTextFile(path: string, label = path): string {
  try {
    checkFileSize(label, statSync(path).size);
    return new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(path));
  } catch (error) {
    const { code, errno } = error as NodeJS.ErrnoException;
    if (code === 'ERR_ENCODING_INVALID_ENCODED_DATA') {
      throw new InvalidJobError(`${label} is not UTF-8 text. Save it as UTF-8.`);
    }
    if (errno === undefined) throw error;
    throw new InvalidJobError(`Cannot read ${label}: ${getSystemErrorMap().get(errno)?.[1] ?? code}.`);
  }
}
