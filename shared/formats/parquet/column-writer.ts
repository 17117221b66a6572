import { COPY_BLOCK_BYTES, GrowingBuffer } from '../../columns/bytes.js';
import type { Vector } from '../../columns/vector.js';
import { Bounds } from './bounds.js';
import { Chunk } from './chunk.js';
import type { PageCodec } from './codecs.js';
import { Dictionary } from './dictionary.js';
import { bitWidthOf, writeHybrid } from './hybrid.js';
import { Levels, type Values } from './levels.js';
import type { ColumnMetaData } from './metadata-types.js';
import type { PageMemory } from './page-memory.js';
import { PlainCompressor } from './plain-compressor.js';
import { HybridReader } from './reading/hybrid-reader.js';
import type { Leaf } from './schema.js';
import { listBytesOf, ValueList } from './value-list.js';

/** A page closes at this many levels, and a dictionary has this many values in which to show its worth. */
const PAGE_LEVELS = 20_000;
/** How much is compressed at a time, and so the most that a page of ids may stand for. */
const PIECE_BYTES = 1024 * 1024;
/** A dictionary that failed after n values is tried again in the first chunk to start after 64n more. */
const RETRY_FACTOR = 64;
/** Failing on fewer values, as in a tiny partition, says nothing about the next chunk. */
const MIN_TRIAL_VALUES = 256;

/** Where a page is put together. Shared by all columns, since each is done with it before the next one starts. */
const body = new GrowingBuffer();

/** A page of dictionary ids. It is compressed only when its chunk ends, since it may yet turn plain. */
interface IdPage {
  readonly body: Buffer;
  readonly levelBytes: number;
  readonly levelCount: number;
  readonly valueCount: number;
}

/**
 * Encodes one column, a page at a time, into a chunk for each row group. A chunk has a dictionary for all
 * of its pages or for none, since parquetjs-lite loses the plain values of a chunk that mixes them.
 */
export class ColumnWriter {
  /** What the chunk's values would take with no encoding. */
  plainBytes = 0;
  private valueCount = 0;
  private chunk: Chunk;
  private readonly bounds: Bounds;
  private readonly levels: Levels;
  private readonly values: ValueList;
  private readonly compressor: PlainCompressor;
  private pagePlainBytes = 0;

  private usesDictionary: boolean;
  private dictionary?: Dictionary;
  private readonly ids = new GrowingBuffer();
  private readonly idPages: IdPage[] = [];
  private idPageBytes = 0;
  private valuesUntilRetry = 0;

  constructor(
    private readonly leaf: Leaf,
    private readonly codec: PageCodec,
    private readonly pageBytes: number,
    private readonly memory: PageMemory,
    /** Of its dictionary. With 0 it has none. */
    private readonly maxEntries: number,
  ) {
    this.chunk = new Chunk(codec, memory);
    this.bounds = new Bounds(leaf);
    this.levels = new Levels(leaf.depth);
    this.values = new ValueList(leaf);
    this.compressor = new PlainCompressor(leaf, codec);
    this.usesDictionary = this.mayTryDictionary();
  }

  /** The chunk's closed pages. */
  get encodedBytes(): number {
    return this.chunk.sizeBytes + this.idPageBytes;
  }

  /** The open page and the dictionary. */
  get workingBytes(): number {
    const { levels, values, ids, dictionary } = this;
    return levels.heldBytes + values.buffer.bytes.length + ids.bytes.length + (dictionary?.heldBytes ?? 0);
  }

  append(vector: Vector, from: number, to: number, variableBytes: number): void {
    const { leaf, levels } = this;
    const values = levels.stage(vector, from, to);
    const isMeasured = leaf.isBytes && leaf.depth === 0;
    const sizeBytes = isMeasured ? variableBytes + values.count * 4 : listBytesOf(values, leaf);
    const isHuge = leaf.isBytes && values.count === 1 && sizeBytes > this.pageBytes;
    if (this.usesDictionary && !this.appendIds(values)) {
      this.dropDictionary();
      return this.append(vector, from, to, variableBytes);
    }
    if (isHuge && !this.usesDictionary) {
      levels.commit();
      this.closePageWith(values);
    } else if (
      leaf.depth > 0 &&
      sizeBytes > PIECE_BYTES &&
      leaf.type.kind !== 'boolean' &&
      !this.usesDictionary
    ) {
      levels.commit();
      this.closePageWithArray(values, sizeBytes);
    } else {
      if (!this.usesDictionary) this.values.append(values, sizeBytes);
      levels.commit();
      this.pagePlainBytes += sizeBytes;
    }
    this.valueCount += values.count;
    this.plainBytes += sizeBytes;

    const heldBytes = levels.count * 2 + (this.usesDictionary ? levels.valueCount * 2 : this.pagePlainBytes);
    if (levels.count >= PAGE_LEVELS || heldBytes >= this.pageBytes || this.pagePlainBytes >= PIECE_BYTES) {
      this.closePage();
      if (this.usesDictionary && this.valueCount >= PAGE_LEVELS && !this.dictionaryPays())
        this.dropDictionary();
    }
  }

  /** Ends the chunk, which will start at `offset` in its file, and begins the next. */
  closeChunk(offset: number): { pieces: Uint8Array[]; metadata: ColumnMetaData } {
    this.closePage();
    if (this.usesDictionary && !this.dictionaryPays()) this.dropDictionary();
    const { chunk, dictionary } = this;
    if (dictionary && this.usesDictionary) {
      const { entries } = dictionary;
      const end = entries.writePlain(body, 0);
      chunk.addDictionaryPage(body.bytes.subarray(0, end), entries.count);
      for (const page of this.drainIdPages()) chunk.addDataPage([page.body], page.levelCount);
      this.bounds.addList(entries);
      dictionary.clear();
    }
    const metadata = chunk.describe(this.leaf, offset, this.valueCount, this.bounds.drain());
    this.valuesUntilRetry -= this.valueCount;
    this.usesDictionary = this.mayTryDictionary();
    this.chunk = new Chunk(this.codec, this.memory);
    this.valueCount = this.plainBytes = 0;
    return { pieces: chunk.pieces, metadata };
  }

