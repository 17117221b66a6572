import type { DataReader } from 'hyparquet';
import { parquetHeader } from 'hyparquet/src/column.js';
import { readRleBitPackedHybrid } from 'hyparquet/src/encoding.js';
import { readFloat, writeFloat } from '../columns/floats.js';
import type { ColumnType } from '../columns/types.js';
import { Vector } from '../columns/vector.js';
import { resize } from '../columns/wide.js';
import { GrowingBuffer, viewOf } from './bytes.js';
import type { PageCodec } from './codecs.js';
import { bitWidthOf } from './hybrid.js';
import { maxDefinitionOf, type Leaf } from './schema.js';

/** Shared by all columns, since each is done with them before the next one starts. */
const repetitionLevels = new GrowingBuffer();
const definitionLevels = new GrowingBuffer();
const dictionaryIds = new GrowingBuffer();

/** Decodes one column chunk of a file of ours, a page at a time. */
export class ColumnReader {
  private readonly reader: DataReader;
  private readonly page: Vector;
  /** The page's vector and then those of its elements, down to the values. */
  private readonly nest: Vector[] = [];
  /** The chunk's dictionary, or else the page's values, with no NULL among them. */
  private values: Vector;
  private row = 0;
  private rowCount = 0;

  /** `stored` is the column in the file, and `type` is the same or wider. */
  constructor(
    private readonly chunk: Buffer,
    private readonly codec: PageCodec,
    private readonly stored: Leaf,
    type: ColumnType,
  ) {
    this.reader = { view: viewOf(chunk), offset: 0 };
    this.page = new Vector(type);
    for (let part: Vector | undefined = this.page; part; part = part.elements) this.nest.push(part);
    this.values = new Vector(stored.type);
  }

  /** How many rows `take` can give now. Going on to the next page writes over the rows given before. */
  loadRows(): number {
    while (this.row === this.rowCount) this.readPage();
    return this.rowCount - this.row;
  }

  take(count: number): Vector {
    const { page } = this;
    const from = this.row;
    this.row += count;
    const vector = new Vector(page.type);
    vector.present = page.present.subarray(from, this.row);
    vector.words = page.words.subarray(from * page.width, this.row * page.width);
    vector.bytes = page.bytes;
    vector.elements = page.elements;
    if (page.nullCount > 0)
      vector.nullCount = vector.present.reduce((sum, isPresent) => sum - isPresent, count);
    return vector;
  }

  private readPage(): void {
    const header = parquetHeader(this.reader);
    const start = this.reader.offset;
    this.reader.offset += header.compressed_page_size;
    const plain = this.codec.decompress(
      this.chunk.subarray(start, this.reader.offset),
      header.uncompressed_page_size,
    );
    const body = Buffer.from(plain.buffer, plain.byteOffset, plain.length);
    if (header.dictionary_page_header)
      return this.readValues(body, 0, header.dictionary_page_header.num_values);

    const { num_values: levelCount, encoding } = header.data_page_header!;
    const { depth } = this.stored;
    const maxDefinition = maxDefinitionOf(depth);
    const reader = { view: viewOf(body), offset: 0 };
    const repetitions =
      depth > 0 ? readHybrid(reader, bitWidthOf(depth), repetitionLevels, levelCount) : undefined;
    const definitions = readHybrid(reader, bitWidthOf(maxDefinition), definitionLevels, levelCount);
    let valueCount = 0;
    for (const level of definitions) if (level === maxDefinition) valueCount++;

    let ids: Int32Array | undefined;
    if (encoding === 'PLAIN') this.readValues(body, reader.offset, valueCount);
    else
      ids = readHybrid(
        reader,
        body[reader.offset++]!,
        dictionaryIds,
        valueCount,
        body.length - reader.offset,
      );
    this.assemble(repetitions, definitions, ids);
  }

  /** Reads plain values, and widens them. */
  private readValues(body: Buffer, at: number, count: number): void {
    const stored = readPlain(body, at, count, this.stored);
    const { type, width } = this.nest.at(-1)!;
    this.values = stored;
    if (width === stored.width) return;
    this.values = new Vector(type);
    this.values.reserve(count);
    for (let i = 0; i < count; i++) {
      if (type.kind === 'double') writeFloat(this.values, i, readFloat(stored, i));
      else resize(stored.words, i * stored.width, stored.width, this.values.words, i * width, width);
    }
  }

  /** Puts values and levels together as rows. No row of ours goes on in the next page. */
  private assemble(repetitions: Int32Array | undefined, definitions: Int32Array, ids?: Int32Array): void {
    const { nest } = this;
    const { words: values, width, bytes } = this.values;
    const counts = new Int32Array(nest.length);
    for (const vector of nest) {
      vector.reserve(definitions.length);
      vector.nullCount = 0;
      vector.bytes = bytes;
    }
    for (let i = 0, valueCount = 0; i < definitions.length; i++) {
      const definition = definitions[i]!;
      for (let depth = repetitions ? repetitions[i]! : 0; definition >= depth * 2; depth++) {
        const vector = nest[depth]!;
        const row = counts[depth]!++;
        if (depth > 0) nest[depth - 1]!.words[counts[depth - 1]! * 2 - 1] = row + 1;
        vector.present[row] = definition > depth * 2 ? 1 : 0;
        if (definition === depth * 2) vector.nullCount++;
        else if (vector.elements) vector.words[row * 2] = vector.words[row * 2 + 1] = counts[depth + 1]!;
        else {
          const from = (ids ? ids[valueCount++]! : valueCount++) * width;
          for (let word = 0; word < width; word++) vector.words[row * width + word] = values[from + word]!;
        }
      }
    }
    this.row = 0;
    this.rowCount = counts[0]!;
  }
}

/** With no `sizeBytes`, the numbers start with their size. */
function readHybrid(
  reader: DataReader,
  bitWidth: number,
  target: GrowingBuffer,
  count: number,
  sizeBytes?: number,
) {
  const numbers = target.reserve(count * 4).words.subarray(0, count);
  readRleBitPackedHybrid(reader, bitWidth, numbers, sizeBytes);
  return numbers;
}

function readPlain(body: Buffer, at: number, count: number, { type, element, isBytes, width }: Leaf): Vector {
  const vector = new Vector(type);
  vector.reserve(count);
  const { words } = vector;
  const bytes = new Uint8Array(words.buffer);
  const length = element.type_length;
  if (isBytes) {
    vector.bytes = body;
    for (let i = 0; i < count; i++) {
      words[i * 2] = at + 4;
      words[i * 2 + 1] = at += 4 + body.readUInt32LE(at);
    }
  } else if (type.kind === 'boolean') {
    for (let i = 0; i < count; i++) words[i] = (body[at + (i >>> 3)]! >>> (i & 7)) & 1;
  } else if (length !== undefined) {
    for (let i = 0; i < count; i++, at += length) {
      const sign = body.readInt8(at) >> 7;
      for (let byte = 0; byte < 16; byte++)
        bytes[i * 16 + byte] = byte < length ? body[at + length - 1 - byte]! : sign;
    }
  } else {
    bytes.set(body.subarray(at, at + count * width * 4));
  }
  return vector;
}
