import { beforeAll, describe, expect, it, vi } from 'vitest';
import { LAYER_VARIABLE } from '../../shared/aws/settings.js';
import { MOST_LANE_TURNS } from '../../shared/aws/states.js';
import { GlueCatalog } from '../../shared/destinations/hive/catalog/glue.js';
import { destinationOf } from '../../shared/destinations/kinds.js';
import { partSizeBytes } from '../../shared/store/s3/upload.js';
import { synthesize, testEnvironment } from '../infra/synth.js';
import { useAws } from '../rig/aws.js';
import { MemoryStore } from '../store/memory-store.js';
import { startGateway } from './gateway.js';
import { type Ended, interpret, statesOf } from './interpreter.js';
import { operationOf } from './policy.js';
import { copyJob } from './shop.js';

// The synthesized definition, the handlers, the engine and the Glue client are real. Rows are only counted:
// the source, the pipeline and the Parquet writer are models.

const ROWS = 1e10;
const LANES = 512;
const DAYS = 365;
const ROW_BYTES = 150;
/** A step that reads only this many rows in its four minutes is a slow one, so there are many. */
const ROWS_PER_STEP = 5e6;

const LIMITS = { payloadBytes: 256 * 1024, historyEvents: 25_000, parts: 10_000, partitionsPerCall: 100 };

const model = vi.hoisted(() => ({ services: {} as any, fileRows: [] as number[] }));

vi.mock('../../shared/aws/services.js', () => ({ createServices: () => model.services }));
vi.mock('../../shared/transform/pipeline.js', () => ({
  createPipeline: () => ({ apply: (clean: unknown) => ({ clean, filteredCount: 0, dirtyRows: [] }) }),
}));
vi.mock('../../shared/formats/parquet/table-writer.js', () => ({
  TableWriter: class {
    private rowCount = 0;
    readonly finishEstimateMs = 0;
    constructor(private readonly options: any) {}
    get isSpillFull() {
      return this.rowCount >= ROWS_PER_STEP;
    }
    async write({ rowCount }: { rowCount: number }) {
      this.rowCount += rowCount;
    }
    async finish() {
      const partition = `day=${model.fileRows.push(this.rowCount) % DAYS}`;
      const upload = await this.options.openFile(partition);
      return [{ partition, file: await upload.finish(), rowCount: this.rowCount }];
    }
  },
}));

const source = {
  describe: async () => [
    {
      label: 'shop.orders',
      fields: ['id', 'day'].map((name) => ({ name, type: { kind: 'bigint' }, sourceType: 'bigint' })),
      ...{ primaryKey: ['id'], splitKey: ['id'], isSplittable: true, notes: [], spec: null },
      ...{ estimatedRows: ROWS, estimatedBytes: ROWS * ROW_BYTES },
    },
  ],
  split: async (_table: unknown, wanted: number) =>
    Array.from({ length: wanted }, (_, index) => ({
      label: `split ${index}`,
      range: [index, index + 1].map((cut) => Math.round((cut * ROWS) / wanted)),
    })),
  async *read(_table: unknown, [from, to]: number[], { cursor = from }: { cursor?: number }) {
    for (let next = cursor; next < to; next += 1e6) {
      const rowCount = Math.min(1e6, to - next);
      yield { rowCount, sizeBytes: rowCount * ROW_BYTES, zeroDates: 0, cursor: next + rowCount };
    }
  },
  close: async () => {},
};

/** A task is entered, scheduled, started, succeeded and exited. Any other state is entered and exited. */
const eventsOf = (definition: any) =>
  statesOf(definition).reduce((sum, [, { Type }]) => sum + (Type === 'Task' ? 5 : 2), 0);

describe('a simulated run of 10^10 rows in 512 lanes', () => {
  const calls: { name: string; event: any; result: any }[] = [];
  const batchSizes: number[] = [];
  let definition: any;
  let ended: Ended;

  beforeAll(async () => {
    const job = copyJob('orders', { reader_parallelism_num: LANES }, { partition_by: ['day'] });
    const { test: stack } = synthesize({ test: testEnvironment({ orders: job }) });
    ({ definition } = stack);
    const gateway = await startGateway((await useAws()).endpoint, async (request) => {
      const { PartitionInputList } = operationOf(request) ? JSON.parse(request.body.toString()) : ({} as any);
      if (PartitionInputList) batchSizes.push(PartitionInputList.length);
      return undefined;
    });
    const { Variables } = stack.functions.lane!.Properties.Environment;
    Object.assign(process.env, Variables, {
      [LAYER_VARIABLE]: stack.layerFolder,
      AWS_ENDPOINT_URL: gateway.endpoint,
    });
    Object.assign(model.services, {
      store: new MemoryStore({ like: 's3' }),
      destinationOf,
      chooseCatalog: () => 'glue',
      openCatalog: async () => new GlueCatalog(),
      connection: async () => ({ replicas: [{ host: 'model', port: 1 }], maxReaders: LANES }),
      openSource: async () => source,
      now: Date.now,
      notify: async () => {},
    });

    const context = { getRemainingTimeInMillis: () => 900_000 };
    ended = await interpret(definition, { arn: 'large', input: { job: 'orders' } }, async (name, event) => {
      const result = await (await import(`../../functions/${name}.ts`)).handler(event, context);
      calls.push({ name, event, result });
      return result;
    }).ended.finally(gateway.close);
  });

  it('commits every row', () => {
    expect(ended).toMatchObject({
      output: { rows: { read: ROWS, written: ROWS }, parallelism: { reader: LANES } },
    });
    expect(calls[0]!.result.lanes).toHaveLength(LANES);
  });

  it("keeps every payload, and the Map's joined results, far below the limit", () => {
    const sizeOf = (value: unknown) => Buffer.byteLength(JSON.stringify(value));
    const lastOfEachLane = calls.filter(({ name, result }) => name === 'lane' && result.status === 'done');
    const payloads = [
      ...calls.flatMap(({ event, result }) => [event, result]),
      lastOfEachLane.map(({ result }) => result),
    ];
    expect(Math.max(...payloads.map(sizeOf))).toBeLessThan(LIMITS.payloadBytes / 2);
  });

  it('keeps each history below the limit, even that of a lane which takes every turn it may', () => {
    const { ItemProcessor: lane } = Object.fromEntries(statesOf(definition)).Lanes;
    const { Sync, Pause, 'Lane done?': choice } = lane.States;
    const eventsPerTurn = eventsOf({ States: { Sync, Pause, choice } });
    const turns = Math.max(...calls.map(({ result }) => result.turn ?? 0));
    const ownCalls = calls.filter(({ name }) => name !== 'lane');

    expect(turns).toBeGreaterThan(1);
    expect(turns).toBeLessThan(MOST_LANE_TURNS);
    expect(MOST_LANE_TURNS * eventsPerTurn + eventsOf(lane)).toBeLessThan(LIMITS.historyEvents);
    expect(ownCalls.length * eventsOf(definition)).toBeLessThan(LIMITS.historyEvents);
  });

  it('needs few parts for its largest file, even uncompressed', () => {
    let parts = 0;
    for (let left = Math.max(...model.fileRows) * ROW_BYTES; left > 0;) left -= partSizeBytes(++parts);
    expect(parts).toBeGreaterThan(1);
    expect(parts).toBeLessThan(LIMITS.parts);
  });

  it('gives Glue its partitions in batches that it takes', () => {
    expect(batchSizes.reduce((sum, size) => sum + size)).toBe(DAYS);
    expect(Math.max(...batchSizes)).toBeLessThanOrEqual(LIMITS.partitionsPerCall);
  });
});
