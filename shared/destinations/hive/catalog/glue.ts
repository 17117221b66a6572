import { setTimeout as sleep } from 'node:timers/promises';
import type * as Glue from '@aws-sdk/client-glue';
import { chunksOf } from '../../../base/collections.js';
import { SailfanError, TransientError } from '../../../base/errors.js';
import type {
  Catalog,
  CatalogPartition,
  CatalogTable,
  TableDefinition,
  TableName,
} from '../../../contracts/catalog.js';
import type { RetryPolicy } from '../../../contracts/connection.js';
import {
  clientSettings,
  DEFAULT_RETRY_POLICY,
  isNamed,
  throwBatchFailures,
  unlessNamed,
} from '../../../store/aws-calls.js';
import { callGlue, EXISTS, NOT_FOUND, STALE, subjectOf } from '../../../store/glue-calls.js';
import { mapInFull } from '../../../store/rules.js';
import { locationOf, newTable, readTable, updatedTable, wantedPartition } from './glue-shapes.js';

const PARTITIONS_PER_GET = 1000;
const PARTITIONS_PER_WRITE = 100;
const PARTITIONS_PER_DELETE = 25;
/** Glue throttles by account, and several tables are published at once. */
const BATCHES_AT_ONCE = 4;
/** A write that loses a race with another writer reads again and retries, this many times at most. */
const MAX_LOOKS = 10;

type Values = readonly string[];

const addressOf = (name: TableName) => ({
  DatabaseName: name.database.toLowerCase(),
  TableName: name.table.toLowerCase(),
});

/** Throws a batch's failures, except those with the code `expected`. True if there were none at all. */
function checkBatch(errors: readonly { ErrorDetail?: Glue.ErrorDetail }[] = [], expected: string): boolean {
  const failures = errors.map(({ ErrorDetail }) => ({
    name: ErrorDetail?.ErrorCode,
    message: ErrorDetail?.ErrorMessage,
  }));
  throwBatchFailures(failures.filter(({ name }) => name !== expected));
  return errors.length === 0;
}

/** The AWS Glue Data Catalog of the present account and region. The SDK loads at the first call. */
export class GlueCatalog implements Catalog {
  private client?: Promise<Glue.Glue>;

  constructor(private readonly retryPolicy: RetryPolicy = DEFAULT_RETRY_POLICY) {}

  async getTable(name: TableName): Promise<CatalogTable | undefined> {
    const table = await this.fetchTable(name);
    return table && readTable(table);
  }

  putTable(name: TableName, definition: TableDefinition): Promise<void> {
    return this.untilSettled(name, async () => {
      const table = await this.fetchTable(name);
      return table ? this.updateTable(name, table, definition) : this.createTable(name, definition);
    });
  }

  async listPartitions(name: TableName): Promise<string[][]> {
    const values: string[][] = [];
    let NextToken: string | undefined;
    do {
      const input = { ...addressOf(name), NextToken, ExcludeColumnSchema: true };
      const page = await this.call('GetPartitions', name, (glue) => glue.getPartitions(input));
      for (const partition of page.Partitions ?? []) values.push(partition.Values!);
      NextToken = page.NextToken;
    } while (NextToken);
    return values;
  }

  async getPartitions(name: TableName, values: readonly Values[]): Promise<CatalogPartition[]> {
    const found = await this.fetchPartitions(name, values);
    return [...found.values()].map((partition) => ({
      values: partition.Values!,
      location: locationOf(partition),
    }));
  }

  async putPartitions(name: TableName, partitions: readonly CatalogPartition[]): Promise<void> {
    if (partitions.length === 0) return;
    await this.untilSettled(name, async () => {
      const table = await this.fetchTable(name);
      if (!table)
        throw new SailfanError(
          `Cannot add partitions to ${subjectOf(name)}, which was dropped. Run the job again.`,
        );
      const found = await this.fetchPartitions(
        name,
        partitions.map(({ values }) => values),
      );
      const [missing, differing]: [Glue.PartitionInput[], Glue.PartitionInput[]] = [[], []];
      for (const { values, location } of partitions) {
        const present = found.get(JSON.stringify(values));
        const input = wantedPartition(table, values, location, present);
        if (input) (present ? differing : missing).push(input);
      }
      const created = await inBatches(missing, PARTITIONS_PER_WRITE, (batch) =>
        this.createPartitions(name, batch),
      );
      const updated = await inBatches(differing, PARTITIONS_PER_WRITE, (batch) =>
        this.updatePartitions(name, batch),
      );
      return [...created, ...updated].every(Boolean);
    });
  }

  async dropPartitions(name: TableName, values: readonly Values[]): Promise<void> {
    await inBatches(values, PARTITIONS_PER_DELETE, (batch) =>
      this.call('BatchDeletePartition', name, async (glue) => {
        const input = { ...addressOf(name), PartitionsToDelete: batch.map((one) => ({ Values: [...one] })) };
        checkBatch((await unlessNamed([NOT_FOUND], glue.batchDeletePartition(input)))?.Errors, NOT_FOUND);
      }),
    );
  }

