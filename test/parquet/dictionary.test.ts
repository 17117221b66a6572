import { expect, it } from 'vitest';
import { Dictionary } from '../../shared/formats/parquet/dictionary.js';
import { leafOf } from '../../shared/formats/parquet/schema.js';

it('numbers flags of one letter among other strings, and anew in each chunk', () => {
  const dictionary = new Dictionary(leafOf({ name: 'flag', type: { kind: 'string' } }));
  const idsOf = (...texts: string[]) => {
    let end = 0;
    const words = Int32Array.from(texts.flatMap((text) => [end, (end += text.length)]));
    const ids = new Uint16Array(texts.length);
    dictionary.encode({ words, from: 0, count: texts.length, bytes: Buffer.from(texts.join('')) }, ids, 0);
    return [...ids];
  };

  expect(idsOf('Y', 'N', 'Y', 'YN', '', 'N')).toEqual([0, 1, 0, 2, 3, 1]);
  expect(idsOf('N', 'Y', 'YN', 'Y', '', '?')).toEqual([1, 0, 2, 0, 3, 4]);
  dictionary.clear();
  expect(idsOf('N', 'Y', 'N')).toEqual([0, 1, 0]);
});
