import type { Connector } from '../../job/connector.js';
import { HIVE_WRITER } from './keys.js';
import { HIVE_READER } from './reader/keys.js';

export const HIVE: Connector<'hive'> = {
  kind: 'hive',
  reader: HIVE_READER,
  writer: HIVE_WRITER,
  openSource: async (options) => (await import('./reader/source.js')).createHiveSource(options),
};
