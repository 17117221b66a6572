import type { Batch } from '../../columns/batch.js';
import type { ColumnType } from '../../columns/types.js';
import { Vector } from '../../columns/vector.js';
import { changedError, corruptError } from '../sql/errors.js';
import type { RawRows } from '../sql/result-buffer.js';
import type { CellDecoder, Cells } from './cells.js';
import { type Column, factsOf, fixedSizeOf, isConvertedWithCheck, mapType } from './columns.js';
import { decodeBytes, decodeDecimalTexts, decodeGeometries, decodeText } from './decode-bytes.js';
import { decodeDecimals, decodeIntegers, decodeOneWord, decodeTwoWords } from './decode-numbers.js';
import { decodeDates, decodeTimes } from './decode-times.js';
import { mayBeUtf8 } from './link.js';
import { nullBitOf, nullMapBytes, withinBounds, type WireColumn } from './packets.js';

/** The bits that a type has for values of 0 and above. The only decimal here is that for BIGINT UNSIGNED. */
const MAGNITUDE_BITS: Partial<Record<ColumnType['kind'], number>> = {
  boolean: 1,
  tinyint: 7,
  smallint: 15,
  int: 31,
  bigint: 63,
  decimal: 64,
};

/** Turns one result's binary rows into columns. */
export class RowDecoder {
  private readonly steps: {
    readonly column: number;
    readonly vector: Vector;
    readonly decode: CellDecoder;
  }[];
  private readonly vectors: Vector[];
  private readonly nullMapBytes: number;
  private nullMaps = new Int32Array(0);

  /** `places` gives each selected value's place among `columns`, or -1 if it is there for the cursor alone. */
  constructor(
    label: string,
    columns: readonly Column[],
    places: readonly number[],
    wires: readonly WireColumn[],
  ) {
    if (wires.length !== places.length) throw corruptError('a result has the wrong number of columns');
    this.vectors = columns.map(({ type }) => new Vector(type));
    this.nullMapBytes = nullMapBytes(wires.length);
    this.steps = wires.map((wire, index) => {
      const column = places[index]!;
      if (column < 0) return { column, vector: new Vector({ kind: 'binary' }), decode: skipperOf(wire) };
      const decode = decoderOf(columns[column]!, wire, label);
      if (!decode) throw changedError(label, columns[column]!.name);
      return { column, vector: this.vectors[column]!, decode };
    });
  }

  /** Moves `rows.starts` on to the rows' ends. */
  decode({ bytes, starts: positions, ends, count: rowCount }: RawRows): Batch & { zeroDates: number } {
    const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    const cells: Cells = { bytes, view, rowCount, positions, ends, dirty: [], column: 0, zeroDates: 0 };
    const nullsSeen = this.passNullMaps(cells);
    withinBounds(() =>
      this.steps.forEach(({ column, vector, decode }, index) => {
        const { byte, mask } = nullBitOf(index);
        vector.reserve(rowCount);
        vector.nullCount = 0;
        if (nullsSeen[byte]! & mask) this.markPresent(cells, vector, byte, mask);
        else vector.present.fill(1, 0, rowCount);
        cells.column = column;
        decode(cells, vector);
      }),
    );
    checkEnds(cells);
    return { rowCount, columns: this.vectors, dirty: cells.dirty, zeroDates: cells.zeroDates };
  }

  /** Moves past each row's map of NULLs. Returns the maps merged, which spares the columns that have none. */
  private passNullMaps({ bytes, positions, rowCount }: Cells): Uint8Array {
    if (this.nullMaps.length < rowCount) this.nullMaps = new Int32Array(positions.length);
    const { nullMaps, nullMapBytes } = this;
    for (let row = 0; row < rowCount; row++) {
      nullMaps[row] = positions[row]!;
      positions[row]! += nullMapBytes;
    }
    const merged = new Uint8Array(nullMapBytes);
    for (let byte = 1; byte < nullMapBytes; byte++) {
      let bits = 0;
      for (let row = 0; row < rowCount; row++) bits |= bytes[nullMaps[row]! + byte]!;
      merged[byte] = bits;
    }
    return merged;
  }

  private markPresent({ bytes, rowCount }: Cells, vector: Vector, byte: number, mask: number): void {
    const { nullMaps } = this;
    const { present } = vector;
    let presentCount = 0;
    for (let row = 0; row < rowCount; row++) {
      const isPresent = ((bytes[nullMaps[row]! + byte]! & mask) - 1) >>> 31;
      present[row] = isPresent;
      presentCount += isPresent;
    }
    vector.nullCount = rowCount - presentCount;
  }
}

function checkEnds({ positions, ends, rowCount }: Cells): void {
  for (let row = 0; row < rowCount; row++) {
    if (positions[row] !== ends[row]) throw corruptError("a row's values do not add up to its length");
  }
}

function skipperOf(wire: WireColumn): CellDecoder {
  const sizeBytes = fixedSizeOf(wire);
  return sizeBytes ? (cells, vector) => decodeIntegers(cells, vector, sizeBytes, true) : decodeBytes;
}

/** Undefined if what the server is about to send is not what was planned. */
function decoderOf(column: Column, wire: WireColumn, label: string): CellDecoder | undefined {
  const { family, type } = column;
  const facts = factsOf(wire);
  const sent = mapType(facts);

  if (family === 'integer' || family === 'bit') {
    if (sent.family !== 'integer') return undefined;
    const [sizeBytes, { isUnsigned }] = [fixedSizeOf(wire)!, facts];
    const bits = MAGNITUDE_BITS[type.kind]!;
    if (family === 'bit') {
      // The cast hides a BIT column's width, so its values are checked instead.
      return (cells, vector) => {
        if (decodeIntegers(cells, vector, sizeBytes, true) >> BigInt(bits))
          throw changedError(label, column.name);
      };
    }
    if (MAGNITUDE_BITS[sent.type.kind]! > bits) return undefined;
    if (bits <= 31) return (cells, vector) => decodeOneWord(cells, vector, sizeBytes, isUnsigned);
    if (bits === 63 && sizeBytes === 8) return decodeTwoWords;
    return (cells, vector) => decodeIntegers(cells, vector, sizeBytes, isUnsigned);
  }

  if (['text', 'enum', 'set', 'json', 'address'].includes(family)) {
    const isMarked = isConvertedWithCheck(column);
    const isCharacters = ['text', 'enum', 'set'].includes(sent.family);
    const isText = isCharacters
      ? mayBeUtf8(wire.collationId) || column.charset === 'binary'
      : sent.family === family || (sent.family === 'binary' && (isMarked || column.charset === 'binary'));
    return isText ? (cells, vector) => decodeText(cells, vector, isMarked) : undefined;
  }

  if (sent.family !== family) return undefined;
  switch (family) {
    case 'decimal':
      if (type.kind !== 'decimal') return decodeDecimalTexts;
      if (facts.scale !== type.scale || facts.precision > type.precision) return undefined;
      return (cells, vector) => decodeDecimals(cells, vector, type.precision, type.scale);
    case 'float':
      return (cells, vector) => decodeOneWord(cells, vector, 4, false);
    case 'double':
      return decodeTwoWords;
    case 'date':
    case 'datetime':
    case 'timestamp':
      return decodeDates;
    case 'time':
      return (cells, vector) => decodeTimes(cells, vector, Math.min(wire.decimals, 6));
    case 'geometry':
      return decodeGeometries;
    default:
      return decodeBytes;
  }
}
