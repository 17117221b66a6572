import { holdSnapshots } from '../shared/lane/snapshots.js';
import type { RunRef } from '../shared/run/ids.js';
import { defineHandler, logger, services } from './runtime.js';

export const handler = defineHandler(async ({ runId, round }: RunRef, { deadline }) => {
  logger.appendKeys({ runId });
  const { status } = await holdSnapshots({ runId, round }, deadline, services);
  return { runId, round, status };
});
