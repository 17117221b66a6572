import { columnsOf } from './condition/condition.js';
import { isSameName } from './names.js';
import type { PipelineSpec } from './spec.js';

/** The pipeline that takes the same rows, and gives only the written columns that `key` names. */
export function keyPipelineOf(spec: PipelineSpec, key: readonly string[]): PipelineSpec {
  const places = key.map((name) => spec.fields.findIndex((field) => isSameName(field.name, name)));
  const fileFlows = places.map((place) => spec.fileFlows[place]!);
  return {
    ...spec,
    fields: places.map((place) => spec.fields[place]!),
    flows: spec.flows.map((flow, place) =>
      fileFlows.includes(place) ? flow : { ...flow, output: undefined },
    ),
    fileFlows,
    ...{ keyFlows: [], levels: [], partitionKeys: [] },
  };
}

/** The source's columns that a pipeline writes, and those that its condition tests. */
export function sourceColumnsOf({ flows, fileFlows, condition }: PipelineSpec): {
  written: string[];
  tested: string[];
} {
  const namesOf = (places: readonly number[]) =>
    places.flatMap((place) => (flows[place]!.added ? [] : flows[place]!.name));
  return {
    written: namesOf(fileFlows),
    tested: namesOf(condition ? columnsOf(condition).map(({ flow }) => flow) : []),
  };
}
