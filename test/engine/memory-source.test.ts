import { incrementContract } from '../connectors/increment-contract.js';
import { sourceContract } from '../connectors/source-contract.js';
import { describeOne } from '../connectors/sources.js';
import { memorySource } from './memory-source.js';
import { ordersOf } from './world.js';

sourceContract('memory', 40, async (rowCount) => {
  const source = memorySource({ t: ordersOf('new', rowCount) });
  return { source, table: await describeOne(source) };
});

incrementContract('memory', async () => {
  const t = ordersOf('new', 0);
  return {
    source: memorySource({ t }),
    insert: async (...ids) => t.rows.push(...ids.map((id) => [id, 'new'])),
  };
});