  /** Lets go of the working memory, between chunks. */
  release(): void {
    this.dictionary = undefined;
    this.levels.release();
    this.values.buffer.release();
    this.ids.release();
  }

  /** Plain booleans already take one bit each, and parquetjs-lite turns a dictionary of binary values into text. */
  private mayTryDictionary(): boolean {
    const { kind } = this.leaf.type;
    return this.maxEntries > 0 && kind !== 'boolean' && kind !== 'binary' && this.valuesUntilRetry <= 0;
  }

  private appendIds(values: Values): boolean {
    const at = this.levels.valueCount;
    const ids = this.ids.reserve((at + values.count + 8) * 2).halves;
    return (this.dictionary ??= new Dictionary(this.leaf, this.maxEntries)).encode(values, ids, at);
  }

  private dictionaryPays(): boolean {
    const { entries } = this.dictionary!;
    return entries.sizeBytes + (this.valueCount * bitWidthOf(entries.count - 1)) / 8 < this.plainBytes;
  }

  /** Writes the chunk's pages again, plain. */
  private dropDictionary(): void {
    this.closePage();
    for (const page of this.drainIdPages()) {
      const { levelBytes } = page;
      const ids = new Int32Array(page.valueCount);
      const reader = new HybridReader(page.body.subarray(levelBytes + 1), page.body[levelBytes]!);
      reader.read(ids, ids.length, this.dictionary!.entries.count);
      const values = this.dictionary!.decode(ids);
      this.values.append(values, listBytesOf(values, this.leaf));
      page.body.copy(body.reserve(levelBytes).bytes, 0, 0, levelBytes);
      this.addPlainPage(levelBytes, page.levelCount);
    }
    this.usesDictionary = false;
    if (this.valueCount < MIN_TRIAL_VALUES) return this.dictionary!.clear();
    this.dictionary = undefined;
    this.valuesUntilRetry = this.valueCount * (RETRY_FACTOR + 1);
    this.ids.release();
    this.values.buffer.release();
  }

  private closePage(): void {
    const { count: levelCount, valueCount } = this.levels;
    if (levelCount === 0) return;
    const levelBytes = this.levels.drain(body);
    if (this.usesDictionary) {
      const bitWidth = bitWidthOf(Math.max(0, this.dictionary!.entries.count - 1));
      const end = writeHybrid(this.ids, valueCount, bitWidth, body, levelBytes + 1);
      body.bytes[levelBytes] = bitWidth;
      this.idPages.push({
        body: Buffer.from(body.bytes.subarray(0, end)),
        levelBytes,
        levelCount,
        valueCount,
      });
      this.idPageBytes += end;
    } else {
      this.addPlainPage(levelBytes, levelCount);
    }
    this.pagePlainBytes = 0;
  }

  /** The page's levels are in `body` already. */
  private addPlainPage(levelBytes: number, levelCount: number): void {
    const end = this.drainValues(levelBytes);
    const compressed = this.compressor.compress(body.bytes.subarray(0, end), levelBytes);
    this.chunk.addDataPage(cutPieces(body.bytes, 0, end), levelCount, compressed);
  }

  /** Ends the page with one more value, which goes to the codec from where it lies. */
  private closePageWith({ words, from, bytes }: Values): void {
    const start = words[from * 2]!;
    const end = words[from * 2 + 1]!;
    const levelCount = this.levels.count;
    const lengthAt = this.drainValues(this.levels.drain(body));
    body.reserve(lengthAt + 4).view.setInt32(lengthAt, end - start, true);
    this.chunk.addDataPage(
      [body.bytes.subarray(0, lengthAt + 4), ...cutPieces(bytes, start, end)],
      levelCount,
    );
    this.bounds.addBytes(bytes.subarray(start, end));
    this.pagePlainBytes = 0;
  }

  /** Ends the page with the elements of a huge array, which pass through `values` a few at a time. */
  private closePageWithArray(all: Values, sizeBytes: number): void {
    const levelCount = this.levels.count;
    let end = this.drainValues(this.levels.drain(body));
    body.reserve(end + sizeBytes + COPY_BLOCK_BYTES);
    for (let done = 0; done < all.count; done += PAGE_LEVELS) {
      const some = { ...all, from: all.from + done, count: Math.min(PAGE_LEVELS, all.count - done) };
      this.values.append(some, listBytesOf(some, this.leaf));
      end = this.drainValues(end);
    }
    this.chunk.addDataPage(cutPieces(body.bytes, 0, end), levelCount);
    this.pagePlainBytes = 0;
  }

  /** Moves the open page's values to `body`, and returns where they end. */
  private drainValues(at: number): number {
    this.bounds.addList(this.values);
    const end = this.values.writePlain(body, at);
    this.values.clear();
    return end;
  }

  private drainIdPages(): IdPage[] {
    this.idPageBytes = 0;
    return this.idPages.splice(0);
  }
}

function cutPieces(bytes: Buffer, start: number, end: number): Buffer[] {
  const pieces = [];
  for (; start < end; start += PIECE_BYTES)
    pieces.push(bytes.subarray(start, Math.min(end, start + PIECE_BYTES)));
  return pieces;
}
