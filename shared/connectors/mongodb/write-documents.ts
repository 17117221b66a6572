import { Binary, BSON, Decimal128, Double, Long, ObjectId, UUID } from 'mongodb';
import { SailfanError } from '../../base/errors.js';
import type { Batch, DirtyCell } from '../../columns/batch.js';
import { daysFromTimestamp, MICROSECONDS_PER_DAY, microsecondsIntoDay } from '../../columns/calendar.js';
import { readFloat } from '../../columns/floats.js';
import { cellText } from '../../columns/text.js';
import type { ColumnType, Field } from '../../columns/types.js';
import type { Vector } from '../../columns/vector.js';
import { fitsPrecision, isNegative, negate, readBigInt, resize } from '../../columns/wide.js';
import type { TextMeaning } from './column-types.js';
import { dateOf, decimalOf, parseExtendedJson, Unfit } from './from-json.js';
import { DECIMAL_BIAS, DECIMAL_DIGITS } from './scalars.js';
import type { TargetSpec } from './target.js';

const MS_PER_DAY = MICROSECONDS_PER_DAY / 1000;
/** The server's limit, less room for an upsert's wrapping. */
const MAX_DOCUMENT_BYTES = 16 * 2 ** 20 - 16 * 2 ** 10;
/** No byte of JSON, and no element of an array, takes more than this as BSON, apart from its text. */
const WORST_GROWTH = 32;
const MAGNITUDE = new Int32Array(4);

/** A Map keeps any name, in any order. */
export type RowDocument = Map<string, unknown>;

/** Makes the driver's value for a cell that is not NULL, or throws `Unfit`. */
type Maker = (vector: Vector, row: number) => unknown;

/** Turns batches into documents, and finds the values that MongoDB cannot hold. */
export class DocumentWriter {
  private readonly makers: Maker[];
  /** The columns in which a value can be unfit. */
  private readonly doubtful: number[];
  private readonly constants: readonly (readonly [string, unknown])[];

  constructor(
    private readonly spec: TargetSpec,
    fields: readonly Field[],
  ) {
    const meanings = spec.columns.map(({ meaning }) => meaning ?? 'text');
    const named = spec.columns.filter(({ meaning }) => meaning !== 'fields').map(({ name }) => name);
    const taken = new Set(['_id', ...named, ...(spec.partition ? [spec.partition.name] : [])]);
    this.makers = fields.map(({ type }, column) => makerOf(type, meanings[column]!, taken));
    this.doubtful = fields.flatMap(({ type }, column) =>
      meanings[column] !== 'text' || mayNotFit(type) || this.isKey(column) ? column : [],
    );
    this.constants = spec.partition ? [[spec.partition.name, partitionValueOf(spec.partition)]] : [];
  }

  check(batch: Batch): DirtyCell[] {
    const dirty: DirtyCell[] = [];
    for (let row = 0; row < batch.rowCount; row++) {
      const before = dirty.length;
      for (const column of this.doubtful) {
        const vector = batch.columns[column]!;
        try {
          this.valueOf(vector, column, row);
        } catch (error) {
          if (!(error instanceof Unfit)) throw error;
          dirty.push({ row, column, reason: error.message, value: cellText(vector, row) });
        }
      }
      if (dirty.length === before && this.isTooLarge(batch, row)) {
        dirty.push({ row, column: 0, reason: 'its document would be larger than 16 MiB', value: null });
      }
    }
    return dirty;
  }

  /** `_id` comes first, where the server puts it. */
  document({ columns }: Batch, row: number, id?: ObjectId): RowDocument {
    const document: RowDocument = new Map();
    if (id || this.spec.hasId) document.set('_id', id);
    try {
      for (let column = 0; column < columns.length; column++) {
        const { name, meaning } = this.spec.columns[column]!;
        const value = this.valueOf(columns[column]!, column, row);
        if (meaning !== 'fields') document.set(name, value);
        else (value as RowDocument | null)?.forEach((member, field) => document.set(field, member));
      }
    } catch (error) {
      throw error instanceof Unfit ? new SailfanError(`A value cannot be written: ${error.message}.`) : error;
    }
    for (const [name, value] of this.constants) document.set(name, value);
    return document;
  }

  private isKey(column: number): boolean {
    const { name } = this.spec.columns[column]!;
    return name === '_id' || this.spec.key.includes(name);
  }

  private valueOf(vector: Vector, column: number, row: number): unknown {
    const value = vector.present[row] === 0 ? null : this.makers[column]!(vector, row);
    if ((value === null || Array.isArray(value)) && this.isKey(column))
      throw new Unfit('a key cannot be NULL or an array');
    return value;
  }

