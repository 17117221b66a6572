import { packReply, type OperationEvent } from '../shared/aws/deployment.js';
import { answer } from '../shared/aws/operations.js';
import { defineHandler, services, settings } from './runtime.js';

/** One more job's check may wait minutes for its server. */
const CLOSING_MS = 300_000;

export const handler = defineHandler(async (event: OperationEvent, { hardDeadline }) =>
  packReply(await answer(event, hardDeadline - CLOSING_MS, settings, services)),
);
