import type { Connector } from '../../job/connector.js';
import { ICEBERG_WRITER } from './keys.js';
import { ICEBERG_READER } from './reader/keys.js';

export const ICEBERG: Connector<'iceberg'> = {
  kind: 'iceberg',
  reader: ICEBERG_READER,
  writer: ICEBERG_WRITER,
  openSource: async (options) => (await import('./reader/source.js')).createIcebergSource(options),
};