  private isTooLarge(batch: Batch, row: number): boolean {
    let length = 0;
    for (const vector of batch.columns) length += 8 + lengthOf(vector, row);
    if (length * WORST_GROWTH < MAX_DOCUMENT_BYTES) return false;
    return BSON.calculateObjectSize(Object.fromEntries(this.document(batch, row))) > MAX_DOCUMENT_BYTES;
  }
}

export function partitionValueOf({ value, isLong }: NonNullable<TargetSpec['partition']>): unknown {
  return isLong ? Long.fromString(value) : value;
}

/** A value's bytes of text and its elements. */
export function lengthOf({ type, words, present, elements }: Vector, row: number): number {
  if (present[row] === 0 || (!elements && type.kind !== 'string' && type.kind !== 'binary')) return 0;
  let length = words[2 * row + 1]! - words[2 * row]!;
  for (let index = words[2 * row]!; elements && index < words[2 * row + 1]!; index++)
    length += lengthOf(elements, index);
  return length;
}

function mayNotFit(type: ColumnType): boolean {
  if (type.kind === 'array') return mayNotFit(type.element);
  return type.kind === 'decimal'
    ? type.precision > DECIMAL_DIGITS
    : type.kind === 'timestamp' || type.kind === 'date';
}

function makerOf(type: ColumnType, meaning: TextMeaning, takenNames: ReadonlySet<string>): Maker {
  switch (type.kind) {
    case 'boolean':
      return ({ words }, row) => words[row] !== 0;
    case 'tinyint':
    case 'smallint':
    case 'int':
      return ({ words }, row) => words[row];
    case 'bigint':
      return ({ words }, row) => new Long(words[2 * row]!, words[2 * row + 1]);
    case 'float':
    case 'double':
      return (vector, row) => new Double(readFloat(vector, row));
    case 'decimal':
      return (vector, row) => decimalAt(vector, row, type.scale);
    case 'date':
      return ({ words }, row) => dateOf(words[row]! * MS_PER_DAY, false);
    case 'timestamp':
      return ({ words }, row) => {
        const days = daysFromTimestamp(words, 2 * row);
        const milliseconds = microsecondsIntoDay(words, 2 * row, days) / 1000;
        return dateOf(days * MS_PER_DAY + milliseconds, !Number.isInteger(milliseconds));
      };
    case 'binary':
      return ({ bytes, words }, row) =>
        new Binary(Buffer.from(bytes.subarray(words[2 * row], words[2 * row + 1])));
    case 'string':
      return (vector, row) => FROM_TEXT[meaning](cellText(vector, row)!, takenNames);
    case 'array': {
      const make = makerOf(type.element, meaning, takenNames);
      return ({ words, elements }, row) =>
        Array.from({ length: words[2 * row + 1]! - words[2 * row]! }, (_, place) => {
          const index = words[2 * row]! + place;
          return elements!.present[index] === 0 ? null : make(elements!, index);
        });
    }
  }
}

const FROM_TEXT: Record<TextMeaning, (text: string, takenNames: ReadonlySet<string>) => unknown> = {
  text: (text) => text,
  json: parseExtendedJson,
  objectid(text) {
    if (!/^[\da-f]{24}$/i.test(text)) throw new Unfit('not the 24 hex digits of an ObjectId');
    return ObjectId.createFromHexString(text);
  },
  uuid(text) {
    if (!/^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i.test(text)) throw new Unfit('not a UUID');
    return new UUID(text);
  },
  decimal(text) {
    if (!/^-?(\d|Infinity$|NaN$)/.test(text)) throw new Unfit('not a number');
    return decimalOf(text);
  },
  fields(text, takenNames) {
    const fields = parseExtendedJson(text);
    if (!(fields instanceof Map)) throw new Unfit('not a JSON object');
    if ([...(fields as RowDocument).keys()].some((name) => takenNames.has(name) || name.startsWith('$'))) {
      throw new Unfit('holds a field that is also a column, or whose name begins with $');
    }
    return fields;
  },
};

function decimalAt(vector: Vector, row: number, scale: number): Decimal128 {
  const { words, width } = vector;
  resize(words, row * width, width, MAGNITUDE, 0, 4);
  // It may still fit once the zeros at its end are dropped.
  if (!fitsPrecision(MAGNITUDE, 0, 4, DECIMAL_DIGITS)) {
    const digits = String(readBigInt(MAGNITUDE, 0, 4));
    const significant = digits.replace(/0+$/, '');
    return decimalOf(`${significant}E${digits.length - significant.length - scale}`);
  }
  const sign = isNegative(MAGNITUDE, 0, 4) ? 1 << 31 : 0;
  if (sign) negate(MAGNITUDE, 0, 4);
  MAGNITUDE[3]! |= sign | ((DECIMAL_BIAS - scale) << 17);
  const bytes = Buffer.allocUnsafe(16);
  for (let word = 0; word < 4; word++) bytes.writeInt32LE(MAGNITUDE[word]!, 4 * word);
  return new Decimal128(bytes);
}
