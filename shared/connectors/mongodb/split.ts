import { BSON, type Collection, type Document } from 'mongodb';
import type { SourceTable, Split } from '../../contracts/source.js';
import { type Key, type KeyRange, quantiles, splitsBetween } from '../sql/key-range.js';
import type { CollectionSpec } from './describe.js';
import { parseFilter } from './from-json.js';

const SAMPLES_PER_SPLIT = 100;
/** The types that a split's bound may have. Others sort and compare differently, or defeat the index. */
const BOUND_TYPES = [
  'int',
  'long',
  'double',
  'decimal',
  'string',
  'objectId',
  'binData',
  'date',
  'timestamp',
  'object',
];

const valueOf = (bound: string): unknown => BSON.EJSON.parse(bound, { relaxed: false });

/** Cuts at the keys of a random sample, which the server orders. */
export async function splitCollection(
  collection: Collection,
  { spec, splitKey }: SourceTable<CollectionSpec>,
  wanted: number,
): Promise<Split<KeyRange>[]> {
  if (wanted < 2 || splitKey.length === 0) return splitsBetween(splitKey, []);
  const keyOnly = { $project: { _id: 0, key: `$${splitKey[0]}` } };
  const sampling = { $sample: { size: wanted * SAMPLES_PER_SPLIT } };
  const pipeline = [
    // Only as the first stage does sampling spare a scan.
    ...(spec.filter ? [{ $match: parseFilter(spec.filter) }, keyOnly, sampling] : [sampling, keyOnly]),
    { $match: { $expr: { $in: [{ $type: '$key' }, BOUND_TYPES] } } },
    { $sort: { key: 1 } },
  ];
  const sample = await collection.aggregate<Buffer>(pipeline, { raw: true, allowDiskUse: true }).toArray();
  return splitsBetween(splitKey, quantiles(sample.flatMap(boundOf), wanted));
}

/** Empty for a key that does not survive a round trip through JSON, since bounds could then be out of order. */
function boundOf(document: Buffer): Key[] {
  try {
    const { key } = BSON.deserialize(document, { promoteValues: false, bsonRegExp: true }) as {
      key: unknown;
    };
    const bound = BSON.EJSON.stringify(key, { relaxed: false });
    return document.equals(BSON.serialize({ key: valueOf(bound) })) ? [[bound]] : [];
  } catch {
    return [];
  }
}

/** A query's own `$gt` matches one type alone. An expression's orders all types, arrays and missing fields too. */
export function filterOf(
  { spec, splitKey }: SourceTable<CollectionSpec>,
  { after, upTo }: KeyRange,
): Document {
  const compare = (operator: string, bound: Key | undefined) =>
    bound ? [{ $expr: { [operator]: [`$${splitKey[0]}`, { $literal: valueOf(bound[0]!) }] } }] : [];
  return { $and: [parseFilter(spec.filter), ...compare('$gt', after), ...compare('$lte', upTo)] };
}
