import type { Connector } from '../../job/connector.js';
import { ICEBERG_WRITER } from './keys.js';

export const ICEBERG: Connector<'iceberg'> = {
  kind: 'iceberg',
  writer: ICEBERG_WRITER,
};
