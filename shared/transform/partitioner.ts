import { InvalidJobError } from '../base/errors.js';
import { formatCount } from '../base/wording.js';
import { daysFromTimestamp, microsecondsIntoDay, monthsFromDays } from '../columns/calendar.js';
import { checkFunction, type ColumnFunction } from '../columns/column-function.js';
import { cellText } from '../columns/text.js';
import type { Vector } from '../columns/vector.js';
import { MICROSECONDS_PER_HOUR, transformFunction, tupleValueOf } from './hidden-partitions.js';
import { BytesIds, TripleIds } from './id-tables.js';
import { MAX_FOLDER_BYTES, NULL_PARTITION, partitionPath } from './partition-path.js';
import type { PartitionLevel } from './spec.js';

export const MAX_PARTITIONS = 100_000;

/** A text this short is its own key, in two words. */
const PACKED_BYTES = 7;
const UNIT_TEXT = { year: /^-?\d+/, month: /^-?\d+-\d+/, day: /^\S+/, hour: /^\S+ \d+/ };

export interface PartitionedRows {
  /** Each clean row's place in `paths`. The caller may write over it. */
  readonly ids: Int32Array;
  /** Escaped, as in `k=v/k2=v2`, or for hidden levels a `PartitionTuple` as JSON. It only ever grows, so an id keeps its meaning. */
  readonly paths: readonly string[];
}

/** Splits the groups that `ids` holds by one more key, and returns how many groups there have ever been. */
type Refine = (key: Vector, rowCount: number, ids: Int32Array) => number;

/** Finds each row's partition. Text is made only for a partition's first row. */
export class Partitioner {
  private readonly paths: string[] = [];
  private readonly refiners: Refine[];
  private transforms?: ColumnFunction[];
  private ids = new Int32Array(0);

  constructor(private readonly levels: readonly PartitionLevel[]) {
    this.refiners = levels.map(({ unit, isHidden }) => (unit && !isHidden ? byUnit(unit) : byValue()));
  }

  /** `keys` has a vector for each level. */
  assign(keys: readonly Vector[], rowCount: number): PartitionedRows {
    if (this.ids.length < rowCount) this.ids = new Int32Array(2 * rowCount);
    const ids = this.ids.subarray(0, rowCount).fill(0);
    const { paths, levels } = this;
    const isHidden = levels[0]!.isHidden;
    if (isHidden) {
      const transforms = (this.transforms ??= levels.map((level, at) =>
        transformFunction(level, keys[at]!.type),
      ));
      keys = keys.map((key, level) => transforms[level]!(key, rowCount, () => {}));
    }
    let count = 0;
    this.refiners.forEach((refine, level) => (count = refine(keys[level]!, rowCount, ids)));
    if (count > MAX_PARTITIONS) {
      throw new InvalidJobError(
        `"partition_by" ${levels.map(({ name }) => name).join(', ')} makes more than ${formatCount(MAX_PARTITIONS)} ` +
          'partitions, the most that a table can take at once. Partition by a column with fewer values, or by the day or month of a time.',
      );
    }
    for (let row = 0; paths.length < count; row++) {
      if (ids[row] !== paths.length) continue;
      paths.push(
        isHidden
          ? JSON.stringify(keys.map((key) => tupleValueOf(key, row)))
          : partitionPath(
              levels.map(({ name, unit }, level) => ({ name, value: keyText(keys[level]!, row, unit) })),
            ),
      );
    }
    return { ids, paths };
  }
}

function keyText(key: Vector, row: number, unit: PartitionLevel['unit']): string | null {
  const text = cellText(key, row);
  return text !== null && unit ? UNIT_TEXT[unit].exec(text)![0].replace(' ', '-') : text;
}

// In the tables below a NULL's first word is the complement of its group, which no value's can be.

function byUnit(unit: NonNullable<PartitionLevel['unit']>): Refine {
  const table = new TripleIds();
  const isMonth = unit === 'month';
  const isHour = unit === 'hour';
  return ({ present, words, width }, rowCount, ids) => {
    for (let row = 0; row < rowCount; row++) {
      if (present[row] === 0) {
        ids[row] = table.idOf(~ids[row]!, 0, 0);
        continue;
      }
      const days = width === 1 ? words[row]! : daysFromTimestamp(words, 2 * row);
      const hour = isHour ? (microsecondsIntoDay(words, 2 * row, days) / MICROSECONDS_PER_HOUR) | 0 : 0;
      ids[row] = table.idOf(ids[row]!, isMonth ? monthsFromDays(days) : days, hour);
    }
    return table.size;
  };
}

function byValue(): Refine {
  const table = new TripleIds();
  const texts = new BytesIds();
  const highWords = new TripleIds();
  return ({ present, words, width, bytes, type }, rowCount, ids) => {
    const isText = type.kind === 'string';
    for (let row = 0; row < rowCount; row++) {
      const at = row * width;
      let group = ids[row]!;
      let low = 0;
      let high = 0;
      if (present[row] === 0) {
        group = ~group;
      } else if (isText) {
        const start = words[at]!;
        const end = words[at + 1]!;
        if (end - start > PACKED_BYTES) {
          low = texts.idOf(bytes, start, end);
          high = -1;
        } else {
          // A leading 1 marks the length.
          low = 1;
          for (let index = start; index < end; index++) {
            high = (high << 8) | (low >>> 24);
            low = (low << 8) | bytes[index]!;
          }
        }
      } else {
        low = words[at]!;
        if (width === 2) high = words[at + 1]!;
        else if (width === 4) high = highWords.idOf(words[at + 1]!, words[at + 2]!, words[at + 3]!);
      }
      ids[row] = table.idOf(group, low, high);
    }
    return table.size;
  };
}

/** Rejects the strings that would not come back from a folder's name. */
export function partitionTextCheck(name: string): ColumnFunction {
  // Escaping at most triples a value.
  const safeBytes = (MAX_FOLDER_BYTES - Buffer.byteLength(`${name}=`)) / 3;
  const marker = Buffer.from(NULL_PARTITION);
  const fits = (value: string) => Buffer.byteLength(partitionPath([{ name, value }])) <= MAX_FOLDER_BYTES;
  return checkFunction((bytes, start, end) => {
    const length = end - start;
    if (length === 0) return 'an empty partition value would read back as NULL';
    if (length === marker.length && bytes[start] === marker[0] && marker.compare(bytes, start, end) === 0) {
      return "Hive's name for the NULL partition would read back as NULL";
    }
    if (length <= safeBytes || (length < MAX_FOLDER_BYTES && fits(bytes.toString('utf8', start, end))))
      return undefined;
    return "too long for a partition's folder name";
  });
}
