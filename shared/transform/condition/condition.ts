export type Literal = { readonly kind: 'text' | 'number'; readonly text: string } | null;

/** How a value may stand to a literal. A comparison accepts a sum of these. */
export const LESS = 1;
export const EQUAL = 2;
export const GREATER = 4;

export type Test =
  | { readonly is: 'null' }
  | { readonly is: 'compare'; readonly accepts: number; readonly literal: Literal }
  | { readonly is: 'in'; readonly literals: readonly Literal[] }
  | { readonly is: 'like'; readonly pattern: string; readonly escape: string };

export interface Leaf<Column> {
  /** Absent, which tells a leaf from an AND or an OR. */
  readonly join?: undefined;
  readonly column: Column;
  readonly test: Test;
  readonly isNegated: boolean;
}

/**
 * Plain data, with every NOT moved down to the leaves. Above them, SQL's unknown then acts just as false
 * does, so only a leaf has to think of NULL.
 */
export type Condition<Column> =
  Leaf<Column> | { readonly join: 'and' | 'or'; readonly parts: readonly Condition<Column>[] };

export function not<Column>(condition: Condition<Column>): Condition<Column> {
  if (condition.join === undefined) return { ...condition, isNegated: !condition.isNegated };
  return { join: condition.join === 'and' ? 'or' : 'and', parts: condition.parts.map(not) };
}

export function mapColumns<From, To>(
  condition: Condition<From>,
  map: (leaf: Leaf<From>) => To,
): Condition<To> {
  if (condition.join === undefined) return { ...condition, column: map(condition) };
  return { join: condition.join, parts: condition.parts.map((part) => mapColumns(part, map)) };
}

export function columnsOf<Column>(condition: Condition<Column>): Column[] {
  return condition.join === undefined ? [condition.column] : condition.parts.flatMap(columnsOf);
}
