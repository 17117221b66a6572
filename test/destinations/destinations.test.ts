import { describe } from 'vitest';
import { MemoryServer } from '../engine/memory-sink.js';
import { LAYOUTS, SINK, World } from '../engine/world.js';
import { IcebergWorld, orphans } from '../iceberg/tables.js';
import { destinationSuite } from './destination-suite.js';

describe.each(LAYOUTS)('the Hive-layout lake in $name', (layout) => {
  destinationSuite(() => {
    const world = new World(layout);
    return {
      services: world.services(),
      job: (mode) => world.job({ writer: { write_mode: mode } }),
      visibleRows: () => world.visibleRows(),
      staged: () => world.store.listStaged(''),
    };
  });
});

describe.each(['directory', 's3'])('Iceberg in a store like %s', (like) => {
  destinationSuite(() => {
    const world = new IcebergWorld({ like });
    return {
      services: world.services(),
      job: (mode) => world.job({ writer: { write_mode: mode } }),
      visibleRows: () => world.visibleRows(),
      staged: async () => [...(await world.store.listStaged('')), ...(await orphans(world.store))],
    };
  });
});

describe.each([true, false])('a staged sink (atomic: %s)', (isAtomic) => {
  destinationSuite(
    () => {
      const world = new World();
      world.server = new MemoryServer(isAtomic);
      return {
        services: world.services(),
        job: (mode) => world.job({ writer: { ...SINK, write_mode: mode === 'append' ? mode : 'replace' } }),
        visibleRows: async () => world.server.rows('orders').map(String).sort(),
        staged: async () => [...world.server.staged(), ...(await world.store.listKeys('.sailfan/parts/'))],
      };
    },
    { isAtomic },
  );
});
