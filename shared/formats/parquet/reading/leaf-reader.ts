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
import type { Decompressor } from './decompress.js';
import { MAX_PAGE_BYTES } from './encodings.js';
import type { LeafNode } from './file-schema.js';
import { HybridReader } from './hybrid-reader.js';
import { valueDecoder, type Fault, type Origin, type Values } from './leaf-values.js';
import type { PageRoom } from './page-room.js';
import { SpilledBytes } from './spilled-bytes.js';
import { MIN_SPILLED_ENTRY_BYTES, SpilledDictionary } from './spilled-dictionary.js';
import { canSpill, SpilledPage } from './spilled-page.js';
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
  private spilledDictionary?: SpilledDictionary;
  private values!: Values;
  private valuesTaken = 0;
  private spilled?: SpilledPage;
  /** What the present page takes of the room. */
  private heldBytes = 0;
  private idReader?: HybridReader;
  private repetitionReader?: HybridReader;
  private definitionReader?: HybridReader;

  constructor(
    readonly node: LeafNode,
    readonly type: ColumnType,
    private readonly origin: Origin,
    private readonly chunk: ChunkBytes,
    private readonly decompressor: Decompressor,
    private readonly room: PageRoom,
  ) {
    this.output = new Vector(type);
  }

  /** How many levels `read` can take now. */
  get levelsReady(): number {
    if (!this.spilledDictionary) return this.levelsLeft;
    return Math.min(this.levelsLeft, Math.ceil(this.room.windowBytes / this.longestBytes));
  }

  /** Goes on to the next page that has levels. False at the chunk's end. */
  async nextPage(): Promise<boolean> {
    const { chunk, room } = this;
    if (this.spilled?.levelsLeft) return this.nextOfSpilled(this.spilled);
    while (chunk.start < chunk.end) {
      const { header, headerBytes } = await this.readHeader();
      const sizeBytes = header.uncompressed_page_size;
      if (sizeBytes > MAX_PAGE_BYTES)
        throw new Error('a page is too large to hold. Write it with smaller pages');
      room.heldBytes -= this.heldBytes;
      this.heldBytes = 0;
      const data = header.data_page_header ?? header.data_page_header_v2;
      if (data?.num_values && canSpill(this.node.element, data.encoding) && !room.fits(sizeBytes)) {
        chunk.skip(headerBytes);
        return this.nextOfSpilled((this.spilled = await this.spillPage(header, data)));
      }
      const entryCount = header.dictionary_page_header?.num_values;
      if (
        entryCount &&
        this.node.element.type === 'BYTE_ARRAY' &&
        sizeBytes >= entryCount * MIN_SPILLED_ENTRY_BYTES &&
        !room.fits(sizeBytes)
      ) {
        chunk.skip(headerBytes);
        const entries = await this.inflateSpilled(await this.spillStored(header), sizeBytes);
        this.spilledDictionary = new SpilledDictionary(entries, entryCount);
        this.longestBytes = this.spilledDictionary.longestBytes;
        continue;
      }
      const end = headerBytes + header.compressed_page_size;
      const page = (await chunk.hold(end)).subarray(headerBytes, end);
      if (page.length !== header.compressed_page_size) throw new Error('a page is cut short');
      if (header.crc !== undefined) checkCrc(header.crc, crc32(page));
      chunk.skip(end);
      // A dictionary stays until the chunk ends.
      room.heldBytes += sizeBytes;
      if (data) this.heldBytes = sizeBytes;
      this.openPage(header, page);
      if (this.levelsLeft > 0) return true;
    }
    return false;
  }

  /** The next `count` levels of the page as rows, valid until the next call. It fills `repetitions` and `definitions` in lists and structs. */
  read(count: number, onFault: OnFault, isNested: boolean): Vector {
    const { output, node, spilledDictionary } = this;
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

    let { idReader } = this;
    if (idReader && spilledDictionary) {
      idReader.read(ids, presentCount, spilledDictionary.count);
      this.decodeValues(spilledDictionary.plainOf(ids.subarray(0, presentCount)), 'PLAIN', presentCount);
      idReader = undefined;
    }
    const { vector, faults, count: valueCount } = this.values;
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
    const { element, definition } = this.node;
    const sizeBytes = header.uncompressed_page_size;
    if (dictionary) {
      const body = this.inflate(page, sizeBytes);
      this.dictionary = valueDecoder(element, this.type, this.origin)(body, 'PLAIN', dictionary.num_values);
      this.longestBytes = longestOf(this.dictionary);
      return;
    }
    const data = first ?? second;
    if (!data) return;
    let body = first ? this.inflate(page, sizeBytes) : page;
    const defines = this.openLevels(header, (length) => {
      const taken = body.subarray(0, length);
      body = body.subarray(length);
      return taken;
    });
    if (second?.is_compressed) body = this.inflate(body, sizeBytes - (page.length - body.length));
    if (!data.encoding.endsWith('DICTIONARY')) {
      return this.openValues(
        body,
        data.encoding,
        data.num_values,
        countValues(defines, data.num_values, definition),
      );
    }
    if (this.dictionary) this.values = this.dictionary;
    else if (!this.spilledDictionary) throw new Error('a page has no dictionary');
    this.levelsLeft = data.num_values;
    this.idReader = new HybridReader(body.subarray(1), body[0] ?? 0);
  }

  /** `openPage` for one that has no room in memory. The chunk is at the end of its header. */
  private async spillPage(
    header: PageHeader,
    { encoding, num_values }: { encoding: Encoding; num_values: number },
  ): Promise<SpilledPage> {
    const { node } = this;
    let body = await this.spillStored(header);
    if (header.data_page_header) body = await this.inflateSpilled(body, header.uncompressed_page_size);
    const defines = this.openLevels(header, (length) => body.take(length));
    if (header.data_page_header_v2?.is_compressed) {
      const levelBytes = header.compressed_page_size - body.length;
      body = await this.inflateSpilled(body, header.uncompressed_page_size - levelBytes);
    }
    const valueCount = countValues(defines, num_values, node.definition);
    return new SpilledPage(body, node, encoding, defines, num_values, valueCount, this.room.windowBytes);
  }

  /** Copies a page to the disk as the file stores it. */
  private async spillStored(header: PageHeader): Promise<SpilledBytes> {
    const { chunk } = this;
    const { spill } = this.room;
    const storedAt = spill.sizeBytes;
    let crc = 0;
    for (let leftBytes = header.compressed_page_size; leftBytes > 0;) {
      const piece = (await chunk.hold(1)).subarray(0, leftBytes);
      if (piece.length === 0) throw new Error('a page is cut short');
      if (header.crc !== undefined) crc = crc32(piece, crc);
      spill.append(piece);
      chunk.skip(piece.length);
      leftBytes -= piece.length;
    }
    if (header.crc !== undefined) checkCrc(header.crc, crc);
    return new SpilledBytes(spill, storedAt, spill.sizeBytes);
  }

  private async inflateSpilled(stored: SpilledBytes, sizeBytes: number): Promise<SpilledBytes> {
    const { spill } = this.room;
    const start = spill.sizeBytes;
    if (sizeBytes > 0) await this.decompressor.toFile(stored, sizeBytes, spill);
    if (spill.sizeBytes - start !== sizeBytes) throw new Error('a page is damaged');
    return new SpilledBytes(spill, start, spill.sizeBytes);
  }

  private nextOfSpilled(page: SpilledPage): true {
    const { body, levelCount, valueCount } = page.next();
    this.openValues(body, 'PLAIN', levelCount, valueCount);
    return true;
  }

  /** Takes the levels that a data page starts with, and returns those of definition. */
  private openLevels(
    { data_page_header: first, data_page_header_v2: second }: PageHeader,
    take: (length: number) => Buffer,
  ): Buffer | undefined {
    const takeLevels = (kind: 'repetition' | 'definition') => {
      const greatest = this.node[kind];
      const stated = second && take(second[`${kind}_levels_byte_length`]);
      if (greatest === 0) return undefined;
      if (stated) return stated;
      const encoding = first![`${kind}_level_encoding`];
      if (encoding !== 'RLE') throw new Error(`its levels have an encoding that sailfan lacks, ${encoding}`);
      return take(take(4).readUInt32LE(0));
    };
    const [repeats, defines] = [takeLevels('repetition'), takeLevels('definition')];
    this.repetitionReader = repeats && new HybridReader(repeats, bitWidthOf(this.node.repetition));
    this.definitionReader = defines && new HybridReader(defines, bitWidthOf(this.node.definition));
    return defines;
  }

  private openValues(body: Buffer, encoding: Encoding, levelCount: number, valueCount: number): void {
    this.levelsLeft = levelCount;
    this.idReader = undefined;
    this.decodeValues(body, encoding, valueCount);
  }

  private decodeValues(body: Buffer, encoding: Encoding, valueCount: number): void {
    this.valuesTaken = 0;
    this.decodePage ??= valueDecoder(this.node.element, this.type, this.origin);
    this.values = this.decodePage(body, encoding, valueCount);
  }

  private inflate(page: Buffer, sizeBytes: number): Buffer {
    if (sizeBytes === 0) return page.subarray(0, 0);
    const plain = this.decompressor.whole(page, sizeBytes);
    if (plain.length !== sizeBytes) throw new Error('a page is damaged');
    return Buffer.from(plain.buffer, plain.byteOffset, plain.length);
  }
}

function checkCrc(stated: number, found: number): void {
  if (stated !== (found | 0)) throw new Error('a page fails its checksum');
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
