import { sumOf } from '../../base/collections.js';
import { InvalidJobError } from '../../base/errors.js';
import { quotedList } from '../../base/nearest.js';
import type { Batch, DirtyCell } from '../../columns/batch.js';
import { TextBuffer } from '../../columns/bytes.js';
import { MAX_SCALAR_TEXT_BYTES } from '../../columns/text.js';
import type { Field } from '../../columns/types.js';
import type { Vector } from '../../columns/vector.js';
import { jsonRowPrinter } from '../../formats/text/json-rows.js';
import type { RowPrinter } from '../../formats/text/text-rows.js';
import { murmur2 } from './murmur2.js';
import { MESSAGE_OVERHEAD_BYTES } from './record-batch.js';
import type { KafkaWriterSettings } from './writer-keys.js';

const LONGEST_ESCAPE_BYTES = 6;

/** Prints a row as a message. The value is a JSON object, and so is the key if the job names key columns. */
export class MessagePrinter {
  /** The key that `takeKey` last printed. Empty if the job names no key columns. */
  readonly key = new TextBuffer();
  readonly printValue: RowPrinter;
  private readonly scratch = new TextBuffer();
  private readonly printKey: RowPrinter | undefined;
  private readonly printHashed: RowPrinter | undefined;

  constructor(
    private readonly fields: readonly Field[],
    private readonly settings: KafkaWriterSettings,
  ) {
    this.printValue = jsonRowPrinter(fields);
    this.printKey = printerOfSome(fields, settings.keyFields, 'key_fields');
    this.printHashed = printerOfSome(fields, settings.partitionFields, 'partition_field');
  }

  /** Whether a row's values choose its partition. */
  get isHashed(): boolean {
    return (this.printHashed ?? this.printKey) !== undefined;
  }

  takeKey(batch: Batch, row: number): void {
    this.key.length = 0;
    this.printKey?.(batch, row, this.key);
  }

  /** For the row whose key was just taken. A key goes where Java's producer would put it. */
  partitionOf(batch: Batch, row: number, partitionCount: number): number {
    const { scratch, printHashed } = this;
    scratch.length = 0;
    printHashed?.(batch, row, scratch);
    return (murmur2(printHashed ? scratch : this.key) & 0x7fffffff) % partitionCount;
  }

  /** Prints only the rows that might be too large, which are few. */
  findTooLarge(batch: Batch): DirtyCell[] {
    const roomBytes = this.settings.maxMessageBytes - MESSAGE_OVERHEAD_BYTES;
    const nameBytes = Buffer.byteLength(JSON.stringify(this.fields.map(({ name }) => [name])));
    const { columns, rowCount } = batch;
    // The key can repeat all of the value.
    const surelyFit = (from: number, to: number) =>
      2 * (nameBytes + sumOf(columns, (vector) => mostJsonBytes(vector, from, to))) <= roomBytes;
    if (surelyFit(0, rowCount)) return [];
    const { key, scratch } = this;
    const dirty: DirtyCell[] = [];
    for (let row = 0; row < rowCount; row++) {
      if (surelyFit(row, row + 1)) continue;
      this.takeKey(batch, row);
      scratch.length = 0;
      this.printValue(batch, row, scratch);
      if (key.length + scratch.length <= roomBytes) continue;
      const sizes = columns.map((vector) => mostJsonBytes(vector, row, row + 1));
      const column = sizes.indexOf(Math.max(...sizes));
      dirty.push({ row, column, reason: 'the message is larger than "max_message_bytes"', value: null });
    }
    return dirty;
  }
}

function printerOfSome(
  fields: readonly Field[],
  names: readonly string[],
  key: string,
): RowPrinter | undefined {
  if (names.length === 0) return undefined;
  const all = fields.map(({ name }) => name);
  const places = names.map((name) => {
    const place = all.findIndex((each) => each.toLowerCase() === name.toLowerCase());
    if (place >= 0) return place;
    throw new InvalidJobError(`"${key}" names ${name}, but the writer's columns are ${quotedList(all)}.`);
  });
  const print = jsonRowPrinter(places.map((place) => fields[place]!));
  const some = { rowCount: 0, columns: [] as Vector[], dirty: [] };
  return ({ columns }, row, out) => {
    for (let index = 0; index < places.length; index++) some.columns[index] = columns[places[index]!]!;
    print(some, row, out);
  };
}

/** An upper bound on the JSON size of any one cell in these rows. */
function mostJsonBytes({ type, present, words, elements }: Vector, from: number, to: number): number {
  const scalarBytes = MAX_SCALAR_TEXT_BYTES + 4;
  if (!elements && type.kind !== 'string' && type.kind !== 'binary') return scalarBytes;
  let mostBytes = 0;
  for (let row = from; row < to; row++) {
    if (present[row] === 0) continue;
    const start = words[2 * row]!;
    const end = words[2 * row + 1]!;
    const bytesEach = elements ? mostJsonBytes(elements, start, end) : LONGEST_ESCAPE_BYTES;
    mostBytes = Math.max(mostBytes, bytesEach * (end - start));
  }
  return scalarBytes + mostBytes;
}
