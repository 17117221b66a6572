import { InvalidJobError } from '../base/errors.js';
import { someOf } from '../base/wording.js';
import type { SqlText } from '../contracts/job.js';
import type { SourceTable } from '../contracts/source.js';
import { mapColumns, type Condition } from './condition/condition.js';
import { compileTest } from './condition/evaluate.js';
import { parseCondition } from './condition/parse.js';
import { NameIndex } from './names.js';
import type { Ruled, Written } from './plan-columns.js';
import { testedField, type TestedColumn } from './spec.js';

/** What a row must meet to be written. The reader tests the source's values, and the writer those after casts. */
export function planCondition(
  source: SourceTable,
  ruled: readonly Ruled[],
  written: readonly Written[],
  where: { reader: SqlText | undefined; writer: SqlText | undefined },
): Condition<TestedColumn> | undefined {
  const plans = ruled.map(({ plan }) => plan);
  const bySourceName = new NameIndex(ruled, ({ plan }) => plan.name);

  const bind = (side: 'reader' | 'writer', scopes: readonly Pick<NameIndex<Ruled>, 'find'>[]) => {
    const subject = `The ${side}'s "where" for ${source.label}`;
    return mapColumns(parseCondition(where[side]!, subject), (leaf): TestedColumn => {
      let column: Ruled | undefined;
      for (const scope of scopes) column ??= scope.find(leaf.column, subject);
      // Passing over the condition, as for other rules, would copy rows that it was meant to keep out.
      if (!column) {
        throw new InvalidJobError(
          `${subject} names "${leaf.column}", which is not among its columns: ` +
            `${someOf(
              plans.map(({ name }) => name),
              20,
            )}. Correct the name, or set the condition only for the tables that have it.`,
        );
      }
      const tested = { flow: column.index, isCast: side === 'writer' && column.plan.cast !== undefined };
      compileTest(leaf, testedField(plans, tested), subject);
      return tested;
    });
  };

  const parts: Condition<TestedColumn>[] = [];
  if (where.reader) parts.push(bind('reader', [bySourceName]));
  if (where.writer) {
    const byOutputName = new NameIndex(written, ({ output }) => output.name);
    parts.push(bind('writer', [byOutputName, new NameIndex(ruled, ({ name }) => name), bySourceName]));
  }
  return parts.length > 1 ? { join: 'and', parts } : parts[0];
}
