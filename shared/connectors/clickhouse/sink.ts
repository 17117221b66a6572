import { primaryOf } from '../../contracts/connection.js';
import type { Sink, SinkOptions } from '../../contracts/sink.js';
import { DEFAULT_TIMEOUT_SECONDS } from '../../job/build/reader.js';
import { Client } from './client.js';
import { commit, release } from './commit.js';
import type { ClickhouseSettings } from './keys.js';
import { Staging } from './staging.js';
import { describeTarget, type TargetSpec } from './target.js';
import { BlockWriter } from './write-native.js';

export function createClickhouseSink({
  writer,
  settings,
  connection,
}: SinkOptions<ClickhouseSettings>): Sink<TargetSpec> {
  // Staging tables are not replicated, so every call goes to one server.
  const client = new Client(connection, primaryOf(connection), DEFAULT_TIMEOUT_SECONDS);
  return {
    describe: (request) => describeTarget(client, writer.database, settings.mode, request),
    createCheck({ spec }) {
      const blocks = new BlockWriter(spec.columns, spec.serverVersion);
      return (batch) => blocks.check(batch);
    },
    prepare: (load) => new Staging(client, load).createLoadLog(),
    loadPart: (load, part, signal) => new Staging(client, load, signal).loadPart(part),
    async commit(load, signal) {
      await commit(new Staging(client, load, signal));
      return [];
    },
    release: async (load) => ({
      wasCommitted: (await release(new Staging(client, load))) === 'committed',
    }),
    close: () => client.close(),
  };
}
