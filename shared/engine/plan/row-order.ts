import { unique } from '../../base/collections.js';
import type { TableRequest } from '../../contracts/destination.js';
import { isSameName } from '../../transform/names.js';
import type { PipelineSpec } from '../../transform/spec.js';
import type { Described } from './describe.js';

/** What tells the later of two rows of a table, as far as all of its sources agree. */
export function rowOrderOf(
  inputs: readonly Described[],
  pipelines: readonly PipelineSpec[],
): Pick<TableRequest, 'sourceCount' | 'rowOrder' | 'versionColumn'> {
  const agreed = <T>(values: T[]) => (unique(values).length === 1 ? values[0] : undefined);
  const rowOrder = agreed(
    inputs.map(({ table, reader }) => (reader.incremental?.log ? 'sequence' : table.rowOrder)),
  );
  const versionColumns = inputs.map(({ table, reader }, input) => {
    const column = table.versionColumn ?? reader.incremental?.column ?? '';
    return pipelines[input]!.flows.find(({ name, mask }) => !mask && isSameName(name, column))?.output?.name;
  });
  return {
    sourceCount: inputs.length,
    // Each table counts its ranks by itself.
    rowOrder: rowOrder === 'ranked' && inputs.length > 1 ? undefined : rowOrder,
    versionColumn: agreed(versionColumns),
  };
}
