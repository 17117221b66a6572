import type { Encoding, FileMetaData, SchemaElement } from 'hyparquet';
import { daysFromDate, daysFromTimestamp } from '../../../columns/calendar.js';
import { relabelFunction, type ColumnFunction } from '../../../columns/column-function.js';
import { conversion, familyOf, STRING } from '../../../columns/convert.js';
import { cellText } from '../../../columns/text.js';
import { typeName, type ColumnType } from '../../../columns/types.js';
import { Vector } from '../../../columns/vector.js';
import { fitsPrecision } from '../../../columns/wide.js';
import { readValues } from './encodings.js';
import { leafTypeOf, physicalTypeOf, texts, TOO_MANY_DIGITS } from './leaf-types.js';

/** Why a value cannot be read exactly, and the value as text. */
export interface Fault {
  readonly reason: string;
  readonly value: string | null;
}

/** A page's values or a dictionary's, with no NULL among them. */
export interface Values {
  readonly vector: Vector;
  readonly count: number;
  readonly faults: ReadonlyMap<number, Fault>;
}

/** What a file's footer says of the program that wrote it. */
export interface Origin {
  readonly isOurs: boolean;
  /** It counted early days in the Julian calendar. */
  readonly hasOldCalendar: boolean;
}

export function originOf({ created_by, key_value_metadata = [] }: FileMetaData): Origin {
  const noted = new Map(key_value_metadata.map(({ key, value }) => [key, value ?? '']));
  return {
    isOurs: created_by?.startsWith('sailfan ') ?? false,
    hasOldCalendar:
      noted.has('org.apache.spark.legacyDateTime') ||
      noted.has('org.apache.spark.legacyINT96') ||
      /^[12]\./.test(noted.get('org.apache.spark.version') ?? '') ||
      (!noted.has('org.apache.spark.version') && noted.has('org.apache.spark.sql.parquet.row.metadata')) ||
      noted.get('writer.date.proleptic') === 'false',
  };
}

/** Whether a file's scalars may stand under a table's type. Each value is then converted exactly, or is dirty. */
export function canReadAs(stored: ColumnType, wanted: ColumnType): boolean {
  const pair = `${familyOf(stored)} ${familyOf(wanted)}`;
  return (
    typeName(stored) === typeName(wanted) ||
    /^((exact|float) (exact|float)|date timestamp|string binary|\w+ string)$/.test(pair)
  );
}

/** Returns a decoder whose results are of type `wanted`, and valid until its next call. */
export function valueDecoder(element: SchemaElement, wanted: ColumnType, origin: Origin) {
  const natural = leafTypeOf(element)!;
  const { type, createDecoder, textOf } =
    natural.textOf && wanted.kind === 'string' ? texts(natural.textOf) : natural;
  const conversions = [
    createDecoder(),
    origin.isOurs ? undefined : checkOf(type, origin),
    conversion(type, wanted, 'second'),
    relabelFunction(wanted),
  ].filter((convert) => convert !== undefined);
  const stored = new Vector(physicalTypeOf(element));

  return (body: Buffer, encoding: Encoding, count: number): Values => {
    readValues(body, encoding, count, element, stored);
    const faults = new Map<number, Fault>();
    // A string is rejected only for not being UTF-8, so it is shown as the bytes that were stored.
    const show = (input: Vector, row: number) =>
      textOf?.(stored, row) ?? cellText(input.type.kind === 'string' ? stored : input, row);
    const vector = conversions.reduce(
      (input, convert) =>
        convert(input, count, (row, reason) => {
          if (!faults.has(row)) faults.set(row, { reason, value: show(input, row) });
        }),
      stored,
    );
    return { vector, count, faults };
  };
}

const FIRST_GREGORIAN_DAY = daysFromDate(1582, 10, 15);
/** Before it, the old calendar also has other offsets for time zones. */
const FIRST_DAY_OF_1900 = daysFromDate(1900, 1, 1);
const OLD_CALENDAR = 'an early date in the old calendar of Spark 2 and Hive, which would shift';
const INFINITE = 'infinite';

/** What other programs' values must pass. */
function checkOf(type: ColumnType, { hasOldCalendar }: Origin): ColumnFunction | undefined {
  switch (type.kind) {
    case 'string':
      return conversion({ kind: 'binary' }, STRING, 'second');
    case 'decimal':
      return eachValue((words, at, width) =>
        fitsPrecision(words, at, width, type.precision) ? undefined : TOO_MANY_DIGITS,
      );
    case 'date':
      return eachValue((words, at) => {
        if (Math.abs(words[at]!) >= 2 ** 31 - 1) return INFINITE;
        return hasOldCalendar && words[at]! < FIRST_GREGORIAN_DAY ? OLD_CALENDAR : undefined;
      });
    case 'timestamp':
      return eachValue((words, at) => {
        if (Math.abs(words[at + 1]!) >= 2 ** 31 - 1) return INFINITE;
        return hasOldCalendar && daysFromTimestamp(words, at) < FIRST_DAY_OF_1900 ? OLD_CALENDAR : undefined;
      });
    default:
      return undefined;
  }
}

function eachValue(
  check: (words: Int32Array, at: number, width: number) => string | undefined,
): ColumnFunction {
  return (input, count, reject) => {
    const { words, width } = input;
    for (let row = 0; row < count; row++) {
      const reason = check(words, row * width, width);
      if (reason !== undefined) reject(row, reason);
    }
    return input;
  };
}
