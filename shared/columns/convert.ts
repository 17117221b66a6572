import {
  chain,
  checkFunction,
  relabelFunction,
  textFunction,
  type ColumnFunction,
} from './column-function.js';
import { arrayToArray, textToArrayOfText } from './convert-arrays.js';
import { cellText, MAX_SCALAR_TEXT_BYTES, writeScalarText } from './text.js';
import { typeName, type ColumnType } from './types.js';
import { findInvalidUtf8, startOfLastCharacters } from './utf8.js';
import * as numbers from './convert-numbers.js';
import * as times from './convert-times.js';

type Family = 'boolean' | 'exact' | 'float' | 'date' | 'timestamp' | 'string' | 'binary' | 'array';
type MakeConversion = (
  from: ColumnType,
  to: ColumnType,
  unit: times.DatePrecision,
) => ColumnFunction | undefined;

export const STRING: ColumnType = { kind: 'string' };

export function familyOf({ kind }: ColumnType): Family {
  switch (kind) {
    case 'tinyint':
    case 'smallint':
    case 'int':
    case 'bigint':
    case 'decimal':
      return 'exact';
    case 'double':
      return 'float';
    default:
      return kind;
  }
}

const scalarToText: MakeConversion = () =>
  textFunction((input, row, text) => {
    text.length = writeScalarText(input, row, text.reserve(MAX_SCALAR_TEXT_BYTES), text.length);
  });

const checkUtf8: ColumnFunction = (input, rowCount, reject) => {
  for (const row of findInvalidUtf8(input, rowCount)) reject(row, 'not valid UTF-8');
  return input;
};

const FROM_EXACT = {
  boolean: numbers.exactToExact,
  exact: numbers.exactToExact,
  float: numbers.exactToFloat,
  string: scalarToText,
};

/** Every conversion, by the family that it comes from and the family that it goes to. */
const CONVERSIONS: Record<Family, Partial<Record<Family, MakeConversion>>> = {
  boolean: FROM_EXACT,
  exact: {
    ...FROM_EXACT,
    date: (from, _, unit) => chain(times.exactToTimestamp(from, unit), times.timestampToDate()),
    timestamp: (from, to, unit) => times.exactToTimestamp(from, unit, to),
  },
  float: {
    boolean: (_, to) => numbers.floatToExact(to),
    exact: (_, to) => numbers.floatToExact(to),
    float: (_, to) => numbers.floatToFloat(to),
    string: scalarToText,
  },
  date: {
    exact: (_, to, unit) => chain(times.dateToTimestamp(), times.timestampToExact(to, unit)),
    timestamp: (_, to) => times.dateToTimestamp(to),
    string: scalarToText,
  },
  timestamp: {
    exact: (_, to, unit) => times.timestampToExact(to, unit),
    date: times.timestampToDate,
    string: scalarToText,
  },
  string: {
    boolean: (_, to) => numbers.textToBoolean(to),
    exact: (_, to) => numbers.textToExact(to),
    float: (_, to) => numbers.textToFloat(to),
    date: () => chain(times.textToTimestamp(), times.timestampToDate()),
    timestamp: (_, to) => times.textToTimestamp(to),
    binary: (_, to) => relabelFunction(to),
    array: (_, to, unit) =>
      chain(textToArrayOfText(), conversion({ kind: 'array', element: STRING }, to, unit)),
  },
  binary: { string: (_, to) => chain(checkUtf8, relabelFunction(to)) },
  array: {
    string: () => textFunction((input, row, text) => text.append(cellText(input, row)!)),
    array: (from, to, unit) => arrayToArray(from, to, conversion(elementOf(from), elementOf(to), unit)!),
  },
};

function elementOf(type: ColumnType): ColumnType {
  return type.kind === 'array' ? type.element : type;
}

/** The type that a column gets when a job asks for `wanted`, or undefined if it cannot become that. */
export function convertedType(from: ColumnType, wanted: ColumnType): ColumnType | undefined {
  if (typeName(from) === typeName(wanted)) return from;
  if (!CONVERSIONS[familyOf(from)][familyOf(wanted)]) return undefined;
  // A count since 1970 names an instant.
  if (wanted.kind === 'timestamp' && familyOf(from) === 'exact') return { kind: 'timestamp', utc: true };
  if (wanted.kind !== 'array') return wanted;
  if (from.kind === 'string' && ['array', 'binary'].includes(wanted.element.kind)) return undefined;
  const element = convertedType(elementOf(from), wanted.element);
  return element && { kind: 'array', element };
}

/** The conversion to a type that `convertedType` gave, or undefined if there is nothing to do. */
export function conversion(
  from: ColumnType,
  to: ColumnType,
  unit: times.DatePrecision,
): ColumnFunction | undefined {
  if (typeName(from) === typeName(to)) return undefined;
  return CONVERSIONS[familyOf(from)][familyOf(to)]!(from, to, unit);
}

export function lengthCheck(maxLength: number): ColumnFunction {
  const reason = `longer than the column's ${maxLength} characters`;
  return checkFunction((bytes, start, end) =>
    end - start > maxLength && startOfLastCharacters(bytes, start, end, maxLength) > start
      ? reason
      : undefined,
  );
}
