import type { Connector } from '../../job/connector.js';
import { FAKE_READER } from './keys.js';

export const FAKE: Connector<'fake'> = {
  kind: 'fake',
  reader: FAKE_READER,
  openSource: async (options) => (await import('./source.js')).createFakeSource(options),
};
