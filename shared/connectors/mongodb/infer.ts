import { STRING } from '../../columns/convert.js';
import type { ColumnType } from '../../columns/types.js';
import { INSTANT, JSON_TEXT, OBJECT_ID_TEXT } from './column-types.js';
import * as bson from './bson.js';

// Finer distinctions than BSON's type tags make, numbered above them.
const UUID = 0x100;
const BINARY_WITH_SUBTYPE = 0x101;
const BEYOND_DOUBLE = 0x102;

type Choice = readonly [tags: readonly number[], type: ColumnType];

const DECIMAL_TEXT: ColumnType = { kind: 'string', bson: 'decimal' };

/** The first type that takes all of a field's tags is the column's. These give back a value that equals the one read. */
const EXACT_TYPES: readonly Choice[] = [
  [[bson.TEXT, bson.SYMBOL], STRING],
  [[bson.OBJECT_ID], OBJECT_ID_TEXT],
  [[UUID], { kind: 'string', bson: 'uuid' }],
  [[bson.INT32, bson.INT64, BEYOND_DOUBLE], { kind: 'bigint' }],
  [[bson.INT32, bson.INT64, bson.DOUBLE], { kind: 'double' }],
  [[bson.INT32, bson.INT64, BEYOND_DOUBLE, bson.DECIMAL], DECIMAL_TEXT],
  [[bson.BOOLEAN], { kind: 'boolean' }],
  [[bson.DATE], INSTANT],
  [[bson.BINARY], { kind: 'binary' }],
];

/** Also takes mixed types, such as ObjectIds among strings. Not for `_id`, since two keys could become one. */
const TYPES: readonly Choice[] = [
  ...EXACT_TYPES,
  [[bson.TEXT, bson.SYMBOL, bson.OBJECT_ID, UUID], STRING],
  [[bson.INT32, bson.INT64, BEYOND_DOUBLE, bson.DOUBLE, bson.DECIMAL], DECIMAL_TEXT],
  [[bson.BINARY, BINARY_WITH_SUBTYPE, UUID], { kind: 'binary' }],
];

/** The type of each field of some documents, in the order in which they first appear. */
export function inferTypes(documents: readonly Buffer[]): Map<string, ColumnType> {
  const seen = new Map<string, { tags: Set<number>; elementTags: Set<number> }>();
  for (const bytes of documents) {
    const note = (tags: Set<number>, tag: number, at: number) => {
      if (tag === bson.NULL || tag === bson.UNDEFINED) return;
      tags.add(finerTag(bytes, tag, at));
    };
    bson.eachElement(bytes, 0, (tag, nameAt, at) => {
      const name = bytes.toString('utf8', nameAt, at - 1);
      if (!seen.has(name)) seen.set(name, { tags: new Set(), elementTags: new Set() });
      const { tags, elementTags } = seen.get(name)!;
      note(tags, tag, at);
      if (tag === bson.ARRAY)
        bson.eachElement(bytes, at, (inner, _, innerAt) => note(elementTags, inner, innerAt));
    });
  }
  return new Map(
    [...seen].map(([name, { tags, elementTags }]) => [
      name,
      typeOf(name === '_id' ? EXACT_TYPES : TYPES, tags, elementTags),
    ]),
  );
}

function finerTag(bytes: Buffer, tag: number, at: number): number {
  if (tag === bson.INT64) return Number.isSafeInteger(Number(bytes.readBigInt64LE(at))) ? tag : BEYOND_DOUBLE;
  if (tag !== bson.BINARY || bytes[at + 4] === 0) return tag;
  return bytes[at + 4] === bson.UUID_SUBTYPE ? UUID : BINARY_WITH_SUBTYPE;
}

function typeOf(
  choices: readonly Choice[],
  tags: ReadonlySet<number>,
  elementTags: ReadonlySet<number>,
): ColumnType {
  const scalarOf = (found: ReadonlySet<number>) =>
    choices.find(([taken]) => [...found].every((tag) => taken.includes(tag)))?.[1];
  const element = tags.size === 1 && tags.has(bson.ARRAY) && elementTags.size > 0 && scalarOf(elementTags);
  return element ? { kind: 'array', element } : (scalarOf(tags) ?? JSON_TEXT);
}
