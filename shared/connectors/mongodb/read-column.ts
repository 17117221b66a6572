import type { TextBuffer } from '../../columns/bytes.js';
import type { ColumnFunction } from '../../columns/column-function.js';
import { conversion, convertedType } from '../../columns/convert.js';
import { type ColumnType, typeName } from '../../columns/types.js';
import { isValidUtf8 } from '../../columns/utf8.js';
import { Vector } from '../../columns/vector.js';
import { type CellPrinter, jsonPrinter } from '../../formats/text/cell-printers.js';
import { int32At } from './bson.js';
import { INSTANT, isJson } from './column-types.js';
import { scalarAt } from './scalars.js';
import { printJson, printScalar } from './to-json.js';
import * as bson from './bson.js';

const NOT_UTF8 = 'not valid UTF-8';

/** The tag of the values that a type stores bit for bit. */
const OWN_TAGS: Partial<Record<ColumnType['kind'], number>> = {
  int: bson.INT32,
  bigint: bson.INT64,
  double: bson.DOUBLE,
};
const printInstant = jsonPrinter(INSTANT);

/** Fills one vector from BSON values of any type. Its strings lie in `text`, which begins with the documents. */
export class ColumnReader {
  readonly vector: Vector;
  private readonly elements: ColumnReader | undefined;
  private elementCount = 0;
  private readonly ownTag: number;
  private readonly isText: boolean;
  private readonly isJson: boolean;
  private readonly mismatch: string;
  /** By the type of the value. Null where there is no conversion. */
  private readonly conversions = new Map<ColumnType, ColumnFunction | null>();
  private reason: string | undefined;
  private readonly reject = (_: number, reason: string) => void (this.reason = reason);

  constructor(
    type: ColumnType,
    private readonly text: TextBuffer,
  ) {
    this.vector = new Vector(type);
    this.elements = type.kind === 'array' ? new ColumnReader(type.element, text) : undefined;
    this.vector.elements = this.elements?.vector;
    this.isText = type.kind === 'string';
    this.isJson = isJson(type);
    this.ownTag = OWN_TAGS[type.kind] ?? 0;
    this.mismatch = `of a type that cannot become ${typeName(type)}: give the column the type "object"`;
  }

  /** Makes every row NULL. */
  open(rowCount: number): void {
    this.vector.reserve(rowCount);
    this.vector.present.fill(0, 0, rowCount);
    this.elementCount = 0;
  }

  close(rowCount: number): Vector {
    const { vector } = this;
    let presentCount = 0;
    for (let row = 0; row < rowCount; row++) presentCount += vector.present[row]!;
    vector.nullCount = rowCount - presentCount;
    vector.bytes = this.text.bytes;
    this.elements?.close(this.elementCount);
    return vector;
  }

  /** Stores the value, or returns the reason why it cannot. */
  put(bytes: Buffer, tag: number, at: number, row: number): string | undefined {
    const { words, width, present, type } = this.vector;
    if (tag === this.ownTag) {
      words[row * width] = int32At(bytes, at);
      if (width === 2) words[2 * row + 1] = int32At(bytes, at + 4);
    } else if (tag === bson.INT32 && type.kind === 'bigint') {
      words[2 * row + 1] = (words[2 * row] = int32At(bytes, at)) >> 31;
    } else if (tag === bson.TEXT && this.isText && !this.isJson) {
      return this.putRange(bytes, at + 4, at + 3 + int32At(bytes, at), row);
    } else if (tag === bson.NULL || tag === bson.UNDEFINED) {
      return undefined;
    } else if (this.isText) {
      const start = this.text.length;
      return this.print(bytes, tag, at) ?? this.putRange(this.text.bytes, start, this.text.length, row);
    } else {
      const reason = this.elements
        ? this.putArray(bytes, tag, at, row)
        : this.putConverted(bytes, tag, at, row);
      if (reason !== undefined) return reason;
    }
    present[row] = 1;
    return undefined;
  }

  putRange(bytes: Buffer, start: number, end: number, row: number): string | undefined {
    if (!isValidUtf8(bytes, start, end)) return NOT_UTF8;
    const { words, present } = this.vector;
    words[2 * row] = start;
    words[2 * row + 1] = end;
    present[row] = 1;
    return undefined;
  }

  private print(bytes: Buffer, tag: number, at: number): string | undefined {
    const { text } = this;
    const value = this.isJson ? undefined : scalarAt(bytes, tag, at);
    if (!value) {
      printJson(bytes, tag, at, text);
    } else if (tag === bson.BINARY) {
      if (bytes[at + 4] !== bson.UUID_SUBTYPE || int32At(bytes, at) !== 16) return this.mismatch;
      text.append(bytes.toString('hex', at + 5, at + 21).replace(/(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-'));
    } else if (tag === bson.DATE) {
      printUnquoted(printInstant, value, text);
    } else {
      printScalar(value, text);
    }
    return undefined;
  }

  private putArray(bytes: Buffer, arrayTag: number, start: number, row: number): string | undefined {
    if (arrayTag !== bson.ARRAY) return this.mismatch;
    const elements = this.elements!;
    let reason: string | undefined;
    this.vector.words[2 * row] = this.elementCount;
    bson.eachElement(bytes, start, (tag, _, at) => {
      const index = this.elementCount++;
      elements.vector.reserve(index + 1);
      elements.vector.present[index] = 0;
      reason ??= elements.put(bytes, tag, at, index);
    });
    this.vector.words[2 * row + 1] = this.elementCount;
    return reason;
  }

  private putConverted(bytes: Buffer, tag: number, at: number, row: number): string | undefined {
    const { type, words, width } = this.vector;
    const isTime = type.kind === 'timestamp' || type.kind === 'date';
    const value = scalarAt(bytes, tag, at);
    if (!value) return tag === bson.DATE ? `out of range for ${typeName(type)}` : this.mismatch;
    // Nothing says what a number counts, and an ObjectId's digits are no number.
    if (isTime ? tag !== bson.DATE && tag !== bson.TEXT : tag === bson.OBJECT_ID) {
      return tag === bson.TIMESTAMP
        ? 'a BSON timestamp holds a counter too: give the column the type "long"'
        : this.mismatch;
    }
    if (type.kind === 'binary' && tag !== bson.BINARY && tag !== bson.TEXT) return this.mismatch;
    const convert = this.conversionFrom(value.type);
    if (!convert) return this.mismatch;
    this.reason = undefined;
    const converted = convert(value, 1, this.reject).words;
    for (let word = 0; word < width; word++) words[row * width + word] = converted[word]!;
    return this.reason;
  }

  private conversionFrom(from: ColumnType): ColumnFunction | null {
    let convert = this.conversions.get(from);
    if (convert === undefined) {
      const { type } = this.vector;
      convert = convertedType(from, type)
        ? (conversion(from, type, 'millisecond') ?? ((input) => input))
        : null;
      this.conversions.set(from, convert);
    }
    return convert;
  }
}

function printUnquoted(print: CellPrinter, value: Vector, text: TextBuffer): void {
  const start = text.length;
  print(value, 0, text);
  text.bytes.copyWithin(start, start + 1, text.length);
  text.length -= 2;
}
