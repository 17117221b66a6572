import { COPY_BLOCK_BYTES } from '../../columns/bytes.js';
import { widthOf, type ColumnType, type Field } from '../../columns/types.js';
import { holdsBytes } from './schema.js';

/** Each column passes over this many records in turn, which are few enough to stay in the first-level cache. */
export const TILE_ROWS = 96;
/** A record is copied in runs of this many words, of which the last reaches past it. */
export const COPY_WORDS = 8;

/**
 * A record holds a whole row in one place, so that sorting by partition moves it in one copy, and a
 * partition's records join up however few of them each spill has. Its parts, each padded to whole words:
 *
 * 1. its size in words;
 * 2. a bit for each column, set for NULL;
 * 3. each column's words, with only a length for bytes and arrays;
 * 4. the content of those. An element is a word for its presence, its own words, and then its content.
 */
export interface RecordLayout {
  readonly nullWords: number;
  /** For each column, its first word in a record. */
  readonly places: readonly number[];
  /** The first three parts. They are long enough to take what a copy by blocks spills from the record before. */
  readonly fixedWords: number;
}

export function layoutOf(fields: readonly Field[]): RecordLayout {
  const nullWords = Math.ceil(fields.length / 32);
  const places = [];
  let fixedWords = 1 + nullWords;
  for (const { type } of fields) {
    places.push(fixedWords);
    fixedWords += hasContent(type) ? 1 : widthOf(type);
  }
  return { nullWords, places, fixedWords: Math.max(fixedWords, COPY_BLOCK_BYTES / 4) };
}

export function hasContent(type: ColumnType): boolean {
  return type.kind === 'array' || holdsBytes(type);
}
