import type { Load, Sink, SinkOptions } from '../../contracts/sink.js';
import { DEFAULT_TIMEOUT_SECONDS } from '../../job/build/reader.js';
import { Client } from './client.js';
import type { WriterSettings } from './keys.js';
import { Staging } from './staging.js';
import { describeTarget, type TargetSpec } from './target.js';
import { DocumentWriter } from './write-documents.js';

export function createMongodbSink({
  writer,
  settings,
  connection,
}: SinkOptions<WriterSettings>): Sink<TargetSpec> {
  const client = new Client(connection, writer.database, DEFAULT_TIMEOUT_SECONDS, settings.writeConcern);
  const withStaging = <T>(
    load: Load<TargetSpec>,
    action: (staging: Staging) => Promise<T>,
    signal?: AbortSignal,
  ) => client.use((db) => action(new Staging(db, load)), signal);

  return {
    describe: (request) => client.use((db) => describeTarget(db, settings, request)),
    createCheck({ spec }, fields) {
      const documents = new DocumentWriter(spec, fields);
      return (batch) => documents.check(batch);
    },
    prepare: (load) => withStaging(load, (staging) => staging.prepare()),
    loadPart: (load, part, signal) => withStaging(load, (staging) => staging.loadPart(part, signal), signal),
    async commit(load, signal) {
      await withStaging(load, (staging) => staging.commit(signal), signal);
      return [];
    },
    release: async (load) => ({ wasCommitted: await withStaging(load, (staging) => staging.release()) }),
    close: () => client.close(),
  };
}
