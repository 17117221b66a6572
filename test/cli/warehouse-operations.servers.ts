import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { scratchFolder } from '../rig/scratch.js';
import { testOperations } from './operations.js';
import { writeJob } from './sailfan.js';
import { lakeOrders, useShop } from './shop.js';

testOperations(useShop(), async (jobs) => {
  const warehouse = scratchFolder();
  return {
    flags: ['--warehouse', warehouse],
    job: (name) => writeJob(jobs[name]!),
    async orders(table) {
      const folder = join(warehouse, 'lake', table);
      const read = async (partition: string) => [
        partition.split('=')[1],
        await lakeOrders(folder, partition),
      ];
      return Object.fromEntries(await Promise.all(readdirSync(folder).map(read)));
    },
  };
});
