import { counted, formatCount } from '../../shared/base/wording.js';
import type { TableVerification, Verification } from '../../shared/operations/verify/verify.js';
import { keyText } from './dirty.js';
import { columns, indented } from './layout.js';

export function verificationLines({ tables, refused, skipped }: Verification): string[] {
  return [
    ...tables.flatMap(tableLines),
    ...refused.map(({ name, error }) => `${name} was not compared: ${error}`),
    ...skipped.map((kind) => `The ${kind} writer was left out: only the lake is read back.`),
  ];
}

function tableLines(table: TableVerification): string[] {
  const { name, partition, sourceRows, lakeRows, dirtyRows, olderRows, differences, rangeCount } = table;
  const what = partition === '' ? name : `${name} ${partition}`;
  const besides =
    (olderRows > 0 ? ` The lake also has ${counted(olderRows, 'older version')}.` : '') +
    (dirtyRows > 0 ? ` The source also has ${counted(dirtyRows, 'dirty row')}.` : '');
  const remarks = [...table.notCompared.map((part) => `Not compared: ${part}.`), ...table.notes];
  if (differences.length === 0)
    return [`${what} equals the source: ${counted(lakeRows, 'row')}.${besides}`, ...indented(remarks)];

  const counts = (inSource: number, inLake: number) =>
    `${counted(inSource, 'row')} in the source, ${formatCount(inLake)} in the lake`;
  return [
    `${what} differs in ${differences.length} of ${counted(rangeCount, 'key range')}: ${counts(sourceRows, lakeRows)}.${besides}`,
    ...indented([
      ...differences.flatMap((range) => [
        `${range.range}: ${counts(range.sourceRows, range.lakeRows)}`,
        ...indented(columns(range.samples.map(({ key, problem }) => [keyText(key), problem]))),
      ]),
      ...remarks,
      ...(lakeRows === 0 && partition !== ''
        ? ['If the run was for another day, give its time with --at.']
        : []),
    ]),
  ];
}
