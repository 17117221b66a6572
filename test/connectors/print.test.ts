import { storePrinter } from '../../shared/store/printers.js';
import { createPrintSink } from '../../shared/connectors/print/sink.js';
import { MemoryStore } from '../store/memory-store.js';
import { sinkSuite } from './sink-suite.js';

sinkSuite('print', { isAtomic: false }, async () => {
  const store = new MemoryStore();
  return {
    table: 't',
    open: () => createPrintSink({ settings: { oneRowIn: 1 }, printer: storePrinter(store) } as any),
    async rows() {
      const files = await Promise.all((await store.list('')).map(({ key }) => store.get(key)));
      const lines = Buffer.concat(files).toString().split('\n').slice(0, -1);
      return lines.map((line) => JSON.parse(line)).map(({ id, note }) => [id, note]);
    },
  };
});
