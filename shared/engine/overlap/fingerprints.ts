import { digestOf } from '../../base/ids.js';
import type { ColumnFunction } from '../../columns/column-function.js';
import { RowHashes } from '../../columns/row-hash.js';
import { takeRows } from '../../columns/take.js';
import { typeName } from '../../columns/types.js';
import { Vector } from '../../columns/vector.js';
import type { Basis, Watermark } from '../../contracts/table-state.js';
import { hmacSha256, masking } from '../../transform/mask.js';
import type { ColumnPlan, PipelineSpec } from '../../transform/spec.js';
import type { Described } from '../plan/describe.js';

// A fingerprint is a 64-bit hash of a row's time and its key, or of all its columns if it has no key. A merge's has all
// columns too, since a second update may leave a row with the same time, and must still be seen. It is made from
// values as they are after masking, so it gives away nothing that the copy does not hold.

/** How one source's rows reach one table. */
export interface Stream {
  readonly input: Described;
  readonly pipeline: PipelineSpec;
  readonly from: Watermark | undefined;
  readonly maskKey: Uint8Array | undefined;
  readonly isMerged: boolean;
}

/** The columns that a fingerprint may be made from. After a cast, a mask could show less than it does of the source. */
function usableColumns({ flows }: PipelineSpec): ColumnPlan[] {
  return flows.filter(
    ({ added, output, mask, cast }) =>
      !added && output && mask !== 'null' && (!cast || !mask || mask === 'hash'),
  );
}

/** What to make a table's fingerprints from. With `only`, they are made from no column that is not in it. */
export function basisOf({ input, pipeline, maskKey, isMerged }: Stream, only?: readonly string[]): Basis {
  const { primaryKey } = input.table;
  const usable = usableColumns(pipeline).filter(({ name }) => only?.includes(name) ?? true);
  // Two keys may end in the same characters.
  const key = usable.filter(({ name, mask }) => primaryKey.includes(name) && typeof mask !== 'object');
  const hasKey = key.length > 0 && key.length === primaryKey.length;
  const columns = (hasKey && !isMerged ? key : usable).sort((a, b) => (a.name < b.name ? -1 : 1));
  const spellings = columns.map(({ name, type, mask }) => [
    name,
    typeName(type),
    mask === 'hash' ? hmacSha256(maskKey!)(Buffer.from('sailfan overlap')) : mask,
  ]);
  return { columns: columns.map(({ name }) => name), hasKey, signature: digestOf([hasKey, spellings]) };
}

/** The first `count` of `rows`, in a batch's `columns`. */
export interface ChosenRows {
  readonly columns: readonly Vector[];
  readonly rows: Int32Array;
  readonly count: number;
}

/** Makes the fingerprints of some rows of a batch. */
export class Fingerprinter {
  private readonly parts: { place: number; taken: Vector; mask?: ColumnFunction }[];

  constructor(
    { columns }: Basis,
    private readonly timePlace: number,
    { flows }: PipelineSpec,
    maskKey: Uint8Array | undefined,
  ) {
    this.parts = columns.map((column) => {
      const place = flows.findIndex(({ name }) => name === column);
      const { type, mask } = flows[place]!;
      return { place, taken: new Vector(type), mask: mask && masking(type, mask, maskKey) };
    });
  }

  /** Of their times alone. They stay the same when a column of seconds grows from `int` to `bigint`. */
  ofTimes({ columns, rows, count }: ChosenRows): RowHashes {
    const { words, present, width } = columns[this.timePlace]!;
    const hashes = new RowHashes(count);
    for (let place = 0; place < count; place++) {
      const row = rows[place]!;
      if (!present[row]) continue;
      const low = words[row * width]!;
      hashes.addWord(place, low);
      hashes.addWord(place, width === 1 ? low >> 31 : words[row * width + 1]!);
    }
    return hashes;
  }

  ofRows(chosen: ChosenRows): RowHashes {
    const vectors = this.parts.map(({ place, taken, mask }) => {
      const vector = columnOf(chosen, place, taken);
      return mask ? mask(vector, chosen.count, () => {}) : vector;
    });
    const hashes = this.ofTimes(chosen).addColumns(vectors);
    // With no columns, a row's fingerprint must still differ from that of its time.
    if (vectors.length === 0) for (let row = 0; row < chosen.count; row++) hashes.addWord(row, 0);
    return hashes;
  }
}

function columnOf({ columns, rows, count }: ChosenRows, place: number, taken: Vector): Vector {
  const isFromStart = count === 0 || rows[count - 1] === count - 1;
  if (isFromStart) return columns[place]!;
  takeRows(columns[place]!, rows, count, taken);
  return taken;
}
