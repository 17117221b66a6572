// A server that changes a column's type may rewrite its values, as from `text` to `jsonb` or `timestamp(6)` to
// `timestamp(0)`. No row's watermark moves, and the lake's type may stay the same.

const INTEGER = /^((tiny|small|medium|big)?int(eger)?(\(\d+\))?( unsigned)?|u?int\d+)$/;
const TEXT = /^((tiny|medium|long)?text|(varchar|character varying)(\(\d+\))?)$/;
const SINGLE = /^(real|float|float32)$/;
const DOUBLE = /^(double|double precision|float64)$/;
const DECIMAL = /^(?:decimal|numeric)\(\d+, ?(\d+)\)/;

/** Whether every value is sure to stay as it was when a column of the type `was` is given the type `now`. */
export function keepsValues(was: string, now: string): boolean {
  if (was === now) return true;
  // MySQL's enum or set with more members at its end.
  if (/^(enum|set)\(/.test(was)) return now.startsWith(`${was.slice(0, -1)},`);
  const [from, to] = [was.toLowerCase(), now.toLowerCase()];
  if (from.endsWith('[]') && to.endsWith('[]')) return keepsValues(from.slice(0, -2), to.slice(0, -2));
  if (INTEGER.test(from)) return INTEGER.test(to);
  if (TEXT.test(from)) return TEXT.test(to) && lengthOf(to) >= lengthOf(from);
  if (SINGLE.test(from)) return DOUBLE.test(to);
  const scale = DECIMAL.exec(from)?.[1];
  return scale !== undefined && scale === DECIMAL.exec(to)?.[1];
}

/** A shorter type may cut the values. */
function lengthOf(textType: string): number {
  return Number(/\d+/.exec(textType)?.[0] ?? (textType === 'tinytext' ? 255 : Infinity));
}
