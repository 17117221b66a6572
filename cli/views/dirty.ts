import { counted, formatCount } from '../../shared/base/wording.js';
import type { DirtySample, DirtyTable } from '../../shared/engine/run/dirty.js';
import { columns, indented } from './layout.js';

const MOST_CHARACTERS = 80;

export function dirtyLines(tables: readonly DirtyTable[], samplesPerCause: number): string[] {
  return tables.flatMap(({ name, count, quarantine, groups }) => [
    `${name}: ${counted(count, 'dirty row')}`,
    ...indented([
      ...groups.flatMap((group) => [
        `${formatCount(group.count)} in column ${group.column}: ${group.reason}`,
        ...indented(columns(group.samples.slice(0, samplesPerCause).map(sampleCells))),
      ]),
      groups.some((group) => group.samples.length > 0)
        ? `Every row is in ${quarantine}`
        : `No samples: the job keeps none, or ${quarantine} was purged.`,
    ]),
  ]);
}

function sampleCells({ source, key, value }: DirtySample): string[] {
  return [source, keyText(key), `value ${quoted(value)}`];
}

export function keyText(key: DirtySample['key']): string {
  return Object.entries(key)
    .map(([column, text]) => `${column}=${quoted(text)}`)
    .join(' ');
}

/** In quotes, so that NULL, an empty text and trailing spaces can be told apart. */
export function quoted(text: string | null): string {
  if (text === null) return 'NULL';
  return JSON.stringify(text.slice(0, MOST_CHARACTERS)) + (text.length > MOST_CHARACTERS ? '...' : '');
}
