import { sumOf } from '../../base/collections.js';
import { compareKey, type Key, type KeyPart } from '../sql/key-range.js';
import { whereAll } from '../sql/sql-text.js';
import { countUpTo, explain, rowsOfPlan, SMALL_TABLE_ROWS } from './estimates.js';
import { type KeyColumn, keyParts, keySql, orderSql, queryKeys } from './key-values.js';
import { midpoints } from './midpoints.js';
import { inChunks, type Session } from './session.js';

/** Enough to narrow a 64-bit span several times over. Whatever is still uncut by then stays whole. */
const MAX_ROUNDS = 200;
/** How many of a piece's rows are counted where the server's estimates are of no use. */
const COUNTED_ROWS = 100;
const ORDINAL: KeyColumn = {
  name: '',
  sourceType: '',
  family: 'integer',
  type: { kind: 'int' },
  isNullable: false,
};

/** The rows from one real key to another, both included. */
interface Piece {
  readonly first: Key;
  readonly last: Key;
  weight: number;
  /** The places at which to try cutting it, the best first. */
  readonly cuts: Cut[];
}

/** The keys that are `comparison` to `key` go to the first half. */
interface Cut {
  readonly key: Key;
  readonly comparison: '<' | '<=';
}

export interface IndexRange {
  /** The table, with its index forced. */
  readonly from: string;
  readonly columns: readonly KeyColumn[];
  /** Narrows the index itself, if given. */
  readonly bounds?: string;
  /** Only ever explained: looking for rows that pass it might scan the table. */
  readonly filter?: string;
}

/**
 * Finds even bounds in a large index while reading a few rows of it. Heavy pieces are cut in two at a
 * guessed key, the halves shrink to their real keys, which skips gaps, and the server estimates their rows.
 */
export class Bisection {
  private readonly parts: KeyPart[];
  private trustsEstimates = true;

  constructor(
    private readonly session: Session,
    private readonly range: IndexRange,
  ) {
    this.parts = keyParts(range.columns);
  }

  async bounds(wanted: number): Promise<Key[]> {
    const { from, bounds } = this.range;
    const [first, last] = await this.probe([this.end([bounds], false), this.end([bounds], true)]);
    if (!first || !last) return [];
    let pieces = [this.piece(first, last)];
    // The server caps each estimate by the size that it believes the table has, and this one is not small.
    const [whole] = await explain(this.session, [
      `SELECT 1 FROM ${from}${whereAll(this.within(pieces[0]!))}`,
    ]);
    this.trustsEstimates = rowsOfPlan(whole!) >= SMALL_TABLE_ROWS / 10;

    const pieceCount = Math.max(32, Math.min(wanted * 6, wanted * 2 + 200));
    for (let round = 0; round < MAX_ROUNDS; round++) {
      const limit = sumOf(pieces, (piece) => piece.weight) / pieceCount;
      const heavy = pieces.filter((piece) => piece.weight > limit && piece.cuts.length > 0);
      if (heavy.length === 0) break;
      const halves = await this.halve(heavy);
      pieces = pieces.flatMap((piece) => halves.get(piece) ?? [piece]);
    }
    return evenBounds(pieces, wanted);
  }

  /** Tries each piece's next cut. One that leaves a side empty is not in the result. */
  private async halve(pieces: readonly Piece[]): Promise<Map<Piece, Piece[]>> {
    const ends = await this.probe(
      pieces.flatMap((piece) => {
        const { key, comparison } = piece.cuts.shift()!;
        const side = (toward: '<' | '<=' | '>' | '>=') => [
          ...this.within(piece),
          compareKey(this.parts, toward, key),
        ];
        return [this.end(side(comparison), true), this.end(side(comparison === '<' ? '>=' : '>'), false)];
      }),
    );
    const halves = new Map<Piece, Piece[]>();
    pieces.forEach((piece, place) => {
      const [before, after] = [ends[2 * place], ends[2 * place + 1]];
      if (before && after)
        halves.set(piece, [this.piece(piece.first, before), this.piece(after, piece.last)]);
    });
    await this.weigh([...halves.values()].flat());
    return halves;
  }

  private async weigh(pieces: readonly Piece[]): Promise<void> {
    const { from, filter } = this.range;
    const select = (piece: Piece) => `SELECT 1 FROM ${from}${whereAll([...this.within(piece), filter])}`;
    const weights = this.trustsEstimates
      ? (await explain(this.session, pieces.map(select))).map(rowsOfPlan)
      : await countUpTo(
          this.session,
          pieces.map((piece) => from + whereAll(this.within(piece))),
          COUNTED_ROWS,
        );
    pieces.forEach((piece, place) => (piece.weight = weights[place]!));
  }

  private piece(first: Key, last: Key): Piece {
    const cuts = this.range.columns.flatMap((column, place): Cut[] => {
      const [from, to] = [first[place]!, last[place]!];
      const at = (value: string | null, comparison: Cut['comparison']) => ({
        key: [...first.slice(0, place), value],
        comparison,
      });
      if (from === to) return [];
      if (from === null || to === null) return [to === null ? at(to, '<') : at(from, '<=')];
      const guesses = column.isDescending
        ? midpoints(column, to, from).map((value) => at(value, '<='))
        : midpoints(column, from, to).map((value) => at(value, '<'));
      // The last resort fails only if the two differ in spelling alone, and then the next column decides.
      return [...guesses, at(from, '<=')];
    });
    return { first, last, weight: 1, cuts };
  }

  private within({ first, last }: Piece): string[] {
    return [compareKey(this.parts, '>=', first), compareKey(this.parts, '<=', last)];
  }

  /** What follows the select list in a query for the first or last key that meets the conditions. */
  private end(conditions: readonly (string | undefined)[], isLast: boolean): string {
    return `FROM ${this.range.from}${whereAll(conditions)}${orderSql(this.range.columns, isLast)} LIMIT 1`;
  }

  private async probe(ends: readonly string[]): Promise<(Key | undefined)[]> {
    const { columns } = this.range;
    const list = columns.map(keySql).join(', ');
    const keys = new Array<Key | undefined>(ends.length);
    for (const some of inChunks(ends.map((end, place) => `(SELECT ${place} + 0, ${list} ${end})`))) {
      const rows = await queryKeys(
        await this.session.open(),
        [ORDINAL, ...columns],
        some.join(' UNION ALL '),
      );
      for (const [place, ...key] of rows) keys[Number(place)] = key;
    }
    return keys;
  }
}

/** Ends a split after each piece that brings it nearest to an equal share of what is left. */
function evenBounds(pieces: readonly Piece[], wanted: number): Key[] {
  const bounds: Key[] = [];
  let left = sumOf(pieces, (piece) => piece.weight);
  let taken = 0;
  pieces.slice(0, -1).forEach((piece, place) => {
    taken += piece.weight;
    const splitsLeft = wanted - bounds.length;
    if (splitsLeft === 1 || taken === 0 || taken === left) return;
    if (taken + pieces[place + 1]!.weight / 2 < left / splitsLeft) return;
    bounds.push(piece.last);
    left -= taken;
    taken = 0;
  });
  return bounds;
}
