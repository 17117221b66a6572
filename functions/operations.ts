import { packReply, type OperationEvent } from '../shared/aws/deployment.js';
import { answer } from '../shared/aws/operations.js';
import { defineHandler, services, settings } from './runtime.js';

/** `doctor` starts no check in a Lambda's last five minutes, since one may wait that long for its server. */
const CLOSING_MS = 300_000;

export const handler = defineHandler(async (event: OperationEvent, { hardDeadline }) =>
  packReply(await answer(event, hardDeadline - CLOSING_MS, settings, services)),
);
