import type { RunRef } from '../shared/base/ids.js';
import { holdSnapshots } from '../shared/engine/copy/snapshots.js';
import { defineHandler, logger, services } from './runtime.js';

export const handler = defineHandler(async ({ runId, round }: RunRef, { deadline }) => {
  logger.appendKeys({ runId });
  const { status } = await holdSnapshots({ runId, round }, deadline, services);
  return { runId, round, status };
});
