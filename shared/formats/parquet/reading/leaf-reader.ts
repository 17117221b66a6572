import { crc32 } from 'node:zlib';
import { parquetHeader } from 'hyparquet/src/column.js';
import type { Encoding, PageHeader } from 'hyparquet';
import { viewOf } from '../../../columns/bytes.js';
import { takeWords } from '../../../columns/take.js';
import type { ColumnType } from '../../../columns/types.js';
import { Vector } from '../../../columns/vector.js';
import { bitWidthOf } from '../hybrid.js';
import { holdsBytes } from '../schema.js';
import type { ChunkBytes } from './chunk-bytes.js';
import type { Decompress } from './decompress.js';
import { MAX_PAGE_BYTES } from './encodings.js';
import type { LeafNode } from './file-schema.js';
import { HybridReader } from './hybrid-reader.js';
import { valueDecoder, type Fault, type Origin, type Values } from './leaf-values.js';
import { spread } from './spread.js';

export const MAX_BATCH_ROWS = 4096;
const USUAL_HEADER_BYTES = 1024;

/** Shared by all columns, since each is done with them before the next one starts. */
export const repetitions = new Int32Array(MAX_BATCH_ROWS);
export const definitions = new Int32Array(MAX_BATCH_ROWS);
const ids = new Int32Array(MAX_BATCH_ROWS);

export type OnFault = (row: number, fault: Fault) => void;

/** Decodes one column chunk, a page at a time. Outside lists, each level is a row. */
export class LeafReader {
  /** In the present page. */
  levelsLeft = 0;
  /** Of the longest value in the dictionary, which any number of levels may repeat. */
  longestBytes = 0;
  private readonly output: Vector;
  private decodePage!: ReturnType<typeof valueDecoder>;
  private dictionary?: Values;
  private values!: Values;
  private valuesTaken = 0;
  private idReader?: HybridReader;
  private repetitionReader?: HybridReader;
  private definitionReader?: HybridReader;

  constructor(
    readonly node: LeafNode,
    readonly type: ColumnType,
    private readonly origin: Origin,
    private readonly chunk: ChunkBytes,
    private readonly decompress: Decompress,
  ) {
    this.output = new Vector(type);
  }

  /** Goes on to the next page that has levels. False at the chunk's end. */
  async nextPage(): Promise<boolean> {
    const { chunk } = this;
    while (chunk.start < chunk.end) {
      const { header, headerBytes } = await this.readHeader();
      const end = headerBytes + header.compressed_page_size;
      if (header.uncompressed_page_size > MAX_PAGE_BYTES) {
        throw new Error('a page is too large to hold. Write it with smaller pages');
      }
      const page = (await chunk.hold(end)).subarray(headerBytes, end);
      if (page.length !== header.compressed_page_size) throw new Error('a page is cut short');
      if (header.crc !== undefined && header.crc !== (crc32(page) | 0))
        throw new Error('a page fails its checksum');
      chunk.skip(end);
      this.openPage(header, page);
      if (this.levelsLeft > 0) return true;
    }
    return false;
  }

  /** The next `count` levels of the page as rows, valid until the next call. It fills `repetitions` and `definitions` in lists and structs. */
  read(count: number, onFault: OnFault, isNested: boolean): Vector {
    const { output, node, idReader } = this;
    const { vector, faults, count: valueCount } = this.values;
    output.reserve(count);
    const { present } = output;
    this.levelsLeft -= count;
    if (isNested) {
      if (this.repetitionReader) this.repetitionReader.read(repetitions, count, node.repetition + 1);
      else repetitions.fill(0, 0, count);
    }
    let presentCount = count;
    if (!this.definitionReader || this.definitionReader.skipRun(node.definition, count)) {
      present.fill(1, 0, count);
      if (isNested) definitions.fill(node.definition, 0, count);
    } else {
      this.definitionReader.read(definitions, count, node.definition + 1);
      presentCount = markPresent(present, count, node.definition);
    }

    const first = this.valuesTaken;
    if (idReader) {
      idReader.read(ids, presentCount, valueCount);
      takeWords(vector, ids, presentCount, output.words);
    } else {
      this.valuesTaken += presentCount;
      output.words.set(vector.words.subarray(first * output.width, this.valuesTaken * output.width));
    }
    if (presentCount < count) spread(output.words, output.width, presentCount, present, count);
    output.bytes = vector.bytes;
    output.nullCount = count - presentCount;

    for (let row = 0, index = 0; faults.size > 0 && row < count; row++) {
      const fault = present[row] === 1 && faults.get(idReader ? ids[index++]! : first + index++);
      if (!fault) continue;
      present[row] = 0;
      output.nullCount++;
      onFault(row, fault);
    }
    return output;
  }

