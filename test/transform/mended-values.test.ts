import { describe, expect, it } from 'vitest';
import { days, dirtyCell, start } from './pipelines.js';

const INFINITY = { ...dirtyCell(0, 1, 'infinity'), text: 'infinity' };
const ROWS = [
  [1, null],
  [2, days('2024-05-01')],
];
const cast = [{ column: 'until', type: { kind: 'string' } as const }];
const apply = (rules, writer = {}) => start({ columns: { id: 'int', until: 'date' }, rules, writer });

describe('a value that the source can give only as text', () => {
  it('is masked after its cast, and leaves no trace in the next batch', () => {
    const masked = apply({ cast, mask: [{ column: 'until', mask: { keepLast: 2 } }] });
    expect(masked(ROWS, [INFINITY]).rows).toEqual([
      [1, '******ty'],
      [2, '********01'],
    ]);
    expect(masked(ROWS).rows[0]).toEqual([1, null]);
  });

  it("is tested by a writer's condition, which sees it after the cast", () => {
    expect(apply({ cast }, { where: ["until = 'infinity'"] })(ROWS, [INFINITY]).rows).toEqual([
      [1, 'infinity'],
    ]);
  });

  it.each([
    ['with no cast', {}],
    ["to a reader's condition, which sees it as a date", { cast, where: ["until > '2020-01-01'"] }],
  ])('is dirty %s', (_, rules) => {
    expect(apply(rules)(ROWS, [INFINITY]).dirtyRows).toMatchObject([{ column: 'until', value: 'infinity' }]);
  });
});