  private async fetchTable(name: TableName): Promise<Glue.Table | undefined> {
    const { DatabaseName, TableName } = addressOf(name);
    const reply = await this.call('GetTable', name, (glue) =>
      unlessNamed([NOT_FOUND], glue.getTable({ DatabaseName, Name: TableName })),
    );
    return reply?.Table;
  }

  private async createTable(name: TableName, definition: TableDefinition): Promise<boolean> {
    const { DatabaseName, TableName } = addressOf(name);
    const outcome = await this.call('CreateTable', name, (glue) =>
      glue.createTable({ DatabaseName, TableInput: newTable(TableName, definition) }).then(
        () => 'created',
        (error: Error) => (isNamed(error, NOT_FOUND, EXISTS) ? error.name : Promise.reject(error)),
      ),
    );
    // Create the database only once it proves missing, so that a role without that right can use an existing one.
    if (outcome === NOT_FOUND) {
      await this.call('CreateDatabase', name, (glue) =>
        unlessNamed([EXISTS], glue.createDatabase({ DatabaseInput: { Name: DatabaseName } })),
      );
    }
    return outcome === 'created';
  }

  private async updateTable(
    name: TableName,
    table: Glue.Table,
    definition: TableDefinition,
  ): Promise<boolean> {
    const TableInput = updatedTable(table, definition);
    if (!TableInput) return true;
    const { DatabaseName } = addressOf(name);
    const input = { DatabaseName, TableInput, VersionId: table.VersionId, SkipArchive: true };
    const reply = await this.call('UpdateTable', name, (glue) =>
      unlessNamed([STALE, NOT_FOUND], glue.updateTable(input)),
    );
    return reply !== undefined;
  }

  /** By the JSON of their values. */
  private async fetchPartitions(
    name: TableName,
    values: readonly Values[],
  ): Promise<Map<string, Glue.Partition>> {
    const found = new Map<string, Glue.Partition>();
    await inBatches(values, PARTITIONS_PER_GET, (batch) => {
      let PartitionsToGet: Glue.PartitionValueList[] = batch.map((one) => ({ Values: [...one] }));
      return this.call('BatchGetPartition', name, async (glue) => {
        while (PartitionsToGet.length > 0) {
          const reply = await unlessNamed(
            [NOT_FOUND],
            glue.batchGetPartition({ ...addressOf(name), PartitionsToGet }),
          );
          for (const partition of reply?.Partitions ?? [])
            found.set(JSON.stringify(partition.Values), partition);
          const left = reply?.UnprocessedKeys ?? [];
          if (left.length === PartitionsToGet.length) {
            throw new TransientError(
              `Glue is too busy to list partitions of ${subjectOf(name)}. Try again later.`,
            );
          }
          PartitionsToGet = left;
        }
      });
    });
    return found;
  }

  private createPartitions(name: TableName, PartitionInputList: Glue.PartitionInput[]): Promise<boolean> {
    return this.call('BatchCreatePartition', name, async (glue) =>
      checkBatch(
        (await glue.batchCreatePartition({ ...addressOf(name), PartitionInputList })).Errors,
        EXISTS,
      ),
    );
  }

  private updatePartitions(name: TableName, inputs: Glue.PartitionInput[]): Promise<boolean> {
    const Entries = inputs.map((PartitionInput) => ({
      PartitionValueList: PartitionInput.Values,
      PartitionInput,
    }));
    return this.call('BatchUpdatePartition', name, async (glue) =>
      checkBatch((await glue.batchUpdatePartition({ ...addressOf(name), Entries })).Errors, NOT_FOUND),
    );
  }

  /** Repeats a read and the writes that follow from it, until no rival has come between them. */
  private async untilSettled(name: TableName, attempt: () => Promise<boolean>): Promise<void> {
    for (let looks = 0; looks < MAX_LOOKS; looks++) {
      if (await attempt()) return;
      await sleep(Math.random() * looks * this.retryPolicy.firstDelayMs);
    }
    throw new TransientError(
      `Another program keeps changing ${subjectOf(name)}. Try again once it has ended.`,
    );
  }

  private async call<T>(
    action: string,
    name: TableName,
    attempt: (glue: Glue.Glue) => Promise<T>,
  ): Promise<T> {
    this.client ??= import('@aws-sdk/client-glue').then(
      (sdk) => new sdk.Glue(clientSettings(this.retryPolicy)),
    );
    const glue = await this.client;
    return callGlue(action, name, this.retryPolicy, () => attempt(glue));
  }
}

function inBatches<T, R>(items: readonly T[], size: number, act: (batch: T[]) => Promise<R>): Promise<R[]> {
  return mapInFull(chunksOf(items, size), act, BATCHES_AT_ONCE);
}
