import type { Connector } from '../../job/connector.js';
import { FILE_READER } from './keys.js';

export const FILE: Connector<'file'> = {
  kind: 'file',
  reader: FILE_READER,
  openSource: async (options) => (await import('./source.js')).createFileSource(options),
};
