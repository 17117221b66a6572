import { InvalidJobError } from '../../base/errors.js';
import { jsonWithSecrets } from '../../base/secrets.js';
import { typeName, type Field } from '../../columns/types.js';
import type { Vector } from '../../columns/vector.js';
import { EQUAL, GREATER, LESS, type Condition, type Leaf, type Test } from './condition.js';
import { compileLike, matchesLike } from './like.js';
import { orderOf, storeLiterals } from './literals.js';

// A row's verdict. In this order AND is the least of its parts and OR the greatest.
export const NO = 0;
/** The answer depends on a dirty cell. */
export const DOUBT = 1;
export const YES = 2;

export interface Operand {
  readonly vector: Vector;
  readonly dirtyRows: readonly number[];
}

/** Writes a verdict for each row. */
export type Evaluate<Column> = (
  operandOf: (column: Column) => Operand,
  rowCount: number,
  verdicts: Uint8Array,
) => void;

export function compileCondition<Column>(
  condition: Condition<Column>,
  fieldOf: (column: Column) => Field,
): Evaluate<Column> {
  if (condition.join === undefined) return compileLeaf(condition, fieldOf(condition.column));
  const [first, ...rest] = condition.parts.map((part) => compileCondition(part, fieldOf));
  const isAnd = condition.join === 'and';
  let others = new Uint8Array(0);
  return (operandOf, rowCount, verdicts) => {
    if (others.length < rowCount) others = new Uint8Array(verdicts.length);
    first!(operandOf, rowCount, verdicts);
    for (const evaluate of rest) {
      evaluate(operandOf, rowCount, others);
      for (let row = 0; row < rowCount; row++) {
        verdicts[row] = isAnd
          ? Math.min(verdicts[row]!, others[row]!)
          : Math.max(verdicts[row]!, others[row]!);
      }
    }
  };
}

function compileLeaf<Column>(leaf: Leaf<Column>, field: Field): Evaluate<Column> {
  const holds = compileTest(leaf, field, 'A "where"');
  const whenNull = leaf.test.is === 'null' && !leaf.isNegated ? YES : NO;
  return (operandOf, rowCount, verdicts) => {
    const { vector, dirtyRows } = operandOf(leaf.column);
    const { present } = vector;
    for (let row = 0; row < rowCount; row++) {
      verdicts[row] = present[row] === 0 ? whenNull : holds(vector, row) ? YES : NO;
    }
    for (const row of dirtyRows) verdicts[row] = DOUBT;
  };
}

/** Whether a leaf is true of a cell that is not NULL. Throws, naming `subject`, if it does not suit the field. */
export function compileTest(
  { test: stored, isNegated }: Leaf<unknown>,
  { name, type }: Field,
  subject: string,
): (vector: Vector, row: number) => boolean {
  const refuse = (needed: string): never => {
    throw new InvalidJobError(
      `${subject} tests "${name}", whose type is ${typeName(type)}, so it needs ${needed}.`,
    );
  };
  const test = JSON.parse(jsonWithSecrets(stored)) as Test;
  const order = orderOf(type);
  switch (test.is) {
    case 'null':
      return () => isNegated;
    case 'compare': {
      if (test.literal === null) return () => false;
      const { vector: literal, ties } = storeLiterals(type, [test.literal], refuse);
      const tie = ties[0]!;
      const accepts = isNegated ? test.accepts ^ (LESS | EQUAL | GREATER) : test.accepts;
      return (vector, row) => (accepts & (1 << ((order(vector, row, literal, 0) || tie) + 1))) !== 0;
    }
    case 'in': {
      const values = test.literals.filter((literal) => literal !== null);
      const { vector: literals, ties } = storeLiterals(type, values, refuse);
      if (isNegated && values.length < test.literals.length) return () => false;
      const sorted = Int32Array.from(ties.keys())
        .filter((index) => ties[index] === 0)
        .sort((left, right) => order(literals, left, literals, right));
      return (vector, row) => {
        for (let low = 0, high = sorted.length; low < high;) {
          const middle = (low + high) >> 1;
          const side = order(vector, row, literals, sorted[middle]!);
          if (side === 0) return !isNegated;
          if (side < 0) high = middle;
          else low = middle + 1;
        }
        return isNegated;
      };
    }
    case 'like': {
      if (type.kind !== 'string') refuse('a comparison, since LIKE is for strings');
      if ([...test.escape].length > 1) refuse('an ESCAPE of one character');
      const pattern =
        compileLike(test.pattern, test.escape) ?? refuse('a pattern that does not end with its escape');
      return ({ bytes, words }, row) =>
        matchesLike(pattern, bytes, words[2 * row]!, words[2 * row + 1]!) !== isNegated;
    }
  }
}
