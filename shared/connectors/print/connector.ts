import type { Connector } from '../../job/connector.js';
import { PRINT_WRITER } from './keys.js';

export const PRINT: Connector<'print'> = {
  kind: 'print',
  writer: PRINT_WRITER,
  openSink: async (options) => (await import('./sink.js')).createPrintSink(options),
};
