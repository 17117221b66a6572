import { SailfanError } from '../../base/errors.js';

/** A server's error codes, grouped under our own words for them, since the server's may quote a row. */
export type CodeTable = readonly (readonly [words: string, codes: readonly number[]])[];

export function wordsFor(table: CodeTable, code: number): string | undefined {
  return table.find(([, codes]) => codes.includes(code))?.[0];
}

/** Whether `error` explains one of the server's codes. It must have been made with `{ cause: { code } }`. */
export function hasCode(error: unknown, ...codes: number[]): boolean {
  return error instanceof SailfanError && codes.includes((error.cause as { code?: number })?.code ?? -1);
}
