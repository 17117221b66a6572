import type { Split } from '../../contracts/source.js';

/** The values of a key's columns, or of its first few, as exact text. */
export type Key = readonly (string | null)[];

/** The keys that come after `after`, up to and including `upTo`, in the server's order. Either end may be open. */
export type KeyRange = { readonly after?: Key; readonly upTo?: Key };

export type Comparison = '<' | '<=' | '=' | '>=' | '>';

export interface KeyPart {
  /** SQL for "the column is NULL", and for "it is not". */
  readonly isNull: string;
  readonly isNotNull: string;
  /** Where the index puts NULL. Absent for a column that has none. */
  readonly nulls?: 'first' | 'last';
  /** SQL for "the column comes before, with or after this value" in the index's order. */
  compare(comparison: Comparison, value: string): string;
}

/**
 * SQL for "the row's key comes before or after `key`". It is spelled out, since MySQL scans for
 * `(a, b) > (1, 2)`, and since such a comparison passes over NULLs.
 */
export function compareKey(
  parts: readonly KeyPart[],
  comparison: Exclude<Comparison, '='>,
  key: Key,
): string {
  const strict = comparison[0] as '<' | '>';
  const cases = key.map((value, index) => {
    const ties = key.slice(0, index).map((tie, earlier) => comparePart(parts[earlier]!, '=', tie));
    const decider = comparePart(parts[index]!, index === key.length - 1 ? comparison : strict, value);
    return [...ties, decider].join(' AND ');
  });
  return cases.length === 1 ? cases[0]! : `(${cases.join(' OR ')})`;
}

function comparePart(part: KeyPart, comparison: Comparison, value: string | null): string {
  const isTowardNulls = part.nulls !== undefined && comparison[0] === (part.nulls === 'first' ? '<' : '>');
  if (value !== null) {
    const condition = part.compare(comparison, value);
    return isTowardNulls ? `(${condition} OR ${part.isNull})` : condition;
  }
  const takesNull = comparison.endsWith('=');
  const takesValues = comparison !== '=' && !isTowardNulls;
  if (takesNull === takesValues) return takesNull ? 'TRUE' : 'FALSE';
  return takesNull ? part.isNull : part.isNotNull;
}

export function rangeConditions(parts: readonly KeyPart[], { after, upTo }: KeyRange): string[] {
  return [
    ...(after ? [compareKey(parts, '>', after)] : []),
    ...(upTo ? [compareKey(parts, '<=', upTo)] : []),
  ];
}

/** Splits that end at each of `bounds`, which are in the server's order, and one more. They leave no key out. */
export function splitsBetween(names: readonly string[], bounds: readonly Key[]): Split<KeyRange>[] {
  const distinct = [...new Map(bounds.map((bound) => [JSON.stringify(bound), bound])).values()];
  return [...distinct, undefined].map((upTo, index) => {
    const after = distinct[index - 1];
    const label = [after && `${tuple(after)} <`, tuple(names), upTo && `<= ${tuple(upTo)}`];
    return {
      label: after || upTo ? label.filter(Boolean).join(' ') : 'all rows',
      range: { ...(after && { after }), ...(upTo && { upTo }) },
    };
  });
}

function tuple(values: Key): string {
  const text = values.map((value) => value ?? 'NULL').join(', ');
  return values.length > 1 ? `(${text})` : text;
}

/** The keys that cut an ordered sample into `wanted` equal shares. */
export function quantiles(sample: readonly Key[], wanted: number): Key[] {
  const count = Math.min(wanted, sample.length);
  return Array.from(
    { length: Math.max(0, count - 1) },
    (_, index) => sample[Math.floor(((index + 1) * sample.length) / count) - 1]!,
  );
}