  /** A header does not say how long it is, and its statistics can be of any size. */
  private async readHeader(): Promise<{ header: PageHeader; headerBytes: number }> {
    const { chunk } = this;
    for (let wantedBytes = USUAL_HEADER_BYTES; ; wantedBytes = chunk.held.length * 4) {
      const reader = { view: viewOf(await chunk.hold(wantedBytes)), offset: 0 };
      try {
        return { header: parquetHeader(reader), headerBytes: reader.offset };
      } catch (cause) {
        const isWhole = chunk.held.length >= Math.min(chunk.end - chunk.start, MAX_PAGE_BYTES / 4);
        if (isWhole) throw new Error('a page is damaged', { cause });
      }
    }
  }

  private openPage(header: PageHeader, page: Buffer): void {
    const {
      dictionary_page_header: dictionary,
      data_page_header: first,
      data_page_header_v2: second,
    } = header;
    const { repetition, definition, element } = this.node;
    if (dictionary) {
      const body = this.inflate(page, header.uncompressed_page_size);
      this.dictionary = valueDecoder(element, this.type, this.origin)(body, 'PLAIN', dictionary.num_values);
      this.longestBytes = longestOf(this.dictionary);
    } else if (first) {
      let body = this.inflate(page, header.uncompressed_page_size);
      const takeLevels = (greatest: number, encoding: Encoding) => {
        if (greatest === 0) return undefined;
        if (encoding !== 'RLE')
          throw new Error(`its levels have an encoding that sailfan lacks, ${encoding}`);
        const levels = body.subarray(4, 4 + body.readUInt32LE(0));
        body = body.subarray(4 + levels.length);
        return levels;
      };
      const repeats = takeLevels(repetition, first.repetition_level_encoding);
      const defines = takeLevels(definition, first.definition_level_encoding);
      this.openValues(first, repeats, defines, body);
    } else if (second) {
      const definitionsAt = second.repetition_levels_byte_length;
      const valuesAt = definitionsAt + second.definition_levels_byte_length;
      const stored = page.subarray(valuesAt);
      this.openValues(
        second,
        repetition > 0 ? page.subarray(0, definitionsAt) : undefined,
        definition > 0 ? page.subarray(definitionsAt, valuesAt) : undefined,
        second.is_compressed ? this.inflate(stored, header.uncompressed_page_size - valuesAt) : stored,
      );
    }
  }

  private openValues(
    { num_values: levelCount, encoding }: { num_values: number; encoding: Encoding },
    repeats: Buffer | undefined,
    defines: Buffer | undefined,
    body: Buffer,
  ): void {
    const { repetition, definition, element } = this.node;
    this.levelsLeft = levelCount;
    this.valuesTaken = 0;
    this.repetitionReader = repeats && new HybridReader(repeats, bitWidthOf(repetition));
    this.definitionReader = defines && new HybridReader(defines, bitWidthOf(definition));
    if (encoding.endsWith('DICTIONARY')) {
      if (!this.dictionary) throw new Error('a page has no dictionary');
      this.values = this.dictionary;
      this.idReader = new HybridReader(body.subarray(1), body[0] ?? 0);
    } else {
      this.decodePage ??= valueDecoder(element, this.type, this.origin);
      this.values = this.decodePage(body, encoding, countValues(defines, levelCount, definition));
      this.idReader = undefined;
    }
  }

  private inflate(page: Buffer, sizeBytes: number): Buffer {
    if (sizeBytes === 0) return page.subarray(0, 0);
    const plain = this.decompress(page, sizeBytes);
    if (plain.length !== sizeBytes) throw new Error('a page is damaged');
    return Buffer.from(plain.buffer, plain.byteOffset, plain.length);
  }
}

/** Returns how many of `definitions` have a value. */
function markPresent(present: Uint8Array, count: number, greatest: number): number {
  let presentCount = 0;
  for (let row = 0; row < count; row++)
    presentCount += present[row] = (greatest - 1 - definitions[row]!) >>> 31;
  return presentCount;
}

const COUNTED = new Uint8Array(MAX_BATCH_ROWS);

function countValues(defines: Buffer | undefined, levelCount: number, greatest: number): number {
  if (!defines) return levelCount;
  const reader = new HybridReader(defines, bitWidthOf(greatest));
  let valueCount = 0;
  for (let left = levelCount; left > 0; left -= MAX_BATCH_ROWS) {
    const count = Math.min(left, MAX_BATCH_ROWS);
    if (reader.skipRun(greatest, count)) valueCount += count;
    else {
      reader.read(definitions, count, greatest + 1);
      valueCount += markPresent(COUNTED, count, greatest);
    }
  }
  return valueCount;
}

function longestOf({ vector: { type, words }, count }: Values): number {
  let longest = 0;
  if (!holdsBytes(type)) return longest;
  for (let index = 0; index < count; index++)
    longest = Math.max(longest, words[2 * index + 1]! - words[2 * index]!);
  return longest;
}
