import fc from 'fast-check';
import { expect, it } from 'vitest';
import { Tree } from '../../shared/destinations/hive/tree.js';
import { MemoryStore } from '../store/memory-store.js';

it('behaves as a sorted map, and needs no page that it says it replaced', async () => {
  const key = fc.string({ unit: fc.constantFrom('a', 'b', '/', 'é'), maxLength: 5 });
  const value = fc.option(fc.constantFrom(10, 5000, 70_000), { nil: undefined, freq: 3 });
  const updates = fc.array(fc.array(fc.tuple(key, value), { maxLength: 60, size: 'max' }), { maxLength: 6 });

  await fc.assert(
    fc.asyncProperty(updates, key, async (batches, prefix) => {
      const store = new MemoryStore();
      const model = new Map();
      let root = { entries: [] } as any;
      for (const batch of batches) {
        const changes = [...new Map(batch)].map(([name, size]) => [name, size && 'x'.repeat(size)] as const);
        const update = await new Tree(store, 'pages/', root).update(changes as any);
        await store.delete(update.replacedPages);
        root = update.root;
        for (const [name, text] of changes) model.set(name, text);
      }
      const tree = new Tree(store, 'pages/', root);
      const live = [...model].filter(([name, text]) => text && name.startsWith(prefix));
      expect(await tree.range(prefix)).toEqual(live.sort(([a], [b]) => (a < b ? -1 : 1)));
      for (const [name, text] of model) expect(await tree.get(name)).toBe(text);
      expect(JSON.stringify(root).length).toBeLessThan(8200);
    }),
    { seed: 1, numRuns: 60 },
  );
});
