import type { Failure } from '../../base/errors.js';
import type { Services } from '../../contracts/services.js';
import { recordLaneFailure, runLaneStep, type LaneRef, type StepOptions } from '../copy/lane-step.js';
import type { LoaderRef } from '../load/loaders.js';
import type { StepResult } from './step-result.js';

/** What one item of a Map works on. Lanes and loaders are looped over, retried and given up alike. */
export type Item = LaneRef | LoaderRef;

const loadSteps = () => import('../load/load-step.js');

export async function runItemStep(
  item: Item & { readonly failures: number },
  deadline: number,
  services: Services,
  options?: StepOptions,
): Promise<StepResult> {
  if ('lane' in item) return runLaneStep(item, deadline, services, options);
  return (await loadSteps()).runLoadStep(item, deadline, services, options);
}

export async function recordItemFailure(item: Item, failure: Failure, services: Services): Promise<void> {
  if ('lane' in item) return recordLaneFailure(item, failure, services);
  return (await loadSteps()).recordLoaderFailure(item, failure, services);
}
