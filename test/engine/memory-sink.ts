import { SailfanError } from '../../shared/base/errors.js';
import type { Load, Sink, SinkTable } from '../../shared/contracts/sink.js';
import { rowsOf, type Value } from '../columns/vectors.js';

interface Staging {
  state: 'open' | 'committed' | 'released';
  parts?: Map<number, Value[][]>;
}

/** A server that takes deliveries: in one transaction, or else part by part. */
export class MemoryServer {
  readonly tables = new Map<string, Value[][]>();
  readonly #deliveries = new Map<string, Staging>();
  /** What the tables' columns can hold, by name. */
  conversions: Record<string, SinkTable['conversions'][number]> = {};
  /** What it tells the plan. It keeps every row all the same. */
  isUpsert = false;
  keepsLast?: SinkTable['keepsLast'];

  constructor(readonly isAtomic = true) {}

  rows(table: string): Value[][] {
    return this.tables.get(table) ?? [];
  }

  staged(): string[] {
    return [...this.#deliveries].filter(([, { parts }]) => parts).map(([id]) => id);
  }

  /** `reach` wraps each round trip, so that a test can delay it, fail it or lose its answer. */
  connect(
    replaces = false,
    reach: <T>(call: string, action: () => T) => Promise<T> = async (_, action) => action(),
  ): Sink {
    const append = ({ table }: Load, rows: Value[][], kept = this.rows(table.label)) =>
      this.tables.set(table.label, [...kept, ...rows]);
    const stagingOf = ({ id }: Load) => {
      const staging = this.#deliveries.get(id);
      if (!staging || staging.state === 'released') throw new SailfanError('The delivery was released.');
      return staging;
    };
    return {
      describe: ({ table, fields }) =>
        reach('describe', () => ({
          label: table,
          conversions: fields.map(({ name }) => this.conversions[name] ?? {}),
          isAtomic: this.isAtomic,
          isUpsert: this.isUpsert,
          keepsLast: this.keepsLast,
          notes: [],
          spec: null,
        })),
      prepare: ({ id }) =>
        reach('prepare', () => {
          if (this.isAtomic && !this.#deliveries.has(id)) {
            this.#deliveries.set(id, { state: 'open', parts: new Map() });
          }
        }),
      loadPart: async (delivery, part, signal) => {
        signal.throwIfAborted();
        const rows: Value[][] = [];
        for await (const batch of part.read()) rows.push(...rowsOf(batch));
        await reach('load', () => {
          if (this.isAtomic) stagingOf(delivery).parts?.set(part.index, rows);
          else append(delivery, rows);
        });
      },
      commit: (delivery) =>
        reach('commit', () => {
          if (!this.isAtomic) return [];
          const staging = stagingOf(delivery);
          if (staging.state === 'committed') return [];
          if (staging.parts!.size !== delivery.partCount) throw new SailfanError('A part is missing.');
          const rows = [...staging.parts!].sort(([a], [b]) => a - b).flatMap(([, some]) => some);
          append(delivery, rows, replaces ? [] : undefined);
          staging.state = 'committed';
          return [];
        }),
      release: ({ id }) =>
        reach('release', () => {
          const wasCommitted = this.#deliveries.get(id)?.state === 'committed';
          if (this.isAtomic) this.#deliveries.set(id, { state: wasCommitted ? 'committed' : 'released' });
          return { wasCommitted };
        }),
      close: async () => {},
    };
  }
}
